import copy
from fractions import Fraction
from math import ceil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinynet import autograd, gluon, kernels, nd, nn
from tinynet.core import rng
from tinynet.testing import strategies


def sequence(*layers):
    net = nn.Sequential()
    net.add(*layers)
    return net


def lenet():
    layers = nn.Conv2D(6, 5), nn.MaxPool2D(), nn.Conv2D(16, 5), nn.MaxPool2D()
    return sequence(*layers, nn.Dense(120), nn.Dense(10))


def lets_everything_through(case):
    """The case's net, but linear and positive, so that no gradient is zero by chance."""

    def linear(kind, options):
        if kind == "Residual":
            return kind, {part: [linear(*layer) for layer in options[part]] for part in options}
        if kind == "Activation":
            return "Identity", {}
        options = {name: value for name, value in options.items() if name != "activation"}
        return kind.replace("Max", "Avg"), options

    layers = tuple(linear(*layer) for layer in case.layers)
    net = strategies.Case(layers, case.shape).build("float64")
    for param in net.collect_params().values():
        param.set_data(np.full(param.shape, 0.0 if param.name.endswith("mean") else 1.0))
    return net


def dependence(block, shape):
    """By differentiating: [output cell, input row, input column], true where it depends."""
    out = block(nd.ones((1, *shape[1:]), dtype="float64")).shape
    size = out[2:] or (1, 1)
    cells = size[0] * size[1]
    x = nd.ones((cells, *shape[1:]), dtype="float64")  # a copy of the image for each cell
    x.attach_grad()
    with autograd.record(train_mode=False):
        y = block(x) * 1
    heads = np.eye(cells).reshape(cells, 1, *out[2:])
    y.backward(np.broadcast_to(heads, y.shape))
    return (x.grad.asnumpy() != 0).any(1)


def never_read(depends):
    return [np.flatnonzero(~depends.any((0, other))).tolist() for other in (2, 1)]


def widest(depends):
    seen = [[np.flatnonzero(cell) for cell in depends.any(other)] for other in (2, 1)]
    return tuple(max([np.ptp(at) + 1 for at in axis if at.size], default=0) for axis in seen)


@settings(max_examples=max(100, settings().max_examples))
@given(strategies.nets(size=(3, 12), channels=(1, 2)))
def test_it_agrees_with_running_and_differentiating(case):
    summary, net = case.build().summary(case.shape), case.build()
    rows = {row.layer.split()[0]: row for row in summary.rows}
    plain, x = lets_everything_through(case), case.input()
    with kernels.force("reference"):
        for i, layer in enumerate(net):
            row, before, x = rows[str(i)], x.shape, layer(x)
            assert row.shape == x.shape
            if x.ndim == 4 and x[0, 0].size <= 400:
                assert row.field == widest(dependence(plain[: i + 1], case.shape))
                if "Residual" not in row.layer:
                    assert row.unread == never_read(dependence(plain[i], before))
            for line, size in zip(row.arithmetic, x.shape[2:] or [np.prod(before[1:])]):
                formula, result = line.split(" = ")
                assert eval(formula, {"ceil": ceil}) == int(result) == size
        if x[0, 0].size <= 400:
            assert summary.unread == never_read(dependence(plain, case.shape))
    assert summary.params == sum(p.data().size for p in net.collect_params().values())


@given(strategies.nets(kinds=("conv", "pool"), head=False, size=st.integers(60, 70), depth=(1, 2)))
def test_field_and_stride_follow_the_textbook_where_the_image_is_large(case):
    net, field, stride = case.build(), np.ones(2, int), np.ones(2, int)
    for layer, row in zip(net, net.summary(case.shape).rows):
        field += (np.array(layer.window.span) - 1) * stride
        stride *= layer.window.strides
        assert row.field == tuple(field) and row.stride == tuple(stride)


TABLE = """\
layer        output          arithmetic                  params  mult-adds  field  stride  never read
-----------  --------------  --------------------------  ------  ---------  -----  ------  ----------
0 Conv2D     (1, 6, 25, 24)  (29 + 2*0 - 5)//1 + 1 = 25     156     90,000  5x5    1
                             (28 + 2*0 - 5)//1 + 1 = 24
1 MaxPool2D  (1, 6, 12, 12)  (25 + 2*0 - 2)//2 + 1 = 12                     6x6    2       row 24
                             (24 + 2*0 - 2)//2 + 1 = 12
2 Conv2D     (1, 16, 8, 8)   (12 + 2*0 - 5)//1 + 1 = 8    2,416    153,600  14x14  2
3 MaxPool2D  (1, 16, 4, 4)   (8 + 2*0 - 2)//2 + 1 = 4                       16x16  4
4 Dense      (1, 120)        16*4*4 = 256                30,840     30,720
5 Dense      (1, 10)                                      1,210      1,200
34,622 parameters (34,622 trainable), 275,520 multiply-adds
The output does not depend on input row 28"""  # noqa: E501


def test_the_table():
    assert str(lenet().summary((1, 1, 29, 28))) == TABLE


def test_long_lists_of_unread_rows_are_shortened():
    text = str(nn.Conv2D(1, 1, strides=(3, 1)).summary((1, 1, 30, 2)))
    assert "rows 1-2, 4-5, ..., 28-29" in text


def test_groups_transposed_and_one_dimension():
    net = sequence(nn.Conv1D(4, 3, strides=2, groups=2), nn.Conv1DTranspose(3, 4, strides=4))
    summary = net.summary((2, 2, 10))
    first, second = summary.rows
    assert (first.multiply_adds, second.multiply_adds) == (2 * 4 * 4 * 3, 2 * 4 * 4 * 3 * 4)
    assert (first.field, first.unread, second.stride) == ((3,), [[9]], (Fraction(1, 2),))
    assert second.arithmetic == ["(4 - 1)*4 - 2*0 + 4 = 16"]
    assert "column 9" in str(summary)


@pytest.mark.parametrize(
    ("function", "field", "stride", "unread"),
    [
        (lambda x: x[:, :, 1:-1, ::2], (3, 3), (1, 2), [[0, 7], [7]]),
        (lambda x: x[:, 1], (3, 3), (1, 1), [[], []]),
        (lambda x: nd.concat(x, x.softmax(1), dim=1), (3, 3), (1, 1), [[], []]),
        (lambda x: x - x.mean(3, keepdims=True), (3, 8), (1, 1), [[], []]),
        (lambda x: x.transpose(1, 0, 2, 3).sum(1), (3, 3), (1, 1), [[], []]),
        (lambda x: x * x.mean((2, 3)).reshape(1, 2, 1, 1), (8, 8), (1, 1), [[], []]),
        (lambda x: x.transpose(0, 1, 3, 2), None, (), [[], []]),
        (lambda x: x[:, :, 0], None, (), [[], []]),
        (lambda x: x.repeat(2, axis=2).relu(), None, (), [[], []]),
        (lambda x: nd.pad(x, "constant", [0] * 6 + [1, 0])[..., :-2], (3, 3), (1, 1), [[], [6, 7]]),
    ],
)
def test_custom_code_is_followed_or_marked_unknown(function, field, stride, unread):
    summary = sequence(nn.Conv2D(2, 3), nn.Lambda(function)).summary((1, 1, 8, 8))
    assert (summary.rows[1].field, summary.rows[1].stride, summary.unread) == (
        field,
        stride,
        unread,
    )
    assert ("?" in str(summary)) == (field is None)


def test_a_shared_layer_has_a_row_per_call_and_counts_once():
    conv = nn.Conv2D(1, 3, use_bias=False)
    conv.weight.grad_req = "null"
    summary = sequence(conv, conv).summary(np.zeros((1, 1, 6, 6)))
    assert [(r.params, r.multiply_adds) for r in summary.rows] == [(9, 144), (9, 36)]
    assert (summary.params, summary.trainable) == (9, 0)


class Twice(autograd.Function):
    def forward(self, x):
        return 2 * x


class Scale(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.scale = self.params.get("scale", shape=(0,), allow_deferred_init=True)

    def infer_shape(self, x):
        self.scale.shape = x.shape[-1:]

    def hybrid_forward(self, F, x, scale):
        return x * scale


class Branching(nn.Block):
    def __init__(self):
        super().__init__()
        self.conv, self.calls = nn.Conv2D(2, 3), 0

    def forward(self, x):
        self.calls += 1
        return self.conv(x) if x.sum() else -self.conv(x)


@pytest.mark.parametrize("odd", [nn.Identity, lambda: nn.Lambda(Twice()), Branching])
@pytest.mark.parametrize("ready", [False, True])
def test_it_changes_nothing(odd, ready):
    net = sequence(nn.Conv2D(2, 3), nn.BatchNorm(), nn.Dropout(0.5), Scale(), odd())
    net.initialize()
    x = nd.random.normal(shape=(2, 1, 9, 9))
    if ready:
        net(x)

    def state():
        params = net.collect_params().values()
        values = [(p.shape, ready and p.data().tolist()) for p in params]
        return copy.deepcopy(
            (values, rng.generator().bit_generator.state, vars(net[4]).get("calls"))
        )

    before = state()
    with autograd.record():
        assert net.summary(x).rows[3].params == 7
    assert state() == before


def test_a_net_that_cannot_be_traced_is_run():
    net = sequence(nn.Conv2D(2, 3), nn.MaxPool2D(), nn.Lambda(Twice()), Branching(), nn.Dense(3))
    summary = net.summary((1, 1, 11, 11))
    assert [(r.layer, r.shape[1:], r.field, r.multiply_adds) for r in summary.rows] == [
        ("0 Conv2D", (2, 9, 9), (3, 3), 1458),
        ("1 MaxPool2D", (2, 4, 4), (4, 4), 0),
        ("2 Lambda", (2, 4, 4), None, 0),
        ("3.conv Conv2D", (2, 2, 2), None, 144),
        ("3 Branching", (2, 2, 2), None, 0),
        ("4 Dense", (3,), (), 24),
    ]
    assert summary.rows[1].unread == [[8], [8]] and summary.params == 20 + 38 + 27
    assert "Twice is a Function" in str(summary)


def test_a_net_that_is_not_initialized_stays_so():
    net = sequence(nn.Embedding(10, 4), Scale(), nn.Conv1D(3, 2))
    summary = net.summary((2, 5))
    assert summary.params == 40 + 4 + 33 and "?" not in str(summary)
    with pytest.raises(RuntimeError, match="initialize"):
        net(nd.zeros((2, 5)))


def test_windows_that_read_only_padding_see_nothing():
    summary = nn.Conv2D(1, 1, strides=(2, 1), padding=(1, 0)).summary((1, 1, 1, 2))
    assert (summary.rows[0].field, summary.unread) == ((0, 0), [[0], [0, 1]])


def test_names_stay_text_in_html():
    net = nn.Sequential()
    net.register_child(nn.Dense(2), "<b>{}&")
    page = net.summary((1, 3))._repr_html_()
    assert "&lt;b&gt;{}&amp; Dense" in page and "<b>" not in page and "8 parameters" in page


def test_several_inputs():
    assert gluon.loss.L2Loss().summary((4, 3), nd.ones((4, 3))).rows[0].shape == (4,)


def test_bad_input():
    with pytest.raises(TypeError, match="a shape such as"):
        lenet().summary(1, 1, 28, 28)
    with pytest.raises(ValueError, match="each size in a shape"):
        lenet().summary((None, 1, 28, 28))
    with pytest.raises(ValueError, match=r"Conv2D.*batch axis"):
        lenet().summary((1, 28, 28))
    with pytest.raises(ValueError, match=r"Conv2D.*does not fit a 3x3"):
        lenet().summary((1, 1, 10, 10))
