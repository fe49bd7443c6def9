import numpy as np
import pytest
from kernels.comparing import check_function, on_kernels

from tinynet import Tensor, nd

pytestmark = pytest.mark.usefixtures("guards")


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
def test_any_fixed_move(move):
    check_function(lambda x: move(x.tanh()) * 2, (8, 18, 5, 7))


@pytest.mark.parametrize("axes", [(0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2), (3, 1, 0, 2)])
def test_transpose(axes):
    check_function(lambda x: x.tanh().transpose(axes).reshape(0, -1), (4, 18, 5, 35))


@pytest.mark.parametrize("axis", range(4))
def test_concat(axis):
    shapes = [[8, 5, 4, 3], [8, 5, 4, 3]]
    shapes[1][axis] = 18
    check_function(lambda a, b: nd.concat(a, b.tanh(), a, dim=axis), *shapes)


@pytest.mark.parametrize(("inner", "outer"), [(1, 1), (0, 0), (3, 3), (1, 2), (3, 0)])
def test_nested_concats(inner, outer):
    def grow(a, b):
        first = nd.concat(a.tanh(), b, dim=inner)
        second = nd.concat(first, first.sigmoid(), dim=outer)
        return nd.concat(second * 2, second, dim=inner) + first.mean()

    check_function(grow, (8, 5, 4, 3), (8, 5, 4, 3))


def test_a_concat_as_a_bias():
    def convolve(x, w, bias):
        both = nd.concat(bias, bias.tanh(), dim=0)
        return nd.Convolution(x, w, both, kernel=(1, 1), num_filter=6)

    assert "matmul" in check_function(convolve, (8, 5, 4, 3), (6, 5, 1, 1), (3,))


@pytest.mark.parametrize("axis", range(4))
def test_slices(axis):
    check_function(lambda x: x.slice_axis(axis, 2, -1), (8, 21, 5, 6))


@pytest.mark.parametrize(
    "key",
    [np.s_[:, 1:], np.s_[1::2], np.s_[:, :, 1:-1, 2:], np.s_[:, 2, ..., 3:], np.s_[2:, :1, ::3]],
)
def test_copies_of_slices(key):
    x = np.random.default_rng(0).random((5, 4, 6, 37), "f")
    with on_kernels("map_cells"):
        np.testing.assert_array_equal(Tensor(x)[key].asnumpy(), x[key])
