"""The peak memory of a process that trains a net, beside PyTorch's with its usual allocator.

The row "changing" shows tinynet's peak as it grows, on steps of ever new shapes and branches.
"""

import itertools
import resource
import sys
from random import Random

import catalogue
import changing
import harness
from kits import kit, training_step


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def ever_new(runner):
    k, draw, peaks = kit(runner), Random(0), {}

    def shape():
        return draw.randint(2, 24), 3, draw.randint(16, 48), draw.randint(16, 48)

    steps = changing.steps(k, changing.branching(k, draw), shape)
    for count, step in enumerate(itertools.islice(steps, 2000), 1):
        step()
        if count % 500 == 0:
            peaks[f"after {count} steps"] = peak_megabytes()
    return peaks


def measure(runner, name, seconds):
    if name == "changing":
        return ever_new(runner)
    net = catalogue.find(name)
    step = training_step(net.kit(runner), net)
    for _ in range(5):
        step()
    return peak_megabytes()


def rows(args):
    return [*catalogue.names(args), *([] if args.seeds or args.pretrained else ["changing"])]


def main():
    args = harness.start(__doc__, rows, measure, rounds=1, options=catalogue.OPTIONS)
    training, flat = [], []
    for name in args.names:  # a process for each, since a peak never falls
        peers = () if name == "changing" else harness.TORCH
        work = {runner: [name] for runner in (harness.OURS, *peers)}
        peaks = harness.take_turns(args, work, greedy=False)[name]
        if peers:
            training.append(harness.versus(name, peaks, peers))
        else:
            flat.append(harness.medians(peaks[harness.OURS]))
    harness.report(args, {"Peak memory in training (MB)": training, "On changing steps (MB)": flat})


if __name__ == "__main__":
    main()
