"""Every kernel compiles for other machines, and calls nothing that they might lack."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import pytest
from cross_compile import TARGETS

from tinynet.kernels import ops
from tinynet.kernels.codegen import Int, compiler
from tinynet.kernels.codegen.code import current
from tinynet.kernels.schedule.kernel import Kernel

SUPPLIED = {"Windows on x86-64": {"__chkstk"}}


def kernel_names():
    modules = [x for name, x in sys.modules.items() if name.startswith(ops.__name__)]
    return {x.name for module in modules for x in vars(module).values() if isinstance(x, Kernel)}


@pytest.mark.parametrize("target", TARGETS)
def test_every_kernel_needs_only_the_symbols_that_we_supply(target):
    command = [sys.executable, Path(__file__).with_name("cross_compile.py"), target]
    needs = json.loads(subprocess.check_output(command, timeout=300))
    assert needs.keys() == kernel_names() | {"lead", "assist", "walk", "functions"}
    assert set().union(*needs.values()) == SUPPLIED.get(target, set()), needs


def calling(symbol):
    def function(n):
        current.get().declarations[f"declare i64 @{symbol}(i64) nobuiltin"] = None
        return Int.emit(f"call i64 @{symbol}({n})")

    return function


@pytest.mark.parametrize("target", TARGETS)
def test_a_call_to_the_outside_is_seen_in_each_format(target):
    machine = compiler.machine_for(compiler.Target(*TARGETS[target]))
    code = machine.emit_object(compiler.optimized(compiler.text_of(calling("_far"), 1), machine))
    assert compiler.symbols.needed_by(code) == {"_far"}


def test_a_missing_symbol_is_an_error_and_not_a_crash():
    for _ in "compiled", "cached":
        with pytest.raises(OSError, match="example calls no_such_function, which this process"):
            compiler.compile_function(calling("no_such_function"), 1, "example")
    address = compiler.compile_function(calling("llabs"), 1, "example")
    assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(-3) == 3
