"""Training steps that are never the same twice, or that do work outside the net, beside PyTorch.

The figure is the mean of 60 steps, not the median, so that planning a new graph is counted.
"""

import itertools
import math
import time
from random import Random

import drawn
import harness
import nets
from kits import Net, kit

WARM_UPS, STEPS = 3, 60
SHAPE = (24, 3, 32, 32)


def small_resnet(k):
    blocks = nets.residual(k, 20, 1), nets.residual(k, 40, 2)
    return [*drawn.same(k, 20, 3), *blocks, k.mean(), *nets.head(k)]


def steps(k, layers, next_shape=lambda: SHAPE, losses=None, after=None):
    """Yield a function for each step. `losses` and `after` make a user's own code from the net."""
    net = k.build(layers, next_shape())
    learn, extra = k.learner(net, losses=losses and losses(net)), after and after(net)
    for seed in itertools.count():
        x, y = Net(next_shape(), None).batch(k, seed)

        def step(x=x, y=y):
            loss = learn(x, y)
            if extra:
                extra()
            return loss

        yield step


def new_lengths(runner, draw):
    k = kit(runner, rank=1)
    return steps(k, drawn.waveform(k, draw), lambda: (24, 2, draw.randint(300, 1200)))


def new_image_sizes(runner, draw):
    k = kit(runner)
    return steps(k, small_resnet(k), lambda: (12, 3, draw.randint(20, 60), draw.randint(20, 60)))


def branching(k, draw):
    """A net whose Python skips each of its blocks one time in four."""

    def sometimes(block):
        calls = itertools.count()  # the first gives the block its shapes
        return k.block(lambda x: x if next(calls) and draw.random() < 0.25 else block(x), block)

    blocks = [sometimes(k.skip(*drawn.same(k, 20, 3))) for _ in range(8)]
    return [*drawn.same(k, 20, 5, 2), *blocks, k.mean(), *nets.head(k)]


def random_branches(runner, draw):
    k = kit(runner)
    return steps(k, branching(k, draw))


def own_loss(runner, draw):
    """Noise of a new strength on the input, and a penalty on confidence, outside any block."""
    k = kit(runner)
    grain, _ = Net(SHAPE, None).batch(k, seed=1000)

    def losses(net):
        def of(x, y):
            scores = net(x + draw.random() * grain)
            return k.losses(scores, y) + 0.1 * draw.random() * (scores.tanh() ** 2).mean(1)

        return of

    return steps(k, small_resnet(k), losses=losses)


def hooked(runner, draw):
    """A penalty on features that a hook collects."""
    k, features = kit(runner), []

    def losses(net):
        net[4].register_forward_hook(lambda block, inputs, output: features.append(output))
        return lambda x, y: k.losses(net(x), y) + 0.1 * features.pop().abs().mean()

    return steps(k, small_resnet(k), losses=losses)


def averaged(runner, draw):
    """A running average of the weights, kept by hand."""
    k, means = kit(runner), {}

    def after(net):
        def average():
            for i, weight in enumerate(k.weights(net)):
                means[i] = 0.99 * means.get(i, weight) + 0.01 * weight

        return average

    return steps(k, small_resnet(k), lambda: (8, 3, 20, 20), after=after)


def gru_by_hand(runner, draw):
    """A loop over time, on sequences of a new length at each step."""
    k, width = kit(runner, rank=1), 48
    inward, recurrent = k.dense(3 * width), k.dense(3 * width)
    start, _ = Net((1, width), None).batch(k)

    def thirds(x):
        return [x[:, at : at + width] for at in range(0, 3 * width, width)]

    def run(x):
        state = start
        for t in range(x.shape[1]):
            new, old = thirds(inward(x[:, t])), thirds(recurrent(state))
            reset, keep = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
            state = keep * state + (1 - keep) * (new[2] + reset * old[2]).tanh()
        return state

    layers = [k.block(run, inward, recurrent), *nets.head(k)]
    return steps(k, layers, lambda: (24, draw.randint(15, 45), 20))


JOBS = new_lengths, new_image_sizes, random_branches, own_loss, hooked, averaged, gru_by_hand
ROWS = {job.__name__.replace("_", " "): job for job in JOBS}


def measure(runner, name, seconds):
    times = []
    for step in itertools.islice(ROWS[name](runner, Random(0)), WARM_UPS + STEPS):
        began = time.perf_counter()
        loss = step()
        times.append(time.perf_counter() - began)
        if not math.isfinite(loss):
            raise SystemExit(f"{name} diverged, so its time means nothing")
    return 1e3 * sum(times[WARM_UPS:]) / STEPS


if __name__ == "__main__":
    args = harness.start(__doc__, ROWS, measure)
    harness.report(args, {"A changing step (ms)": harness.race(args, harness.TORCH)})
