"""The kernel cache, tried on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tinynet

# Compiles one kernel alone, and prints its result for -3 and whether it came from the cache.
PROGRAM = """
import ctypes, numpy as np
from tinynet.core import ops
from tinynet.kernels.native import compiler, pointwise, simd
compiler.PATIENCE = 1e-6
formula = simd.Constant("relu", pointwise.Formula(ops.FORMULAS[ops.relu], ((True,) * 3,)))
kernel, x = compiler.compiled(pointwise.map_cells, formula), np.array([-3, 0], "f")
operands = np.array([x.ctypes.data])
call = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(kernel.address)
call(0, 1, x.ctypes.data + 4, operands.ctypes.data)
print(x[1], kernel.compiled.cache_hits)
"""


@pytest.fixture
def install(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "*.gz", "*.xz")
    shutil.copytree(Path(tinynet.__file__).parent, tmp_path / "tinynet", ignore=ignored)
    return tmp_path


def start(folder, home="home"):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(folder / home))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM], cwd=folder, env=env, text=True, **pipes
    )


def test_two_processes_fill_it_at_once_and_an_edit_elsewhere_retires_it(install):
    racers = [process.communicate() for process in (start(install), start(install))]
    assert [out.split()[0] for out, _ in racers] == ["0.0", "0.0"]
    assert any("compiling" in err for _, err in racers)
    assert start(install).communicate() == ("0.0 1\n", "")

    source = install / "tinynet/ops/elementwise.py"
    source.write_text(
        source.read_text().replace("lambda x: np.maximum(x, 0),", "lambda x: np.maximum(x, 7),")
    )
    assert start(install).communicate()[0] == "7.0 0\n"


@pytest.mark.skipif(sys.platform == "win32", reason="its cache folder does not follow HOME")
def test_a_read_only_install_uses_the_users_cache_or_none(install):
    # A file in a folder's place stops even root from writing there.
    (install / "tinynet/kernels/native/__pycache__").touch()
    (install / "no home").touch()
    assert start(install, "no home").communicate()[0] == "0.0 0\n"
    assert [start(install).communicate()[0] for _ in range(2)] == ["0.0 0\n", "0.0 1\n"]
