"""What `net.summary(x)` finds out about each layer, by tracing it."""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tinynet import init, plans
from tinynet.core import geometry, ops, rng
from tinynet.core.errors import NeedsValuesError
from tinynet.core.graph import Step, Value
from tinynet.core.op import FLOAT32, Spec
from tinynet.core.tape import Mode
from tinynet.core.window import whole_numbers
from tinynet.gluon import probe
from tinynet.gluon.parameter import Parameter
from tinynet.gluon.table import Row, Summary
from tinynet.plans import tensors_in
from tinynet.tensor import Tensor, as_tensor

Parts = dict[Any, probe.Part]


def summarize(net: Any, given: Sequence[Any]) -> Summary:
    if not given or isinstance(given[0], int):
        raise TypeError(f"summary takes a tensor or a shape such as (1, 1, 28, 28), got {given}")
    inputs = [_as_input(x) for x in given]
    with rng.using(np.random.default_rng(0)), Mode(recording=False, training=False):
        try:
            with probe.attributes_kept(net), _as_if_initialized(net) as parts:
                return _traced(net, parts, inputs)
        except NeedsValuesError as error:
            note = f"Only what tracing could follow is counted: {error}"
        with _as_if_initialized(twin := copy.deepcopy(net)) as parts:
            return replace(_layer_by_layer(twin, parts, inputs), note=note)


def _params(parts: Parts) -> set[Parameter]:
    return {param for part in parts.values() for _, param in part.params}


@contextmanager
def _as_if_initialized(net: Any) -> Iterator[Parts]:
    """Only then does a custom block's `infer_shape` run. The shapes that it sets are undone."""
    parts = probe.parts(net)
    empty = {p: (p._shape, p._pending) for p in _params(parts) if p._tensor is None}
    for param in empty:
        param._pending = init.Zero()
    try:
        yield parts
    finally:
        for param, before in empty.items():
            param._shape, param._pending = before


def _as_input(x: Any) -> Tensor:
    if not isinstance(x, tuple | list):
        return as_tensor(x)
    return plans.stand_in(Spec(whole_numbers("each size in a shape", x, len(x)), FLOAT32))


def _traced(net: Any, parts: Parts, inputs: list[Tensor]) -> Summary:
    trace, reach = plans.trace(net, inputs, dry=True), geometry.Reach()
    x = trace.graph.inputs[0]
    summary = _tabulate(parts, trace, reach, reach.fields(trace.steps, x))
    summary.unread = reach.unread(trace.steps, x, trace.graph.outputs)
    return summary


def _layer_by_layer(net: Any, parts: Parts, inputs: list[Tensor]) -> Summary:
    """Run the net for real, then trace those of its layers that can be traced."""
    inputs = [x.zeros_like() if type(x._data) is Value else x.copy() for x in inputs]
    trace, opaque = plans.Trace(dry=True), []
    twins = {x: plans.stand_in(x) for x in inputs}

    def twin(x: Any) -> Any:
        if isinstance(x, Tensor) and x not in twins:
            twins[x] = plans.stand_in(x)
            opaque.append(twins[x]._data)
        return twins[x] if isinstance(x, Tensor) else x

    for block, args, output in probe.watch(net, inputs):
        args, real = tuple(map(twin, args)), tensors_in(output)
        if parts[block].is_layer:  # hooks are not told of keyword arguments, hence TypeError
            with suppress(NeedsValuesError, TypeError), Mode(trace=trace):
                twins.update(zip(real, tensors_in(block(*args))))
                continue
        if parts[block].is_layer or any(y not in twins for y in real) or block.params:
            trace.calls.append(((block,), args, list(map(twin, real))))
    reach = geometry.Reach()
    fields = reach.fields(trace.steps, twins[inputs[0]]._data, opaque)
    return _tabulate(parts, trace, reach, fields, every_call=True)


def _own_steps(trace: plans.Trace) -> Iterator[list[Step]]:
    """For each call, the steps that its block took itself. A block may be called many times."""
    time = {step.output: i for i, step in enumerate(trace.steps)}
    waiting: dict[Any, deque[Step]] = defaultdict(deque)
    for step in trace.steps:
        waiting[step.scope].append(step)
    for scope, _, result in trace.calls:
        end = max([time.get(trace.value(y), -1) for y in tensors_in(result)], default=-1)
        own = []
        while waiting[scope] and time[waiting[scope][0].output] <= end:
            own.append(waiting[scope].popleft())
        yield own


def _tabulate(
    parts: Parts,
    trace: plans.Trace,
    reach: geometry.Reach,
    fields: geometry.Fields,
    every_call: bool = False,
) -> Summary:
    def size(param: Parameter) -> int:
        return math.prod(trace.stand_ins.get(param, param).shape or (0,))

    rows = []
    for (scope, args, result), steps in zip(trace.calls, _own_steps(trace)):
        block, outputs = scope[-1], list(map(trace.value, tensors_in(result)))
        part = parts.get(block) or probe.parts(block)[block]  # forward may call a stranger
        params = sum(size(param) for _, param in part.params)
        if not outputs or not (every_call or steps or params or part.is_layer):
            continue
        y = outputs[0]
        x = next(map(trace.value, tensors_in(args)), y)
        seen = fields.get(y, []) if len(y.shape) > 2 else []
        row = Row(
            layer=part.label,
            shape=y.shape,
            arithmetic=[text for step in steps for text in _arithmetic(step)],
            params=params,
            multiply_adds=sum(map(_multiply_adds, steps)),
            field=None if seen is None else tuple(field.size for field in seen),
            stride=tuple(field.stride for field in seen or ()),
            unread=reach.unread(steps, x, outputs) if steps and part.is_layer else [],
        )
        rows.append(row)
    sizes = {param: size(param) for param in _params(parts)}
    trained = sum(n for param, n in sizes.items() if param.grad_req != "null")
    return Summary(rows, sum(sizes.values()), trained, [])


def _arithmetic(step: Step) -> list[str]:
    window, before, after = step.settings.get("window"), step.inputs[0].shape, step.output.shape
    axes = range(-len(window.kernel), 0) if window else ()
    if step.op in geometry.SLIDING and window:
        return [geometry.arithmetic(window, before[2:], a) for a in axes]
    if step.op is ops.conv_dx and window:
        return [geometry.transposed_arithmetic(window, before[2:], after[a], a) for a in axes]
    if step.op is ops.reshape and len(before) > 2 and after[:-1] == before[:1]:
        return [f"{'*'.join(map(str, before[1:]))} = {after[1]}"]
    return []


def _multiply_adds(step: Step) -> int:
    if step.op in (ops.conv, ops.conv_dx):
        cells = step.output if step.op is ops.conv else step.inputs[0]
        return cells.size * math.prod(step.inputs[1].shape[1:])
    if step.op is ops.matmul:
        return step.output.size * step.inputs[0].shape[-2 if step.settings["flip_a"] else -1]
    return 0
