"""Every kernel, forced, against the float64 reference, with guards around all its buffers."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinynet import Tensor, autograd, gluon, kernels, nd, nn
from tinynet.core import ops, rng
from tinynet.kernels import program
from tinynet.kernels.lower import builder, pointwise
from tinynet.kernels.native import numbers
from tinynet.testing import strategies
from tinynet.testing.strategies import Case

# Below, at and above the vector width; and batches that threads divide in different ways.
CHANNELS = st.sampled_from([1, 2, 3, 6, 8, 15, 16, 17, 32, 40, 50])
BATCHES = st.sampled_from([1, 2, 4, 5, 7, 15, 16, 17, 33])


@pytest.fixture(autouse=True, params=["NaNs", "before", "after", "none"])
def guards(request):
    """With none, buffers share memory as they do in real use."""
    if request.param == "NaNs":
        request.getfixturevalue("guarded")
    elif request.param != "none":
        request.getfixturevalue("fence")(request.param)


@pytest.fixture(autouse=True)
def divided_and_never_refused(monkeypatch):
    """Divide even small work among tasks, and do not let the reference take over unnoticed."""
    run = program.Pass.run

    def insist(*args):
        assert run(*args), "a kernel raised the flag"
        return True

    monkeypatch.setattr(program.Pass, "run", insist)
    monkeypatch.setattr(builder, "TASK_COST", 300)
    monkeypatch.setattr(builder, "BATCH_TASK_COST", 300)


@pytest.fixture
def no_reference(monkeypatch):
    """Every reduction must find a kernel."""
    fall_back = builder.Builder.call_reference

    def refuse(self, step):
        assert not step.op.name.startswith("reduce"), f"{step.op} has no kernel"
        fall_back(self, step)

    monkeypatch.setattr(builder.Builder, "call_reference", refuse)


def results(function, inputs, params=()):
    """The prediction, the training output, and all gradients and parameters after it."""
    with rng.using(np.random.default_rng(1)):
        found = [function(*inputs)]
        for x in inputs:
            x.attach_grad()
        with autograd.record():
            y = function(*inputs)
        y.backward(np.random.default_rng(2).normal(size=y.shape))
    found += [y, *[x.grad for x in inputs], *[p.data() for p in params]]
    return [x.asnumpy() for x in found + [p.grad() for p in params if p.grad_req != "null"]]


def assert_close(got, wanted, tolerance=3e-5):
    for i, (a, b) in enumerate(zip(got, wanted, strict=True)):
        bound = tolerance * max(np.abs(b).max(), 1)
        np.testing.assert_allclose(a, b, rtol=0, atol=bound, equal_nan=False, err_msg=f"result {i}")


def check_net(case, tolerance=3e-5):
    found = {}
    for path, dtype in ("kernels", "float32"), ("reference", "float64"):
        net = case.build(dtype, hybridize=True)
        with kernels.force(path) as found[path, "ran"]:
            found[path] = results(net, [case.input(dtype)], list(net.collect_params().values()))
    assert_close(found["kernels"], found["reference"], tolerance)
    return found["kernels", "ran"]


def check_function(function, *shapes, low=-2):
    """Op by op, and as one plan. Returns the kernels that both ways ran."""
    arrays = [np.random.default_rng(i).uniform(low, 2, s).astype("f") for i, s in enumerate(shapes)]
    with kernels.force("reference"):
        wanted = results(function, [Tensor(a, "float64") for a in arrays])
    block, used = nn.Lambda(function), []
    for planned, layout in (False, "c"), (True, "c"), (True, "channels-last"):
        block.hybridize(planned)
        inputs = [Tensor.wrap(strategies.in_layout(a, layout)) for a in arrays]
        with kernels.force("kernels") as ran:
            assert_close(results(block, inputs), wanted)
        used.append(ran)
    return set.intersection(*used)


@settings(max_examples=120)
@given(st.booleans().flatmap(lambda t: strategies.conv_cases(BATCHES, CHANNELS, (1, 9), t)))
def test_convolution(case):
    assert check_net(case) & {"matmul", "depthwise"}


def conv(shape, channels, kernel, **options):
    options |= {"channels": channels, "kernel_size": kernel, "in_channels": shape[1]}
    return Case((("Conv2D", options),), shape)


@given(BATCHES, CHANNELS.filter(lambda c: c > 1), *[st.integers(1, n) for n in (4, 3, 2, 3)])
def test_depthwise(batch, channels, kernel, stride, dilation, pad):
    how = {"strides": stride, "padding": pad - 1, "dilation": dilation, "groups": channels}
    ran = check_net(conv((batch, channels, 8, 7), channels, kernel, **how))
    assert {"depthwise", "depthwise_dw"} <= ran


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "padding"),
    [
        ((8, 32, 16, 16), 32, 3, 1),
        ((16, 40, 15, 11), 50, 3, 0),
        ((2, 33, 30, 35), 47, 3, (3, 0)),
        ((4, 48, 14, 12), 48, 5, 2),
        ((16, 96, 12, 12), 128, 3, 1),
        ((8, 96, 40, 40), 96, 3, 1),
    ],
)
def test_winograd(shape, channels, kernel, padding):
    layer = conv(shape, channels, kernel, padding=padding).layers[0]
    case = Case((layer, ("Activation", {"activation": "tanh"}), ("Flatten", {})), shape)
    assert {"to_tiles", "from_tiles"} <= check_net(case, 1e-4)


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "stride"),
    [((2, 130, 9, 9), 150, 3, 2), ((16, 260, 6, 6), 270, 1, 1), ((16, 3, 40, 40), 20, 7, 4)],
)
def test_large_convolution(shape, channels, kernel, stride):
    assert "matmul" in check_net(conv(shape, channels, kernel, strides=stride))


def test_a_weight_gradient_of_many_rows_added_up_over_many_chunks():
    assert "add_parts" in check_net(conv((32, 50, 23, 23), 20, 3, strides=2))  # tiles of 9 rows


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "options", "pool"),
    [
        ((8, 1, 14, 13), 6, 5, {}, (2, 2, 0)),
        ((3, 3, 17, 15), 5, 5, {"padding": 2}, (3, 2, 1)),
        ((7, 6, 30, 28), 7, (7, 6), {"strides": 2, "dilation": (2, 1)}, (3, 3, 0)),
        ((2, 2, 40, 40), 3, 3, {"padding": 1}, (3, 3, 0)),
        ((4, 6, 12, 12), 9, 5, {}, (2, 2, 0)),  # the last window ends where the input does
    ],
)
def test_weight_gradient_through_pooling(shape, channels, kernel, options, pool):
    pooling = "MaxPool2D", dict(zip(("pool_size", "strides", "padding"), pool))
    case = Case((*conv(shape, channels, kernel, **options).layers, pooling), shape)
    assert "pooled_dw" in check_net(case)


@settings(max_examples=80)
@given(strategies.pool_cases(BATCHES, CHANNELS, (1, 9)))
def test_pooling(case):
    ran = check_net(case)
    assert {"max_pool", "max_unpool"} <= ran or "weighted_pool" in ran


@settings(max_examples=30)
@given(strategies.nets(BATCHES, CHANNELS, (4, 9), kinds=(*strategies.KINDS, "dropout")))
def test_nets(case):
    check_net(case, 1e-3)


@pytest.mark.parametrize(
    "shape", [(7, 3, 5, 4), (16, 17, 12, 12), (300, 20), (4, 6, 9), (8, 1, 4, 4)]
)
def test_batch_norm(shape):
    case = Case((("BatchNorm", {"in_channels": shape[1]}),), shape)
    assert {"summarize", "merge_summaries"} <= check_net(case)


def test_layer_norm():
    assert "row_moments" in check_net(Case((("LayerNorm", {"in_channels": 37}),), (5, 6, 37)))


@pytest.mark.parametrize(
    ("rows", "depth", "width"),
    [(1, 7, 3), (9, 33, 17), (40, 300, 270), (30, 600, 530), (3000, 5, 20), (2, 1100, 100)],
)
def test_dense(rows, depth, width):
    case = Case((("Dense", {"units": width, "in_units": depth}),), (rows, depth))
    assert "matmul" in check_net(case)


@pytest.mark.parametrize("flips", [(False, False), (False, True), (True, False), (True, True)])
def test_stacked_products(flips):
    shapes = [(3, *pair[:: -1 if flip else 1]) for pair, flip in zip([(9, 20), (20, 17)], flips)]
    assert "matmul" in check_function(lambda a, b: nd.batch_dot(a, b, *flips), *shapes)


SPECIAL = [0, 1e-42, 1e-30, 1e-6, 0.3, 0.5, 0.59, 0.61, 1, 2, 2.5, 17, 87, 88.5, 100, 3e38, np.inf]
SPECIAL = np.array([*SPECIAL, *np.negative(SPECIAL), np.nan], np.float32)


@pytest.mark.parametrize("op", sorted(pointwise.SUPPORTED & set(ops.FORMULAS), key=str), ids=str)
def test_every_formula(op):
    formula = ops.FORMULAS[op]
    count = getattr(formula, "nin", 0) or (1 if op is ops.copy else formula.__code__.co_argcount)
    if count > 2:
        arrays = np.random.default_rng(0).integers(-3, 4, (count, 50)).astype("f")
    else:
        arrays = [grid.ravel() for grid in np.meshgrid(*[SPECIAL] * count)]
    with kernels.force("reference"):
        wanted = op(*map(Tensor, arrays)).asnumpy()
    with kernels.force("kernels") as ran:
        got = op(*map(Tensor, arrays)).asnumpy()
    assert ran
    if op in (ops.tanh_dx, ops.sigmoid_dx):  # a fused multiply-add does not overflow in between
        got, wanted = got[np.isfinite(wanted)], wanted[np.isfinite(wanted)]
    np.testing.assert_allclose(got, wanted, rtol=2e-6, atol=1e-38)


@pytest.mark.parametrize(
    "other", [(1,), (5, 1, 1), (6, 5, 1, 1), (7,), (6, 1, 3, 7), (5, 3, 7), (6, 1, 3, 1)]
)
def test_broadcasting(other):
    assert check_function(lambda a, b: (a * b + b).tanh(), (6, 5, 3, 7), other)


EVERY_SET_OF_AXES = [axes for n in range(1, 5) for axes in combinations(range(4), n)]


@pytest.mark.parametrize("axes", EVERY_SET_OF_AXES, ids=str)
def test_sums(axes, no_reference):
    def sums(x, scale):
        return x.sum(axes) + (x * scale).mean(axes) + x.norm(2, axes)

    check_function(sums, (6, 5, 8, 20), (5, 1, 1))


@pytest.mark.parametrize("axes", EVERY_SET_OF_AXES, ids=str)
def test_extremes(axes, no_reference):
    check_function(lambda x: x.max(axes, True) * x.min(axes, True), (4, 19, 9, 11))


def test_reducing_axes_of_size_one():
    check_function(lambda x: x.tanh().sum(2) + x.norm(2, 2) + x.max(2), (6, 5, 1, 20))


@pytest.mark.parametrize(
    "move",
    [
        lambda x: x[:, :, 1:-2, 3:],
        lambda x: x[:, :, ::2, ::3],
        lambda x: x[::-1, 2],
        lambda x: x[..., None, 1],
        lambda x: x.flip((1, 3)),
        lambda x: x.reshape(0, 2, 3, 3, 5, 7).transpose(0, 1, 4, 2, 5, 3),
        lambda x: x.swapaxes(0, 2),
    ],
)
def test_any_fixed_move_in_a_plan(move):
    block = nn.Lambda(lambda x: move(x.tanh()) * 2)
    check_function(block.function, (8, 18, 5, 7))
    block.hybridize()
    with kernels.force("kernels") as ran:
        block(nd.ones((8, 18, 5, 7)))
    assert "copy_rows" in ran


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("picks", [[3, 0, 0, 4, 1, 3], [[1, 2], [2, 4]]])
def test_take_along_any_axis(axis, picks):
    picks = nd.array(picks)
    ran = check_function(lambda x: x.tanh().take(picks, axis) * 2, (8, 18, 5, 7))
    assert {"take_rows", "add_rows"} <= ran


@pytest.mark.parametrize(("shape", "axis"), [((5, 3), 1), ((4, 7, 33), -1), ((3, 17, 4, 5), 1)])
def test_softmax(shape, axis):
    assert "softmax" in check_function(lambda x: x.softmax(axis) + x.log_softmax(axis), shape)


@pytest.mark.parametrize(
    ("dtype", "smoothing", "classes"), [("float32", 0, 3), ("int32", 0.1, 16), ("int64", 0, 40)]
)
def test_cross_entropy(dtype, smoothing, classes):
    loss = gluon.loss.SoftmaxCrossEntropyLoss(label_smoothing=smoothing)
    labels = nd.array(np.arange(19) * 7 % classes, dtype=dtype)
    assert "softmax" in check_function(lambda x: loss(x, labels), (19, classes))


@pytest.mark.parametrize("axis", range(4))
def test_concat(axis):
    shapes = [[8, 5, 4, 3], [8, 5, 4, 3]]
    shapes[1][axis] = 18
    assert "place" in check_function(lambda a, b: nd.concat(a, b.tanh(), a, dim=axis), *shapes)


@pytest.mark.parametrize("axis", range(4))
def test_slices(axis):
    assert "place" in check_function(lambda x: x.slice_axis(axis, 2, -1), (8, 21, 5, 6))


@pytest.mark.parametrize("shape", [(9,), (9, 37), (300, 3, 7)])
def test_picked_rows(shape):
    picks = nd.array([[8, 0, -1, 3], [3, 3, -9, 5]], dtype="int64")
    block = nn.Lambda(lambda x: x[picks])
    assert {"take_rows", "add_rows"} <= check_function(block.function, shape)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_embedding_checks_its_indices_in_a_kernel(dtype):
    table, picks = nn.Embedding(9, 20), np.array([[8, 0, 3], [3, 3, 5]])
    table.initialize()
    with kernels.force("kernels") as ran:
        found = table(nd.array(picks, dtype=dtype))
    assert ran == {"as_index", "take_rows"}
    np.testing.assert_array_equal(found.asnumpy(), table.weight.data().asnumpy()[picks])


@pytest.mark.parametrize(
    "key",
    [np.s_[:, 1:], np.s_[1::2], np.s_[:, :, 1:-1, 2:], np.s_[:, 2, ..., 3:], np.s_[2:, :1, ::3]],
)
def test_copies_of_slices(key):
    x = np.random.default_rng(0).random((5, 4, 6, 37), "f")
    with kernels.force("kernels") as ran:
        np.testing.assert_array_equal(Tensor(x)[key].asnumpy(), x[key])
    assert ran == {"copy_rows"}


@pytest.mark.parametrize(("old", "new"), numbers.CASTS)
@pytest.mark.parametrize("layout", ["c", "channels-last"])
def test_casts(old, new, layout):
    x = np.random.default_rng(0).uniform(0 if old == "uint8" else -255, 255, (3, 5, 7, 11))
    x = strategies.in_layout(x.astype(old), layout)
    with kernels.force("kernels") as ran:
        found = Tensor.wrap(x).astype(new)
    assert ran == {"cast"}
    np.testing.assert_array_equal(found.asnumpy(), x.astype(new), strict=True)


def test_powers_are_rounded_as_float64_rounds_them():
    source = np.random.default_rng(0)
    a, b = np.exp(source.uniform(-9, 9, 5000)).astype("f"), source.uniform(-9, 9, 5000).astype("f")
    whole = [grid.ravel() for grid in np.meshgrid(np.arange(-15.0, 16), np.arange(7.0))]
    with kernels.force("kernels") as ran:
        np.testing.assert_array_max_ulp(
            (Tensor(a) ** Tensor(b)).asnumpy(), np.float32(a ** np.float64(b))
        )
        np.testing.assert_array_equal(
            (Tensor(whole[0]) ** Tensor(whole[1])).asnumpy(), whole[0] ** whole[1]
        )
    assert ran == {"map_cells"}


@pytest.mark.parametrize("axes", [(0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2), (3, 1, 0, 2)])
def test_transpose(axes):
    check_function(lambda x: x.tanh().transpose(axes).reshape(0, -1), (4, 18, 5, 35))


@pytest.mark.parametrize(
    ("shape", "axes"), [((7, 9), ()), ((8, 3, 5, 6), ()), ((8, 3, 5, 6), (2, 3))]
)
def test_dropout(shape, axes):
    check_function(lambda x: nd.Dropout(x.tanh(), 0.3, axes), shape)


@pytest.mark.parametrize(
    ("name", "options"),
    [("sgd", {}), ("sgd", {"momentum": 0.9}), ("nag", {"momentum": 0.9}), ("adam", {}),
     ("adamw", {}), ("rmsprop", {}), ("rmsprop", {"centered": True}), ("adagrad", {}),
     ("adadelta", {})],
)  # fmt: skip
def test_optimizers(name, options):
    found = []
    for path in "kernels", "reference":
        net = Case((("Dense", {"units": 37, "in_units": 50}),), (4, 50)).build()
        trainer = gluon.Trainer(
            net.collect_params(), name, {"wd": 0.1, "clip_gradient": 1, **options}
        )
        with kernels.force(path) as ran:
            for step in range(3):
                with autograd.record():
                    y = net(nd.arange(200).reshape(4, 50).sin() + step)
                y.backward()
                trainer.step(4)
        assert ("update" in ran) == (path == "kernels")
        found.append([p.data().asnumpy() for p in net.collect_params().values()])
    assert_close(*found, 1e-5)
