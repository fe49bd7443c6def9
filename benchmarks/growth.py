"""Grow each job tenfold. Its time and its memory should grow no more than that.

Memory is the peak that Python and NumPy allocate while the job is set up and run twice.
"""

import math
import statistics
import tracemalloc

import harness
import nets
from kits import Net, kit, labels, noise, training_step

SCALES = ("tinynet:1", "tinynet:10")


def cnn(k, batch=32, side=32, depth=2):
    def layers(k):
        body = [layer for _ in range(depth) for layer in nets.normed(k, 16, 3, 1, 1)]
        return [k.conv(16, 3, 1, 1), *body, k.max(2), k.mean(), k.dense(10)]

    return training_step(k, Net((batch, 3, side, side), layers))


def float64_convolution(k, scale):
    """This takes the NumPy reference, where a whole im2col matrix would be 49 times the image."""
    side = round(64 * math.sqrt(scale))
    net = k.build([k.conv(4, 7, 1, 3)], dtype="float64")
    x = k.array(noise(2, 4, side, side, dtype="float64"), grad=True)
    return lambda: k.backward(net, [x], None)


def long_graph(k, scale, in_a_block=False):
    def forward(x):
        for _ in range(round(200 * scale)):
            x = (x * 0.5 + x).tanh()
        return x

    function, x = k.block(forward) if in_a_block else forward, k.array(noise(32, 32), grad=True)
    return lambda: k.backward(function, [x], None)


def dataset(k, scale):
    count = round(2560 * scale)
    net, data = k.build(nets.lenet(k)), (noise(count, 1, 28, 28), labels(count))
    return lambda: k.mx.fit(net, data, batch_size=256, progress=False)


JOBS = {
    "batch": lambda k, scale: cnn(k, batch=round(32 * scale)),
    "image area": lambda k, scale: cnn(k, side=round(32 * math.sqrt(scale))),
    "image area, float64": float64_convolution,
    "depth": lambda k, scale: cnn(k, depth=math.ceil(4 * scale)),
    "graph length": long_graph,
    "graph length, in a block": lambda k, scale: long_graph(k, scale, in_a_block=True),
    "dataset size": dataset,
}


def measure(runner, name, seconds):
    k, scale = kit(harness.OURS), int(runner.partition(":")[2])
    JOBS[name](k, 0.5)()  # loads the kernels, which are no part of the job
    tracemalloc.start()
    job = JOBS[name](k, scale)
    job()
    job()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return {"ms": harness.milliseconds(job, seconds, warm_ups=0, least=3), "MB": megabytes}


def main():
    args, rows = harness.start(__doc__, JOBS, measure, seconds=0.2), []
    for name in args.names:  # one at a time, so that none finds another's buffers ready
        runs, row = harness.take_turns(args, {scale: [name] for scale in SCALES})[name], {}
        for unit, growth in ("ms", "time grew"), ("MB", "memory grew"):
            small, large = (statistics.median(run[unit] for run in runs[s]) for s in SCALES)
            row |= {unit: small, f"{unit} at 10x": large, growth: large / small}
        rows.append({"name": name, **row})
    harness.report(args, {"Tenfold growth": rows})


if __name__ == "__main__":
    main()
