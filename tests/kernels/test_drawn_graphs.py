"""Whole plans against the float64 reference: tangled formulas, and nets large enough to be cut up.

Without guards, work is divided as it is in real use. Every value may have several readers.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from kernels.comparing import BATCHES, CHANNELS, assert_close, check_net, on_kernels, results
from kernels.drawing import drawn_graph

from tinynet import Tensor, autograd, kernels, nd, nn
from tinynet.testing import strategies
from tinynet.testing.strategies import Case

# All are smooth or have their kinks where noise will not fall, so float32 and float64 agree.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b.tanh(),
    lambda a, b: 0.5 * a - 1,
    lambda a, b: -a,
    lambda a, b: a / (1 + b.square()),
    lambda a, b: a.clip(-0.71, 0.93) + b,
    lambda a, b: nd.where(a > 0.013, a, 0.1 * b),
    lambda a, b: (1.5 + a.sigmoid()) ** b.tanh(),
    lambda a, b: a - a.mean(0, keepdims=True),
    lambda a, b: a * b.mean(-1, keepdims=True),
    lambda a, b: a + b.mean((0, *range(2, b.ndim)), keepdims=True),
    lambda a, b: a + b.mean(),
    lambda a, b: a.softmax(1) + b,
    lambda a, b: a.copy(),
    lambda a, b: a * b.mean(tuple(range(2, b.ndim)) or 1, keepdims=True),
    lambda a, b: a.flip(-1) + b.take(np.arange(b.shape[-1]) // 2, -1),
    lambda a, b: a.detach() * 0.5 + b,
    lambda a, b: nd.concat(a[:, 1:], b[:, :1], dim=1),
]


def outcome(block, arrays, dtype, layout="c"):
    inputs = [Tensor.wrap(strategies.in_layout(x.astype(dtype), layout)) for x in arrays]
    for x in inputs:
        x.attach_grad()
    with autograd.record():
        y = block(*inputs)
    y.backward(np.random.default_rng(0).normal(size=y.shape).astype(dtype))
    trained = [p for p in block.collect_params().values() if p.grad_req != "null"]
    found = [y, block(*inputs), *[x.grad for x in inputs], *[p.grad() for p in trained]]
    return [x.asnumpy() for x in found]


def assert_agree(got, wanted):
    for i, (a, b) in enumerate(zip(got, wanted, strict=True)):
        assert np.linalg.norm(a - b) <= 2e-4 * np.linalg.norm(b) + 1e-5 * b.size**0.5, f"result {i}"


@pytest.mark.parametrize("seed", range(12))
def test_tangled_formulas(seed):
    source = np.random.default_rng(seed)
    shape = [(37, 50), (6, 9, 70), (16, 19, 18, 20), (8, 3, 41, 40)][seed % 4]
    program = [(source.choice(STEPS), *source.integers(1, 4, 2)) for _ in range(7)]

    def function(a, b):
        values = [a, b, a]
        for step, i, j in program:
            values.append(step(values[-i], values[-j]))
        return values[-1] + values[-2] * values[-3] + a * b

    block, arrays = nn.Lambda(function), source.normal(size=(2, *shape)).astype("f")
    with kernels.force("reference"):
        wanted = outcome(block, arrays, "float64")
    with on_kernels():
        assert_agree(
            outcome(block, arrays, "float32", source.choice(["c", "channels-last"])), wanted
        )


@pytest.mark.parametrize("seed", range(10))
def test_large_nets(seed):
    source = np.random.default_rng(seed)

    def pick(*choices):
        return choices[source.integers(len(choices))]

    shape = pick(1, 3, 8, 13, 32), pick(1, 3, 20), *source.integers(14, 30, 2).tolist()
    layers = []
    for _ in range(3):
        window = {
            "kernel_size": pick(1, 3, 3, 4, 5),
            "strides": pick(1, 1, 1, 2),
            "padding": "same",
        }
        layers += [("Conv2D", {"channels": pick(6, 16, 20, 33, 50, 64), **window})]
        layers += pick([], [("BatchNorm", {})]) + [pick(("GELU", {}), ("ELU", {}), ("Swish", {}))]
        layers += pick([], [("AvgPool2D", {"pool_size": 3, "strides": 2, "padding": 1})])
    case = Case((*layers, ("Dense", {"units": 10})), shape)
    x, found = source.normal(size=shape).astype("f"), []
    for path, dtype in (on_kernels("matmul"), "float32"), (kernels.force("reference"), "float64"):
        net = case.build(dtype)
        with path:
            found.append(outcome(net, [x], dtype))
    assert_agree(*found)


@settings(max_examples=30)
@given(strategies.nets(BATCHES, CHANNELS, (4, 9), kinds=(*strategies.KINDS, "dropout")))
def test_nets(guards, case):
    check_net(case, 1e-3)


@pytest.mark.parametrize("seed", [*range(12), 22, 31])
def test_graphs_of_moves_folds_and_products(guards, seed):
    shape, function = drawn_graph(seed)
    arrays, found = np.random.default_rng(seed).normal(size=(2, *shape)).astype("f"), []
    layouts = [("c", "channels-last")[seed >> i & 1] for i in range(2)]
    for path, dtype in (on_kernels(), "float32"), (kernels.force("reference"), "float64"):
        inputs = [
            Tensor.wrap(strategies.in_layout(x.astype(dtype), layout))
            for x, layout in zip(arrays, layouts)
        ]
        with path:
            found.append(results(nn.Lambda(function), inputs))
    assert_close(*found, 3e-4)
