"""Kernels against the float64 reference."""

import os
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from hypothesis import strategies as st

from tinynet import Tensor, autograd, kernels, nn
from tinynet.core import rng
from tinynet.core.op import FLOAT32, Op
from tinynet.testing import strategies
from tinynet.testing.strategies import Case

# Below, at and above the vector width; and batches that threads divide in different ways.
CHANNELS = st.sampled_from([1, 2, 3, 6, 8, 15, 16, 17, 32, 40, 50])
BATCHES = st.sampled_from([1, 2, 4, 5, 7, 15, 16, 17, 33])


@contextmanager
def on_kernels(*expected, in_numpy=()):
    """Fails unless the `expected` kernels ran, and NumPy computed no floats but by those ops."""
    evaluate, evaluated = Op.evaluate, []

    def watched(op, arrays, settings, dtype):
        evaluated.extend([op.name] * (dtype == FLOAT32 and not op.views))
        return evaluate(op, arrays, settings, dtype)

    with kernels.force("kernels") as ran, patch.object(Op, "evaluate", watched):
        yield ran
    assert ran and set(expected) <= ran
    assert {*ran.fallbacks, *evaluated} <= set(in_numpy)


def as_list(outputs):
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


def results(function, inputs, params=()):
    """The prediction, the training output, and all gradients and parameters after it."""
    with rng.using(np.random.default_rng(1)):
        predicted = as_list(function(*inputs))
        for x in inputs:
            x.attach_grad()
        with autograd.record():
            outputs = as_list(function(*inputs))
        heads = [Tensor(np.random.default_rng(2).normal(size=y.shape), y.dtype) for y in outputs]
        autograd.backward(outputs, heads)
    found = [*predicted, *outputs, *[x.grad for x in inputs], *[p.data() for p in params]]
    return [x.asnumpy() for x in found + [p.grad() for p in params if p.grad_req != "null"]]


def assert_close(got, wanted, tolerance=3e-5):
    for i, (a, b) in enumerate(zip(got, wanted, strict=True)):
        assert a.shape == b.shape
        bound = tolerance * max(np.abs(b).max(), 1)
        if not (np.abs(a - b) <= bound).all():  # NumPy's own check is slow, but explains well
            np.testing.assert_allclose(a, b, 0, bound, equal_nan=False, err_msg=f"result {i}")


def check_net(case, tolerance=3e-5):
    """Returns the kernels that ran."""
    found = []
    for path, dtype in (kernels.force("reference"), "float64"), (on_kernels(), "float32"):
        with kernels.force("reference"):
            net = case.build(dtype)
        with path as ran:
            found.append(results(net, [case.input(dtype)], list(net.collect_params().values())))
    assert_close(found[1], found[0], tolerance)
    return ran


def check_function(function, *shapes, in_numpy=()):
    """Op by op, and as one plan. Returns the kernels that every way ran."""
    arrays = [np.random.default_rng(i).uniform(-2, 2, s).astype("f") for i, s in enumerate(shapes)]
    with kernels.force("reference"):
        wanted = results(function, [Tensor(a, "float64") for a in arrays])
    block, used = nn.Lambda(function), []
    for way, layout in (function, "c"), (block, "c"), (block, "channels-last"):
        inputs = [Tensor.wrap(strategies.in_layout(a, layout)) for a in arrays]
        with on_kernels(in_numpy=in_numpy) as ran:
            assert_close(results(way, inputs), wanted)
        used.append(ran)
    return set.intersection(*used)


def layer(kind, **options):
    return kind, options


def conv(shape, channels, kernel, *after, **options):
    """A convolution of as many dimensions as the shape has, and then those layers."""
    options |= {"channels": channels, "kernel_size": kernel, "in_channels": shape[1]}
    return Case(((f"Conv{len(shape) - 2}D", options), *after), shape)


def start_python(code, **env):
    """A variable that is given as None is unset."""
    env = {name: str(value) for name, value in (os.environ | env).items() if value is not None}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code], env=env, text=True, **pipes)


def python(code, **env):
    """What the program prints. It must end well, and print no warning."""
    with start_python(code, **env) as process:
        try:
            printed, errors = process.communicate(timeout=100)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, "")
    return printed
