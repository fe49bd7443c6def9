"""The layers."""

from typing import NoReturn as _NoReturn

from tinynet.core import hints as _hints
from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.nn.activations import (
    ELU,
    GELU,
    SELU,
    Activation,
    HardSigmoid,
    HardSwish,
    LeakyReLU,
    PReLU,
    ReLU,
    ReLU6,
    SiLU,
    Swish,
)
from tinynet.gluon.nn.attention import MultiHeadAttention
from tinynet.gluon.nn.basic import (
    Concatenate,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    HybridLambda,
    Identity,
    Lambda,
    StochasticDepth,
)
from tinynet.gluon.nn.conv import (
    Conv1D,
    Conv1DTranspose,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
)
from tinynet.gluon.nn.group_norm import GroupNorm, InstanceNorm
from tinynet.gluon.nn.norm import BatchNorm, LayerNorm
from tinynet.gluon.nn.pool import (
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)
from tinynet.gluon.nn.resize import AdaptiveAvgPool2D, PixelShuffle2D, ReflectionPad2D, Upsample
from tinynet.gluon.nn.sequential import HybridSequential, Sequential

__all__ = [
    "ELU",
    "GELU",
    "SELU",
    "Activation",
    "AdaptiveAvgPool2D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BatchNorm",
    "Block",
    "Concatenate",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalAvgPool3D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPool3D",
    "GroupNorm",
    "HardSigmoid",
    "HardSwish",
    "HybridBlock",
    "HybridLambda",
    "HybridSequential",
    "Identity",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "LeakyReLU",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MultiHeadAttention",
    "PReLU",
    "PixelShuffle2D",
    "ReLU",
    "ReLU6",
    "ReflectionPad2D",
    "Sequential",
    "SiLU",
    "StochasticDepth",
    "Swish",
    "Upsample",
]  # fmt: skip


def __getattr__(name: str) -> _NoReturn:
    raise AttributeError(f"nn has no {name!r}. {_hints.advice(name, __all__)}")
