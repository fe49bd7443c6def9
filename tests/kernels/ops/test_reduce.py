from itertools import combinations

import numpy as np
import pytest
from kernels.comparing import check_function, check_net, layer

from tinynet import gluon, nd, nn
from tinynet.testing.strategies import Case

pytestmark = pytest.mark.usefixtures("guards")

EVERY_SET_OF_AXES = [axes for n in range(1, 5) for axes in combinations(range(4), n)]


@pytest.mark.parametrize("axes", EVERY_SET_OF_AXES, ids=str)
def test_sums(axes):
    def sums(x, scale):
        return x.sum(axes) + (x * scale).mean(axes) + x.norm(2, axes)

    assert "add_up" in check_function(sums, (6, 5, 8, 20), (5, 1, 1))


@pytest.mark.parametrize("axes", EVERY_SET_OF_AXES, ids=str)
def test_extremes(axes):
    ran = check_function(lambda x: x.max(axes, True) * x.min(axes, True), (4, 19, 9, 11))
    assert "add_up" in ran


def test_folding_what_another_kernel_gathers_cell_by_cell():
    def centred(x):
        images = x.tanh().broadcast_to((3, *x.shape))
        return nn.AvgPool2D(2, 1)(images) - images.mean((2, 3), keepdims=True)

    assert "resample" in check_function(centred, (8, 2, 67))


def test_reducing_axes_of_size_one():
    check_function(lambda x: x.tanh().sum(2) + x.norm(2, 2) + x.max(2), (6, 5, 1, 20))


@pytest.mark.parametrize(
    "shape", [(7, 3, 5, 4), (16, 17, 12, 12), (300, 20), (4, 6, 9), (8, 1, 4, 4)]
)
def test_batch_norm(shape):
    assert "add_up" in check_net(Case((layer("BatchNorm", in_channels=shape[1]),), shape))


def test_layer_norm():
    assert "add_up" in check_net(Case((layer("LayerNorm", in_channels=37),), (5, 6, 37)))


@pytest.mark.parametrize("layout", ["c", "channels-last"])
@pytest.mark.parametrize(
    ("shape", "groups"), [((8, 32, 6, 5), 8), ((3, 6, 37), 2), ((16, 17, 4, 4), 17), ((1, 6, 9), 1)]
)
def test_group_norm(shape, groups, layout):
    norm = layer("GroupNorm", num_groups=groups, in_channels=shape[1])
    assert "add_up" in check_net(Case((norm,), shape, layout))


@pytest.mark.parametrize(("shape", "axis"), [((5, 3), 1), ((4, 7, 33), -1), ((3, 17, 4, 5), 1)])
def test_softmax(shape, axis):
    assert "add_up" in check_function(lambda x: x.softmax(axis) + x.log_softmax(axis), shape)


@pytest.mark.parametrize(
    ("dtype", "smoothing", "classes"), [("float32", 0, 3), ("int32", 0.1, 16), ("int64", 0, 40)]
)
def test_cross_entropy(dtype, smoothing, classes):
    loss = gluon.loss.SoftmaxCrossEntropyLoss(label_smoothing=smoothing)
    labels = nd.array(np.arange(19) * 7 % classes, dtype=dtype)
    assert "add_up" in check_function(lambda x: loss(x, labels), (19, classes))


@pytest.mark.parametrize(
    ("shape", "smoothing"), [((8, 2, 9, 11), 0), ((3, 5, 14, 13), 0.1), ((16, 7, 6, 6), 0)]
)
def test_cross_entropy_of_each_pixel(shape, smoothing):
    loss = gluon.loss.SoftmaxCrossEntropyLoss(axis=1, label_smoothing=smoothing)
    labels = nd.array(np.random.default_rng(0).integers(shape[1], size=(shape[0], *shape[2:])))
    check_function(lambda x: loss(x * 2, labels), shape)
