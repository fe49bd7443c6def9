"""Image transforms: blocks that take one image (H, W, C) or a batch (N, H, W, C).

Sizes are (width, height), or one number for a square. Each image of a batch gets its own random
draw. `interpolation` is 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area) or 4 (Lanczos).

>>> prepare = Compose([Resize((16, 12)), RandomFlipLeftRight(), ToTensor(), Normalize(0.5, 0.25)])
>>> prepare(np.zeros((28, 28, 3), np.uint8)).shape
(3, 12, 16)
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from tinynet.core import rng
from tinynet.core.errors import ShapeError
from tinynet.core.op import FLOAT32
from tinynet.core.tape import state
from tinynet.gluon.block import Block
from tinynet.gluon.data.batchify import adopt, values
from tinynet.gluon.data.sampler import check_count
from tinynet.image import pixels
from tinynet.kernels import memory
from tinynet.tensor import Tensor

Twin = Callable[[np.ndarray], np.ndarray]


class _Transform(Block):
    """A subclass defines `_change`, on a batch of arrays. DataLoader calls that directly."""

    def __call__(self, x: Any, *labels: Any) -> Any:  # not Block's, as tracing would gain nothing
        if labels:
            raise TypeError(
                f"{type(self).__name__} takes an image without its label. "
                "Use dataset.transform_first(transform)"
            )
        return self.forward(self._accepted(x))

    def _accepted(self, x: Any) -> Any:
        return x if isinstance(x, Tensor) else adopt(np.array(x))  # pixels keep their dtype

    def hybridize(self, *args: Any, **options: Any) -> None:
        """Does nothing: tracing would freeze the draws that a user's step makes in Python."""

    def forward(self, x: Tensor) -> Tensor:
        stack = values(x)[None]
        out = self._change_stack(stack)[0]
        return adopt(out.copy() if np.may_share_memory(out, stack) else out)

    def _change(self, images: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _check_channels(self, shape: tuple[int, ...]) -> None:
        if shape[-3] in (1, 3) and shape[-1] > 4:
            raise ShapeError(
                f"{type(self).__name__} takes (height, width, channels), but shape {shape} has its "
                "channels first; put it before ToTensor"
            )
        if len(shape) == 3 and shape[1] == shape[2] != shape[0] and shape[2] > 16:
            raise ShapeError(
                f"{type(self).__name__} takes (height, width, channels), but shape {shape} looks "
                "like a batch of grey images; give it a channel axis with x[..., None]"
            )

    def _check(self, shape: tuple[int, ...]) -> None:
        if len(shape) not in (3, 4) or 0 in shape[-3:]:
            raise ShapeError(
                f"{type(self).__name__} takes an image with three axes or a batch of them, got "
                f"shape {shape}; a grey image needs a channel axis too, as in (28, 28, 1)"
            )
        self._check_channels(shape)

    def _change_stack(self, samples: np.ndarray) -> np.ndarray:
        self._check(samples.shape[1:])
        out = self._change(samples.reshape(-1, *samples.shape[-3:]))
        return out.reshape(samples.shape[:-3] + out.shape[1:])

    def _batched(self) -> Twin | None:
        """This transform for a stack of samples; None for a user's subclass, which may differ."""
        return self._change_stack if type(self).__module__ == __name__ else None

    def _each(self, samples: list[Any]) -> list[Any]:
        """This transform of each sample: of all in one go, if they can be stacked."""
        twin = self._batched() if len(samples) > 1 else None
        if twin:
            arrays = [values(sample) for sample in samples]
            if len({(array.shape, array.dtype) for array in arrays}) == 1:
                return [adopt(out) for out in twin(np.array(arrays))]
        return [self(sample) for sample in samples]


class Compose(_Transform):
    """Applies transforms, other blocks or plain functions one after another."""

    def __init__(self, transforms: Iterable[Callable[[Any], Any]] = ()) -> None:
        super().__init__()
        self._steps: tuple[Callable[[Any], Any], ...] = ()
        self.add(*transforms)

    def add(self, *transforms: Callable[[Any], Any]) -> None:
        """Append more steps."""
        for step in transforms:
            if not callable(step) or isinstance(step, type):
                raise TypeError(
                    f"a step is a function or an instance like ToTensor(), got {step!r}"
                )
        self._steps += transforms

    def _accepted(self, x: Any) -> Any:
        return x  # the first step may take anything, such as a file name

    def __getitem__(self, index: int) -> Callable[[Any], Any]:
        return self._steps[index]

    def __len__(self) -> int:
        return len(self._steps)

    def forward(self, x: Any) -> Any:
        for step in self._steps:
            x = step(x)
        return x

    def _each(self, samples: list[Any]) -> list[Any]:
        if type(self) is not Compose:
            return super()._each(samples)
        for step in self._steps:
            samples = step._each(samples) if isinstance(step, _Transform) else [*map(step, samples)]
        return samples

    def _batched(self) -> Twin | None:
        twins: list[Any] = [isinstance(s, _Transform) and s._batched() for s in self._steps]
        if type(self) is not Compose or not all(twins):
            return None
        return lambda samples: reduce(lambda x, twin: twin(x), twins, samples)


class Cast(_Transform):
    """Converts to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = np.dtype(dtype)

    def forward(self, x: Tensor) -> Tensor:
        return x.astype(self._dtype)

    def _change_stack(self, samples: np.ndarray) -> np.ndarray:
        return samples.astype(self._dtype)


def _in_a_net(x: Tensor) -> bool:
    """ToTensor and Normalize may be first layers, and must then use ops, which are slower."""
    return bool(state.trace) or x.requires_grad


class ToTensor(_Transform):
    """Turns (H, W, C) pixels from 0 to 255 into (C, H, W) float32 from 0 to 1."""

    def forward(self, x: Tensor) -> Tensor:
        if not _in_a_net(x):
            return super().forward(x)
        self._check(x.shape)
        return x.transpose((2, 0, 1) if x.ndim == 3 else (0, 3, 1, 2)).astype("float32") / 255

    def _change(self, images: np.ndarray) -> np.ndarray:
        out = memory.copy(images.transpose(0, 3, 1, 2), FLOAT32)
        out /= 255
        return out


class Normalize(_Transform):
    """(x - mean) / std on (C, H, W) images, with one number for all channels or one for each."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__()
        self._mean, self._std = (np.array(v, np.float32).reshape(-1, 1, 1) for v in (mean, std))
        if not (self._std > 0).all():
            raise ValueError(f"Normalize needs a positive std, got {std!r}")

    def _check_channels(self, shape: tuple[int, ...]) -> None:
        if not {len(self._mean), len(self._std)} <= {1, shape[-3]}:
            raise ShapeError(
                f"Normalize has {len(self._mean)} means and {len(self._std)} deviations for shape "
                f"{shape}, which should be (channels, height, width); put it after ToTensor"
            )

    def forward(self, x: Tensor) -> Tensor:
        if not _in_a_net(x):
            return super().forward(x)
        self._check(x.shape)
        return (x.astype(_floating(x.dtype), copy=False) - self._mean) / self._std

    def _change(self, images: np.ndarray) -> np.ndarray:
        out = memory.empty(images.shape, np.dtype(_floating(images.dtype)))
        np.subtract(images, self._mean, out=out, dtype=out.dtype)
        out /= self._std
        return out


def _floating(dtype: Any) -> str:
    return "float64" if dtype == np.float64 else "float32"


class _Geometric(_Transform):
    """Cuts out the boxes that `_boxes` chooses and scales them to `size`."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = pixels.as_size(size), interpolation

    def _boxes(self, images: np.ndarray) -> np.ndarray:
        return pixels.place(images, self._size, at_random=False)

    def _change(self, images: np.ndarray) -> np.ndarray:
        return pixels.crop(images, self._boxes(images), self._size, self._interpolation)


class CenterCrop(_Geometric):
    """Cuts `size` from the middle, scaling up an image that is too small."""


class Resize(_Geometric):
    """Scales to `size`. With `keep_ratio` and one number, that is the shorter side."""

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__(size, interpolation)
        self._keep_ratio = keep_ratio and np.size(size) == 1

    def _change(self, images: np.ndarray) -> np.ndarray:
        size = pixels.short_side(images, self._size[0]) if self._keep_ratio else self._size
        return pixels.crop(images, pixels.whole(images), size, self._interpolation)


class RandomCrop(_Geometric):
    """Adds `pad` pixels of `pad_value` on every side, then cuts `size` from a random place."""

    def __init__(
        self, size: Any, pad: int | None = None, pad_value: float = 0, interpolation: int = 1
    ) -> None:
        super().__init__(size, interpolation)
        if pad is not None:
            check_count("pad", pad, 0)
        self._pad, self._pad_value = pad, pad_value

    def _boxes(self, images: np.ndarray) -> np.ndarray:
        return pixels.place(images, self._size, at_random=True)

    def _change(self, images: np.ndarray) -> np.ndarray:
        if pad := self._pad:
            inner, (n, h, w, c) = images, images.shape
            images = np.full((n, h + 2 * pad, w + 2 * pad, c), self._pad_value, inner.dtype)
            images[:, pad:-pad, pad:-pad] = inner
        return super()._change(images)


class RandomResizedCrop(_Geometric):
    """Cuts a random box and scales it to `size`.

    `scale` bounds the box's share of the area, and `ratio` its width over its height.
    """

    TRIES = 10  # an image in which none of these boxes fits gets a central crop

    def __init__(
        self,
        size: Any,
        scale: Any = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__(size, interpolation)
        self._scale, self._ratio = (scale, 1.0) if np.ndim(scale) == 0 else scale, ratio
        if not (0 < self._scale[0] <= min(self._scale[1], 1) and 0 < ratio[0] <= ratio[1]):
            raise ValueError(f"scale and ratio are ranges above 0, got {scale!r} and {ratio!r}")

    def _boxes(self, images: np.ndarray) -> np.ndarray:
        random, (count, height, width, _) = rng.generator(), images.shape
        (least, most), (narrowest, widest) = self._scale, np.log(self._ratio)
        area = random.uniform(least, most, (count, self.TRIES, 1)) * (height * width)
        ratio = np.exp(random.uniform(narrowest, widest, area.shape))
        extents = np.maximum(np.rint(np.sqrt(area * ratio ** [1, -1])), 1).astype(np.intp)
        first = (extents <= (width, height)).all(-1).argmax(-1)
        extent = extents[np.arange(count), first]
        slack = (width, height) - extent
        boxes = np.hstack([(random.random((count, 2)) * (slack + 1)).astype(np.intp), extent])
        if (slack < 0).any():
            boxes[(slack < 0).any(-1)] = super()._boxes(images)
        return boxes


class RandomFlipLeftRight(_Transform):
    """Mirrors an image with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"a probability is from 0 to 1, got {p!r}")
        self._p = p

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


class RandomColorJitter(_Transform):
    """The four changes below, in a random order. Integer pixels saturate; floats do not."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        self._limits = brightness, contrast, saturation, hue
        if not all(limit >= 0 for limit in self._limits):
            raise ValueError(f"the amounts of colour jitter cannot be negative, got {self._limits}")

    def _change(self, images: np.ndarray) -> np.ndarray:
        changes = pixels.brightness, pixels.contrast, pixels.saturation, pixels.hue
        return pixels.recolour(images, zip(changes, self._limits))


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
