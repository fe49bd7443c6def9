import pytest
from kernels.comparing import check_function, check_net, layer

from tinynet import nd
from tinynet.testing.strategies import Case

pytestmark = pytest.mark.usefixtures("guards")


@pytest.mark.parametrize(
    ("rows", "depth", "width"),
    [(1, 7, 3), (9, 33, 17), (40, 300, 270), (30, 600, 530), (3000, 5, 20), (2, 1100, 100)],
)
def test_dense(rows, depth, width):
    case = Case((layer("Dense", units=width, in_units=depth),), (rows, depth))
    assert "matmul" in check_net(case)


@pytest.mark.parametrize("flips", [(False, False), (False, True), (True, False), (True, True)])
def test_stacked_products(flips):
    shapes = [(3, *pair[:: -1 if flip else 1]) for pair, flip in zip([(9, 20), (20, 17)], flips)]
    assert "matmul" in check_function(lambda a, b: nd.batch_dot(a, b, *flips), *shapes)


@pytest.mark.parametrize(
    ("left", "right"), [((8, 3, 5, 6), (6, 7)), ((5, 6), (8, 6, 7)), ((8, 1, 5, 6), (3, 6, 7))]
)
def test_stacks_broadcast(left, right):
    assert "matmul" in check_function(lambda a, b: (a @ b).tanh(), left, right)


@pytest.mark.parametrize(
    ("shape", "units", "heads", "causal"),
    [((8, 17, 32), 32, 4, False), ((1, 9, 5), 6, 2, True), ((16, 16, 16), 16, 1, True)],
)
def test_attention(shape, units, heads, causal):
    attention = layer("MultiHeadAttention", units=units, num_heads=heads, causal=causal)
    assert {"matmul", "add_up"} <= check_net(Case((attention,), shape))
