import numpy as np
import pytest
from kernels.comparing import check_function, on_kernels

from tinynet import kernels, nd, nn

pytestmark = pytest.mark.usefixtures("guards")


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("picks", [[3, 0, 0, 4, 1, 3], [[1, 2], [2, 4]]])
def test_take_along_any_axis(axis, picks):
    picks = nd.array(picks)
    ran = check_function(lambda x: x.tanh().take(picks, axis) * 2, (8, 18, 5, 7))
    assert {"take_rows", "add_rows"} <= ran


@pytest.mark.parametrize("shape", [(9,), (9, 37), (300, 3, 7)])
def test_picked_rows(shape):
    picks = nd.array([[8, 0, -1, 3], [3, 3, -9, 5]], dtype="int64")
    assert {"take_rows", "add_rows"} <= check_function(lambda x: x[picks], shape)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_embedding_checks_its_indices_in_a_kernel(dtype):
    table, picks = nn.Embedding(9, 20), np.array([[8, 0, 3], [3, 3, 5]])
    table.initialize()
    with on_kernels("map_cells", "take_rows"):
        found = table(nd.array(picks, dtype=dtype))
    np.testing.assert_array_equal(found.asnumpy(), table.weight.data().asnumpy()[picks])


@pytest.mark.parametrize("bad", [9, -10, 2**40])
def test_a_plan_refuses_an_index_out_of_range(bad):
    block = nn.Lambda(lambda x, picks: x[picks])
    with kernels.force("kernels") as ran, pytest.raises(IndexError, match=str(bad)):
        block(nd.ones((9, 20)), nd.array([0, bad], dtype="int64"))
    assert "take_rows" in ran


@pytest.mark.parametrize(
    ("bad", "dtype"),
    [(9, "float32"), (-1, "int32"), (0.5, "float32"), (np.nan, "float32"), (2**32, "int64")],
)
def test_a_planned_embedding_refuses_what_is_no_row(bad, dtype):
    table = nn.Embedding(9, 20)
    table.initialize()
    with kernels.force("kernels") as ran, pytest.raises(IndexError, match="from 0 to 8"):
        table(nd.array([1, bad], dtype=dtype))
    assert "take_rows" in ran
