"""Which rows and columns of a traced graph's input its later values depend on.

Rows and columns are followed apart, as axis -2 and axis -1, and a volume's depth as axis -3. A
value with under three axes has been flattened, and counts as a single cell.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.window import Window

SLIDING = (ops.conv, ops.max_pool, ops.avg_pool)
IN_PLACE = (ops.cast, ops.stop_gradient, ops.broadcast_to)


class Links(NamedTuple):
    """Along one axis, output position `outputs[i]` reads input position `inputs[i]`."""

    outputs: np.ndarray
    inputs: np.ndarray
    stride: Fraction | None


class Field(NamedTuple):
    """For each position along one axis, the first and the last input position that it sees."""

    first: np.ndarray
    last: np.ndarray
    stride: Fraction | None
    size: int  # the most that one position sees


Fields = dict[Value, list[Field] | None]  # per image axis; None where it cannot be followed


def image_axes(x: Any) -> tuple[int, ...]:
    return {3: (-1,), 4: (-2, -1), 5: (-3, -2, -1)}.get(len(x.shape), ())


def _side(x: Value, axis: int) -> int:
    return x.shape[axis] if len(x.shape) > 2 else 1


def window_links(window: Window, size: Sequence[int], axis: int) -> Links:
    cells = window.cells(size, axis)
    outputs, taps = np.nonzero((cells >= 0) & (cells < size[axis]))
    return Links(outputs, cells[outputs, taps], Fraction(window.strides[axis]))


def _links(step: Step, x: Value, axis: int) -> Links | None:
    """How the step's output reads its input `x`. None if rows or columns are rearranged."""
    op, how, y = step.op, step.settings, step.output
    n, m, rank = _side(x, axis), _side(y, axis), len(x.shape)
    if ("maps" in how or "window" in how) and rank + axis < 2:
        return None  # by now, this axis counts channels or examples
    if op is ops.resample:
        axis_map = how["maps"][axis]
        stride = Fraction(1) if isinstance(axis_map, ops.Border) else Fraction(n, m)
        return Links(axis_map.terms.targets, axis_map.sources, stride)
    if op in SLIDING and x not in step.inputs[1:]:
        return window_links(how["window"], x.shape[2:], axis)
    if op is ops.conv_dx and x not in step.inputs[1:]:
        inputs, outputs, _ = window_links(how["window"], y.shape[2:], axis)
        return Links(outputs, inputs, Fraction(1, how["window"].strides[axis]))
    if min(rank, len(y.shape)) < 3:
        return _in_place(n, m)
    if op is ops.index and len(step.inputs) == 1:
        return _sliced(x, how["key"], axis)
    if op is ops.concat and how["axis"] == rank + axis:
        owners = np.concatenate([np.full(part.shape[axis], part is x) for part in step.inputs])
        return Links(np.flatnonzero(owners), np.resize(np.arange(n), owners.sum()), Fraction(1))
    if op is ops.reshape:
        pooled = math.prod(x.shape[2:]) == 1 or math.prod(y.shape[2:]) == 1
        stays = pooled or x.shape[axis:] == y.shape[axis:]
    elif op is ops.transpose:
        stays = how["axes"][axis] == rank + axis
    elif "axes" in how:  # a reduction
        stays = how.get("keepdims", True) or all(a < rank + min(axis, -2) for a in how["axes"])
    else:
        stays = _cellwise(step) or how.get("axis", rank + axis) != rank + axis
    return _in_place(n, m) if stays else None


def _cellwise(step: Step) -> bool:
    return step.op.formula is not None or step.op in IN_PLACE


def _cell_for_cell(step: Step, x: Value) -> bool:
    """The commonest case, in which there is nothing to work out."""
    flat = len(x.shape) < 3 and len(step.output.shape) < 3
    return flat or (_cellwise(step) and x.shape == step.output.shape)


def _in_place(n: int, m: int) -> Links:
    """Each position reads its own; or one reads all, or all read one."""
    count = np.arange(max(n, m) if n and m else 0)
    return Links(count % m, count % n, Fraction(1) if n == m else None)


def _sliced(x: Value, key: Any, axis: int) -> Links | None:
    """Slice an array that holds each cell's position, and see where the positions went."""
    positions = np.arange(x.shape[axis]).reshape((-1,) + (1,) * (-1 - axis))
    kept = np.moveaxis(ops.index.reference(np.broadcast_to(positions, x.shape), key=key), axis, 0)
    if not kept.size or any(n > 1 and gap for n, gap in zip(kept.shape[1:], kept.strides[1:])):
        return None
    inputs = kept[(slice(None),) + (0,) * (kept.ndim - 1)]
    gap = abs(int(inputs[1] - inputs[0])) if len(inputs) > 1 else 1
    return Links(np.arange(len(inputs)), inputs, Fraction(gap)) if gap else None


class Reach:
    """Follows positions through the steps of one trace, forwards or backwards."""

    def __init__(self) -> None:
        self.links = cache(_links)  # a summary passes each step three times

    def fields(self, steps: Sequence[Step], x: Value, opaque: Iterable[Value] = ()) -> Fields:
        """What each value that depends on `x` sees of it."""
        axes = image_axes(x)
        places = [np.arange(x.shape[axis], dtype=float) for axis in axes]
        found: dict[Value, Any] = dict.fromkeys(opaque)
        found[x] = [Field(place, place, Fraction(1), min(len(place), 1)) for place in places]
        for step in steps:
            sources = {value: found[value] for value in step.inputs if value in found}
            if None in sources.values():
                found[step.output] = None
            elif len(sources) == 1 and _cell_for_cell(step, *sources):
                (found[step.output],) = sources.values()
            elif sources:
                found[step.output] = self._merged(step, axes, sources)
        return found

    def _merged(
        self, step: Step, axes: Sequence[int], sources: dict[Value, list[Field]]
    ) -> list[Field] | None:
        merged = []
        for i, axis in enumerate(axes):
            count, strides = _side(step.output, axis), []
            first, last = np.full(count, np.inf), np.full(count, -np.inf)
            for value, fields in sources.items():
                link, field = self.links(step, value, axis), fields[i]
                if link is None:
                    return None
                np.minimum.at(first, link.outputs, field.first[link.inputs])
                np.maximum.at(last, link.outputs, field.last[link.inputs])
                if link.stride and field.stride:
                    strides.append(link.stride * field.stride)
            size = int((last - first).max(initial=-1)) + 1
            merged.append(Field(first, last, max(strides, default=None), size))
        if all(field.size for field in merged):
            return merged
        for field in merged:  # with only padding in its rows, it sees no column
            field.first[:], field.last[:] = np.inf, -np.inf
        return [field._replace(size=0) for field in merged]

    def unread(self, steps: Sequence[Step], x: Value, outputs: Iterable[Value]) -> list[list[int]]:
        """Per image axis, the positions in `x` on which none of `outputs` depends."""
        axes, reached = image_axes(x), {x}
        if not axes:
            return []
        for step in steps:
            if not reached.isdisjoint(step.inputs):
                reached.add(step.output)
        # A value is here only if some cell of it is used, and then with a mask per axis.
        used = {y: [np.ones(_side(y, a), bool) for a in axes] for y in reached & set(outputs)}
        for step in reversed(steps):
            for value in reached.intersection(step.inputs) if step.output in used else ():
                masks = self._read(step, value, axes, used[step.output])
                if masks and value in used:
                    used[value] = [old | new for old, new in zip(used[value], masks)]
                elif masks:
                    used[value] = masks
        if x not in used:
            return [list(range(x.shape[axis])) for axis in axes]
        return [(~mask).nonzero()[0].tolist() for mask in used[x]]

    def _read(
        self, step: Step, x: Value, axes: Sequence[int], wanted: list[np.ndarray]
    ) -> list[np.ndarray]:
        """The masks of what the `wanted` part of the step's output reads of `x`, if anything."""
        if _cell_for_cell(step, x):
            return wanted
        masks = [np.zeros(_side(x, axis), bool) for axis in axes]
        links: list[Any] = [self.links(step, x, axis) for axis in axes]
        if None in links:  # it may read anything
            return [~mask for mask in masks]
        for mask, link, outputs in zip(masks, links, wanted):
            inputs = link.inputs[outputs[link.outputs]]
            if not inputs.size:
                return []
            mask[inputs] = True
        return masks


def arithmetic(window: Window, size: Sequence[int], axis: int) -> str:
    """The sum that gives one side of a convolution's or a pooling's output.

    >>> arithmetic(Window.of(5), (28, 28), 0)
    '(28 + 2*0 - 5)//1 + 1 = 24'
    """
    n, stride, count = size[axis], window.strides[axis], window.output(size)[axis]
    before, after = window.pads(size)[axis]
    slack = f"({n} + {_padding(before, after, '+')} - {_span(window, axis)})"
    if window.ceil_mode and count > (n + before + after - window.span[axis]) // stride + 1:
        return f"ceil({slack}/{stride}) + 1 = {count}"
    return f"{slack}//{stride} + 1 = {count}"


def transposed_arithmetic(window: Window, size: Sequence[int], made: int, axis: int) -> str:
    n, stride = size[axis], window.strides[axis]
    if window.padding is None:
        return f"{n}*{stride} = {made}"
    extra = made - window.input(size)[axis]
    text = f"({n} - 1)*{stride} - {_padding(*window.padding[axis], '-')} + {_span(window, axis)}"
    return f"{text} + {extra} = {made}" if extra else f"{text} = {made}"


def _padding(before: int, after: int, sign: str) -> str:
    return f"2*{before}" if before == after else f"{before} {sign} {after}"


def _span(window: Window, axis: int) -> str:
    k, d = window.kernel[axis], window.dilation[axis]
    return f"{k}" if d == 1 else f"({d}*({k} - 1) + 1)"
