"""Reading, resizing and cropping single images: tensors of shape (height, width, channels).

`interp` is 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area) or 4 (Lanczos).

>>> photo = np.zeros((30, 40, 3), np.uint8)
>>> imresize(photo, 20, 10).shape
(10, 20, 3)
>>> center_crop(photo, (8, 6))[1]
(16, 12, 8, 6)
"""

import io
from collections.abc import Buffer

import numpy as np
from numpy.typing import ArrayLike

from tinynet import formats
from tinynet.core.errors import ShapeError
from tinynet.image import boxes, pixels
from tinynet.image.boxes import Box, Size
from tinynet.tensor import Tensor
from tinynet.tensor.numpy_style import preferred

__all__ = [
    "center_crop",
    "color_normalize",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "random_crop",
    "resize_short",
]

type Pixels = Tensor | ArrayLike


def imread(
    filename: formats.PathLike, flag: int = 1, to_rgb: bool = True, short_side: int | None = None
) -> Tensor:
    """The upright uint8 pixels of an image file: in colour, or in grey if `flag` is 0.

    A picture whose shorter side is over `short_side` is shrunk to that as it is decoded.
    """
    return _in_order(formats.read_picture(filename, bool(flag), short_side), to_rgb)


def imdecode(buf: Buffer | Tensor, flag: int = 1, to_rgb: bool = True) -> Tensor:
    """As `imread`, from a file's bytes."""
    content = buf.asnumpy().data if isinstance(buf, Tensor) else buf
    return _in_order(formats.decode_picture(io.BytesIO(content), bool(flag)), to_rgb)


def imresize(src: Pixels, w: int, h: int, interp: int = 1) -> Tensor:
    """Scale to `w` by `h` pixels, keeping the dtype."""
    height, width = _batch_of_one(src).shape[1:3]
    return fixed_crop(src, 0, 0, width, height, (w, h), interp)


def resize_short(src: Pixels, size: int, interp: int = 2) -> Tensor:
    """Scale so that the shorter side is `size`."""
    return imresize(src, *boxes.short_side(_batch_of_one(src), size), interp)


def fixed_crop(
    src: Pixels, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2
) -> Tensor:
    """Cut out `w` by `h` pixels at (x0, y0), and scale them to `size` if that is given."""
    images, how = _batch_of_one(src), pixels.as_interpolation(interp)
    box = boxes.fixed(images, (x0, y0, w, h))
    size = boxes.as_size((w, h) if size is None else size)
    return preferred(Tensor.wrap(pixels.crop(images, box, size, how)[0].copy()))


def random_crop(src: Pixels, size: Size | int, interp: int = 2) -> tuple[Tensor, Box]:
    """A crop of `size` from a random place, and its box (x, y, width, height)."""
    return _placed_crop(src, boxes.as_size(size), interp, at_random=True)


def center_crop(src: Pixels, size: Size | int, interp: int = 2) -> tuple[Tensor, Box]:
    """A crop of `size` from the middle, and its box (x, y, width, height)."""
    return _placed_crop(src, boxes.as_size(size), interp, at_random=False)


def color_normalize(src: Pixels, mean: Pixels | None, std: Pixels | None = None) -> Tensor:
    """(src - mean) / std in float32, with one mean and deviation per channel."""
    centred = preferred(Tensor(src, "float32")) - Tensor(0 if mean is None else mean)
    return centred if std is None else centred / Tensor(std)


def _placed_crop(src: Pixels, size: Size, interp: int, at_random: bool) -> tuple[Tensor, Box]:
    x, y, width, height = boxes.place(_batch_of_one(src), size, at_random)[0].tolist()
    return fixed_crop(src, x, y, width, height, size, interp), (x, y, width, height)


def _batch_of_one(src: Pixels) -> np.ndarray:
    image = src._values() if isinstance(src, Tensor) else np.asarray(src)
    if image.ndim != 3 or not image.size:
        raise ShapeError(f"expected an image (height, width, channels), got shape {image.shape}")
    return image[None]


def _in_order(picture: np.ndarray, to_rgb: bool) -> Tensor:
    return preferred(Tensor(picture if to_rgb else picture[..., ::-1], picture.dtype))
