"""`npx`. The boxes and pooled regions are those that MXNet 1.9.1 gives."""

import numpy
import pytest
from support import run, same

from tinynet import nd, np, npx
from tinynet.testing import check_grad


@pytest.mark.parametrize(
    ("name", "twin", "arguments"),
    [
        ("relu", nd.relu, ()),
        ("sigmoid", nd.sigmoid, ()),
        ("erf", nd.erf, ()),
        ("softmax", nd.softmax, ()),
        ("log_softmax", nd.log_softmax, (1, 2.0)),
        ("activation", nd.Activation, ("tanh",)),
        ("leaky_relu", nd.LeakyReLU, ()),
        ("dropout", nd.Dropout, ()),
        ("batch_flatten", nd.flatten, ()),
        ("cast", nd.cast, ("float64",)),
        ("topk", nd.topk, ()),
        ("pooling", nd.Pooling, (2,)),
        ("convolution", nd.Convolution, (nd.ones((1, 2, 2, 2)),)),
        ("deconvolution", nd.Deconvolution, (nd.ones((2, 1, 2, 2)),)),
        ("fully_connected", nd.FullyConnected, (nd.ones((4, 18)),)),
        ("batch_dot", nd.batch_dot, (nd.ones((1, 2, 3, 2)),)),
        ("reshape_like", nd.reshape_like, (nd.ones(18),)),
        ("pick", nd.pick, (nd.ones((1, 2, 3)),)),
    ],
)
def test_functions_that_nd_has_too(name, twin, arguments):
    x = nd.random.normal(shape=(1, 2, 3, 3))
    y = getattr(npx, name)(x, *arguments)
    assert type(y) is np.ndarray is not type(x)
    same(y, twin(x, *arguments))


def test_lookups():
    assert npx.embedding([2, 0], np.arange(6).reshape(3, 2), 3, 2).tolist() == [[4, 5], [0, 1]]
    assert npx.one_hot(np.array([1]), 3).tolist() == [[0, 1, 0]]
    assert npx.arange_like(np.ones((2, 3)), 1, 2, axis=1).tolist() == [1, 3, 5]


def test_sequence_mask_along_either_axis():
    x = np.array([[1, np.nan], [2, np.nan], [3, 4]])
    assert npx.sequence_mask(x, [2, 0], True, -1).tolist() == [[1, -1], [2, -1], [-1, -1]]
    assert npx.sequence_mask(x, [1, 0, 5], axis=1).tolist() == [[1, 0], [0, 0], [3, 4]]
    with pytest.raises(ValueError, match="a length for each sequence"):
        npx.sequence_mask(x, [1, 2, 3], True)


def test_softmax_leaves_out_what_lies_beyond_the_length():
    scores = [[0, numpy.log(3), numpy.nan], [-1e30, -1e30, 5], [1, 2, 3]]
    y, dx = run(lambda x: npx.softmax(x, [2, 2, 0]), scores, head=nd.eye(3))
    same(y, [[0.25, 0.75, 0], [0.5, 0.5, 0], [0, 0, 0]])
    same(dx, [[0.1875, -0.1875, 0], [-0.25, 0.25, 0], [0, 0, 0]])


def test_smooth_l1():
    y, dx = run(lambda x: npx.smooth_l1(x, 2), [-1, 0, 0.125, 0.25])
    same(y, [0.875, 0, 0.03125, 0.125])
    same(dx, [-1, 0, 0.5, 1])


def test_anchor_boxes():
    boxes = npx.multibox_prior(np.zeros((1, 1, 1, 2)), sizes=[0.5, 0.2], ratios=[2, 1])
    first = [[0.07322, 0.32322, 0.42678, 0.67678], [0.17929, 0.42929, 0.32071, 0.57071]]
    first = numpy.array([*first, [0.125, 0.25, 0.375, 0.75]])
    same(boxes, [[*first, *first + [0.5, 0, 0.5, 0]]])
    moved = npx.multibox_prior(np.zeros((1, 1, 1, 1)), clip=True, steps=(0.5, 1), offsets=(0.5, 1))
    same(moved, [[[0.5, 0, 1, 0.75]]])


def test_pooling_regions():
    regions = np.array([[0, 0, 0, 20, 20], [0, 0, 10, 30, 30], [0, 25, 25, 70, 70]])
    y = npx.roi_pooling(np.arange(16).reshape(1, 1, 4, 4), regions, (2, 2), 0.1)
    assert y.reshape(3, 4).tolist() == [[5, 6, 9, 10], [9, 11, 13, 15], [15, 0, 0, 0]]
    regions[1, 0] = 1
    check_grad(lambda x: npx.roi_pooling(x, regions, 2, 0.1), np.random.rand(2, 3, 4, 5))
    with pytest.raises(IndexError, match="a region's image"):
        npx.roi_pooling(np.ones((1, 1, 4, 4)), regions, 2, 0.1)


@pytest.mark.parametrize("name", ["arrays", "arrays.safetensors"])
def test_files_keep_scalars_and_booleans(name, tmp_path):
    arrays = {"scalar": np.array(2), "mask": np.arange(2) > 0, "empty": np.zeros((0, 2))}
    npx.save(tmp_path / name, arrays)
    assert {k: repr(x) for k, x in npx.load(tmp_path / name).items()} == {
        k: repr(x) for k, x in arrays.items()
    }
