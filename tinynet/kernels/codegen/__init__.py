"""The kernel language: Python that runs once, on stand-ins that write down machine code.

`range`, `if`, lists and function calls happen while a kernel is staged, and leave no trace.
`loop`, `when` and `variable` happen when it runs.
"""

from tinynet.kernels.codegen import elementary  # noqa: F401 (it gives vectors NumPy's functions)
from tinynet.kernels.codegen.code import StagingError
from tinynet.kernels.codegen.cpu import LANES, REGISTERS
from tinynet.kernels.codegen.flow import loop, repeat_while, variable, when
from tinynet.kernels.codegen.pointers import Count, Pointer, stack
from tinynet.kernels.codegen.values import Bits, Bool, Int, Mask, Vector, Wide

__all__ = [
    "LANES", "REGISTERS", "Bits", "Bool", "Count", "Int", "Mask", "Pointer", "StagingError",
    "Vector", "Wide", "loop", "repeat_while", "stack", "variable", "when",
]  # fmt: skip
