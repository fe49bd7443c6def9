import copy
import math
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from support import all_same, grid, noise, run, same

import tinynet
from tinynet import MXNetError, Tensor, autograd, nd
from tinynet.testing import check_grad, strategies

A = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
WIDTHS = (0, 0, 2, 1, 0, 5)
LIKE_NUMPY = {
    "floor division": (lambda x: x // 0.5 + 3 // x, None),
    "remainder": (lambda x: x % 0.5 + 3 % x, None),
    "power of a number": (lambda x: 2**x, None),
    "array on the left": (lambda x: A - x, None),
    "matrix product": (lambda x: x @ A[0].T, None),
    "array @ tensor": (lambda x: A[0].T @ x, None),
    "vector @ stack": (lambda x: x[0, :, 0] @ x, None),
    "stack @ vector": (lambda x: x @ x[0, 0], None),
    "variance": (lambda x: np.var(x, axis=(0, 2), keepdims=True), None),
    "deviation": (lambda x: np.std(x, axis=1), None),
    "any": (lambda x: np.any(x > 1, axis=1), None),
    "all": (lambda x: (x > -1).all(-1), None),
    "NumPy's ints": (lambda x: x.transpose(np.arange(3)[::-1]).sum(np.int64(0)), None),
    "shape in an array": (lambda x: x.reshape(np.array([4, 6])), None),
    "concat by axis": (lambda x: nd.concat(x, x, axis=2), lambda a: np.concatenate([a, a], 2)),
    "argmin": (lambda x: x.argmin(1), None),
    "one bound": (lambda x: x.clip(None, 0) - x.clip(1, None), None),
    "swapaxes": (lambda x: x.swapaxes(0, -1), None),
    "squeeze": (lambda x: x[:1, :, :1].squeeze(), None),
    "repeat": (lambda x: x.repeat(2, 1), None),
    "repeat flat": (lambda x: x.repeat(2), None),
    "fancy index": (lambda x: x[np.int64(1), [2, 0], None, ::-2], None),
    "ellipsis": (lambda x: x[..., -1], None),
    "empty list": (lambda x: x[[]], None),
    "take, wrapped": (lambda x: x.take([-1, 7], 1, mode="wrap"), None),
    "take, clipped": (lambda x: x.take([-1, 7], 1, mode="clip"), None),
    "pick": (lambda x: x.pick(nd.ones((2, 4)), 1, keepdims=True), lambda a: a[:, 1:2]),
    "pick from a vector": (lambda x: x[0, 0].pick([2]), lambda a: a[0, 0, 2:3]),
    "flip": (lambda x: x.flip((0, 2)), lambda a: np.flip(a, (0, 2))),
    "tile": (lambda x: x.tile((2, 1, 1, 3)), lambda a: np.tile(a, (2, 1, 1, 3))),
    "1-norm": (lambda x: x.norm(1, 0), lambda a: abs(a).sum(0)),
    "sum excluding": (lambda x: x.sum(1, exclude=True), lambda a: a.sum((0, 2))),
    "concatenate": (lambda x: nd.concatenate([x, A]), lambda a: np.concatenate([a, a])),
    "stack of a list": (lambda x: nd.stack([x, x], axis=-1), lambda a: np.stack([a, a], -1)),
    "elemwise_mul": (lambda x: nd.elemwise_mul(x, nd.add_n(x)), np.square),
    "batch_dot": (lambda x: nd.batch_dot(x, x, True), lambda a: a.mT @ a),
    "dot, transposed": (lambda x: nd.dot(x, x, True), lambda a: np.tensordot(a.T, a, 1)),
    "sort": (lambda x: nd.sort(x, 1), lambda a: np.sort(a, 1)),
    "argsort": (lambda x: nd.argsort(x, is_ascend=False), lambda a: np.argsort(-a)),
    "topk": (lambda x: nd.topk(x, 1, 2, "both")[0], lambda a: -np.sort(-a, 1)[:, :2]),
    "where": (lambda x: nd.where(x[0, 0] > 0, x, 1), lambda a: np.where(a[0, 0] > 0, a, 1)),
    **{
        f"pad, {mode}": (
            lambda x, mode=mode: nd.pad(x, mode, WIDTHS),
            lambda a, mode=mode: np.pad(a, np.reshape(WIDTHS, (3, 2)), mode),
        )
        for mode in ("constant", "edge", "reflect")
    },
}


@pytest.mark.parametrize("name", LIKE_NUMPY)
def test_like_numpy(name):
    ours, theirs = LIKE_NUMPY[name]
    result = ours(Tensor(A))
    assert isinstance(result, Tensor) and result.dtype == np.float32
    same(result, (theirs or ours)(A))
    check_grad(ours, A)


def test_small_functions():
    odd = nd.array([1, math.nan, -math.inf])
    all_same([nd.isnan(odd), nd.isinf(odd), nd.isfinite(odd)], [[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    same(odd[nd.isfinite(odd)], [1])
    same(nd.topk([1, 3, 3, 2], k=3), [1, 2, 3])
    same(nd.round([0.5, -1.5, 2.5, 0.49999997]), [1, -2, 3, 0])
    same(nd.one_hot([1], 2, 5, -1), [[-1, 5]])
    assert nd.one_hot([1], 2, dtype="int32").dtype == np.int32
    same(nd.linspace(0, 1, 3), [0, 0.5, 1])
    same(nd.eye(1, 2, 1), [[0, 1]])
    same(nd.where([1, 0], nd.ones((2, 2)), nd.zeros((2, 2))), [[1, 1], [0, 0]])
    assert 3 in grid(2) and 4 not in grid(2) and nd.empty(2).shape == (2,)


@pytest.mark.parametrize("op", [operator.add, operator.mul, operator.truediv, nd.maximum, nd.stack])
def test_float32_is_never_widened_and_float64_never_narrowed(op):
    narrow, wide, third = nd.ones(1), nd.ones(1, dtype="float64"), np.array([4 / 3])
    others = [third, np.array([2]), nd.ones(1, dtype="int64")]
    for other in others if op is nd.stack else [*others, 0.5, 2, np.float64(2), [0.5]]:
        assert op(narrow, other).dtype == op(other, narrow).dtype == np.float32
    assert op(narrow, wide).dtype == np.float64
    same(op(wide, third), op(wide, nd.array(third, dtype="float64")), 0)


def test_a_gradient_has_its_tensors_dtype():
    _, narrow, wide = run(nd.multiply, nd.ones(1), nd.ones(1, dtype="float64"))
    assert (narrow.dtype, wide.dtype) == (np.float32, np.float64)


def test_long_float32_sums_do_not_drift():
    same(nd.full((2**20, 2), 0.1).mean(0), [0.1, 0.1], 1e-6)


@pytest.mark.parametrize("layout", strategies.TENSOR_LAYOUTS)
def test_which_results_share_memory(layout):
    views = [Tensor.detach, lambda x: x.reshape(-1), lambda x: x[1], lambda x: x[1:]]
    views += [lambda x: x[0, 1, 2], lambda x: x.as_in_context(tinynet.cpu())]
    views += [lambda x: x[:, 1], lambda x: x[:, :2][0], lambda x: x[::-1, 0].reshape(2, 2, 2)]
    copies = [lambda x: x.T, lambda x: x.expand_dims(0), Tensor.flatten]
    copies += [lambda x: x.astype("float32"), Tensor.asnumpy, lambda x: x[[0]], Tensor, copy.copy]
    copies += [lambda x: x.copyto(tinynet.cpu()), lambda x: nd.pad(x, "edge", 0)]
    for make in views + copies:
        x = Tensor.wrap(strategies.in_layout(A, layout))
        make(x)[...] = 99
        assert (99 in x) == (make in views)


@given(strategies.arrays())
def test_arrays_go_in_and_out_unchanged(array):
    x = nd.array(array)
    pickled = pickle.loads(pickle.dumps(x))
    for back in x.numpy(), np.asarray(x), np.from_dlpack(x), x.tolist(), nd.from_dlpack(x), pickled:
        same(back, array, 0)


def test_python_protocols():
    x = nd.array([2])
    assert (float(x), int(x), x.item(), f"{x:.1f}", "abc"[x], bool(x)) == (
        2,
        2,
        2,
        "2.0",
        "c",
        True,
    )
    assert f"{x}" == "\n[2.]\n<Tensor 1 @cpu(0)>"
    assert round(x / 3, 2) == 0.67
    assert x != "two" and not nd.zeros(0) and {x: 1}[x] == 1
    assert [row.shape for row in nd.ones((2, 3))] == [(3,), (3,)]


def test_a_copy_keeps_its_gradient_to_itself():
    x = nd.array([3])
    x.attach_grad("add")
    for _ in range(2):
        x = copy.deepcopy(old := x)
        with autograd.record():
            y = x * x
        y.backward()
    assert (old.grad.item(), x.grad.item()) == (6, 12)


def test_reshape_of_an_empty_batch():
    assert nd.zeros((0, 2, 3)).reshape(0, -1).shape == (0, 6)


def test_random_arrays():
    draws = []
    for _ in range(2):
        tinynet.random.seed(5)
        shape = (4000,)
        draws.append([nd.random.uniform(2, 4, shape), nd.random.randn(*shape, loc=3, scale=2)])
        draws[-1] += [nd.random.randint(1, 4, shape), nd.random.shuffle(np.arange(9))]
    all_same(*draws, 0)
    uniform, normal, whole, shuffled = draws[0]
    all_same(
        [uniform.min(), uniform.max(), normal.mean(), normal.std()], [[2], [4], [3], [2]], 0.03
    )
    assert set(whole.tolist()) == {1, 2, 3} and shuffled.tolist() != list(range(9))
    same(nd.sort(shuffled), range(9))


def test_devices():
    with tinynet.cpu() as ctx:
        assert nd.ones(1, ctx).context == tinynet.current_context()
    assert tinynet.context.num_gpus() == 0
    for use in lambda gpu: nd.array([0], gpu), nd.ones(1).copyto, nd.ones(1).as_in_context:
        with pytest.raises(MXNetError, match=r"gpu\(1\)"):
            use(tinynet.gpu(1))


X = Tensor(A)
REFUSED = [
    (lambda: nd.array(None), "None"),
    (lambda: nd.zeros(1, dtype=complex), "complex128"),
    (lambda: X.astype(str), "holds floats"),
    (lambda: nd.exp("one"), "got str"),
    (lambda: X + nd.ones(3), r"\(2, 3, 4\) and \(3,\)"),
    (lambda: X @ X, "4 columns"),
    (lambda: X @ Tensor(1), "at least one axis"),
    (lambda: nd.dot(X, X), "last size"),
    (lambda: nd.batch_dot(X, X[0]), "equal stacks"),
    (lambda: X.sum(3), "axis 3"),
    (lambda: X.sum(dim=1), "dim"),
    (lambda: X[:0].max(), "at least one value"),
    (lambda: X.norm(3), "ord"),
    (lambda: X.reshape(-1, -1), "cannot reshape"),
    (lambda: X.reshape(0, 0, 0, 0), "cannot reshape"),
    (lambda: X.transpose(0, 0, 1), "each axis once"),
    (lambda: X.split(2), "into 2 parts"),
    (lambda: X.take([0], mode="ignore"), "ignore"),
    (lambda: X.pick(nd.zeros((3, 2))), r"\(3, 2\)"),
    (lambda: X.one_hot(0), "depth"),
    (lambda: X[nd.array([0.5])], "whole number"),
    (lambda: X[: nd.array([0.5])], "whole number"),
    (lambda: X.__setitem__(0, nd.ones(5)), "cannot assign"),
    (lambda: X.copyto(X[0]), "cannot copy"),
    (lambda: X.attach_grad("sum"), "sum"),
    (lambda: X.astype("int32").attach_grad(), "only floats"),
    (lambda: np.asarray(X, copy=False), "allow a copy"),
    (lambda: X.__dlpack__(copy=False), "allow a copy"),
    (lambda: len(Tensor(1)), "no axes"),
    (lambda: nd.concat(), "at least one"),
    (lambda: nd.concat(X, X[:1]), "other axes"),
    (lambda: nd.add_n(X, X[:1]), "equal shapes"),
    (lambda: nd.pad(X, "wrap", 1), "wrap"),
    (lambda: nd.topk(X, k=5), "1 to 4"),
    (lambda: nd.corr2d(X, X), "two matrices"),
    (lambda: nd.Convolution(grid(3), X), "expected a weight"),
    (lambda: nd.Convolution(grid(3), grid(2), kernel=3), "expected a weight"),
    (lambda: nd.Convolution(grid(3), grid(2), noise(2)), "expected a bias"),
    (lambda: nd.FullyConnected(X[0], X[0], noise(1)), "expected a bias"),
    (lambda: nd.Pooling(grid(3), 2, "median"), "median"),
    (lambda: nd.Dropout(X, 1.5), "1.5"),
    (lambda: run(lambda x: nd.Dropout(x, axes=(3,)), X), "axis 3"),
    (lambda: nd.random.randint(0, 2**40), "within int32"),
    (lambda: nd.random.uniform(dtype="int32"), "randint"),
    (lambda: run(nd.exp, X, head=nd.ones(4)), "head gradient of shape"),
]


@pytest.mark.parametrize("call, message", REFUSED)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError, IndexError, BufferError), match=message):
        call()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal_numbers_follow_the_normal_distribution(dtype):
    x = nd.random.normal(shape=(3, 100_001), dtype=dtype).asnumpy().ravel()
    levels = (1 + nd.array(np.sort(x) / 2**0.5, dtype="float64").erf().asnumpy()) / 2
    assert np.abs(levels - np.linspace(0, 1, x.size)).max() < 0.003  # Kolmogorov's test, at 1%
    assert 4 < np.abs(x).max() < 6
    for lag in 1, (x.size + 1) // 2:  # neighbours, and the two numbers that come from one pair
        assert abs(np.corrcoef(x[lag:] ** 2, x[:-lag] ** 2)[0, 1]) < 0.01
