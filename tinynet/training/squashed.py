"""Noticing a net that ends in softmax or sigmoid, under a loss that applies its own."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynet import autograd, kernels
from tinynet.core import rng
from tinynet.gluon import Block
from tinynet.gluon.loss import LogisticLoss
from tinynet.metric.base import as_array
from tinynet.tensor import Tensor
from tinynet.training.measures import Loss

OPTIONS = "from_logits", "from_sigmoid", "from_probabilities"  # false where a loss takes scores
MOVES = {"reshape", "transpose", "index", "cast", "copy"}


def warn_if_squashed(net: Block, loss: Loss, inputs: Sequence[Any], output: Any) -> None:
    option = next((name for name in OPTIONS if hasattr(loss, name)), "")
    ready = getattr(loss, option, None)
    if not isinstance(output, Tensor) or not (ready is False or isinstance(loss, LogisticLoss)):
        return
    values = as_array(output)
    if not values.size or not 0 <= values.min() <= values.max() <= 1:
        return
    if (last := _last_op(net, inputs)) in ("softmax", "sigmoid"):
        other = f", or give the loss {option}=True" if option in OPTIONS[1:] else ""
        warnings.warn(
            f"the net ends in {last}, but {type(loss).__name__} takes raw scores, so it will train "
            f"badly. Take the {last} out of the net{other}",
            stacklevel=5,
        )


def _last_op(net: Block, inputs: Sequence[Any]) -> str | None:
    """Scores may lie in [0, 1] by chance. On the reference path, the tape names every op."""
    one = [x[:1] if isinstance(x, Tensor | np.ndarray) else x for x in inputs]
    with kernels.force("reference"), rng.using(np.random.default_rng(0)), autograd.record(False):
        link = net(*one)._link
    while link and link[0].name in MOVES:
        link = link[0].parents[0]
    return link and link[0].name
