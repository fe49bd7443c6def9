"""The efficiency of two ranks on this machine, with one thread each and a whole batch each.

Efficiency is a lone one-thread process's time for a step, over a rank's time for the same step.
"Exchange" is the time that the ranks spend per step on summing gradients, without any waiting.
"""

import math
import shutil
import statistics
import sys
import time
from pathlib import Path

import harness
import nets
from kits import OPTIMIZERS, kit, labels, noise

STEPS = 20  # between looks at the clock, on which the ranks must agree
LINKS = {"1 Gbit/s": (0.125, 0.1), "10 Gbit/s": (1.25, 0.03)}  # assumed MB per ms, and latency


def measure(runner, name, seconds):
    k, (shape, layers) = kit(runner), nets.FIXED[name][:2]
    gluon, distributed = k.mx.gluon, k.mx.distributed
    net, criterion = k.build(layers(k)), gluon.loss.SoftmaxCrossEntropyLoss()
    trainer = gluon.Trainer(net.collect_params(), "sgd", OPTIMIZERS["sgd"], kvstore="dist_sync")
    x, y = k.array(noise(*shape, seed=distributed.rank())), k.labels(labels(shape[0]))

    def gradients():
        k.backward(lambda: criterion(net(x), y), [], None)

    def step():
        gradients()
        trainer.step(len(x) * distributed.size())

    def milliseconds(call):
        began = time.perf_counter()
        for _ in range(STEPS):
            call()
        mine = 1e3 * (time.perf_counter() - began) / STEPS
        return distributed.sum_over_ranks(mine).item() / distributed.size()

    step()
    times = [milliseconds(step)]
    while sum(times) * STEPS < 1e3 * seconds:
        times.append(milliseconds(step))
    gradients()
    exchange = min(milliseconds(trainer.allreduce_grads) for _ in range(3))
    size = sum(param.data().size for param in net.collect_params().values())
    return {"step": statistics.median(times), "exchange": exchange, "MB": 4e-6 * size}


def modelled(row):
    """Not a measurement: the efficiency on more machines, by the formula in docs/distributed.md."""
    found = {"name": row["name"]}
    for link, (bandwidth, latency) in LINKS.items():
        for n in 8, 64:
            network = 2 * math.log2(n) * latency + 2 * (n - 1) / n * row["weights (MB)"] / bandwidth
            found[f"{n} on {link}"] = row["one rank"] / (row["two ranks"] + network)
    return found


def main():
    args = harness.start(__doc__, nets.FIXED, measure)
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    env = harness.environment(args, harness.OURS)
    env |= {"TINYNET_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    rounds = [
        [harness.spawn(args, harness.OURS, args.names, env, [mpiexec, "-n", n]) for n in "12"]
        for _ in range(args.rounds)
    ]
    rows = []
    for name in args.names:
        figures = [
            {
                "weights (MB)": two[name]["MB"],
                "one rank": one[name]["step"],
                "two ranks": two[name]["step"],
                "exchange": two[name]["exchange"],
                "efficiency": one[name]["step"] / two[name]["step"],
            }
            for one, two in rounds
        ]
        rows.append({"name": name, **harness.medians(figures)})
    tables = {"A training step (ms) on one rank and on two": rows}
    harness.report(args, tables | {"Efficiency by the model": [modelled(row) for row in rows]})


if __name__ == "__main__":
    main()
