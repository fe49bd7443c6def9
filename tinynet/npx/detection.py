"""Boxes for object detection. A box is (left, top, right, bottom)."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.window import whole_numbers
from tinynet.np.creation import asarray, from_numpy
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Operand, ShapeLike


def multibox_prior(
    data: Operand,
    sizes: Sequence[float] = (1,),
    ratios: Sequence[float] = (1,),
    clip: bool = False,
    steps: tuple[float, float] = (-1, -1),
    offsets: tuple[float, float] = (0.5, 0.5),
) -> Tensor:
    """Anchor boxes round each pixel of a batch of images, as (1, boxes, 4) in shares of the sides.

    A pixel gets each size at the first ratio, and then the first size at each other ratio. A size
    is a share of the height, and a ratio is width over height. The centres lie `steps` apart (by
    default a pixel), from `offsets` steps in; both are (down, across). `clip` cuts to the image.
    """
    images = asarray(data)
    ops.require_images(images._data)
    height, width = images.shape[2:]
    if not len(sizes) or not len(ratios) or min(*sizes, *ratios) <= 0:
        raise ValueError(f"expected positive sizes and ratios, got {sizes} and {ratios}")
    pairs = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    halves = np.array([(s * r**0.5 * height / width, s / r**0.5) for s, r in pairs]) / 2
    down, across = (
        (np.arange(n) + offset) * (step if step > 0 else 1 / n)
        for n, step, offset in zip((height, width), steps, offsets)
    )
    centres = np.stack(np.meshgrid(across, down), -1).reshape(-1, 1, 2)
    boxes = np.concatenate([centres - halves, centres + halves], -1).reshape(1, -1, 4)
    return from_numpy(boxes.clip(0, 1) if clip else boxes)


def roi_pooling(
    data: Operand, rois: Operand, pooled_size: ShapeLike, spatial_scale: float
) -> Tensor:
    """Max-pool regions of a batch of images, each to (channels, *pooled_size).

    A row of `rois` is an image's position in the batch, and then a box whose edges, times
    `spatial_scale`, are rounded to pixels and included. A bin outside the image gives 0.
    """
    images, regions = asarray(data), asarray(rois).astype("float32").detach()
    ops.require_images(images._data)
    if regions.ndim != 2 or regions.shape[1] != 5:
        raise ShapeError(f"expected rows of (image, left, top, right, bottom), got {regions.shape}")
    rows, columns = whole_numbers("pooled_size", pooled_size, 2)
    count, channels, height, width = images.shape
    owners = ops.as_index(regions[:, 0], low=0, high=count, what="a region's image").asnumpy()
    boxes = ops.round_away(regions[:, 1:] * spatial_scale).astype("int64").tolist()
    pixels, cells = images.asnumpy(), np.arange(height * width).reshape(height, width)
    winners = np.full((len(boxes), channels, rows, columns), -1)
    for region, (owner, (left, top, right, bottom)) in enumerate(zip(owners, boxes)):
        bins = enumerate(_bins(top, bottom, rows)), enumerate(_bins(left, right, columns))
        for (i, down), (j, across) in product(*bins):
            if (inside := cells[down, across].ravel()).size:
                best = pixels[owner, :, down, across].reshape(channels, -1).argmax(1)
                winners[region, :, i, j] = inside[best]
    planes = images.reshape(count, channels, height * width)
    found = planes[owners[:, None, None, None], np.arange(channels)[:, None, None], winners]
    return ops.where(from_numpy(winners >= 0), found, 0)


def _bins(first: int, last: int, count: int) -> list[slice]:
    # In float32, as in MXNet, whose trained nets saw the edges that its rounding gives.
    size = np.float32(max(last - first + 1, 1)) / np.float32(count)
    edges = np.arange(count + 1, dtype=np.float32) * size
    starts, stops = np.floor(edges[:-1]) + first, np.ceil(edges[1:]) + first
    return [slice(max(int(start), 0), max(int(stop), 0)) for start, stop in zip(starts, stops)]
