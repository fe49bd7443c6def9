import pytest
from hypothesis import given, settings
from kernels.comparing import BATCHES, CHANNELS, check_net, layer

from tinynet.testing import strategies
from tinynet.testing.strategies import Case

pytestmark = pytest.mark.usefixtures("guards")


def kernels_of(kind):
    return {"max_pool", "max_unpool"} if kind.startswith("Max") else {"resample"}


@settings(max_examples=80)
@given(strategies.pool_cases(BATCHES, CHANNELS, (1, 9)))
def test_pooling(case):
    ran = check_net(case)
    assert kernels_of(case.layers[0][0]) <= ran or "add_up" in ran  # one window is a reduction


@pytest.mark.parametrize("kind", ["Max", "Avg"])
@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((9, 3, 50), 3, {"strides": 2, "padding": 1}),
        ((2, 17, 90), 40, {"strides": 7, "ceil_mode": True}),
        ((8, 16, 5, 6, 7), 2, {"ceil_mode": True}),
        ((3, 6, 7, 6, 8), (3, 4, 3), {"strides": (2, 1, 2), "padding": 1}),
    ],
)
def test_sequences_and_volumes(kind, shape, size, options):
    pooling = layer(f"{kind}Pool{len(shape) - 2}D", pool_size=size, **options)
    assert kernels_of(kind) <= check_net(Case((pooling,), shape))


@pytest.mark.parametrize(
    ("shape", "resize"),
    [
        ((8, 3, 5, 7), layer("Upsample", scale=2)),
        ((3, 17, 5, 7), layer("Upsample", scale=2, mode="bilinear")),
        ((9, 16, 9, 8), layer("Upsample", size=(4, 19), mode="bilinear", align_corners=True)),
        ((2, 6, 6, 5), layer("Upsample", scale=1.5, mode="bicubic")),
        ((5, 6, 11), layer("Upsample", scale=3, mode="linear")),
        ((2, 3, 3, 4, 5), layer("Upsample", scale=2, mode="trilinear")),
        ((8, 17, 13, 70), layer("AdaptiveAvgPool2D", size=(3, 2))),
        ((4, 3, 6, 5), layer("ReflectionPad2D", padding=(1, 4, 0, 2))),
    ],
)
def test_resampling(shape, resize):
    assert "resample" in check_net(Case((resize,), shape))
