"""Transforms that move pixels: crops, scaling, flips and turns."""

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core import rng
from tinynet.gluon.data.sampler import check_count
from tinynet.gluon.data.vision.transforms.base import Range, Transform, as_range, probability
from tinynet.image import boxes, pixels, warps
from tinynet.image.boxes import Size


def _label_of_padding(step: Transform, fill: float | None) -> float:
    if fill is None:
        raise ValueError(
            f"{type(step).__name__} pads the image, so WithMask needs the label of the padding: "
            "fill=255 with a loss that has ignore_index=255, or fill=0 if it is background"
        )
    return fill


class _Cropping(Transform):
    """Cuts out the boxes that `_boxes` chooses and scales them to `size`."""

    _moves = True

    def __init__(self, size: Size | int, interpolation: int = 1, antialias: bool = False) -> None:
        super().__init__()
        self._size = boxes.as_size(size)
        self._interpolation = pixels.as_interpolation(interpolation, antialias)

    def _boxes(self, images: np.ndarray) -> np.ndarray:
        return boxes.place(images, self._size, at_random=False)

    def _change(self, images: np.ndarray) -> np.ndarray:
        return pixels.crop(images, self._boxes(images), self._size, self._interpolation)

    def _for_masks(self, fill: float | None) -> Transform:
        return self._but(_interpolation=pixels.LABELS)


class CenterCrop(_Cropping):
    """Cuts `size` from the middle, scaling up an image that is too small."""


class Resize(_Cropping):
    """Scales to `size`. With `keep_ratio` and one number, that is the shorter side.

    With `antialias` it scales as Pillow does, averaging all the pixels that a new one covers.
    """

    def __init__(
        self,
        size: Size | int,
        keep_ratio: bool = False,
        interpolation: int = 1,
        antialias: bool = False,
    ) -> None:
        super().__init__(size, interpolation, antialias)
        if keep_ratio not in (False, True):
            raise ValueError(f"Resize takes one size: write Resize(({size}, {keep_ratio}))")
        self._keep_ratio = keep_ratio and np.size(size) == 1

    def _change(self, images: np.ndarray) -> np.ndarray:
        size = boxes.short_side(images, self._size[0]) if self._keep_ratio else self._size
        return pixels.crop(images, boxes.whole(images), size, self._interpolation)


class CropResize(_Cropping):
    """Cuts `width` by `height` pixels at (x, y), and scales them to `size` if that is given."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Size | int | None = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__(size or (width, height), 1 if interpolation is None else interpolation)
        self._box = x, y, width, height

    def _boxes(self, images: np.ndarray) -> np.ndarray:
        return boxes.fixed(images, self._box)


class RandomCrop(_Cropping):
    """Adds `pad` pixels of `pad_value` on every side, then cuts `size` from a random place."""

    def __init__(
        self,
        size: Size | int,
        pad: int | None = None,
        pad_value: ArrayLike = 0,
        interpolation: int = 1,
    ) -> None:
        super().__init__(size, interpolation)
        if pad is not None:
            check_count("pad", pad, 0)
        self._pad, self._pad_value = pad, pad_value

    def _boxes(self, images: np.ndarray) -> np.ndarray:
        return boxes.place(images, self._size, at_random=True)

    def _change(self, images: np.ndarray) -> np.ndarray:
        padded = pixels.pad(images, self._pad, self._pad_value) if self._pad else images
        return super()._change(padded)

    def _for_masks(self, fill: float | None) -> Transform:
        label = _label_of_padding(self, fill) if self._pad else 0
        return super()._for_masks(fill)._but(_pad_value=label)


class RandomResizedCrop(_Cropping):
    """Cuts a random box and scales it to `size`.

    `scale` bounds the box's share of the area, and `ratio` its width over its height. An image in
    which no such box is found gets a central crop. `antialias` is as in Resize.
    """

    def __init__(
        self,
        size: Size | int,
        scale: Range | float = (0.08, 1.0),
        ratio: Range = (3 / 4, 4 / 3),
        interpolation: int = 1,
        antialias: bool = False,
    ) -> None:
        super().__init__(size, interpolation, antialias)
        self._scale: list[float] = np.append(scale, [] if np.ndim(scale) else 1).tolist()
        self._ratio = ratio
        boxes.check_ranges(self._scale, ratio)

    def _boxes(self, images: np.ndarray) -> np.ndarray:
        drawn, fits = boxes.of_random_shape(images, self._scale, self._ratio)
        if not fits.all():
            drawn[~fits] = super()._boxes(images)
        return drawn


class RandomFlipLeftRight(Transform):
    """Mirrors an image with probability `p`."""

    _moves = True

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self._p = probability(p)

    def _flip(self, images: np.ndarray) -> np.ndarray:
        return pixels.mirror(images)

    def _change(self, images: np.ndarray) -> np.ndarray:
        chosen = rng.generator().random(len(images)) < self._p
        if len(images) == 1:  # a photo: spare it the copies
            return self._flip(images) if chosen[0] else images
        out = images.copy()
        out[chosen] = self._flip(out[chosen])
        return out


class RandomFlipTopBottom(RandomFlipLeftRight):
    """Turns an image upside down with probability `p`."""

    def _flip(self, images: np.ndarray) -> np.ndarray:
        return images[:, ::-1]


class RandomAffine(Transform):
    """With probability `p`, scales, shears and turns an image about its middle, and shifts it.

    Each amount is drawn from (least, most), or from one number's distance either way: `degrees`
    anticlockwise, `scale` about 1, and `shear` in degrees along x. `translate` is the largest
    shift, as a share of the size: one number or (x, y). Uncovered pixels become `fill`.
    `interpolation` is 0 or 1. It may come before or after ToTensor.

    >>> RandomAffine((90, 90))(np.array([[[1], [2]], [[3], [4]]]))[..., 0].tolist()
    [[2, 4], [1, 3]]
    """

    _moves, _layout = True, "either"

    def __init__(
        self,
        degrees: float | Range = 0,
        translate: float | tuple[float, float] = 0,
        scale: float | Range = 0,
        shear: float | Range = 0,
        interpolation: int = 1,
        fill: ArrayLike = 0,
        p: float = 1.0,
    ) -> None:
        super().__init__()
        shares = np.array(translate, float)
        if shares.shape not in ((), (2,)) or not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError(
                f"translate is a share of the size, 0 to 1, or (x, y); got {translate!r}"
            )
        shifts = [(-share, share) for share in np.broadcast_to(shares, 2)]
        zooms, slants = as_range("scale", scale, 1), as_range("shear", shear)
        if zooms[0] <= 0 or np.abs(slants).max() >= 90:
            raise ValueError(
                "scale is a range above 0, such as (0.9, 1.1) or 0.1 for the same, and shear is "
                f"below 90, got {scale!r} and {shear!r}"
            )
        if interpolation not in (0, 1):
            raise ValueError(f"interpolation is 0 (nearest) or 1 (bilinear), got {interpolation!r}")
        self._ranges = np.array([as_range("degrees", degrees), slants, zooms, *shifts])
        self._smooth, self._fill, self._p = bool(interpolation), fill, probability(p)

    def _zoom(self, angles: np.ndarray, size: Size) -> np.ndarray | float:
        return 1

    def _change(self, images: np.ndarray) -> np.ndarray:
        random, size = rng.generator(), (images.shape[2], images.shape[1])
        amounts = random.uniform(self._ranges[:, 0], self._ranges[:, 1], (len(images), 5))
        amounts[random.random(len(images)) >= self._p] = 0, 0, 1, 0, 0
        angles, slants = np.radians(amounts[:, :2].T)
        zooms = amounts[:, 2] * self._zoom(angles, size)
        maps = warps.undoing(angles, slants, zooms, amounts[:, 3:] * size)
        return warps.warp(images, maps, self._smooth, self._fill)

    def _for_masks(self, fill: float | None) -> Transform:
        return self._but(_layout="pixels", _smooth=False, _fill=_label_of_padding(self, fill))


class RandomRotation(RandomAffine):
    """With probability `rotate_with_proba`, turns an image anticlockwise by a random angle.

    `angle_limits` is (least, most) in degrees, or how far to go either way. `zoom_in` enlarges the
    image until no padding shows, and `zoom_out` shrinks it until all of it does. The rest is as in
    RandomAffine.
    """

    def __init__(
        self,
        angle_limits: float | Range,
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
        interpolation: int = 1,
        fill: ArrayLike = 0,
    ) -> None:
        super().__init__(angle_limits, interpolation=interpolation, fill=fill, p=rotate_with_proba)
        if zoom_in and zoom_out:
            raise ValueError("pass zoom_in or zoom_out, not both")
        self._zoom_power = bool(zoom_in) - bool(zoom_out)

    def _zoom(self, angles: np.ndarray, size: Size) -> np.ndarray:
        outgrows = np.abs(np.cos(angles)) + np.abs(np.sin(angles)) * max(size) / min(size)
        return outgrows**self._zoom_power


class Rotate(RandomRotation):
    """As RandomRotation, always by `rotation_degrees`."""

    def __init__(
        self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__((rotation_degrees, rotation_degrees), zoom_in, zoom_out)
