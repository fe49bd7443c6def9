import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.comparing import BATCHES, CHANNELS, check_net, conv, layer

from tinynet.testing import strategies
from tinynet.testing.strategies import Case

pytestmark = pytest.mark.usefixtures("guards")


@settings(max_examples=120)
@given(st.booleans().flatmap(lambda t: strategies.conv_cases(BATCHES, CHANNELS, (1, 9), t)))
def test_convolution(case):
    assert "matmul" in check_net(case)


@given(BATCHES, CHANNELS.filter(lambda c: c > 1), *[st.integers(1, n) for n in (4, 3, 2, 3)])
def test_depthwise(batch, channels, kernel, stride, dilation, pad):
    how = {"strides": stride, "padding": pad - 1, "dilation": dilation, "groups": channels}
    assert "matmul" in check_net(conv((batch, channels, 8, 7), channels, kernel, **how))


@pytest.mark.parametrize("transposed", ["", "Transpose"])
@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "options"),
    [
        ((9, 3, 50), 16, 5, {"padding": 2}),
        ((2, 16, 31), 6, 4, {"strides": 3, "dilation": 2, "groups": 2}),
        ((16, 17, 9), 17, 3, {"groups": 17, "padding": 1}),
        ((2, 1, 7, 8, 9), 8, 3, {"padding": 1}),
        ((8, 6, 5, 6, 7), 16, (2, 3, 2), {"strides": (1, 2, 2), "dilation": (2, 1, 1)}),
        ((3, 16, 4, 5, 6), 16, 3, {"groups": 16, "padding": (1, 0, 1), "strides": 2}),
    ],
)
def test_sequences_and_volumes(shape, channels, kernel, options, transposed):
    ((kind, options),) = conv(shape, channels, kernel, **options).layers
    assert "matmul" in check_net(Case(((kind + transposed, options),), shape))


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "padding"),
    [
        ((8, 32, 16, 16), 32, 3, 1),
        ((16, 40, 15, 11), 50, 3, 0),
        ((2, 33, 30, 35), 47, 3, (3, 0)),
        ((4, 48, 14, 12), 48, 5, 2),
        ((16, 96, 12, 12), 128, 3, 1),
        ((8, 96, 40, 40), 96, 3, 1),
    ],
)
def test_winograd(shape, channels, kernel, padding):
    after = layer("Activation", activation="tanh"), layer("Flatten")
    ran = check_net(conv(shape, channels, kernel, *after, padding=padding), 1e-4)
    assert {"to_tiles", "from_tiles"} <= ran


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "stride"),
    [((2, 130, 9, 9), 150, 3, 2), ((16, 260, 6, 6), 270, 1, 1), ((16, 3, 40, 40), 20, 7, 4)],
)
def test_large_convolution(shape, channels, kernel, stride):
    assert "matmul" in check_net(conv(shape, channels, kernel, strides=stride))


def test_a_weight_gradient_of_many_rows_added_up_over_many_chunks():
    assert "add_parts" in check_net(conv((32, 50, 23, 23), 20, 3, strides=2))


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "options", "pool"),
    [
        ((8, 1, 14, 13), 6, 5, {}, (2, 2, 0)),
        ((3, 3, 17, 15), 5, 5, {"padding": 2}, (3, 2, 1)),
        ((7, 6, 30, 28), 7, (7, 6), {"strides": 2, "dilation": (2, 1)}, (3, 3, 0)),
        ((2, 2, 40, 40), 3, 3, {"padding": 1}, (3, 3, 0)),
        ((4, 6, 12, 12), 9, 5, {}, (2, 2, 0)),  # the last window ends where the input does
        ((8, 3, 60), 6, 5, {"padding": 1}, (4, 4, 0)),
        ((2, 2, 8, 9, 10), 5, 3, {"padding": 1}, (2, 2, 0)),
    ],
)
def test_weight_gradient_through_pooling(shape, channels, kernel, options, pool):
    pooling = f"MaxPool{len(shape) - 2}D", dict(zip(("pool_size", "strides", "padding"), pool))
    assert "pooled_dw" in check_net(conv(shape, channels, kernel, pooling, **options))
