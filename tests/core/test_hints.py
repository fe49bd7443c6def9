"""A hint is right, or there is none."""

import pytest

from tinynet import gluon, nn
from tinynet.core.hints import advice


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("Conv3d", "Conv3D"),
        ("Hardswish", "HardSwish"),
        ("Flaten", "Flatten"),
        ("Dropuot", "Dropout"),
        ("BatchNorm2d", "BatchNorm"),
        ("ConvTranspose2d", "Conv2DTranspose"),
    ],
)
def test_a_slip_or_a_renaming_gets_the_name_that_was_meant(name, meant):
    with pytest.raises(AttributeError, match=f"Use '{meant}'"):
        getattr(nn, name)


@pytest.mark.parametrize(
    "name", ["CELU", "RReLU", "Conv4D", "AdaptiveMaxPool2D", "RMSNorm", "Mish"]
)
def test_another_thing_with_a_similar_name_gets_no_hint(name):
    assert "Use" not in advice(name, nn.__all__)


def test_options_are_renamed_only_where_the_new_name_is_taken():
    with pytest.raises(TypeError, match="Use 'pool_size'"):
        nn.MaxPool2D(kernel_size=2)
    with pytest.raises(TypeError, match="It takes units"):
        nn.Dense(2, kernel_size=2)
    with pytest.raises(TypeError, match="It takes weight"):
        gluon.loss.L2Loss(class_weights=[1, 2])
