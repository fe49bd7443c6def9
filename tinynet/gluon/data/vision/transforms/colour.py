"""Transforms that change what pixels hold, and leave them in their places."""

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core import rng
from tinynet.gluon.data.vision.transforms.base import Range, Transform, probability
from tinynet.image import boxes, colours, pixels


class RandomColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue, each by up to its amount, in random order.

    Integer pixels saturate; floats do not.
    """

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        self._limits = brightness, contrast, saturation, hue
        if any(np.ndim(limit) or not limit >= 0 for limit in self._limits):
            raise ValueError(
                "each amount of colour jitter is one number and not negative, such as 0.2 for "
                f"20% either way, got {self._limits}"
            )

    def _change(self, images: np.ndarray) -> np.ndarray:
        changes = colours.brightness, colours.contrast, colours.saturation, colours.hue
        return colours.recolour(images, zip(changes, self._limits))


class RandomBrightness(RandomColorJitter):
    """Scales the pixels by a factor within 1 +- `brightness`."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)


class RandomContrast(RandomColorJitter):
    """Scales the distance from the image's mean grey by a factor within 1 +- `contrast`."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)


class RandomSaturation(RandomColorJitter):
    """Scales each pixel's distance from its grey by a factor within 1 +- `saturation`."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)


class RandomHue(RandomColorJitter):
    """Turns the colour wheel by up to `hue` of a full turn, either way."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)


class RandomLighting(Transform):
    """AlexNet's lighting noise: a colour cast, with deviation `alpha`, on pixels from 0 to 255."""

    # The principal components of ImageNet's colours, each times its eigenvalue.
    COMPONENTS = np.array(
        [[-0.5675, -0.5808, -0.5836], [0.7192, -0.0045, -0.6948], [0.4009, -0.8140, 0.4203]]
    ) * [[55.46], [4.794], [1.148]]

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self._alpha = alpha

    def _change(self, images: np.ndarray) -> np.ndarray:
        casts = rng.generator().normal(0, self._alpha, (len(images), 3)) @ self.COMPONENTS
        return colours.tint(images, casts)


class RandomErasing(Transform):
    """With probability `p`, paints a random box in `value`: a number, or one for each channel.

    `scale` bounds the box's share of the area, and `ratio` its width over its height. It may come
    before or after ToTensor.

    >>> erased = RandomErasing(1, (0.25, 0.25), (1, 1))(np.ones((8, 8, 1)))
    >>> int(erased.sum())
    48
    """

    _layout = "either"

    def __init__(
        self,
        p: float = 0.5,
        scale: Range = (0.02, 0.33),
        ratio: Range = (0.3, 3.3),
        value: ArrayLike = 0,
    ) -> None:
        super().__init__()
        boxes.check_ranges(scale, ratio)
        self._p, self._scale, self._ratio, self._value = probability(p), scale, ratio, value

    def _change(self, images: np.ndarray) -> np.ndarray:
        paint = pixels.as_pixel(self._value, images)
        drawn, fits = boxes.of_random_shape(images, self._scale, self._ratio)
        out = images.copy(order="K")
        for index in np.flatnonzero(fits & (rng.generator().random(len(images)) < self._p)):
            x, y, width, height = drawn[index].tolist()
            out[index, y : y + height, x : x + width] = paint
        return out
