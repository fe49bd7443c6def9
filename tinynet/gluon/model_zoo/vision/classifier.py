"""What every net of the zoo is: `features`, then `output`, and a way to prepare its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tinynet.gluon import nn
from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.data.vision import transforms
from tinynet.tensor import Tensor


@dataclass(frozen=True)
class Preprocessing:
    """How a net expects its pictures. The defaults are the usual ones for ImageNet.

    The middle `crop` of a picture's shorter side is scaled to `size` x `size`, by an
    `interpolation` as in `transforms.Resize`. Colours from 0 to 1 become (x - mean) / std.

    >>> import numpy as np
    >>> Preprocessing(size=64)(np.zeros((300, 400, 3), np.uint8)).shape
    (3, 64, 64)
    """

    size: int = 224
    crop: float = 0.875
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    interpolation: int = 1

    def __call__(self, picture: Tensor) -> Tensor:
        """One picture, or a batch, prepared for prediction."""
        return self.transform()(picture)

    def transform(self, augment: bool = False) -> transforms.Compose:
        """From (height, width, 3) to (3, size, size). `augment` crops and flips at random."""
        how: dict[str, Any] = {"interpolation": self.interpolation, "antialias": True}
        steps: list[Block]
        if augment:
            crop = transforms.RandomResizedCrop(self.size, scale=(0.5, 1), **how)
            steps = [crop, transforms.RandomFlipLeftRight()]
        else:
            resize = transforms.Resize(int(self.size / self.crop), keep_ratio=True, **how)
            steps = [resize, transforms.CenterCrop(self.size)]
        colours = transforms.ToTensor(), transforms.Normalize(self.mean, self.std)
        return transforms.Compose([*steps, *colours])


class Classifier(HybridBlock):
    """`output(features(x))`, from (batch, 3, height, width) to a score for each class.

    `features` is a Sequential, `output` a Dense, and `preprocessing` a `Preprocessing`.
    """

    features: nn.HybridSequential
    output: nn.Dense
    preprocessing = Preprocessing()

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.features(x))


def chain(*blocks: Block) -> nn.HybridSequential:
    """The blocks in a row, adding nothing to their names."""
    row = nn.HybridSequential(prefix="")
    row.add(*blocks)
    return row


def conv(
    channels: int, kernel: int, stride: int = 1, groups: int = 1, bias: bool = False
) -> nn.Conv2D:
    """A convolution that shrinks the image by its stride alone."""
    return nn.Conv2D(channels, kernel, stride, kernel // 2, groups=groups, use_bias=bias)
