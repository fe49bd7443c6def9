"""Image transforms: blocks that take one image (H, W, C) or a batch (N, H, W, C).

Sizes are (width, height), or one number for a square. Each image of a batch gets its own random
draw. `interpolation` is 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area) or 4 (Lanczos).

>>> import numpy as np
>>> prepare = Compose([Resize((16, 12)), RandomFlipLeftRight(), ToTensor(), Normalize(0.5, 0.25)])
>>> prepare(np.zeros((28, 28, 3), np.uint8)).shape
(3, 12, 16)
"""

from typing import NoReturn as _NoReturn

from tinynet.core import hints as _hints
from tinynet.gluon.data.vision.transforms.base import Compose, RandomApply
from tinynet.gluon.data.vision.transforms.colour import (
    RandomBrightness,
    RandomColorJitter,
    RandomContrast,
    RandomErasing,
    RandomHue,
    RandomLighting,
    RandomSaturation,
)
from tinynet.gluon.data.vision.transforms.convert import Cast, Normalize, ToTensor
from tinynet.gluon.data.vision.transforms.geometry import (
    CenterCrop,
    CropResize,
    RandomAffine,
    RandomCrop,
    RandomFlipLeftRight,
    RandomFlipTopBottom,
    RandomResizedCrop,
    RandomRotation,
    Resize,
    Rotate,
)
from tinynet.gluon.data.vision.transforms.masks import WithMask

__all__ = [
    "Cast",
    "CenterCrop",
    "Compose",
    "CropResize",
    "Normalize",
    "RandomAffine",
    "RandomApply",
    "RandomBrightness",
    "RandomColorJitter",
    "RandomContrast",
    "RandomCrop",
    "RandomErasing",
    "RandomFlipLeftRight",
    "RandomFlipTopBottom",
    "RandomHue",
    "RandomLighting",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSaturation",
    "Resize",
    "Rotate",
    "ToTensor",
    "WithMask",
]

_INSTEAD = {
    "ColorJitter": "RandomColorJitter",
    "RandomHorizontalFlip": "RandomFlipLeftRight",
    "RandomVerticalFlip": "RandomFlipTopBottom",
    "Lambda": "the function itself as a step",
    "Grayscale": "ImageFolderDataset(root, flag=0)",
}


def __getattr__(name: str) -> _NoReturn:
    advice = f"Use {_INSTEAD[name]}" if name in _INSTEAD else _hints.advice(name, __all__)
    raise AttributeError(f"transforms has no {name!r}. {advice}")
