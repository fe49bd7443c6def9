"""Kernels that apply a formula to every cell.

The data is seen as (outer, rows, width). Each operand runs along some of those three axes and is
broadcast along the others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tinynet.core import ops
from tinynet.kernels.native.cpu import LANES
from tinynet.kernels.native.lanes import Integer, Pointer, Vector
from tinynet.kernels.native.simd import (
    Addresses,
    Constant,
    Floats,
    Offsets,
    Output,
    store,
    unrolled,
)

BLOCK_CELLS = 512  # a few rows, walked a column of vectors at a time


class Formula(NamedTuple):
    function: Callable[..., Any]  # from a vector per operand to a vector, or a tuple of them
    axes: tuple[tuple[bool, bool, bool], ...]  # for each operand, the axes that it runs along


@unrolled
def operands_of(formula: Formula, addresses: Pointer) -> list[Pointer]:
    return [addresses.floats_at(i) for i in range(len(formula.axes))]


@unrolled
def values_at(
    formula: Formula, operands: list[Pointer], place: Any, sizes: Any, count: Integer, above: Any
) -> list[Vector]:
    """A vector of each operand. Those that are the same in every row are taken from `above`."""
    (outer, row, column), (rows, width), values = place, sizes, []
    for i, (operand, (by_outer, by_row, by_column)) in enumerate(zip(operands, formula.axes)):
        line = outer if by_outer else 0
        line = line * rows + row if by_row else line
        if above and not by_row:
            values.append(above[i])
        else:
            values.append(
                operand.load(line * width + column, count) if by_column else operand[line]
            )
    return values


@unrolled
def evaluate(formula: Formula, values: list[Vector]) -> Any:
    return formula.function(*values)


@unrolled
def evaluate_at(formula: Formula, operands: list[Pointer], at: Integer, count: Integer) -> Any:
    """For operands that are whole arrays or single numbers."""
    pairs = zip(operands, formula.axes)
    return formula.function(*[x.load(at, count) if axes[2] else x[0] for x, axes in pairs])


def map_cells(FORMULA: Constant) -> Callable[..., None]:
    """`lo` and `hi` count cells. A mask on every vector, not just the last, can triple the time."""

    def kernel(lo: int, hi: int, result: Output, addresses: Addresses) -> None:
        operands = operands_of(FORMULA, addresses)
        whole = hi - (hi - lo) % LANES
        for i in range(lo, whole, LANES):
            store(result, i, evaluate_at(FORMULA, operands, i, LANES), LANES)
        if whole < hi:
            store(result, whole, evaluate_at(FORMULA, operands, whole, hi - whole), hi - whole)

    return kernel


def map_rows(FORMULA: Constant) -> Callable[..., None]:
    """For operands that are broadcast. `lo` and `hi` count lines of `width` cells."""

    def kernel(
        lo: int, hi: int, rows: int, width: int, result: Output, addresses: Addresses
    ) -> None:
        operands = operands_of(FORMULA, addresses)
        sizes, at_once = (rows, width), max(BLOCK_CELLS // width, 4)
        for outer in range(lo // rows, (hi + rows - 1) // rows):
            stop = min(hi - outer * rows, rows)
            for block in range(max(lo - outer * rows, 0), stop, at_once):
                for c in range(0, width, LANES):
                    top = values_at(FORMULA, operands, (outer, block, c), sizes, width - c, None)
                    for row in range(block, min(block + at_once, stop)):
                        values = values_at(
                            FORMULA, operands, (outer, row, c), sizes, width - c, top
                        )
                        store(
                            result,
                            (outer * rows + row) * width + c,
                            evaluate(FORMULA, values),
                            width - c,
                        )

    return kernel


@unrolled
def write_back(operands: list[Pointer], at: Integer, results: list[Vector], count: Integer) -> None:
    weight, _, *state = operands
    for target, result in zip([weight, *state], results):
        target.store(at, result, count)


def update(FORMULA: Constant) -> Callable[..., None]:
    """An optimizer's step, in place. Operands: weight, gradient, state arrays, then settings."""

    def kernel(lo: int, hi: int, addresses: Addresses) -> None:
        operands = operands_of(FORMULA, addresses)
        whole = hi - (hi - lo) % LANES  # as in `map_cells`
        for i in range(lo, whole, LANES):
            write_back(operands, i, evaluate_at(FORMULA, operands, i, LANES), LANES)
        if whole < hi:
            left = hi - whole
            write_back(operands, whole, evaluate_at(FORMULA, operands, whole, left), left)

    return kernel


@unrolled
def kept(position: Integer, key: Pointer, least: Integer, factor: Pointer) -> Vector:
    return (ops.scramble(position.splat().numbered(), key[0]) >= least).select(factor[0], 0)


def dropout_mask(lo: int, hi: int, key: Offsets, least: int, factor: Floats, mask: Output) -> None:
    for i in range(lo, hi, LANES):
        store(mask, i, kept(i, key, least, factor), hi - i)
