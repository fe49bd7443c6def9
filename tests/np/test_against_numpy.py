"""Each function of `np` against NumPy's own: values, shapes, kinds of dtype, and gradients."""

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinynet import np
from tinynet.testing import check_grad

UNARY = """abs absolute fabs negative sign reciprocal square sqrt cbrt exp exp2 expm1 log log2
log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees
rad2deg radians deg2rad floor ceil trunc rint isnan isinf isfinite logical_not"""
BINARY = """add subtract multiply divide true_divide floor_divide mod remainder power maximum
minimum arctan2 hypot logaddexp equal not_equal less less_equal greater greater_equal logical_and
logical_or logical_xor isclose"""
REDUCTIONS = "sum prod mean var std max amax min amin ptp any all count_nonzero median average"
ALONG_AN_AXIS = "argmax argmin cumsum cumprod sort flip"
OF_ONE_ARRAY = """array asarray copy zeros_like ones_like shape ndim size ravel squeeze transpose
atleast_1d atleast_2d flipud nonzero flatnonzero argwhere where unique nan_to_num round around"""
EXACT = "abs floor trunc rint square sum prod cumsum cumprod max sort tril diff nan_to_num"
JOINS = "concatenate concat stack vstack hstack dstack column_stack"


class Case:
    """Draws the arguments of a call. `x` is an array with at least `least` axes."""

    def __init__(self, data, least):
        self.draw = data.draw
        self.random = numpy.random.default_rng(self.draw(st.integers(0, 2**16)))
        self.x = self.array(*self.draw(st.lists(st.integers(1, 4), min_size=least, max_size=3)))

    def array(self, *shape):
        return numpy.asarray(self.random.uniform(-2, 2, shape))

    def partner(self):
        kept = self.x.shape[self.int(0, self.x.ndim) :]
        return self.array(*[self.one(n, 1) for n in kept])

    def one(self, *choices):
        return self.draw(st.sampled_from(choices))

    def int(self, low, high):
        return self.draw(st.integers(low, high))

    def axis(self):
        return self.int(-self.x.ndim, self.x.ndim - 1)

    def axes(self):
        some = tuple(at for at in range(self.x.ndim) if self.one(True, False))
        return self.one(None, some, *[self.axis()] if self.x.ndim else [])

    def order(self):
        return tuple(self.draw(st.permutations(range(self.x.ndim))))

    def positions(self, *shape):
        return self.random.integers(-min(self.x.shape), min(self.x.shape), shape)


# By name: the least number of axes, and the arguments. A dict at their end holds the keywords.
CALLS = {
    **dict.fromkeys(UNARY.split(), (0, lambda c: [c.x])),
    **dict.fromkeys(BINARY.split(), (0, lambda c: [c.x, c.one(c.partner(), 1.5)][:: c.one(1, -1)])),
    **dict.fromkeys(
        REDUCTIONS.split(), (1, lambda c: [c.x, c.axes(), {"keepdims": c.one(True, False)}])
    ),
    **dict.fromkeys(ALONG_AN_AXIS.split(), (1, lambda c: [c.x, c.one(None, c.axis())])),
    **dict.fromkeys(OF_ONE_ARRAY.split(), (1, lambda c: [c.x])),
    **dict.fromkeys(JOINS.split(), (1, lambda c: [[c.x, c.array(*c.x.shape)]])),
    **dict.fromkeys(
        ["tril", "triu", "diagonal", "trace", "rot90"], (2, lambda c: [c.x, c.int(-3, 3)])
    ),
    **dict.fromkeys(["outer", "kron", "append"], (0, lambda c: [c.x, c.partner()])),
    **dict.fromkeys(
        ["allclose", "array_equal", "vdot"], (0, lambda c: [c.x, c.one(c.x + 0, c.x + 1)])
    ),
    **dict.fromkeys(["vsplit", "hsplit"], (2, lambda c: [c.x, c.one(1, [1], [1, 3])])),
    **dict.fromkeys(["zeros", "ones"], (0, lambda c: [c.x.shape, c.one("float32", "int32")])),
    **dict.fromkeys(["eye", "tri"], (0, lambda c: [c.int(0, 3), c.one(None, 2), c.int(-2, 2)])),
    **dict.fromkeys(
        ["linspace", "logspace"], (0, lambda c: [-1, 2, c.int(0, 5), c.one(True, False)])
    ),
    "arange": (0, lambda c: [c.one(0.0, 1.5), 4, c.one(1, 0.3, -1)]),
    "identity": (0, lambda c: [c.int(0, 3)]),
    "full": (0, lambda c: [c.x.shape, c.partner()]),
    "full_like": (0, lambda c: [c.x, 1.5]),
    "meshgrid": (0, lambda c: [*map(c.array, c.x.shape or [2]), {"indexing": c.one("xy", "ij")}]),
    "clip": (0, lambda c: [c.x, c.one(None, -1, c.partner()), c.one(None, 0.5)]),
    "where:choose": (0, lambda c: [c.partner() > 0, c.x, c.one(c.partner(), 0)]),
    "round:decimals": (0, lambda c: [c.x * 100, c.int(-2, 2)]),
    "var:ddof": (1, lambda c: [c.array(3, *c.x.shape), 0, {"ddof": 1}]),
    "average:weights": (1, lambda c: [c.x, 0, abs(c.array(*c.x.shape[: c.one(1, 3)])) + 1]),
    "quantile": (1, lambda c: [c.x, c.one(0, 0.3, [0.5, 1]), c.axes()]),
    "percentile": (1, lambda c: [c.x, c.one(25, [10, 90]), c.axis(), {"keepdims": True}]),
    "diff": (1, lambda c: [c.x, c.int(0, 2), c.axis()]),
    "argsort": (1, lambda c: [c.x.round(6), c.one(None, c.axis())]),
    "unique:all": (1, lambda c: [c.positions(4, 2), True, True, True, c.one(None, 0)]),
    "bincount": (1, lambda c: [abs(c.positions(5)), c.one(None, c.array(5)), c.int(0, 6)]),
    "histogram": (1, lambda c: [c.x, c.one(3, [-1, 0, 2]), (-2, 2)]),
    "searchsorted": (0, lambda c: [numpy.arange(-1, 2), c.x, c.one("left", "right")]),
    "reshape": (0, lambda c: [c.x, c.one(-1, (1, -1), c.x.shape[::-1])]),
    "transpose:axes": (1, lambda c: [c.x, c.order()]),
    "swapaxes": (1, lambda c: [c.x, c.axis(), c.axis()]),
    "moveaxis": (2, lambda c: [c.x, c.order()[:2], c.order()[:2]]),
    "expand_dims": (0, lambda c: [c.x, c.one(0, -1, (0, -1))]),
    "broadcast_to": (0, lambda c: [c.partner(), (c.int(0, 2), *c.x.shape)]),
    "broadcast_arrays": (0, lambda c: [c.partner(), c.partner()]),
    "tile": (0, lambda c: [c.x, c.one(2, (2, 1), (1, 0, 2))]),
    "repeat": (1, lambda c: [c.x, c.one(2, abs(c.positions(len(c.x)))), 0]),
    "fliplr": (2, lambda c: [c.x]),
    "roll": (1, lambda c: [c.x, c.int(-5, 5), c.one(None, c.axis(), (0, -1))]),
    "concatenate:axis": (1, lambda c: [[c.x, c.x + 1], c.one(None, c.axis())]),
    "stack:axis": (1, lambda c: [[c.x, c.x + 1], c.axis()]),
    "split": (1, lambda c: [c.x, c.one(c.x.shape[-1], [1, 1, 9]), -1]),
    "array_split": (1, lambda c: [c.x, c.int(1, 5), c.axis()]),
    "pad": (1, lambda c: [c.x, c.one(1, (0, 5)), c.one("edge", "reflect", "symmetric", "wrap")]),
    "pad:constant": (1, lambda c: [c.x, (1, 2), {"constant_values": c.one(0, (3, 4))}]),
    "take": (1, lambda c: [c.x, c.positions(*c.one((), (2, 3))), c.one(None, c.axis())]),
    "take:mode": (1, lambda c: [c.x, c.positions(3) * 9, {"mode": c.one("clip", "wrap")}]),
    "take_along_axis": (1, lambda c: [c.x, c.positions(*c.x.shape), c.axis()]),
    "delete": (1, lambda c: [c.x, c.one(0, [0, -1], slice(1, 3)), c.one(None, c.axis())]),
    "diag": (0, lambda c: [c.array(*c.one((3,), (2, 4))), c.int(-2, 2)]),
    "matmul": (1, lambda c: [c.x, c.array(*c.one((), (1,), (2, 1)), c.x.shape[-1], 2)]),
    "dot": (1, lambda c: [c.x, c.array(*c.one((), c.x.shape[-1:], (3, c.x.shape[-1], 2)))]),
    "inner": (1, lambda c: [c.x, c.array(*c.one((), (2,)), c.x.shape[-1])]),
    "tensordot": (2, lambda c: [c.x, c.array(*c.x.shape[-2:], 2), c.one(0, 2, (-1, 1))]),
    "linalg.norm": (
        1,
        lambda c: [c.x, c.one(None, 0, 1, 2, 3, -1, numpy.inf, -numpy.inf), c.axis()],
    ),
    "linalg.norm:matrix": (
        2,
        lambda c: [c.x, c.one("fro", 1, -1, numpy.inf), c.order()[:2], c.one(True, False)],
    ),
    "linalg.inv": (0, lambda c: [c.array(*c.one((), (2,)), 3, 3) + 7 * numpy.eye(3)]),
    "linalg.det": (0, lambda c: [c.array(*c.one((), (2,)), 3, 3) + 7 * numpy.eye(3)]),
    "linalg.solve": (
        0,
        lambda c: [c.array(3, 3) + 7 * numpy.eye(3), c.array(*c.one((3,), (3, 2)))],
    ),
}
TESTED_ELSEWHERE = {"linalg", "random", "ndarray", "einsum", "genfromtxt", "loadtxt"}
ALIASES = {"empty", "empty_like", "fix"}


def each_array(change, value):
    if isinstance(value, list | tuple):
        return type(value)(each_array(change, item) for item in value)
    return change(value) if isinstance(value, numpy.ndarray | np.ndarray) else value


def agree(got, want):
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            agree(*pair)
    elif isinstance(got, bool | int):
        assert got == want
    else:
        want = numpy.asarray(want)
        assert type(got) is np.ndarray and got.shape == want.shape
        assert numpy.dtype(got.dtype).kind == want.dtype.kind
        tolerance = 1e-6 if got.dtype == np.float32 else 1e-11
        numpy.testing.assert_allclose(got.asnumpy(), want, tolerance, tolerance)


def compare(call, arguments):
    """`call(module, *arguments)` gives the same with both modules, and has the right gradient."""
    with numpy.errstate(all="ignore"):
        want = call(numpy, *arguments)
    got = call(np, *each_array(np.array, arguments))
    agree(got, want)

    floats = []
    each_array(lambda x: floats.append(x) if x.dtype.kind == "f" else None, arguments)
    first = got[0] if isinstance(got, list | tuple) else got
    if (
        floats
        and getattr(first, "dtype", None) == np.float64
        and first.size
        and np.isfinite(first).all()
    ):

        def function(*tensors):
            waiting = iter(tensors)
            ours = each_array(
                lambda x: next(waiting) if x.dtype.kind == "f" else np.array(x), arguments
            )
            result = call(np, *ours)
            # Some results do not depend on the inputs, and check_grad needs a recorded one.
            return (result[0] if isinstance(result, list | tuple) else result) + tensors[0].sum()

        check_grad(function, *map(np.array, floats))


def test_every_function_is_compared():
    assert (
        set(np.__all__) - {name.partition(":")[0] for name in CALLS} == TESTED_ELSEWHERE | ALIASES
    )


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=8)
@given(data=st.data())
def test_function(name, data):
    least, draw = CALLS[name]
    arguments = draw(Case(data, least))
    options = arguments.pop() if isinstance(arguments[-1], dict) else {}
    package, _, function = name.partition(":")[0].rpartition(".")

    def call(module, *arguments):
        return getattr(getattr(module, package, module), function)(*arguments, **options)

    compare(call, arguments)


@pytest.mark.parametrize("name", (UNARY + " " + BINARY).split())
def test_values_at_the_edges(name):
    edges = numpy.array([0, 1, -1, 0.5, 2.5, 1e-200, 1e200, numpy.inf, -numpy.inf, numpy.nan])
    arguments = [edges[:, None], edges] if name in BINARY.split() else [edges]
    with numpy.errstate(all="ignore"):
        agree(getattr(np, name)(*map(np.array, arguments)), getattr(numpy, name)(*arguments))


@pytest.mark.parametrize("name", EXACT.split())
def test_large_integers_stay_exact(name):
    x = numpy.array([[2**24 + 1, -3], [1, 2**30 + 1]])
    got = getattr(np, name)(np.array(x))
    assert (
        got.dtype == np.int64
        and got.tolist() == (x if name == "rint" else getattr(numpy, name)(x)).tolist()
    )


@settings(max_examples=80)
@given(data=st.data(), optimize=st.booleans())
def test_einsum(data, optimize):
    case, sizes = Case(data, 0), {"i": 2, "j": 3, "k": 4, "L": 1}
    terms = data.draw(st.lists(st.text("ijkL", max_size=3), min_size=1, max_size=4))
    dots = case.one("", "...")
    arrays = [
        case.array(*case.one((), (1,), (2,)) * bool(dots), *map(sizes.get, term)) for term in terms
    ]
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    output = case.one("", f"->{dots}{''.join(letters[: case.int(0, 4)])}")
    subscripts = ",".join(dots + term for term in terms) + output
    compare(lambda module, *xs: module.einsum(subscripts, *xs, optimize=optimize), arrays)


@settings(max_examples=80)
@given(data=st.data())
def test_indexing(data):
    case = Case(data, 0)
    kinds = [0, -1, slice(None), slice(None, None, -2), slice(1, 1)]
    key = [
        case.one(*kinds, case.positions(), case.positions(1), case.positions(2, 1))
        for _ in case.x.shape
    ]
    key = key[: case.int(0, 3)] + case.one([], [None], [...])
    key = case.one(tuple(key), case.x > 0) if case.x.ndim else tuple(key)
    compare(lambda module, x, key: x[key], [case.x, key])


@pytest.mark.parametrize(
    "expression",
    [
        "(x > 0) & (y < 1) | ~(x >= y) ^ (x != y)",
        "(x > 0).sum() / (x == x).mean() * x",
        "x.flatten() @ x.ravel()",
        "x.T.swapaxes(0, -1).squeeze().clip(min=0).round(1)",
        "x.argmax() + x.argmin(0) + x.argsort()",
        "x.std(ddof=0) + x.prod() + x.cumsum()[-1] + x.take(0)",
        "[*x][0] ** 2 % 1.5 // 0.25",
    ],
)
@given(data=st.data())
@settings(max_examples=8)
def test_methods_and_operators(expression, data):
    case = Case(data, 1)
    compare(lambda module, x, y: eval(expression, {"x": x, "y": y}), [case.x, case.partner()])
