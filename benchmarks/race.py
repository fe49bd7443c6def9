"""One float32 training step, against the faster of PyTorch's two memory layouts."""

import math

import catalogue
import harness
from kits import training_step

COMPILE = {"--compile": {"action": "store_true", "help": "race torch.compile too"}}


def measure(runner, name, seconds):
    net, losses = catalogue.find(name), []
    step = training_step(net.kit(runner), net)
    time = harness.milliseconds(lambda: losses.append(step()), seconds, warm_ups=3, least=8)
    if not all(map(math.isfinite, losses)) or min(losses[2::2]) >= losses[0]:
        raise SystemExit(f"{name} does not learn, so its time means nothing: {losses[:10]}")
    return time


def main():
    args = harness.start(__doc__, catalogue.names, measure, options=catalogue.OPTIONS | COMPILE)
    peers = [*harness.TORCH, "torch:compile"] if args.compile else harness.TORCH
    harness.report(args, {"Training step (ms)": harness.race(args, peers)})


if __name__ == "__main__":
    main()
