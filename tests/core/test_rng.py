"""The random source, in child processes."""

import multiprocessing
import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, sys
from tinynet.gluon.data import DataLoader
from tinynet.gluon.data.vision import FashionMNISTSample, transforms

def draw(dataset, results):
    results.put(next(iter(DataLoader(dataset, 20, True)))[0].asnumpy().tobytes())

if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    steps = transforms.Compose([transforms.RandomRotation(9), transforms.ToTensor()])
    dataset, results = FashionMNISTSample(False).transform_first(steps), multiprocessing.Queue()
    for _ in range(2):
        multiprocessing.Process(target=draw, args=(dataset, results)).start()
    print(len({results.get(timeout=60) for _ in range(2)}))
"""


@pytest.mark.parametrize("method", sorted({*multiprocessing.get_all_start_methods()} - {"spawn"}))
def test_the_children_of_an_unseeded_program_draw_apart(tmp_path, method):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, tmp_path / "program.py", method]
    assert subprocess.check_output(command, text=True) == "2\n"
