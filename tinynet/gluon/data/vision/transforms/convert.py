"""Transforms that turn pixels into the numbers that a net takes."""

import warnings

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinynet import plans
from tinynet.core.errors import ShapeError
from tinynet.core.op import FLOAT32
from tinynet.gluon.data.vision.transforms.base import Transform
from tinynet.kernels import memory
from tinynet.tensor import Tensor

WHITE = {"bool": 1, "uint8": 255, "uint16": 65535}


class Cast(Transform):
    """Converts to `dtype`."""

    _layout = "either"

    def __init__(self, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self._dtype = np.dtype(dtype)

    def forward(self, x: Tensor) -> Tensor:
        return x.astype(self._dtype)

    def _change_stack(self, samples: np.ndarray) -> np.ndarray:
        return samples.astype(self._dtype)


def _in_a_net(x: Tensor) -> bool:
    """ToTensor and Normalize may be first layers, and must then use ops, which are slower."""
    return plans.is_tracing() or x.requires_grad


class ToTensor(Transform):
    """Turns (H, W, C) pixels from 0 to 255 into (C, H, W) float32 from 0 to 1.

    uint16 pixels run to 65535, and bool pixels to 1.
    """

    _gives_planes = True

    def forward(self, x: Tensor) -> Tensor:
        if not _in_a_net(x):
            return super().forward(x)
        self._check(x.shape)
        planes = x.transpose((2, 0, 1) if x.ndim == 3 else (0, 3, 1, 2))
        return planes.astype("float32") / WHITE.get(np.dtype(x.dtype).name, 255)

    def _change(self, images: np.ndarray) -> np.ndarray:
        white = WHITE.get(images.dtype.name, 255)
        vague = images.dtype.kind in "iu" and images.dtype.name not in WHITE
        if vague and images.size and not 0 <= images.min() <= images.max() <= white:
            raise ValueError(
                f"ToTensor takes {images.dtype} pixels from 0 to 255, got {images.min()} to "
                f"{images.max()}. Convert 16-bit pixels to uint16, or scale them yourself"
            )
        if images.dtype.kind == "f" and images.size and 0 < images.max() <= 1:
            warnings.warn(
                "ToTensor divides by 255, but these pixels run from 0 to 1 already. "
                "Give it uint8 pixels, or multiply them by 255",
                stacklevel=1,
            )
        out = memory.copy(images.transpose(0, 3, 1, 2), FLOAT32)
        out /= white
        return out


class Normalize(Transform):
    """(x - mean) / std on (C, H, W) images, with one number for all channels or one for each."""

    _layout, _gives_planes = "planes", True

    def __init__(self, mean: ArrayLike = 0.0, std: ArrayLike = 1.0) -> None:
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


def _floating(dtype: DTypeLike) -> str:
    return "float64" if dtype == np.float64 else "float32"
