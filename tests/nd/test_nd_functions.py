import inspect

import numpy as np
import pytest
from support import run, same

from tinynet import MXNetError, nd, nn

FUNCTIONS = [name for name in nd.__all__ if inspect.isfunction(getattr(nd, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_shows_its_own_name_and_arguments(name):
    function = getattr(nd, name)
    parameters = inspect.signature(function).parameters.values()
    assert function.__name__ == name and f"def {name}(" in inspect.getsource(function)
    assert all(p.kind is not p.VAR_KEYWORD and p.annotation is not p.empty for p in parameters)


def test_name_and_out_are_taken():
    x, target = nd.array([[-1, 2]]), nd.zeros((1, 2))
    assert nd.relu(x, name="fwd", out=target) is target
    same(target, [[0, 2]])
    same(nd.Activation(x, "relu", name="fwd"), [[0, 2]])
    parts = [nd.zeros((1, 1)), nd.zeros((1, 1))]
    nd.split(x, 2, out=parts)
    assert [part.item() for part in parts] == [-1, 2]
    with pytest.raises(TypeError, match="axes"):
        nd.sum(x, axes=1)


@pytest.mark.parametrize("dtype", ["int64", "int32", "float64"])
def test_where_keeps_the_dtype_of_its_values(dtype):
    values, mask = nd.array([2**24 + 1, 5], dtype=dtype), nd.array([1, 0]) > 0
    for found, expected in [
        (nd.where(mask, values, 0), [2**24 + 1, 0]),
        (nd.where(~mask, -1, values), [2**24 + 1, -1]),
    ]:
        assert found.dtype is values.dtype and found.tolist() == expected


def test_a_wide_condition_does_not_widen_the_values():
    assert nd.where(nd.ones(2, dtype="float64"), nd.ones(2, dtype="float16"), 0).dtype is np.float16


def test_positions_beyond_float32_are_exact():
    x = nd.zeros(2**24 + 2, dtype="uint8")
    x[-1] = 1
    assert nd.topk(x).item() == 2**24 + 1
    with pytest.raises(ValueError, match="float32 cannot hold positions up to 16777217"):
        nd.topk(x, dtype="float32")


@pytest.mark.parametrize(("dtype", "longest"), [("float16", 2049), ("uint8", 256), ("int8", 128)])
def test_a_dtype_too_narrow_for_the_positions_is_refused(dtype, longest):
    assert nd.argsort(nd.arange(longest), dtype=dtype).tolist() == list(range(longest))
    with pytest.raises(ValueError, match="cannot hold positions"):
        nd.argsort(nd.arange(longest + 1), dtype=dtype)


def test_sorted_values_send_their_gradients_back():
    y, grad = run(lambda x: nd.topk(x, 0, k=2, ret_typ="value"), [[1], [9], [5]], head=[[1], [2]])
    same(y, [[9], [5]])
    same(grad, [[0], [1], [2]])


def test_a_topk_mask_selects():
    x = nd.array([3, 9, 5])
    same(x[nd.topk(x, k=2, ret_typ="mask")], [9, 5])


def dense_on_the_wrong_width():
    layer = nn.Dense(2, in_units=3)
    layer.initialize()
    layer(nd.ones((1, 4)))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: nd.ones(2) + nd.ones(3),
        lambda: nd.dot(nd.ones((2, 3)), nd.ones((2, 3))),
        lambda: nd.ones(6).reshape(4, 2),
        lambda: nd.ones(6).sum(axis=1),
        lambda: nd.concat(nd.ones((1, 2)), nd.ones((2, 2))),
        lambda: nd.broadcast_to(nd.ones((2, 2)), (2, 3)),
        lambda: nd.topk(nd.ones(2), k=3),
        lambda: nd.zeros((2, -1)),
        lambda: nd.random.normal(shape=(-2, 1)),
        lambda: nd.array([[1, 2], [3]]),
        lambda: nd.pad(nd.ones((2, 2)), "constant", (1, 1)),
        dense_on_the_wrong_width,
    ],
)
def test_a_shape_mistake_is_an_mxnet_error_and_a_value_error(mistake):
    with pytest.raises(MXNetError) as caught:
        mistake()
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    "mistake", [lambda: nd.take(nd.ones(3), [3]), lambda: nd.one_hot(nd.array([5]), 3)]
)
def test_a_position_out_of_range_is_an_mxnet_error_and_an_index_error(mistake):
    with pytest.raises(MXNetError) as caught:
        mistake()
    assert isinstance(caught.value, IndexError)
