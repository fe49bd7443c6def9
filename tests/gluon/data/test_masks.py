"""Transforms that move an image and its mask together."""

import numpy as np
import pytest

from tinynet.gluon.data import ArrayDataset, DataLoader, SimpleDataset
from tinynet.gluon.data.vision import transforms as T

# Each pixel of an image holds its own label, so the two must stay equal wherever they go.
MASKS = np.random.default_rng(0).integers(1, 200, (9, 12, 16)).astype(np.int16)
IMAGES = np.stack([MASKS] * 3, -1).astype(np.uint8)
PAIRS = ArrayDataset(IMAGES, MASKS)
MOVES = [
    T.RandomCrop(10, pad=3),
    T.RandomFlipLeftRight(),
    T.RandomFlipTopBottom(),
    T.RandomResizedCrop((9, 20), interpolation=0, antialias=True),
    T.RandomAffine(40, 0.2, 0.3, 10, interpolation=0),
    T.RandomRotation(180, zoom_out=True, interpolation=0),
    T.RandomApply([T.Compose([T.RandomFlipLeftRight(1)])]),
]


@pytest.mark.parametrize("steps", [*[[step] for step in MOVES], MOVES])
@pytest.mark.parametrize("pairs", [PAIRS, SimpleDataset(list(PAIRS))], ids=["batches", "samples"])
def test_image_and_mask_get_one_draw(steps, pairs):
    moved = pairs.transform(T.WithMask([*steps, T.ToTensor()], fill=255))
    images, masks = (field.asnumpy() for field in next(iter(DataLoader(moved, 9))))
    assert masks.dtype == np.int16 and not np.array_equal(masks, MASKS)
    np.testing.assert_array_equal(np.rint(images[:, 1] * 255), np.where(masks == 255, 0, masks))
    assert masks.min() > 0


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([0, 4], [0, 0, 4, 4]), ([0, 1, 2], [0, 1, 1, 2]), ([2**60 + 1], [2**60 + 1] * 4)],
)
def test_a_mask_takes_the_label_nearest_each_centre(labels, expected):
    _, mask = T.WithMask([T.Resize((4, 1))])(np.zeros((1, len(labels), 3)), np.array([labels]))
    assert mask.tolist() == [expected]


def test_colours_are_for_the_image_alone():
    steps = [T.RandomColorJitter(0.5), T.RandomErasing(1), T.ToTensor(), T.Normalize(1), T.Cast()]
    assert T.WithMask(steps)(IMAGES[0], MASKS[0])[1].tolist() == MASKS[0].tolist()


def test_a_mask_with_channels_gets_them_first_and_unscaled():
    planes = np.stack([MASKS[0] > n for n in range(0, 120, 20)])
    turn = T.WithMask([T.ToTensor(), T.Rotate(180)], fill=0)
    _, mask = turn(IMAGES[0], planes.transpose(1, 2, 0))
    np.testing.assert_array_equal(mask.asnumpy(), planes[:, ::-1, ::-1], strict=True)


def test_a_step_of_ones_own_gets_both():
    def from_zero(image, mask):
        mask -= 1
        return image, mask

    steps = T.WithMask([T.RandomFlipLeftRight(0), from_zero])
    ((_, masks),) = DataLoader(PAIRS.transform(steps), 9)
    assert (masks.asnumpy() == MASKS - 1).all()


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: T.WithMask([T.RandomRotation(9)]), "fill=255"),
        (lambda: T.WithMask([T.Compose([T.RandomCrop(4, 1)])]), "fill=255"),
        (lambda: T.WithMask([T.Rotate(9)], 255)(IMAGES[0], MASKS[0] > 9), "cannot fill bool"),
        (lambda: T.WithMask([])(IMAGES[0], MASKS[0].T), "same height"),
        (lambda: T.WithMask([])(IMAGES[0], 3), "got a label"),
        (lambda: T.Compose([T.WithMask([])]), "round all the steps"),
        (lambda: T.WithMask([])(IMAGES[0]), "an image and a mask"),
        (lambda: T.WithMask([lambda x: x])(IMAGES[0], MASKS[0]), r"returns \(image, mask\)"),
        (lambda: PAIRS.transform_first(T.WithMask([])), "not transform_first"),
        (lambda: PAIRS.transform(T.Compose(MOVES))[0], "WithMask"),
    ],
)
def test_mistakes_get_advice(mistake, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        mistake()
