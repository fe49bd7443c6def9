"""Exported files, judged by onnx.checker and by running them."""

import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_support import judge, runtime

from tinynet import autograd, gluon, nd, nn
from tinynet.core import ops
from tinynet.core.op import OPS
from tinynet.core.window import Window
from tinynet.onnx.writing import files
from tinynet.onnx.writing.mappings import mapping_of
from tinynet.testing import strategies

pytestmark = pytest.mark.filterwarnings("error:the ONNX file")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "net.onnx"


def normal(batch, *shape):
    return np.random.default_rng(batch).normal(size=(batch, *shape)).astype("float32")


def check(net, file, make_inputs, traced=2, batches=(1, 6)):
    """Export at one batch size, and compare at others. Returns the kinds of node in the file."""
    net.export_onnx(file, *make_inputs(traced))
    onnx.checker.check_model(str(file), full_check=True)
    run = judge(file)
    for batch in batches:
        inputs = make_inputs(batch)
        results = run(*inputs)
        wanted = net(*inputs)
        for got, y in zip(results, wanted if isinstance(wanted, tuple) else [wanted], strict=True):
            np.testing.assert_allclose(got, y.asnumpy(), rtol=1e-4, atol=1e-4, strict=True)
    return [node.op_type for node in onnx.load(file).graph.node]


@pytest.mark.skipif(not runtime, reason="ONNX Runtime is not installed")
def test_onnx_runtime_is_the_judge(file):
    nn.Flatten().export_onnx(file, normal(2, 3))
    assert isinstance(judge(file).session, runtime.InferenceSession)


def check_case(case, file):
    check(case.build(), file, lambda n: [normal(n, *case.shape[1:])], case.shape[0], [5])


@settings(max_examples=2 * settings().max_examples)
@given(strategies.nets(kinds=(*strategies.KINDS, "dropout")))
def test_drawn_nets(file, case):
    check_case(case, file)


@settings(max_examples=4 * settings().max_examples)
@given(strategies.pool_cases() | strategies.conv_cases() | strategies.conv_cases(transposed=True))
def test_drawn_windows(file, case):
    check_case(case, file)


IMAGE, SEQUENCE, VOLUME = (4, 5, 6), (4, 7), (2, 4, 5, 6)
SHAPES = {"1D": SEQUENCE, "3D": VOLUME}
LAYERS = {
    "Activation": (lambda: nn.Activation("softsign"), IMAGE),
    "AdaptiveAvgPool2D": (lambda: nn.AdaptiveAvgPool2D((3, 4)), IMAGE),
    "AvgPool1D": (lambda: nn.AvgPool1D(3, 2, 1, ceil_mode=True), (4, 6)),
    "AvgPool2D": (lambda: nn.AvgPool2D(2, ceil_mode=True), IMAGE),
    "BatchNorm": (lambda: nn.BatchNorm(-1, scale=False, running_mean_initializer="ones"), IMAGE),
    "Concatenate": (lambda: nn.Concatenate(1, nn.Identity(), nn.Conv2D(2, 1)), IMAGE),
    "Conv1D": (lambda: nn.Conv1D(2, 3, 2, "same", activation="softrelu"), SEQUENCE),
    "Conv1DTranspose": (lambda: nn.Conv1DTranspose(2, 3, 2, 1, 1), SEQUENCE),
    "Conv2D": (lambda: nn.Conv2D(2, 2, groups=2), IMAGE),
    "Conv2DTranspose": (lambda: nn.Conv2DTranspose(2, 1, 3, "same"), IMAGE),
    "Conv3D": (lambda: nn.Conv3D(2, (3, 1, 2), (1, 2, 3), (1, 0, 0)), VOLUME),
    "Conv3DTranspose": (lambda: nn.Conv3DTranspose(2, (3, 1, 2), (1, 2, 3), (1, 0, 0)), VOLUME),
    "Dense": (lambda: nn.Dense(3, flatten=False, bias_initializer="ones"), IMAGE),
    "Dropout": (lambda: nn.Dropout(0.5), IMAGE),
    "Embedding": (lambda: nn.Embedding(9, 3), SEQUENCE),
    "GroupNorm": (lambda: nn.GroupNorm(2), IMAGE),
    "HybridLambda": (lambda: nn.HybridLambda(lambda F, x: F.relu(x)), IMAGE),
    "Lambda": (lambda: nn.Lambda("tanh"), IMAGE),
    "LeakyReLU": (lambda: nn.LeakyReLU(0.1), IMAGE),
    "MaxPool2D": (lambda: nn.MaxPool2D(2, 2, 1, ceil_mode=True), (1, 3, 3)),
    "MultiHeadAttention": (lambda: nn.MultiHeadAttention(6, 2), SEQUENCE),
    "PixelShuffle2D": (lambda: nn.PixelShuffle2D(2), (8, 3, 2)),
    "PReLU": (lambda: nn.PReLU(in_channels=4), IMAGE),
    "ReflectionPad2D": (lambda: nn.ReflectionPad2D(2), IMAGE),
    "StochasticDepth": (lambda: nn.StochasticDepth(0.5), IMAGE),
    "Upsample": (lambda: nn.Upsample(2, "bilinear"), IMAGE),
}


@pytest.mark.parametrize("name", [name for name in nn.__all__ if "Block" not in name])
def test_every_layer(file, name):
    make, shape = LAYERS.get(name, (getattr(nn, name), SHAPES.get(name[-2:], IMAGE)))
    layer = make()
    layer.initialize()
    prepare = (lambda x: np.floor(abs(x))) if name == "Embedding" else (lambda x: x)
    check(layer, file, lambda n: [prepare(normal(n, *shape))])


def whole(x):
    return (x * 5).astype("int32")


def classes(x):
    return x[:, :, 0].argmax(1)


SOFTMAX_LOSS = gluon.loss.SoftmaxCrossEntropyLoss()
SIGMOID_LOSS = gluon.loss.SigmoidBinaryCrossEntropyLoss()
FORWARDS = {
    "arithmetic": lambda x: (-x + 2, 3 - x, x * x / 7, x**2, abs(x) ** 1.5, x.sign()),
    "curves": lambda x: (x.exp(), x.expm1(), abs(x).log(), abs(x).log1p(), x.sin(), x.cos()),
    "rounding": lambda x: (x.floor(), x.ceil(), (whole(x) / 2).round(), whole(x).floor()),
    "remainders": lambda x: (x % 0.75, x % -0.75, x // 0.75, whole(x) % -3, whole(x) // 3),
    "comparisons": lambda x: (x < 0, x <= 0, x >= 0, x.floor() == 0, whole(x) != 0),
    "choices": lambda x: (x.clip(-0.5, 1), nd.where(x.floor(), x, 2), (x > 0) & ~(x > 1)),
    "mixed dtypes": lambda x: (x + whole(x), whole(x).sum(1), x.astype("float64") * x),
    "reductions": lambda x: (x.sum(), x.mean((0, 2)), x.max(1, True), x.min(2), x.norm(axis=1)),
    "positions": lambda x: (x.argmax(1), x.argmin(), x.argmax(0, keepdims=True)),
    "statistics": lambda x: (
        x.var(0),
        x.std(2),
        (x > 1).any(1),
        nd.isnan(x.log()),
        nd.isinf(x / 0),
    ),
    "running along an axis": lambda x: (
        ops.cumsum(x, axis=1, reverse=True),
        ops.argsort(x.floor(), axis=2, descending=True),
        ops.argsort(x, axis=0, descending=False),
    ),
    "sorting": lambda x: (nd.sort(x), *nd.topk(x, 1, 2, "both")),
    "determinants": lambda x: ops.determinant(x[:, :3, :3]),
    "padding": lambda x: tuple(nd.pad(x, m, (0, 0, 1, 2, 0, 1)) for m in ("constant", "reflect")),
    "softmax": lambda x: (x.softmax(1), x.log_softmax(), classes(x).one_hot(4, 2, -1)),
    "moves": lambda x: (x.T, x.flip(1), x.tile((2, 1, 2)), x.repeat(2, 0), x.detach().flatten()),
    "joins": lambda x: (nd.concat(x, x, dim=0), nd.stack(x, x, axis=1), *x.split(2, 1)),
    "slices": lambda x: (x[:, 1:, ::2], x[..., -1], x[None, :, 2, 3:0:-1], x[0, 1, 2], x[:4]),
    "slices that run off an end": lambda x: (
        x[:, -9::-1],
        x[:, 9::-2],
        x[:, :, 1:-9:-1],
        x[:, -9:2],
        x[len(x) - 1 :: -2],
        x[:, 1:3:-1],
    ),
    "picks": lambda x: (x.take(classes(x), 1), x[:, 0].pick(classes(x)), x[:, [0, 2], [1, -1]]),
    "far picks": lambda x: (x[0, :, [1, 2]], x[:, 1, None, [0, 2]], x[:, [[0], [1]], [1, 2]]),
    "products": lambda x: (x @ x[0].T, nd.batch_dot(x, x, True), nd.dot(x[:, 0], x[:, 1], True)),
    "whole product": lambda x: nd.FullyConnected(whole(x), whole(x)[0].reshape(1, 20), [3]),
    "losses": lambda x: (
        SOFTMAX_LOSS(x[:, 0], classes(x)),
        ops.cross_entropy(x[:, 0], classes(x), smoothing=0.2),
        SIGMOID_LOSS(x, x > 0),
    ),
    "its input, and a constant": lambda x: (x, x, nd.ones(3)),
    "reshaping by the batch": lambda x: x.reshape(x.shape[0] * 2, 10).reshape(x.shape[0], -1),
    "dividing by the batch": lambda x: x.sum(0) / x.shape[0] + (2 * len(x) - 1),
    "filling by the batch": lambda x: nd.concat(x.ones_like(), nd.zeros((len(x), 1, 5)), x),
    "counting the batch": lambda x: x[nd.arange(len(x)), classes(x)],
    "slicing by the batch": lambda x: (x[len(x) - 1], nd.concat(x, -x, dim=0)[len(x) :]),
    "a table read by the batch": lambda x: x + nd.arange(300).square()[len(x)],
    "spreading over the batch": lambda x: nd.arange(5).broadcast_to((len(x), 5)),
    "pairs of examples": lambda x: (x[:, None, 0] - x[None, :, 0]).square().sum(2),
}


@pytest.mark.parametrize("name", FORWARDS)
def test_custom_forward(file, name):
    check(nn.Lambda(FORWARDS[name]), file, lambda n: [normal(n, 4, 5)], traced=4)


POINTWISE = [op for name, op in OPS.items() if op.formula and hasattr(ops, name)]


@pytest.mark.parametrize("op", POINTWISE, ids=str)
def test_every_pointwise_op(file, op):
    count = getattr(op.formula, "nin", None) or (
        1 if op is ops.copy else op.formula.__code__.co_argcount
    )
    net = nn.Lambda(lambda x: op(*[x[:, i] for i in range(count)]))
    check(net, file, lambda n: [2 * normal(n, count, 20)], batches=[3])


def test_a_new_pointwise_op_needs_no_mapping(file):
    def formula(x, y):
        return np.where((x > 0) | (y > 1), ops.tanh(x), 2**y) * (x < y)

    check(
        nn.Lambda(ops.real("odd", formula)), file, lambda n: [normal(n, 9), normal(n, 2, 9)[:, 1]]
    )
    with pytest.raises(ValueError, match=r"formula uses np\.nextafter, which has no mapping"):
        nn.Lambda(ops.real("odd", lambda x: np.nextafter(x, 0))).export_onnx(file, normal(2, 3))


def test_only_the_inverse_and_ops_of_training_lack_a_mapping():
    traced = {name: op for name, op in OPS.items() if hasattr(ops, name) and not op.expands}
    assert {name for name, op in traced.items() if not mapping_of(op)} == {
        "avg_unpool", "conv_dw", "cross_entropy_dx", "dropout_mask", "max_unpool", "pool_pick",
        "pool_winners", "scatter", "inverse",
    }  # fmt: skip


MAPS = {
    "nearest": (lambda n: ops.Interpolation(n, 2 * n, "floor", 0.5), "Resize"),
    "uneven nearest": (lambda n: ops.Interpolation(n, 7, "floor", n / 7), "Gather"),
    "linear": (lambda n: ops.Interpolation(n, 9, "linear", n / 9, n / 18 - 0.5), "Resize"),
    "corners": (lambda n: ops.Interpolation(n, 9, "cubic", (n - 1) / 8), "Resize"),
    "fractional scale": (lambda n: ops.Interpolation(n, 7, "linear", 0.7, -0.15), "Gather"),
    "bins": (lambda n: ops.Bins(n, 3), "Gather"),
    "border": (lambda n: ops.Border(n, n + 3, 2), "Gather"),
}


@pytest.mark.parametrize("name", MAPS)
def test_resampling(file, name):
    make, kind = MAPS[name]
    net = nn.Lambda(lambda x: ops.resample(x, maps=(make(5), make(6))))
    assert kind in check(net, file, lambda n: [normal(n, *IMAGE)])


def test_weights_too_large_for_one_file_go_beside_it(file, monkeypatch):
    net = nn.Dense(30)
    net.initialize()
    monkeypatch.setattr(files, "MOST_BYTES", 4000)
    check(net, file, lambda n: [normal(n, 40)])
    assert file.with_name("net.onnx.data").stat().st_size == 30 * 40 * 4 > file.stat().st_size


def test_a_cnn_is_the_nodes_that_runtimes_fuse(file):
    net = nn.Sequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
    net.add(nn.GlobalAvgPool2D(), nn.Dropout(0.5), nn.Dense(3))
    net.initialize()
    with autograd.record():  # export predicts whatever the mode
        net(normal(4, 1, 8, 8))
        net.export_onnx(file, normal(1, 1, 8, 8))
    in_training = file.read_bytes()
    kinds = check(net, file, lambda n: [normal(n, 1, 8, 8)], traced=1)
    assert file.read_bytes() == in_training
    assert kinds == [
        "Conv", "BatchNormalization", "Relu", "MaxPool", "GlobalAveragePool", "Reshape", "Gemm",
        "Identity",
    ]  # fmt: skip
    graph = onnx.load(file).graph
    for declared, name in (graph.input[0], "input"), (graph.output[0], "output"):
        assert (declared.name, declared.type.tensor_type.shape.dim[0].dim_param) == (name, "batch")


@pytest.mark.parametrize(("layout", "states"), [("TNC", 0), ("TNC", 2), ("NTC", 0), ("NTC", 2)])
def test_recurrent_layers_free_their_own_batch_axis(file, layout, states):
    class Net(nn.Block):
        def __init__(self):
            super().__init__()
            self.lstm = gluon.rnn.LSTM(3, layout=layout)

        def forward(self, x, *given):
            return self.lstm(x, list(given))[0] if given else self.lstm(x)

    def inputs(n):
        x = normal(n, 4, 5) if layout == "NTC" else normal(4, n, 5)
        return [x] + [normal(1, n, 3)] * states

    net = Net()
    net.initialize()
    check(net, file, inputs)


def test_forward_hooks_count(file):
    class Net(nn.Block):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Dense(3), nn.Dense(3)
            self.first.register_forward_hook(lambda block, x, y: setattr(self, "kept", 2 * y))

        def forward(self, x):
            return self.second(self.first(x).relu()) + self.kept

    net = Net()
    net.initialize()
    check(net, file, lambda n: [normal(n, 4)])
    net.second.register_forward_hook(lambda block, x, y: y.__imul__(2))
    with pytest.raises(ValueError, match="in place"):
        net.export_onnx(file, normal(2, 4))


def test_several_inputs(file):
    net = nn.Lambda(lambda x, at: x.pick(at))
    check(net, file, lambda n: [normal(n, 3), np.arange(n) % 3])
    with pytest.raises(ValueError, match=r"first axis is the batch, got \[\(2, 3\), \(3,\)\]"):
        nn.Lambda(lambda x, y: x + y).export_onnx(file, normal(2, 3), np.arange(3))


@settings(max_examples=2 * settings().max_examples)
@given(
    st.lists(
        st.sampled_from([0, -1, None, slice(None), slice(1, None), slice(None, None, -2)])
        | st.sampled_from([[1, 0], [[0], [-1], [1]]]),
        max_size=3,
    ),
    st.integers(0, 4),
)
def test_drawn_indices(file, parts, dots):
    key = (slice(None), *parts[:dots], *[...] * (dots < 4), *parts[dots:])
    check(nn.Lambda(lambda x: x[key]), file, lambda n: [normal(n, 3, 4, 5)], batches=[3])


def test_a_net_that_is_special_at_batch_one_gets_a_warning(file):
    with pytest.warns(UserWarning, match="treats a batch of 1 like any other"):
        check(nn.Lambda("squeeze"), file, lambda n: [normal(n, 3, 1)], traced=1, batches=[4])


def as_image(x):
    return x.reshape(1, 1, len(x), -1)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: ops.pool_winners(x, window=Window.of(2)), "op pool_winners has no ONNX mapping"),
        (lambda x: x * float(x.sum()), "must work on shapes alone"),
        (lambda x: x + nd.random.normal(shape=1), "draws random numbers"),
        (lambda x: x[x > 0], "must work on shapes alone"),
        (lambda x: None, "must return tensors, got None"),
        (lambda x: x.reshape(4, 16), "batch size is not free. With 2: .*cannot reshape"),
        (lambda x: nd.stack(*x), "different ops for different batch sizes"),
        (lambda x: -x if len(x) > 100 else x, "different ops for different batch sizes"),
        (lambda x: x[: len(x) // 2], "key of index depends on the batch size"),
        (lambda x: x * len(x) ** -0.5, r"constant of shape \(\) from the batch size"),
        (lambda x: nd.eye(len(x)) @ x.flatten(), r"constant of shape \(4, 4\) from the batch"),
        (lambda x: x[:5, None, 0, 0] + x[:5, 0, 0], "a size depends on the batch size"),
        (lambda x: nd.Pooling(as_image(x), 1), "height or width of an image depends"),
        (lambda x: x.astype(bool) * x.astype(bool), "bool"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(file, forward, message):
    net = nn.Lambda(lambda x: y[None] if (y := forward(x)) is not None else y)
    with pytest.raises(ValueError, match=f"(?s)cannot export lambda.*{message}"):
        net.export_onnx(file, normal(4, 1, 4, 4))
    assert not list(file.parent.iterdir())


def test_a_missing_package_is_named(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"export_onnx needs the onnx package.*pip install onnx"):
        nn.Flatten().export_onnx(file, normal(1, 2))
