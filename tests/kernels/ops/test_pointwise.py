import numpy as np
import pytest
from kernels.comparing import check_function, on_kernels

from tinynet import Tensor, kernels, nd
from tinynet.core import ops
from tinynet.core.op import Op
from tinynet.testing import strategies

pytestmark = pytest.mark.usefixtures("guards")

SPECIAL = [0, 1e-42, 1e-30, 1e-6, 0.3, 0.5, 0.59, 0.61, 1, 2, 2.5, 17, 87, 88.5, 100, 3e38, np.inf]
SPECIAL = np.array([*SPECIAL, *np.negative(SPECIAL), np.nan], np.float32)
LEFT_TO_NUMPY = {
    "floor_divide", "remainder", "hypot", "cbrt", "log2", "log10", "sin", "cos", "tan", "sinh",
    "cosh", "arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh",
}  # fmt: skip
FORMULAS = {x.name: x for x in vars(ops).values() if isinstance(x, Op) and x.formula}


@pytest.mark.parametrize("name", sorted(FORMULAS.keys() - LEFT_TO_NUMPY))
def test_every_formula(name):
    op = FORMULAS[name]
    formula = op.formula
    count = getattr(formula, "nin", 0) or (1 if op is ops.copy else formula.__code__.co_argcount)
    if count > 2:
        arrays = np.random.default_rng(0).integers(-3, 4, (count, 50)).astype("f")
    else:
        arrays = [grid.ravel() for grid in np.meshgrid(*[SPECIAL] * count)]
    with kernels.force("reference"):
        wanted = op(*map(Tensor, arrays)).asnumpy()
    with on_kernels("map_cells"):
        got = op(*map(Tensor, arrays)).asnumpy()
    if op in (ops.tanh_dx, ops.sigmoid_dx):  # a fused multiply-add does not overflow in between
        got, wanted = got[np.isfinite(wanted)], wanted[np.isfinite(wanted)]
    cancels = 2e-7 * (op is ops.gelu)  # 1 + erf does, below zero, and in NumPy too
    np.testing.assert_allclose(got, wanted, rtol=2e-6, atol=1e-38 + cancels)


def test_powers_are_rounded_as_float64_rounds_them():
    source = np.random.default_rng(0)
    a, b = np.exp(source.uniform(-9, 9, 5000)).astype("f"), source.uniform(-9, 9, 5000).astype("f")
    whole = [grid.ravel() for grid in np.meshgrid(np.arange(-15.0, 16), np.arange(7.0))]
    with on_kernels("map_cells"):
        np.testing.assert_array_max_ulp(
            (Tensor(a) ** Tensor(b)).asnumpy(), np.float32(a ** np.float64(b))
        )
        np.testing.assert_array_equal(
            (Tensor(whole[0]) ** Tensor(whole[1])).asnumpy(), whole[0] ** whole[1]
        )


@pytest.mark.parametrize(
    "other", [(1,), (5, 1, 1), (6, 5, 1, 1), (7,), (6, 1, 3, 7), (5, 3, 7), (6, 1, 3, 1)]
)
def test_broadcasting(other):
    assert "map_cells" in check_function(lambda a, b: (a * b + b).tanh(), (6, 5, 3, 7), other)


def test_an_op_with_no_kernel_runs_between_those_that_have_one():
    check_function(lambda x: (x.tanh().sin() * x).sum(1), (8, 5, 6, 7), in_numpy=["sin", "cos"])


@pytest.mark.parametrize(
    ("old", "new"),
    [("uint8", "float32"), ("int32", "float32"), ("int64", "float32"), ("bool", "float32"),
     ("float32", "int32"), ("float32", "int64"), ("float32", "bool")],
)  # fmt: skip
@pytest.mark.parametrize("layout", ["c", "channels-last"])
def test_casts(old, new, layout):
    x = np.random.default_rng(0).uniform(0 if old == "uint8" else -255, 255, (3, 5, 7, 11))
    x = strategies.in_layout(np.where(abs(x) < 50, 0, x).astype(old), layout)
    with on_kernels("map_cells"):
        found = Tensor.wrap(x).astype(new)
    np.testing.assert_array_equal(found.asnumpy(), x.astype(new), strict=True)


@pytest.mark.parametrize(
    ("shape", "axes"), [((7, 9), ()), ((8, 3, 5, 6), ()), ((8, 3, 5, 6), (2, 3)), ((8, 5, 9), ())]
)
def test_dropout(shape, axes):
    assert "dropout_mask" in check_function(lambda x: nd.Dropout(x.tanh(), 0.3, axes), shape)


def test_large_in_place_updates_reach_views_and_respect_overlap():
    x = nd.arange(90_000).reshape(300, 300)
    row, wanted = x[7], x.asnumpy()
    with on_kernels("map_cells"):
        x *= 2
        x += x[0]
    wanted = 2 * wanted + 2 * wanted[0]
    np.testing.assert_array_equal(x.asnumpy(), wanted)
    np.testing.assert_array_equal(row.asnumpy(), wanted[7])
