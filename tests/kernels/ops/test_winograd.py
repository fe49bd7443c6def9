"""Winograd's shortcut changes nothing: an output's error goes by its own window, and ties stay."""

import numpy as np
import pytest
from kernels.comparing import on_kernels

import tinynet
from tinynet import Tensor, autograd, kernels, nd, nn
from tinynet.testing.strategies import Case

SHAPE = (8, 32, 16, 16)
CONV = (
    "Conv2D",
    {"channels": 32, "kernel_size": 3, "padding": 1, "in_channels": 32, "use_bias": False},
)
RELU, FLAT = ("Activation", {"activation": "relu"}), ("Flatten", {})


def on_both_paths(layers, x, head=None):
    """For each path: the output, and the gradients of the input and the first weight."""
    found = []
    for path in (lambda: kernels.force("reference")), on_kernels:
        net, data = Case(tuple(layers), x.shape).build(), nd.array(x)
        net[0].weight.set_data((net[0].weight.data() * 256).round() / 256)
        data.attach_grad()
        with path() as forward, autograd.record():
            y = net(data)
        with path() as backward:
            y.backward(head if head is None else head.reshape(y.shape))
        found.append([y.asnumpy(), data.grad.asnumpy(), net[0].weight.grad().asnumpy()])
    return *found, forward, backward


def patchy(background):
    """Flat images with one noisy patch, as a photograph on a plain ground is."""
    source = np.random.default_rng(0)
    x = np.full(SHAPE, background) * source.normal(size=(1, 32, 1, 1))
    x[:, :, 5:10, 3:7] = source.normal(size=(8, 32, 5, 4))
    return (x * 16).round() / 16  # with the weights' few bits, direct sums are exact in any order


@pytest.mark.parametrize("pool", [(2, 2), (3, 2), (2, 1)])
def test_the_first_of_tied_outputs_wins_the_pooling(pool):
    pooling = "MaxPool2D", dict(zip(("pool_size", "strides"), pool))
    wanted, got, forward, _ = on_both_paths([CONV, RELU, pooling, FLAT], patchy(1.0))
    assert ("from_tiles" in forward) == (pool == (2, 2))
    for a, b in zip(got, wanted):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


def test_an_image_that_the_caller_may_pool_keeps_its_ties():
    _, (y, *_), forward, _ = on_both_paths([CONV], patchy(1.0))
    assert "from_tiles" not in forward
    assert (y[:, :, 11:15, 1:15] == y[:, :, 11:12, 1:2]).all()


def test_zeros_stay_zeros_and_pass_no_gradient_through_relu():
    wanted, got, forward, _ = on_both_paths([CONV, RELU, FLAT], patchy(0.0))
    assert "from_tiles" in forward
    assert ((got[0] == 0) == (wanted[0] == 0)).all()
    np.testing.assert_allclose(got[1], wanted[1], atol=1e-4)


def test_a_gradient_is_zero_outside_the_receptive_field():
    head = np.zeros(SHAPE, "f")
    head[0, 0, 6, 6] = 1
    _, (_, dx, _), _, backward = on_both_paths([CONV, CONV, FLAT], patchy(1.0), head)
    assert "from_tiles" in backward
    assert np.argwhere(np.abs(dx).sum((0, 1))).tolist() == [
        [i, j] for i in range(4, 9) for j in range(4, 9)
    ]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["input", "gradient"])
def test_a_non_finite_value_spreads_no_further_than_its_windows(bad, where):
    x, head = patchy(1.0), np.ones(SHAPE, "f")
    (x if where == "input" else head)[3, 5, 6, 9] = bad
    wanted, got, forward, _ = on_both_paths([CONV, FLAT], x, head)
    assert "from_tiles" in forward
    assert (~np.isfinite(got[where == "gradient"])).sum() == 32 * 9
    for a, b in zip(got, wanted):
        assert (np.isfinite(a) == np.isfinite(b)).all()


def spoilt(kind, shape):
    """Values in [0, 1), and something hostile among them."""
    source = np.random.default_rng(list(shape))
    x = source.random(shape, "f")
    if kind == "lit pixel":
        x[...] = 0
        x[:, :, 6, 9] = 1
    elif kind == "dark patch":
        x[:, :, 3:11, 2:9] = 0
    elif kind == "dim patch":
        x[:, :, 3:11, 2:9] *= 1e-6
    elif kind == "fading":
        x *= np.logspace(0, -30, shape[3], dtype="f")
    elif kind == "denormal":
        x[:, :, :7] *= np.float32(1e-41)
    else:
        for n, row, column in (0, 6, 9), (-1, 0, 0), (-1, -1, -1), (0, 3, 4):
            x[n, :: shape[1] - 1, row, column] = kind
    return x


HOSTILE = [
    "lit pixel",
    "dark patch",
    "dim patch",
    "fading",
    "denormal",
    65535,
    1e33,
    np.nan,
    np.inf,
]
LAYERS = {  # the input's shape, the filters' and the padding
    "3x3": ((8, 64, 14, 15), (64, 64, 3, 3), 1),
    "5x5": ((4, 48, 14, 12), (48, 48, 5, 5), 2),
    "many tiles": ((8, 32, 28, 31), (32, 32, 3, 3), 0),
}


def convolving(filters, pad):
    how = {"kernel": filters[2:], "pad": (pad, pad), "num_filter": filters[0], "no_bias": True}
    return nn.Lambda(lambda x, w: nd.Convolution(x, w, **how).flatten())


def three_passes(block, x, w, head, dtype):
    """The output, and the gradients of the input and of the filters; and the kernels of each."""
    found, used = [], []
    for wanted in None, 0, 1:
        inputs = [Tensor(a, dtype, requires_grad=i == wanted) for i, a in enumerate((x, w))]
        with autograd.record(), kernels.profile() as ran:
            y = block(*inputs)
        if wanted is not None:
            with kernels.profile() as ran:
                y.backward(Tensor(head.reshape(y.shape), dtype))
        found.append((y if wanted is None else inputs[wanted].grad).asnumpy())
        used.append(ran)
    return found, used


def assert_within_own_terms(got, wanted, sizes):
    """`sizes` has the same sums, of the terms' magnitudes. Where that is zero, no error is left."""
    finite = np.isfinite(wanted)
    assert (np.isfinite(got) == finite).all()
    error, sizes = np.abs(got[finite] - wanted[finite]), sizes[finite]
    assert (error <= 1e-4 * sizes + 1e-41 * (sizes > 0)).all()


@pytest.mark.parametrize("kind", HOSTILE)
@pytest.mark.parametrize("where", ["input", "gradient"])
@pytest.mark.parametrize("name", LAYERS)
def test_in_training_each_error_goes_by_its_own_terms(name, where, kind):
    shape, filters, pad = LAYERS[name]
    source, block = np.random.default_rng(0), convolving(filters, pad)
    result = (*shape[:2], *[n + 2 * pad + 1 - filters[2] for n in shape[2:]])
    x = spoilt(kind, shape) if where == "input" else source.random(shape, "f")
    head = spoilt(kind, result) if where == "gradient" else source.random(result, "f")
    w = source.normal(size=filters).astype("f")
    with on_kernels():
        got, used = three_passes(block, x, w, head, "float32")
    assert all("to_tiles" in ran for ran in used)
    with kernels.force("reference"):
        wanted, _ = three_passes(block, x, w, head, "float64")
        sizes, _ = three_passes(block, x, abs(w), head, "float64")
    if kind == "fading":  # within one window, a tap has the rounding of the filter's largest
        sizes[2] = np.broadcast_to(np.nan_to_num(sizes[2]).max((2, 3), keepdims=True), filters)
    for each in zip(got, wanted, sizes):
        assert_within_own_terms(*each)


def test_an_outlier_in_a_corner_spares_the_taps_that_never_read_it():
    shape, filters, pad = LAYERS["3x3"]
    source, block = np.random.default_rng(0), convolving(filters, pad)
    x, w = source.random(shape, "f"), source.normal(size=filters).astype("f")
    head = source.random((shape[0], filters[0], *shape[2:]), "f")
    x[0, :, 0, 0] = 1e9
    with on_kernels("add_left_out"):
        got, _ = three_passes(block, x, w, head, "float32")
    with kernels.force("reference"):
        wanted, _ = three_passes(block, x, w, head, "float64")
    np.testing.assert_allclose(got[2], wanted[2], rtol=1e-4)


@pytest.mark.parametrize("kind", HOSTILE)
@pytest.mark.parametrize("frozen", [False, True])
def test_in_prediction_each_error_goes_by_its_own_terms(frozen, kind):
    case, x = Case((CONV,), SHAPE), spoilt(kind, SHAPE)
    net, exact = case.build(), case.build("float64")
    predict = tinynet.freeze(net, x) if frozen else lambda x: net(Tensor(x)).asnumpy()
    with on_kernels("from_tiles"):
        got = predict(x)
    with kernels.force("reference"):
        exact[0].weight.set_data(net[0].weight.data())
        wanted = exact(Tensor(x, "float64")).asnumpy()
        exact[0].weight.set_data(net[0].weight.data().abs())
        assert_within_own_terms(got, wanted, exact(Tensor(x, "float64")).asnumpy())


def test_a_window_of_zeros_gives_exactly_the_bias():
    layer = nn.Conv2D(32, 3, padding=1, in_channels=32, weight_initializer="ones")
    layer.initialize()
    layer.bias.set_data(nd.full(32, 0.1))
    with on_kernels("from_tiles"):
        y = layer(nd.array(spoilt("lit pixel", SHAPE))).asnumpy()
    np.testing.assert_allclose(y[:, :, 5:8, 8:11], 32.1, rtol=1e-5)
    y[:, :, 5:8, 8:11] = 0.1
    assert (y == np.float32(0.1)).all()
