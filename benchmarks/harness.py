"""What all the benchmarks share: runners take turns, each in a new process, and medians are kept.

A runner is a framework and a mode, such as "torch:nhwc". tinynet runs with a user's defaults. The
peers get an allocator that keeps freed memory, and the best of their modes counts in each round.
A ratio is the peer's figure over ours, so above 1 means that tinynet is ahead.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

OURS, TORCH = "tinynet", ("torch:nchw", "torch:nhwc")
GREEDY_MALLOC = {
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "MALLOC_TOP_PAD_": str(1 << 28),
}
AVX2 = {
    "TINYNET_CPU": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def start(doc, names, measure, seconds=0.5, rounds=3, options=None):
    """Read the command line, and return it with the chosen `names`.

    `options` maps a script's own flags to their settings, and `names` may be a function of them.
    In a runner's process, print `measure(runner, name, seconds)` for each name and exit instead.
    """
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", help="regular expressions: run the rows that match one")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--seconds", type=float, default=seconds, help="per row, runner and round")
    parser.add_argument("--avx2", action="store_true", help="hold tinynet and PyTorch to AVX2")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--runner", help="measure the rows with exactly these names, here and once")
    for flag, settings in (options or {}).items():
        parser.add_argument(flag, **settings)
    args = parser.parse_args()
    if args.runner:
        figures = {name: measure(args.runner, name, args.seconds) for name in args.only}
        sys.stdout.write(json.dumps(figures) + "\n")  # in one piece, as ranks share the pipe
        sys.exit()
    names = names(args) if callable(names) else names
    args.names = [name for name in names if any(re.search(p, name) for p in args.only or [""])]
    if not args.names:
        parser.error(f"no row matches. The rows are: {', '.join(names)}")
    return args


def environment(args, runner, greedy=True):
    tuning = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # let BLAS see the real processor
    env = {name: value for name, value in os.environ.items() if name not in tuning}
    env |= GREEDY_MALLOC if greedy and not runner.startswith(OURS) else {}
    env |= {"MXNET_ENGINE_TYPE": "NaiveEngine"} if runner == "mxnet:naive" else {}
    return env | (AVX2 if args.avx2 else {})


def spawn(args, runner, names, env, launcher=()):
    """Measure `names` in a new process of this script."""
    python = os.environ["MXNET_PYTHON"] if runner.startswith("mxnet") else sys.executable
    command = [*launcher, python, sys.argv[0], "--runner", runner, "--seconds", str(args.seconds)]
    done = subprocess.run([*command, *names], env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr}\n{runner} failed")
    return json.loads(done.stdout.splitlines()[-1])


def take_turns(args, work, greedy=True):
    """`work` maps runners to names. The result maps a name and a runner to a figure per round."""
    figures = {name: {} for names in work.values() for name in names}
    for _ in range(args.rounds):
        for runner, names in work.items():
            env = environment(args, runner, greedy)
            for name, figure in spawn(args, runner, names, env).items():
                figures[name].setdefault(runner, []).append(figure)
    return figures


def versus(name, figures, peers, ours=OURS):
    """A row of results: our median, the best peer's, and the median of each round's ratio."""
    best = [min(round_) for round_ in zip(*[figures[peer] for peer in peers])]
    quickest = min(peers, key=lambda peer: statistics.median(figures[peer]))
    return {
        "name": name,
        "tinynet": statistics.median(figures[ours]),
        "peer": quickest,
        "theirs": statistics.median(best),
        "ratio": statistics.median(b / a for a, b in zip(figures[ours], best)),
    }


def race(args, peers):
    """A row of results for each chosen name."""
    figures = take_turns(args, dict.fromkeys([OURS, *peers], args.names))
    return [versus(name, figures[name], peers) for name in args.names]


def medians(rounds):
    """One dict of figures from several."""
    return {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}


def wait_until_idle(patience=1.0):
    """BLAS and OpenMP threads spin for a while after their work, which would slow the next row."""
    deadline = time.perf_counter() + patience
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def milliseconds(call, seconds, finish=lambda: None, warm_ups=2, least=5):
    """The median time of a call. Quick ones are timed in bunches, each ended by `finish`."""

    def sample(count):
        began = time.perf_counter()
        for _ in range(count):
            call()
        finish()
        return time.perf_counter() - began

    for _ in range(warm_ups):
        sample(1)
    count, samples = 1, [sample(1)]
    while samples[0] < 1e-3:
        count *= 4
        samples = [sample(count)]
    while sum(samples) < seconds or len(samples) < least:
        samples.append(sample(count))
    return 1e3 * statistics.median(samples) / count


def report(args, tables):
    """Print each titled list of rows as Markdown, and write them all to the --json file."""
    for title, rows in tables.items():
        if not rows:
            continue
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = [columns] + [[_cell(row.get(column, "")) for column in columns] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells)]
        cells.insert(1, ["-" * width for width in widths])
        print(f"\n{title}\n")
        for line in cells:
            print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths)), "|")
        if len(rows) > 1 and all("ratio" in row for row in rows):
            mean = statistics.geometric_mean(row["ratio"] for row in rows)
            worst = min(rows, key=lambda row: row["ratio"])
            print(f"\nGeometric mean {mean:.2f}x, worst {worst['ratio']:.2f}x ({worst['name']})")
    if args.json:
        args.json.write_text(json.dumps(tables, indent=1) + "\n")


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
