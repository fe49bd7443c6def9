"""The CPU that kernels are compiled for: this one, or a lesser one that TINYNET_CPU names."""

import os
from typing import NamedTuple

import llvmlite.binding as llvm


class Target(NamedTuple):
    """A CPU in LLVM's terms."""

    triple: str
    name: str
    features: str


# For each x86 level: the feature that marks it, and LLVM's name for it.
LEVELS = {
    "avx512": ("+avx512vl", "x86-64-v4"),
    "avx2": ("+avx2", "x86-64-v3"),
    "sse": ("+sse4.2", "x86-64-v2"),
}


def _target() -> Target:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # on some systems LLVM knows only the name, which implies them
        features = ""
    host = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
    wanted = os.environ.get("TINYNET_CPU", "").strip().lower()
    if not wanted:
        return host
    within_reach = [name for name, (mark, _) in LEVELS.items() if mark in features.split(",")]
    if wanted not in within_reach:
        choices = " or ".join(["unset", *within_reach])
        raise ValueError(f"on this CPU, TINYNET_CPU must be {choices}, got {wanted!r}")
    mark, name = LEVELS[wanted]
    return Target(host.triple, name, mark)


TARGET = _target()
X86 = TARGET.triple.startswith("x86_64")
AVX512 = "+avx512vl" in TARGET.features
LANES = 16 if AVX512 else 8 if "+avx2" in TARGET.features else 4  # floats in a vector
REGISTERS = 16 if X86 and not AVX512 else 32  # vectors that the CPU can hold
