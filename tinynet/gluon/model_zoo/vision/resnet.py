"""ResNet (He et al., arXiv:1512.03385) and its pre-activation form (arXiv:1603.05027).

Attributes and prefixes are Gluon's, since its files name parameters by one or the other.
"""

from typing import NamedTuple

from tinynet.gluon import nn
from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.model_zoo.vision.classifier import Classifier, chain, conv
from tinynet.tensor import Tensor

WIDTHS = 64, 128, 256, 512
UNITS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class Conv(NamedTuple):
    channels: int
    kernel: int
    stride: int = 1
    groups: int = 1
    bias: bool = False


def _branch(depth: int, version: float, width: int, stride: int) -> list[Conv]:
    """The convolutions of one unit."""
    if depth < 50:
        return [Conv(width, 3, stride), Conv(width, 3)]
    if version == 1:  # the biases are not in the paper, but they are in Gluon's files
        return [Conv(width, 1, stride, bias=True), Conv(width, 3), Conv(4 * width, 1, bias=True)]
    return [Conv(width, 1), Conv(width, 3, stride), Conv(4 * width, 1)]


class Residual(HybridBlock):
    """relu(x + body(x)), with x projected by `downsample` where the body changes its shape."""

    def __init__(self, branch: list[Conv], projection: Conv | None) -> None:
        super().__init__(prefix="")
        layers = [(conv(*each), nn.BatchNorm(), nn.Activation("relu")) for each in branch]
        self.body = chain(*[layer for three in layers for layer in three][:-1])
        self.downsample = projection and chain(conv(*projection), nn.BatchNorm())

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + (self.downsample(x) if self.downsample else x)).relu()


class PreActivated(HybridBlock):
    """A residual unit whose BatchNorm and ReLU come before each convolution."""

    def __init__(self, branch: list[Conv], projection: Conv | None) -> None:
        super().__init__(prefix="")
        self.length = len(branch)
        for n, each in enumerate(branch, 1):
            setattr(self, f"bn{n}", nn.BatchNorm())
            setattr(self, f"conv{n}", conv(*each))
        self.downsample = projection and conv(*projection)

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x
        for n in range(1, self.length + 1):
            x = getattr(self, f"bn{n}")(x).relu()
            if n == 1 and self.downsample:
                shortcut = self.downsample(x)
            x = getattr(self, f"conv{n}")(x)
        return x + shortcut


class ResNet(Classifier):
    """Version 1 is the first paper's, and 2 the second's. 1.5 is the one that PyTorch made usual:
    version 1 with each bottleneck's stride on its 3x3 convolution.

    `thumbnail` keeps small images, such as CIFAR's, at full size in the first stage.
    """

    def __init__(
        self,
        depth: int,
        version: float,
        classes: int = 1000,
        thumbnail: bool = False,
        prefix: str | None = None,
    ) -> None:
        self.depth, self.version = depth, version
        super().__init__(prefix)
        with self.name_scope():
            layers: list[Block] = [nn.BatchNorm(scale=False, center=False)] if version == 2 else []
            if thumbnail:
                layers += [conv(64, 3)]
            else:
                layers += [conv(64, 7, 2), nn.BatchNorm(), nn.Activation("relu")]
                layers += [nn.MaxPool2D(3, 2, 1)]
            layers += [self._stage(number) for number in range(4)]
            layers += [nn.BatchNorm(), nn.Activation("relu")] if version == 2 else []
            layers += [nn.GlobalAvgPool2D()] + ([] if version == 1 else [nn.Flatten()])
            self.features = chain(*layers)
            self.output = nn.Dense(classes, in_units=512 if depth < 50 else 2048)

    def _alias(self) -> str:
        return "resnet" if self.version == 1.5 else f"resnetv{self.version}"

    def _stage(self, number: int) -> nn.HybridSequential:
        unit = PreActivated if self.version == 2 else Residual
        stage = nn.HybridSequential(prefix=f"stage{number + 1}_")
        with stage.name_scope():
            for position in range(UNITS[self.depth][number]):
                stride = 2 if number and not position else 1
                branch = _branch(self.depth, self.version, WIDTHS[number], stride)
                reshapes = not position and (number or self.depth >= 50)
                stage.add(unit(branch, Conv(branch[-1].channels, 1, stride) if reshapes else None))
        return stage
