"""Whatever a forward does, deferring its ops gives what NumPy gives op by op."""

from contextlib import nullcontext, suppress

import pytest
from at_once import at_once
from hypothesis import given, settings
from hypothesis import strategies as st
from support import grads, noise, ready, same, values

import tinynet
from tinynet import Tensor, autograd, kernels, nd, nn
from tinynet.base import MXNetError

SHAPE = (2, 2, 3, 3)  # on the "auto" path, short programs are interpreted and long ones compiled


def written(net, x, y):
    with autograd.pause():
        x[0, :, 1] = 0.5
    return y


def scaled_in_place(net, x, y):
    with autograd.pause():
        x *= 0.5
    return y


def predicted(net, x, y):
    with autograd.predict_mode():
        return net.norm(x)


def paused(net, x, y):
    with autograd.pause(train_mode=True):
        return net.conv(x)


# Each takes the net and two of its variables, and gives a new value for a third.
STATEMENTS = {
    "conv": lambda net, x, y: net.conv(x),
    "hooked": lambda net, x, y: net.hooked(x),
    "norm": lambda net, x, y: net.norm(x),
    "unread norm": lambda net, x, y: [net.norm(x), y][1],
    "predicted": predicted,
    "paused": paused,
    "dropout": lambda net, x, y: nd.Dropout(x),
    "noise": lambda net, x, y: x + noise(*SHAPE),
    "add": lambda net, x, y: x + y,
    "product": lambda net, x, y: (x * y).tanh(),
    "number": lambda net, x, y: 0.5 * x - len(net.kept),
    "sigmoid": lambda net, x, y: x.sigmoid(),
    "reshape": lambda net, x, y: x.reshape(-1).reshape(SHAPE),
    "reversed": lambda net, x, y: x[:, ::-1],
    "detach": lambda net, x, y: x.detach(),
    "branch": lambda net, x, y: x.sin() if x.mean() > 0.123 else y.cos(),
    "read": lambda net, x, y: net.kept.append(Tensor(x.asnumpy())) or y,
    "keep": lambda net, x, y: net.kept.append(x) or y,
    "write": written,
    "scale": scaled_in_place,
}
variables = st.integers(0, 2)
programs = st.lists(
    st.tuples(st.sampled_from(list(STATEMENTS)), variables, variables, variables),
    min_size=3,
    max_size=12,
)


class Program(nn.Block):
    def __init__(self, lines):
        super().__init__()
        self.lines, self.kept = lines, []
        self.conv, self.hooked = (nn.Conv2D(2, 3, padding=1, in_channels=2) for _ in "ab")
        self.norm = nn.BatchNorm(in_channels=2, epsilon=0.1)
        self.hooked.register_forward_hook(lambda block, inputs, y: self.kept.append(y))

    def forward(self, x, data):
        held = [x, data, self.conv(x)]
        for name, target, first, second in self.lines:
            held[target] = STATEMENTS[name](self, held[first], held[second])
        return held


def outcome(lines, calls, ending, mode):
    tinynet.random.seed(0)
    net, x, data = ready(Program(lines)), Tensor(noise(*SHAPE), requires_grad=True), noise(*SHAPE)
    with autograd.record(), mode:
        results = [y for _ in range(calls) for y in net(x, data)]
    seen = [y.copy() for y in results + net.kept]
    recorded = [y for y in results + net.kept if y.requires_grad] or [x]
    heads = [noise(*SHAPE) for _ in recorded]
    with suppress(MXNetError):  # a graph that was freed or written to: `seen` then ends early
        if ending == "all":
            autograd.backward(recorded, heads)
        elif ending == "in turn":
            for y, head in zip(recorded, heads):
                y.backward(head)
                seen += grads(net)
        elif ending == "inner":
            seen += autograd.grad(recorded[0], recorded, heads[0])
        else:
            with autograd.record():
                slopes = autograd.grad(recorded[0], [x, *recorded], heads[0], create_graph=True)
                penalty = sum(slope.square() for slope in slopes)
            penalty.backward()
        seen += [x.grad, *grads(net)]
    results[0][...] = 7  # to show what shares its memory
    return [*seen, *values(net), *results, *net.kept, x, data, noise(1)]


@pytest.mark.parametrize("path", ["reference", "auto", "kernels"])
@settings(max_examples=2 * settings().max_examples)
@given(programs, st.integers(1, 2), st.sampled_from(["all", "in turn", "inner", "twice"]))
def test_a_drawn_program_equals_numpy(path, lines, calls, ending):
    with kernels.force("reference"):
        want = outcome(lines, calls, ending, at_once())
    with kernels.force(path):
        found = outcome(lines, calls, ending, nullcontext())
    for got, expected in zip(found, want, strict=True):
        scale = max(float(expected.abs().max()), 1)
        same(got / scale, expected / scale, 1e-3)
