"""Nets of inverted residual units: MobileNetV2, MobileNetV3 and EfficientNet."""

from collections.abc import Callable
from typing import NamedTuple

from tinynet.gluon import nn
from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.model_zoo.vision.classifier import Classifier, chain, conv
from tinynet.gluon.nn import HardSigmoid, HardSwish, ReLU, ReLU6, SiLU
from tinynet.tensor import Tensor

type Layer = Callable[[], Block]


class Unit(NamedTuple):
    """A row of a paper's table."""

    kernel: int
    expanded: int  # the channels of the depthwise convolution
    channels: int
    stride: int
    squeezed: int  # the channels inside squeeze-and-excitation, or 0 for none
    activation: Layer


class SqueezeExcite(HybridBlock):
    """Scales each channel by a gate that is computed from the means of all of them."""

    def __init__(self, channels: int, squeezed: int, activation: Layer, gate: Layer) -> None:
        super().__init__(prefix="")
        reduce, expand = conv(squeezed, 1, bias=True), conv(channels, 1, bias=True)
        self.gate = chain(nn.GlobalAvgPool2D(), reduce, activation(), expand, gate())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


class InvertedResidual(HybridBlock):
    """Widens, filters each channel alone, narrows, and adds the input if it has the same shape."""

    def __init__(self, in_channels: int, unit: Unit, excitation: tuple[Layer, Layer]) -> None:
        super().__init__(prefix="")
        kernel, expanded, channels, stride, squeezed, activation = unit
        self.widens = expanded != in_channels
        self.adds_input = stride == 1 and channels == in_channels
        self.body = chain()
        if self.widens:
            self.body.add(conv(expanded, 1), nn.BatchNorm(), activation())
        self.body.add(conv(expanded, kernel, stride, groups=expanded), nn.BatchNorm(), activation())
        if squeezed:
            self.body.add(SqueezeExcite(expanded, squeezed, *excitation))
        self.body.add(conv(channels, 1), nn.BatchNorm())

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + x if self.adds_input else self.body(x)


class Design(NamedTuple):
    """A whole net."""

    stem: int
    stages: list[list[Unit]]
    last: int  # the channels before pooling
    activation: Layer
    hidden: int = 0  # the channels of a layer after pooling, or 0 for none
    excitation: tuple[Layer, Layer] = SiLU, lambda: nn.Activation("sigmoid")


class MobileNet(Classifier):
    """A stem, stages of inverted residual units, and a wide 1x1 convolution before pooling."""

    def __init__(self, design: Design, classes: int = 1000, prefix: str | None = None) -> None:
        super().__init__(prefix)
        channels, activation = design.stem, design.activation
        with self.name_scope():
            self.features = chain(conv(channels, 3, 2), nn.BatchNorm(), activation())
            for units in design.stages:
                self.features.add(stage := chain())
                for unit in units:
                    stage.add(InvertedResidual(channels, unit, design.excitation))
                    channels = unit.channels
            self.features.add(conv(design.last, 1), nn.BatchNorm(), activation())
            self.features.add(nn.GlobalAvgPool2D())
            if design.hidden:
                self.features.add(conv(design.hidden, 1, bias=True), activation())
            self.features.add(nn.Flatten())
            self.output = nn.Dense(classes, in_units=design.hidden or design.last)


def _repeated(rows: list[tuple[int, ...]], activation: Layer, squeeze: float) -> list[list[Unit]]:
    """Stages from rows of (kernel, expansion, channels, repeats, stride), after a stem of 32."""
    stages, before = [], 32
    for kernel, expansion, channels, repeats, stride in rows:
        inputs = [(before, stride)] + [(channels, 1)] * (repeats - 1)
        stages.append(
            [
                Unit(kernel, n * expansion, channels, step, int(n * squeeze), activation)
                for n, step in inputs
            ]
        )
        before = channels
    return stages


# fmt: off
# Sandler et al., arXiv:1801.04381, table 2
MOBILENET_V2 = Design(32, _repeated([
    (3, 1,  16, 1, 1),
    (3, 6,  24, 2, 2),
    (3, 6,  32, 3, 2),
    (3, 6,  64, 4, 2),
    (3, 6,  96, 3, 1),
    (3, 6, 160, 3, 2),
    (3, 6, 320, 1, 1),
], ReLU6, squeeze=0), 1280, ReLU6)

# Tan and Le, arXiv:1905.11946, table 1
EFFICIENTNET_B0 = Design(32, _repeated([
    (3, 1,  16, 1, 1),
    (3, 6,  24, 2, 2),
    (5, 6,  40, 2, 2),
    (3, 6,  80, 3, 2),
    (5, 6, 112, 3, 1),
    (5, 6, 192, 4, 2),
    (3, 6, 320, 1, 1),
], SiLU, squeeze=0.25), 1280, SiLU)

# Howard et al., arXiv:1905.02244, table 2
MOBILENET_V3_SMALL = Design(16, [
    [Unit(3,  16, 16, 2,   8, ReLU)],
    [Unit(3,  72, 24, 2,   0, ReLU),
     Unit(3,  88, 24, 1,   0, ReLU)],
    [Unit(5,  96, 40, 2,  24, HardSwish),
     Unit(5, 240, 40, 1,  64, HardSwish),
     Unit(5, 240, 40, 1,  64, HardSwish)],
    [Unit(5, 120, 48, 1,  32, HardSwish),
     Unit(5, 144, 48, 1,  40, HardSwish)],
    [Unit(5, 288, 96, 2,  72, HardSwish),
     Unit(5, 576, 96, 1, 144, HardSwish),
     Unit(5, 576, 96, 1, 144, HardSwish)],
], 576, HardSwish, hidden=1024, excitation=(ReLU, HardSigmoid))
# fmt: on
