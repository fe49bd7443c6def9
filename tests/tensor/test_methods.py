"""Tensor's methods on the inputs that are easy to get wrong, and NumPy's functions on tensors."""

import numpy as np
import pytest
from support import run, same

from tinynet import MXNetError, Tensor, autograd, nd


def test_var_and_std_exclude_the_same_axes_from_the_mean():
    x = nd.arange(6).reshape(2, 3)
    same(x.var(0, exclude=True), [2 / 3, 2 / 3])
    same(x.std(1, exclude=True), [1.5, 1.5, 1.5])
    same(np.var(x, axis=1, ddof=1), [1, 1])


def test_zero_keeps_an_axis_in_broadcast_to():
    assert nd.ones((2, 1)).broadcast_to((0, 3)).shape == (2, 3)
    assert nd.ones((1, 4)).broadcast_to((2, 3, 0)).shape == (2, 3, 4)
    assert nd.ones(2).tile(0).shape == nd.ones(2).repeat(0).shape == (0,)
    with pytest.raises(ValueError, match=r"cannot broadcast shape \(2, 1\) to \(3, 3\)"):
        nd.ones((2, 1)).broadcast_to((3, 3))


def test_the_gradient_of_a_product_survives_zeros():
    y, dx = run(Tensor.prod, [2, 0, 3, 4, 5])
    same(y, [0])
    same(dx, [0, 120, 0, 0, 0])


@pytest.mark.parametrize(
    ("dtype", "scale"), [("float32", 1e-40), ("float64", 1e-200), ("float64", 1e200)]
)
def test_norm_and_its_gradient_at_the_ends_of_the_range(dtype, scale):
    y, dx = run(Tensor.norm, Tensor([3 * scale, 4 * scale], dtype))
    assert float(y) / scale == pytest.approx(5, 1e-4)
    same(dx, [0.6, 0.8], 1e-4)


def test_float16_is_worked_in_wider_floats():
    many = nd.full(70_000, 30, dtype="float16")
    spread = nd.array([300] + [0] * 99, dtype="float16")
    row = nd.array([[300, 300]], dtype="float16")
    for result, expected in [
        (many.mean(), 30),
        (many.softmax().max(), 1 / 70_000),
        (many.log_softmax().max(), -np.log(70_000)),
        (many.cumsum()[2000], 60_030),
        (spread.var(), 891),
        (nd.array([60_000, -60_000], dtype="float16").std(), 60_000),
        (nd.array([300, 300, 0.125], dtype="float16").prod(), 11_250),
        (nd.FullyConnected(row, row / 2, nd.array([-60_000], dtype="float16")), 30_000),
    ]:
        assert result.dtype is np.float16 and float(result) == pytest.approx(expected, 5e-3)
    for reduce in Tensor.mean, Tensor.max:
        assert float(run(reduce, many)[1][0]) == pytest.approx(1 / 70_000, 5e-3)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: np.exp(x) * x, 3 * np.exp(2)),
        (lambda x: np.maximum(np.float32(1), np.sqrt(x)) * x, 1.5 * np.sqrt(2)),
        (lambda x: np.array([[3.0]]) @ x * x, 12),
        (lambda x: np.mean(x) * np.isfinite(x), 1),
    ],
)
def test_numpy_functions_keep_the_gradient(function, slope):
    same(run(function, [2])[1], [slope])


def test_numpy_functions_that_would_cut_the_gradient_raise():
    x, total = Tensor([1, 2], requires_grad=True), np.zeros(2)
    with autograd.record():
        for cut in lambda: np.logaddexp(x, x), lambda: np.add.reduce(x), lambda: total.__iadd__(x):
            with pytest.raises(MXNetError, match="would cut"):
                cut()
    total += x
    same(np.logaddexp(x, total), np.log(2) + total)
    with pytest.raises(TypeError, match="cannot write into a Tensor"):
        np.exp(total, out=x)


def test_numpy_masks_combine_with_comparisons_from_either_side():
    mask, x = np.array([True, True, False]), nd.arange(3)
    assert x[mask & (x > 0)].tolist() == x[(x > 0) & mask].tolist() == [1]
