"""Drawn nets on values that break shortcuts: the kernels do no worse than NumPy in float32."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.comparing import on_kernels, results

from tinynet import Tensor, kernels
from tinynet.testing import strategies

NETS = strategies.nets(st.sampled_from([2, 8, 9]), st.sampled_from([3, 17, 32]), (8, 13))


def zeros(x):
    x[0], x[:, :, 2:7] = 0, 0


def outlier(x):
    x[0, 0, 3, 4] = 65535


def offset(x):
    x += 1000


def denormals(x):
    x[0] *= np.float32(1e-41)


def nan(x):
    x[0, -1, 4, 3] = np.nan


@settings(max_examples=40)
@given(NETS, st.sampled_from([zeros, outlier, offset, denormals, nan]))
def test_nets(case, spoil):
    spoil(x := case.input().asnumpy())
    ways = (
        (on_kernels(), "float32"),
        (kernels.force("reference"), "float32"),
        (kernels.force("reference"), "float64"),
    )
    found = []
    for path, dtype in ways:
        with kernels.force("reference"):
            net = case.build(dtype)
        data = Tensor.wrap(strategies.in_layout(x.astype(dtype), case.layout))
        with path:
            found.append(results(net, [data], list(net.collect_params().values())))
    for i, (got, rounded, exact) in enumerate(zip(*found, strict=True)):
        assert (np.isnan(got) == np.isnan(exact)).all(), f"result {i}"
        got, rounded, exact = (np.nan_to_num(a).astype("d") for a in (got, rounded, exact))
        # Outputs and input gradients are judged sample by sample, so that one cannot hide another.
        axes = tuple(range(i < 3, exact.ndim))
        error, usual, size = (
            np.sqrt(np.square(a).sum(axes)) for a in (got - exact, rounded - exact, exact)
        )
        assert (error <= 10 * usual + 1e-4 * size + 1e-6 * exact.size**0.5).all(), f"result {i}"
