"""Long sums do not drift, and values at the ends of float32's range survive."""

import numpy as np
import pytest
from kernels.comparing import on_kernels

from tinynet import Tensor, autograd, nd, nn
from tinynet.testing.strategies import in_layout


@pytest.mark.parametrize(
    ("shape", "layout"), [((1, 1, 1024, 1024), "c"), ((1, 3, 1024, 1024), "channels-last")]
)
@pytest.mark.parametrize(
    "average",
    [
        nn.GlobalAvgPool2D(),
        nn.AvgPool2D(512),
        nn.AdaptiveAvgPool2D(3),
        lambda x: x.sum((2, 3)) / 2**20,
        lambda x: x.norm(2, (2, 3)) / 2**10,
    ],
)
def test_no_long_sum_drifts(average, shape, layout):
    x = Tensor.wrap(in_layout(np.full(shape, 200 / 255, "f"), layout))
    with on_kernels():
        np.testing.assert_allclose(average(x).asnumpy(), 200 / 255, rtol=5e-6)


def test_a_long_product_does_not_drift():
    with on_kernels("matmul"):
        total = nd.dot(nd.full((2, 2**20), 200 / 255), nd.ones((2**20, 3)))
    np.testing.assert_allclose(total.asnumpy() / 2**20, 200 / 255, rtol=5e-5)


@pytest.mark.parametrize("value", [1000.1, -3.3e7])
@pytest.mark.parametrize(
    ("make", "shape"),
    [(nn.LayerNorm, (8, 1000)), (nn.BatchNorm, (1000, 17)), (nn.InstanceNorm, (2, 3, 33, 31))],
)
def test_normalizing_equal_cells_gives_zero(make, shape, value):
    norm = make()
    norm.initialize()
    with on_kernels("add_up"), autograd.record():
        y = norm(nd.full(shape, value))
    assert not y.asnumpy().any()


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_norms_beyond_the_range_of_a_float32_square(scale):
    with on_kernels("add_up"):
        assert float(nd.full(400, scale).norm()) == pytest.approx(20 * scale, rel=1e-6, abs=0)


@pytest.mark.parametrize("planned", [False, True])
def test_the_gradient_of_norms_that_are_tiny_or_zero(planned):
    def norms(x):
        return x.norm(2, 1)

    x = Tensor(np.repeat([[1e-40], [0], [3], [1e30]], 16, 1), "float32", requires_grad=True)
    with on_kernels("add_up"):
        with autograd.record():
            y = (nn.Lambda(norms) if planned else norms)(x)
        y.backward()
    np.testing.assert_allclose(x.grad.asnumpy()[:, 0], [0.25, 0, 0.25, 0.25], rtol=1e-4)


def test_row_maxima_keep_nans():
    x = np.random.default_rng(0).normal(size=(4, 37)).astype("f") - 5
    x[1, 20], x[2, 0], x[3] = np.nan, np.nan, -np.inf
    with on_kernels("add_up"):
        np.testing.assert_array_equal(nd.array(x).max(axis=1).asnumpy(), x.max(1))
        np.testing.assert_array_equal(nd.array(x).min(axis=0).asnumpy(), x.min(0))
