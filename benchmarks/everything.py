"""All that tinynet does, on a small and a large input, beside PyTorch.

Single small ops, where Python's call cost dominates, are judged against MXNet's `nd`, as is what
PyTorch lacks. Set MXNET_PYTHON to an interpreter that has MXNet. Without it PyTorch is the judge.
Rows are named like "op/exp/backward/large". A backward row includes its recorded forward pass.
"""

import os

import harness
from kits import kit
from workloads import MXNET, ROWS


def measure(runner, name, seconds):
    k = kit(runner)
    harness.wait_until_idle()
    # A second call still touches fresh memory, since it runs while the first one's results live.
    return harness.milliseconds(ROWS[name].make(k), seconds, k.finish, warm_ups=2, least=2)


def main():
    args = harness.start(__doc__, ROWS, measure, seconds=0.015, rounds=3)
    sides, work = {}, {}
    for name in args.names:
        row = ROWS[name]
        peers = [p for p in row.peers if p != MXNET or "MXNET_PYTHON" in os.environ]
        if not peers:
            print(f"{name} is left out: it needs MXNET_PYTHON")
            continue
        sides[name] = peers
        for runner in [harness.OURS, *[runner for peer in peers for runner in peer]]:
            work.setdefault(runner, []).append(name)
    times, rows = harness.take_turns(args, work), []
    for name, peers in sides.items():
        row, *beside = (harness.versus(name, times[name], p) for p in peers)
        rows.append(row | {other["peer"].partition(":")[0]: other["theirs"] for other in beside})
    harness.report(args, {"Everything (ms)": rows})
    slow = sorted((row for row in rows if row["ratio"] < 1 / 1.5), key=lambda row: row["ratio"])
    print(f"\n{len(slow)} of {len(rows)} rows take over 1.5 times as long as their peer")
    for row in slow:
        print(f"{1 / row['ratio']:7.1f}x  {row['name']}")


if __name__ == "__main__":
    main()
