"""Blocks, parameters, layers, losses, the trainer and data."""

from tinynet.gluon import data, loss, model_zoo, nn, rnn, utils
from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.parameter import Constant, Parameter, ParameterDict
from tinynet.gluon.trainer import Trainer

__all__ = [
    "Block", "Constant", "HybridBlock", "Parameter", "ParameterDict", "Trainer",
    "data", "loss", "model_zoo", "nn", "rnn", "utils",
]  # fmt: skip
