"""Compile the kernels of a few small nets for another machine, and run none of them.

    python tests/cross_compile.py "macOS on ARM" [folder for the assembly]

It prints, as JSON, the symbols that each kernel needs from outside. The vector width is fixed when
the kernel language is imported, so each target takes a process of its own.
"""

import inspect
import json
import sys
from pathlib import Path

import llvmlite.binding as llvm

from tinynet import autograd, gluon, kernels, nd, nn

# The triple, LLVM's name for the CPU, and its features. On Windows llvmlite adds the "-elf".
TARGETS = {
    "Linux on ARM": ("aarch64-unknown-linux-gnu", "generic", "+neon"),
    "macOS on ARM": ("arm64-apple-darwin24.0.0", "apple-m1", ""),
    "Windows on x86-64": ("x86_64-pc-windows-msvc-elf", "x86-64-v3", "+avx2"),
}


class Features(str):
    flatten = str.__str__


def pretend(triple, name, features):
    """Have LLVM describe that machine when it is asked about this one."""
    llvm.get_process_triple = lambda: triple
    llvm.get_host_cpu_name = lambda: name
    llvm.get_host_cpu_features = lambda: Features(features)


def step(shape, *layers):
    net, x = nn.Sequential(), nd.zeros(shape)
    net.add(*layers)
    net.initialize()
    with kernels.force("reference"):
        net(x[:1])
    with kernels.force("kernels"):
        with autograd.record():
            y = net(x)
        y.backward()
        gluon.Trainer(net.collect_params(), "adam").step(1)


def use_every_kernel():
    step((16, 1, 28, 28), nn.Conv2D(8, 5), nn.MaxPool2D(), nn.Dropout(0.5), nn.Dense(8))
    step((8, 32, 16, 16), nn.Conv2D(32, 3, padding=1), nn.AvgPool2D(), nn.GlobalAvgPool2D())
    step((2, 3, 8, 8), nn.Conv2D(4, 1), nn.BatchNorm(), nn.MaxPool2D())
    step((2, 4), nn.Embedding(4, 8), nn.Lambda(nd.log_softmax))
    with kernels.force("kernels"):
        nd.zeros((64,)).astype("int64")


def use_every_function():
    """Where a CPU lacks an instruction, LLVM calls the C library."""
    from tinynet.kernels.codegen import Pointer, Vector, compiler

    def functions(address):
        cells = Pointer.at(address, "float")
        for i, function in enumerate(Vector.functions.values()):
            count = len(inspect.signature(function).parameters)
            cells.store(i * 16, Vector.of(function(*[cells.load(n) for n in range(count)])))

    compiler.compile_function(functions, 1, "functions")


def main(target, folder=None):
    pretend(*target)
    from tinynet.kernels.codegen import compiler, symbols

    machine, needs, seen = compiler.machine_for(compiler.TARGET), {}, set()

    def compile_only(function, parameters, name):
        text = compiler.text_of(function, parameters)
        if text not in seen:
            seen.add(text)
            code = machine.emit_object(compiler.optimized(text, machine))
            needs[name] = sorted({*needs.get(name, ()), *symbols.needed_by(code)})
            if folder:
                assembly = machine.emit_assembly(compiler.optimized(text, machine))
                Path(folder, f"{name}_{len(seen)}.s").write_text(assembly)
        return 1

    compiler.compile_function = compile_only
    from tinynet.kernels.runtime.threads import pool

    pool.run = lambda *job: 0
    use_every_kernel()
    use_every_function()
    print(json.dumps(needs))


if __name__ == "__main__":
    main(TARGETS[sys.argv[1]], *sys.argv[2:])
