"""Running measures: `update(labels, preds)` with each batch, then `get()`.

A figure is that of all the examples since `reset()`, however they were cut into batches.
"""

from tinynet.metric.base import CompositeEvalMetric, CustomMetric, EvalMetric, create, register
from tinynet.metric.classes import F1, MCC, Accuracy, IoU, Precision, Recall, TopKAccuracy
from tinynet.metric.values import (
    MAE,
    MSE,
    RMSE,
    CrossEntropy,
    Loss,
    NegativeLogLikelihood,
    PearsonCorrelation,
    Perplexity,
)

__all__ = [
    "F1", "MAE", "MCC", "MSE", "RMSE", "Accuracy", "CompositeEvalMetric", "CrossEntropy",
    "CustomMetric", "EvalMetric", "IoU", "Loss", "NegativeLogLikelihood", "PearsonCorrelation",
    "Perplexity", "Precision", "Recall", "TopKAccuracy", "create", "register",
]  # fmt: skip
