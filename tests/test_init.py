import numpy as np
import pytest
from support import ready, same

from tinynet import gluon, init, nd, nn


def filled(initializer, shape, dtype="float32", name="weight"):
    param = gluon.Parameter(name, shape=shape, dtype=dtype)
    param.initialize(initializer)
    return param.data().asnumpy()


@pytest.mark.parametrize("scale", [2, 3, 4, 5])
def test_bilinear_makes_a_transposed_convolution_interpolate(scale):
    sizes = 2 * scale - scale % 2, scale, scale // 2
    layer = ready(nn.Conv2DTranspose(2, *sizes, groups=2), init.Bilinear())
    x, inner = nd.random.normal(shape=(1, 2, 4, 5)), np.s_[..., scale:-scale, scale:-scale]
    same(layer(x)[inner], nd.interpolate(x, scale, "bilinear")[inner])


@pytest.mark.parametrize("shape", [(4, 4), (3, 2, 2, 2), (9, 4)])
@pytest.mark.parametrize("noise", ["uniform", "normal"])
def test_orthogonal_has_equal_singular_values(shape, noise):
    weight = filled(init.Orthogonal(2, noise), shape).reshape(shape[0], -1)
    same(np.linalg.svdvals(weight), [2] * min(weight.shape))


def test_mixed_takes_the_first_pattern_that_matches():
    mixed = init.Mixed([".*bias", "dense"], ["ones", init.Constant(2)])
    assert filled(mixed, 1, name="dense_bias") == 1 and filled(mixed, 1, name="dense_weight") == 2
    with pytest.raises(ValueError, match="no pattern matches conv_weight"):
        filled(mixed, 1, name="conv_weight")


def test_a_registered_initializer_goes_by_its_name(monkeypatch):
    monkeypatch.setattr(init, "BY_NAME", dict(init.BY_NAME))

    @init.register
    class Level(init.Initializer):
        def __init__(self, height=3):
            super().__init__(height=height)

        def _init_weight(self, name, data):
            data[:] = self._kwargs["height"]

    assert filled("level", 1) == 3 and filled(init.create("Level", height=5), 1) == 5


@pytest.mark.parametrize(("initializer", "bound"), [("uniform", 0.07), ("xavier", 0.1)])
def test_float16_weights_stay_within_their_bound(initializer, bound):
    assert (
        0.99 * bound < abs(filled(initializer, (300, 300), "float16").astype(float)).max() <= bound
    )


@pytest.mark.parametrize("initializer", [init.Constant(1e5), init.Normal(1e6), init.Uniform(1e5)])
def test_first_values_too_large_for_float16_are_refused(initializer):
    with pytest.raises(ValueError, match="float16"):
        filled(initializer, 9, "float16")


@pytest.mark.parametrize("initializer", ["xavier", "orthogonal", "bilinear"])
def test_a_vector_is_refused_where_axes_are_needed(initializer):
    with pytest.raises(ValueError, match=r"weight has shape \(3,\)"):
        filled(initializer, 3)
