"""The kernels' shortcuts leave ties, zeros and non-finite values as the reference has them."""

import numpy as np
import pytest

from tinynet import autograd, gluon, kernels, nd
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
    for path in "reference", "kernels":
        net, data = Case(tuple(layers), x.shape).build(hybridize=True), nd.array(x)
        net[0].weight.set_data((net[0].weight.data() * 256).round() / 256)
        data.attach_grad()
        with kernels.force(path) as forward, autograd.record():
            y = net(data)
        with kernels.force(path) as backward:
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


def test_a_pass_that_is_handed_to_the_reference_moves_running_statistics_once():
    layers = ("BatchNorm", {"in_channels": 32}), ("GlobalAvgPool2D", {}), FLAT
    net = Case(layers, SHAPE).build()
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    whole = gluon.nn.Lambda(lambda x, y: loss(net(x), y) + (0 * x).norm())  # 0 is out of range
    whole.hybridize()
    x, before = nd.array(patchy(1.0)), net[0].running_mean.data().asnumpy()
    with kernels.force("kernels") as ran, autograd.record():
        with pytest.raises(IndexError, match="32"):
            whole(x, nd.full(8, 32))
        assert (net[0].running_mean.data().asnumpy() == before).all()
        whole(x, nd.zeros(8))
    assert "commit" in ran
    wanted = 0.9 * before + 0.1 * x.asnumpy().mean((0, 2, 3))
    np.testing.assert_allclose(net[0].running_mean.data().asnumpy(), wanted, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_norms_beyond_the_range_of_a_float32_square(scale):
    with kernels.force("kernels") as ran:
        assert float(nd.full(400, scale).norm()) == pytest.approx(20 * scale, rel=1e-6, abs=0)
    assert "square_roots" in ran


def test_row_maxima_keep_nans():
    x = np.random.default_rng(0).normal(size=(4, 37)).astype("f") - 5
    x[1, 20], x[2, 0], x[3] = np.nan, np.nan, -np.inf
    with kernels.force("kernels") as ran:
        np.testing.assert_array_equal(nd.array(x).max(axis=1).asnumpy(), x.max(1))
    assert ran == {"fold_rows"}


def test_large_in_place_updates_reach_views_and_respect_overlap():
    x = nd.arange(90_000).reshape(300, 300)
    row, wanted = x[7], x.asnumpy()
    x *= 2
    x += x[0]
    wanted = 2 * wanted + 2 * wanted[0]
    np.testing.assert_array_equal(x.asnumpy(), wanted)
    np.testing.assert_array_equal(row.asnumpy(), wanted[7])


@pytest.mark.parametrize("bad", [9, -10, 2**40])
def test_a_plan_refuses_an_index_out_of_range(bad):
    block = gluon.nn.Lambda(lambda x, picks: x[picks])
    block.hybridize()
    with kernels.force("kernels") as ran, pytest.raises(IndexError, match=str(bad)):
        block(nd.ones((9, 20)), nd.array([0, bad], dtype="int64"))
    assert "take_rows" in ran


@pytest.mark.parametrize(
    ("bad", "dtype"),
    [(9, "float32"), (-1, "int32"), (0.5, "float32"), (np.nan, "float32"), (2**32, "int64")],
)
def test_a_planned_embedding_refuses_what_is_no_row(bad, dtype):
    table = gluon.nn.Embedding(9, 20)
    table.initialize()
    with kernels.force("kernels"), pytest.raises(IndexError, match="from 0 to 8"):
        table(nd.array([1, bad], dtype=dtype))
