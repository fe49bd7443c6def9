"""The table of rows. A row takes a kit and a size, and returns the function to time."""

import tempfile
from collections import namedtuple
from functools import partial

import numpy as np
from harness import TORCH
from kits import noise

Row = namedtuple("Row", "make peers")  # the first of the peers is the judge
ROWS = {}
MXNET, PLAIN = ("mxnet:threaded", "mxnet:naive"), TORCH[:1]
SCRATCH = tempfile.TemporaryDirectory()


def add(name, make, small, large, peer=PLAIN, small_op=False):
    for label, size in ("small", small), ("large", large):
        peers = [MXNET, peer] if small_op and label == "small" else [peer]
        ROWS[f"{name}/{label}"] = Row(partial(make, size=size), peers)


def row(name, *sizes, **options):
    return lambda make: add(name, make, *sizes, **options)


def with_backward(k, function, inputs, params=(), dtype="float32"):
    head = k.array(np.asarray(noise(*function(*inputs).shape, dtype=dtype)))
    return partial(k.backward, function, inputs, head, params)
