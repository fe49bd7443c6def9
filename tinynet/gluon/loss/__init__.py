"""Losses. `loss(pred, label, sample_weight=None)` gives one value per example.

That value is the mean over the example's cells, times `weight`. `sample_weight` holds a weight
per example, or broadcasts against the cells. Labels are reshaped to fit, and never broadcast.
float16 is worked and returned in float32. Subclass `Loss` for your own.
"""

from typing import NoReturn as _NoReturn

from tinynet.core import hints as _hints
from tinynet.gluon.loss.base import Loss
from tinynet.gluon.loss.cellwise import (
    HingeLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    L2Loss,
    LogisticLoss,
    PoissonNLLLoss,
    SigmoidBinaryCrossEntropyLoss,
    SquaredHingeLoss,
)
from tinynet.gluon.loss.classes import DiceLoss, SoftmaxCrossEntropyLoss
from tinynet.gluon.loss.embeddings import CosineEmbeddingLoss, TripletLoss

SoftmaxCELoss = SoftmaxCrossEntropyLoss
SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss

__all__ = [
    "CosineEmbeddingLoss",
    "DiceLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]


def __getattr__(name: str) -> _NoReturn:
    raise AttributeError(f"gluon.loss has no {name!r}. {_hints.advice(name, __all__)}")
