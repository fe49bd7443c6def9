"""Train, evaluate and predict in one call each."""

from tinynet.training.holdout import split
from tinynet.training.inference import evaluate, predict
from tinynet.training.loop import fit
from tinynet.training.stopping import EarlyStopping

__all__ = ["EarlyStopping", "evaluate", "fit", "predict", "split"]
