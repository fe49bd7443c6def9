"""What tinynet costs besides its steps: starting up, and loading data."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import nets
from kits import kit, labels, noise

FIRST_STEP = "import kits, nets; kits.training_step(kits.kit('tinynet'), nets.FIXED['lenet'])()"


def epoch(k):
    """LeNet on 60,000 images through DataLoader and ToTensor, and as many steps without them."""
    data, learn = k.mx.gluon.data, k.learner(k.build(nets.lenet(k)))
    images = data.ArrayDataset((255 * noise(60000, 28, 28, 1)).astype("uint8"), labels(60000))
    loader = data.DataLoader(images.transform_first(data.vision.transforms.ToTensor()), 256, True)
    first, *middle, short = loader
    bare_batches = [first] * (len(middle) + 1) + [short]  # always in cache

    def seconds_for(batches):
        began = time.perf_counter()
        for x, y in batches:
            learn(x, y)
        return time.perf_counter() - began

    seconds_for([first, short] * 2)
    loaded, bare = seconds_for(loader), seconds_for(bare_batches)
    return {"through DataLoader": loaded, "bare steps": bare, "times as long": loaded / bare}


def run_python(program, **env):
    began = time.perf_counter()
    command = [sys.executable, "-c", program]
    subprocess.run(command, env=os.environ | env, cwd=Path(__file__).parent, check=True)
    return time.perf_counter() - began


def start_up(k):
    """From the start of a process to the end of LeNet's first step."""
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (run_python(FIRST_STEP, TINYNET_CACHE_DIR=cache) for _ in range(2))
    imports = {f"import {name}": run_python(f"import {name}") for name in ("tinynet", "torch")}
    return {"cold cache": cold, "warm cache": warm, **imports}


ROWS = {"start-up": start_up, "epoch": epoch}


def main():
    args = harness.start(__doc__, ROWS, lambda runner, name, _: ROWS[name](kit(runner)))
    figures = harness.take_turns(args, {harness.OURS: args.names})
    tables = {f"{name} (s)": [harness.medians(figures[name][harness.OURS])] for name in figures}
    harness.report(args, tables)


if __name__ == "__main__":
    main()
