"""An optimizer's step, for all the weights in one pass. Its formula is its kernel."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

import numpy as np

from tinynet.core.graph import Value
from tinynet.core.op import FLOAT32, Shape
from tinynet.kernels.codegen import LANES, StagingError, Vector
from tinynet.kernels.codegen.values import Lanes
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import Epilogue, Formula, Instruction, Strips
from tinynet.kernels.ops.sweeps import Sweep, map_cells
from tinynet.kernels.runtime.program import NOTHING, Pass, external
from tinynet.kernels.runtime.single import pass_of
from tinynet.kernels.schedule.calls import EARLY, Call, divided

SWEEP = Sweep(Strips(2 * LANES, None), row_by_row=True, split_columns=True)
# From a weight, its gradient, its state and its settings, to the new weight and state.
type Rule = Callable[..., Iterable[Operand]]
type Operand = Register | float


class Notes:
    """What one call of a formula did: its instructions, and the numbers that it used."""

    def __init__(self, operands: int) -> None:
        self.instructions: list[Instruction] = [None] * operands
        self.numbers: list[float] = []

    def add(self, function: Callable[..., Vector], operands: Sequence[Operand]) -> Register:
        if function not in Lanes.functions:
            raise StagingError(f"kernels have no {function.__name__}")
        inputs = tuple(map(self.register, operands))
        self.instructions.append((function, inputs))
        return Register(self, len(self.instructions) - 1)

    def register(self, operand: Operand) -> int:
        if isinstance(operand, Register):
            return operand.number
        self.numbers.append(float(operand))
        self.instructions.append(None)
        return len(self.instructions) - 1


class Register(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array or a setting while a formula is noted."""

    def __init__(self, notes: Notes, number: int) -> None:
        self.notes, self.number = notes, number

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Operand, **options: object
    ) -> Register:
        if options or method != "__call__":
            return NotImplemented
        return self.notes.add(ufunc, operands)

    def __array_function__(
        self,
        function: Callable[..., Vector],
        _: object,
        operands: Sequence[Operand],
        options: dict[str, object],
    ) -> Register:
        return NotImplemented if options else self.notes.add(function, operands)

    def __pow__(self, exponent: Operand) -> Register:
        if type(exponent) is int and exponent == 2:
            return self * self
        return self.notes.add(np.power, (self, exponent))

    def __bool__(self) -> NoReturn:
        raise StagingError("a formula that branches on its operands has no kernel")


def noted(formula: Rule, operands: int) -> tuple[Formula, np.ndarray] | None:
    """The formula's code and its own numbers, or None if it needs more than kernels have."""
    notes = Notes(operands)
    try:
        results = formula(*[Register(notes, i) for i in range(operands)])
        stored = tuple(map(notes.register, results))
    except TypeError, AttributeError:
        return None
    return Formula(tuple(notes.instructions), stored), np.array(notes.numbers, FLOAT32)


_noted_once = functools.cache(noted)


def update(formula: Rule, groups: Sequence[Sequence[np.ndarray]], sizes: Shape) -> bool:
    """Each group is a weight, its gradient, its state arrays and its settings."""
    arrays, settings = len(groups[0]) - 1, groups[0][-1].size
    # A user's formula is noted on every step, since it may read something that has changed.
    ours = getattr(formula, "__module__", "").startswith("tinynet.")
    found = (_noted_once if ours else noted)(formula, arrays + settings)
    if found is None or len(found[0].stored) != arrays - 1:
        return False
    step = _stepping(formula if ours else found[0], arrays, settings, sizes)
    step.run(NOTHING, NOTHING, [found[1], *functools.reduce(operator.iadd, groups, [])])
    return True


@functools.lru_cache(16)
def _stepping(formula: Rule | Formula, arrays: int, settings: int, sizes: Shape) -> Pass:
    if isinstance(formula, Formula):
        code = formula
    else:  # one of ours, which is quicker to hash than its code
        found = _noted_once(formula, arrays + settings)
        assert found
        code, _ = found
    count = code.instructions.count(None) - arrays - settings
    builder, numbers = Builder(), external(0, Value((count,), FLOAT32))
    for g, size in enumerate(sizes):
        first = 1 + g * (arrays + 1)
        views = [external(first + i, Value((1, size), FLOAT32)) for i in range(arrays)]
        own = external(first + arrays, Value((settings,), FLOAT32))
        scalars = [x.strided((1, size), (0, 0), i) for x in (own, numbers) for i in range(x.size)]
        cells = Epilogue(code, views + scalars, [views[0], *views[2:]], (1, size))
        units = -(-size // SWEEP.strips.whole)
        axis = divided(units, size * arrays / 4)
        builder.add(Call(map_cells, axis, units, EARLY, rows=1, cells=cells, sweep=SWEEP))
    return pass_of(builder)
