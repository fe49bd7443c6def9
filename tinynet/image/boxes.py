"""Choosing which part of each image in a batch (N, H, W, C) to cut out.

Sizes are (width, height) and a box is (x, y, width, height), as in Gluon. Boxes come as an array
with one row for all the images, or one for each.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np

from tinynet.core import rng

type Size = tuple[int, int]
type Box = tuple[int, int, int, int]
TRIES = 10  # how many random shapes to draw for an image, of which the first that fits is used


def as_size(size: Iterable[int] | int) -> Size:
    """(width, height) from that pair or from the side of a square."""
    pair = tuple(size) if isinstance(size, Iterable) else (size, size)
    if len(pair) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in pair):
        raise ValueError(f"a size is a positive integer or (width, height), got {size!r}")
    return int(pair[0]), int(pair[1])


def whole(images: np.ndarray) -> np.ndarray:
    """The one box that covers every image."""
    return np.array([[0, 0, images.shape[2], images.shape[1]]])


def short_side(images: np.ndarray, side: int) -> Size:
    """The size with the images' proportions whose shorter side is `side`."""
    height, width = images.shape[1:3]
    return side * width // min(height, width), side * height // min(height, width)


def place(images: np.ndarray, size: Size, at_random: bool) -> np.ndarray:
    """Boxes of `size`, shrunk in proportion if they do not fit: central, or random per image."""
    room, extent = np.array(images.shape[2:0:-1]), np.array(size)
    if (extent > room).any():
        tight = (room / extent).argmin()
        extent = np.maximum(extent * room[tight] // extent[tight], 1)
    boxes = np.empty((len(images) if at_random else 1, 4), np.intp)
    boxes[:, :2], boxes[:, 2:] = (room - extent) // 2, extent
    if at_random:
        boxes[:, :2] = rng.generator().random((len(images), 2)) * (room - extent + 1)
    return boxes


def fixed(images: np.ndarray, box: Box) -> np.ndarray:
    """The one given box, which must lie inside the images."""
    (x, y, w, h), (height, width) = box, images.shape[1:3]
    boxes = np.array([[x, y, *as_size((w, h))]])
    if boxes.dtype.kind != "i" or min(x, y) < 0 or x + w > width or y + h > height:
        raise ValueError(f"cannot crop {w}x{h} at ({x}, {y}) from an image of {width}x{height}")
    return boxes


def check_ranges(scale: Sequence[float], ratio: Sequence[float]) -> None:
    """Refuse what `of_random_shape` cannot draw from."""
    pairs = np.shape(scale) == np.shape(ratio) == (2,)
    if not (pairs and 0 < scale[0] <= min(scale[1], 1) and 0 < ratio[0] <= ratio[1]):
        raise ValueError(f"scale and ratio are ranges above 0, got {scale!r} and {ratio!r}")


def of_random_shape(
    images: np.ndarray, scale: Sequence[float], ratio: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """A box for each image, and whether it fits.

    Its share of the area is within `scale`, and its width over its height within `ratio`.
    """
    random, (count, height, width, _) = rng.generator(), images.shape
    area = random.uniform(scale[0], scale[1], (count, TRIES, 1)) * (height * width)
    ratios = np.exp(random.uniform(np.log(ratio[0]), np.log(ratio[1]), area.shape))
    extents = np.maximum(np.rint(np.sqrt(area * ratios ** [1, -1])), 1).astype(np.intp)
    extent = extents[np.arange(count), (extents <= (width, height)).all(-1).argmax(-1)]
    slack = (width, height) - extent
    corner = (random.random((count, 2)) * (slack + 1)).astype(np.intp)
    return np.concatenate([corner, extent], 1), (slack >= 0).all(-1)
