"""From a staged function to the address of its machine code."""

import ctypes
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable

import llvmlite.binding as llvm

from tinynet.kernels.codegen import cache, symbols
from tinynet.kernels.codegen.code import stage
from tinynet.kernels.codegen.cpu import TARGET, Target
from tinynet.kernels.codegen.values import Int

_loaded: dict[str, int] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # so that no child finds LLVM halfway through a kernel
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


def machine_for(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.name, target.features, jit=True
    )


@functools.cache
def _engine() -> tuple[llvm.ExecutionEngine, llvm.TargetMachine]:
    machine = machine_for(TARGET)
    if sys.platform == "win32":  # there a frame larger than a page calls this, to grow the stack
        probe = ctypes.cast(ctypes.windll.ntdll["__chkstk"], ctypes.c_void_p)
        llvm.add_symbol("__chkstk", probe.value)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine), machine


def optimized(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """The code is unrolled and in vectors already. It only needs its variables in registers."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def text_of(function: Callable[..., Int | None], parameters: int) -> str:
    return stage(lambda: function(*[Int(f"%p{i}") for i in range(parameters)]), parameters)


def compile_function(function: Callable[..., Int | None], parameters: int, name: str) -> int:
    """The address of a C function of that many words, which returns a word."""
    text = text_of(function, parameters)
    key = hashlib.sha256(f"{TARGET} {llvm.llvm_version_info} {name} {text}".encode()).hexdigest()
    symbol = f"{name}_{key[:24]}"
    with _lock:
        if key not in _loaded:
            engine, machine = _engine()
            code = cache.load(key)
            if code is None:
                module = optimized(text.replace("@kernel(", f"@{symbol}("), machine)
                code = machine.emit_object(module)
                cache.save(key, code)
            # LLVM would load it without a word, and the call would end the process.
            if missing := [x for x in symbols.needed_by(code) if not llvm.address_of_symbol(x)]:
                raise OSError(f"the kernel {name} calls {missing[0]}, which this process lacks")
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _loaded[key] = engine.get_function_address(symbol)
        return _loaded[key]
