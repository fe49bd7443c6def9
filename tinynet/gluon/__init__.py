"""Blocks, parameters, layers, losses, the trainer and data."""

from tinynet.compat import left_out as _left_out
from tinynet.gluon import data, loss, model_zoo, nn, utils
from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.parameter import Constant, Parameter, ParameterDict
from tinynet.gluon.trainer import Trainer

globals().update(_left_out.within(__name__))

__all__ = [
    "Block", "Constant", "HybridBlock", "Parameter", "ParameterDict", "Trainer",
    "data", "loss", "model_zoo", "nn", "utils",
]  # fmt: skip
