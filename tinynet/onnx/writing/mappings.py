"""Each op in ONNX's terms: `mapping(writer, output, *inputs, **settings)` names the result."""

from collections.abc import Callable
from functools import partial, reduce

from tinynet.core import ops
from tinynet.core.graph import Value
from tinynet.core.op import INT64, Op, Shape
from tinynet.onnx.writing import windows
from tinynet.onnx.writing.formulas import by_formula
from tinynet.onnx.writing.writer import Writer
from tinynet.plans.batch import Linear

type Mapping = Callable[..., str]
type Bound = int | Linear | None
END = 2**63 - 1  # a slice bound beyond any axis


def mapping_of(op: Op) -> Mapping | None:
    """The op's own mapping, or else that of its formula."""
    return MAPPINGS.get(op, partial(by_formula, op) if op.formula else None)


def _plain(kind: str, **fixed: float) -> Mapping:
    """An op that ONNX has too."""
    return lambda w, y, *xs, **how: w.typed(kind, y, *xs, **fixed, **how)


def _with_alpha(kind: str, op: Op) -> Mapping:
    """An activation whose second operand ONNX takes as an attribute, so only as a fixed number."""

    def mapping(w: Writer, y: Value, x: Value, alpha: Value) -> str:
        if alpha in w.graph.constants and alpha.size == 1 and y.shape == x.shape:
            return w.typed(kind, y, x, alpha=float(w.graph.constants[alpha].item()))
        return by_formula(op, w, y, x, alpha)

    return mapping


def _where(w: Writer, y: Value, condition: Value, a: Value, b: Value) -> str:
    truth = w.truths.get(condition) or w.cast(condition, bool)
    return w.node("Where", truth, w.cast(a, y.dtype), w.cast(b, y.dtype))


def _add(w: Writer, y: Value, a: Value, b: Value) -> str:
    """BatchNorm's arithmetic becomes the one node that runtimes fold into a Conv."""
    centred, scale = w.operands(a, ops.multiply)
    x, mean = w.operands(centred, ops.subtract)
    gamma, deviation = w.operands(scale, ops.divide)
    variance, epsilon = w.operands(w.operands(deviation, ops.sqrt)[0], ops.add)
    known = [
        w.graph.constants[v] for v in (gamma, b, mean, variance, epsilon) if v in w.graph.constants
    ]
    if len(known) == 5 and x and (x.shape, x.dtype) == (y.shape, y.dtype) and len(y.shape) > 1:
        *vectors, number = known
        per_channel = (1, y.shape[1]) + (1,) * (len(y.shape) - 2)
        if all(vector.shape == per_channel for vector in vectors) and number.size == 1:
            names = [w.constant(vector.ravel(), y.dtype) for vector in vectors]
            return w.node("BatchNormalization", x, *names, epsilon=float(number.item()))
    return w.typed("Add", y, a, b)


def _reduction(kind: str) -> Mapping:
    def mapping(w: Writer, y: Value, x: Value, axes: Shape, keepdims: bool) -> str:
        reduced = w.node(kind, w.cast(x, y.dtype), w.integers(axes), noop_with_empty_axes=1)
        return w.reshape(reduced, y)

    return mapping


def _position(kind: str) -> Mapping:
    def mapping(w: Writer, y: Value, x: Value, axes: Shape, keepdims: bool) -> str:
        lines = x if len(axes) == 1 else w.node("Reshape", x, w.integers([-1]))
        return w.reshape(w.cast(w.node(kind, lines, axis=axes[0]), y.dtype), y)

    return mapping


def _argsort(w: Writer, y: Value, x: Value, axis: int, descending: bool) -> str:
    count = w.integers([x.shape[axis]])
    return w.node("TopK", x, count, axis=axis, largest=int(descending), output=1)


def _cumsum(w: Writer, y: Value, x: Value, axis: int, reverse: bool) -> str:
    return w.node("CumSum", w.cast(x, y.dtype), w.number(axis), reverse=int(reverse))


def _moments(w: Writer, y: Value, x: Value, axes: Shape) -> str:
    values = w.cast(x, y.dtype)
    mean = w.node("ReduceMean", values, w.integers(axes))
    centred = w.node("Sub", values, mean)
    variance = w.node("ReduceMean", w.node("Mul", centred, centred), w.integers(axes))
    return w.reshape(w.node("Concat", mean, variance, axis=0), y)


def _mirrored(bound: Bound) -> Bound:
    """The same position, counted in the reversed axis."""
    if isinstance(bound, Linear):
        return Linear(-bound.slope, -1 - bound.offset)
    return None if bound is None else -1 - bound


def _slice(w: Writer, x: str, axis: int, start: Bound, stop: Bound, step: int | None) -> str:
    if step and step < 0:  # going backwards, ONNX clamps the bounds otherwise than NumPy
        x = w.node("Slice", x, *[w.integers([n]) for n in (-1, -END, axis, -1)])
        start, stop, step = _mirrored(start), _mirrored(stop), -step
    bounds = start or 0, END if stop is None else stop, axis, step or 1
    return (
        x if bounds == (0, END, axis, 1) else w.node("Slice", x, *[w.integers([n]) for n in bounds])
    )


def _index(w: Writer, y: Value, x: Value, *arrays: Value, key: ops.Key) -> str:
    """NumPy's indexing: slice, then pick with ints and arrays, then add the axes for None."""
    picks = [i for i, k in enumerate(key) if k not in (None, ...) and type(k) is not tuple]
    adjacent = bool(picks) and picks[-1] - picks[0] == len(picks) - 1
    parts = [k for k in key if k is not None]
    if ... in parts:
        at = parts.index(...)
        parts[at : at + 1] = [(None, None, None)] * (len(x.shape) - len(parts) + 1)
    result, waiting, chosen = w.names[x], iter(arrays), {}
    for axis, part in enumerate(parts):
        if type(part) is not tuple:
            chosen[axis] = w.cast(next(waiting), INT64) if part is ops.ARRAY else w.number(part)
        elif part != (None, None, None):
            result = _slice(w, result, axis, *part)
    if len(chosen) == 1:
        result = w.node("Gather", result, *chosen.values(), axis=min(chosen))
    elif chosen:
        others = [axis for axis in range(len(x.shape)) if axis not in chosen]
        zeros = w.node("Mul", reduce(partial(w.node, "Add"), chosen.values()), w.number(0))
        last = w.integers([-1])
        columns = [w.node("Unsqueeze", w.node("Add", at, zeros), last) for at in chosen.values()]
        result = w.node("Transpose", result, perm=[*chosen, *others])
        result = w.node("GatherND", result, w.node("Concat", *columns, axis=-1))
        # The picked axes now lead. NumPy puts them back if nothing stood between them.
        made, before = max([len(a.shape) for a in arrays], default=0), min(chosen)
        if adjacent and made and before:
            order = list(range(made + len(others)))
            order[: made + before] = order[made : made + before] + order[:made]
            result = w.node("Transpose", result, perm=order)
    return w.reshape(result, y)


def _matmul(
    w: Writer, y: Value, a: Value, b: Value, *bias: Value, flip_a: bool, flip_b: bool
) -> str:
    if len(y.shape) == 2 and y.dtype.kind == "f":
        return w.typed("Gemm", y, a, b, *bias, transA=int(flip_a), transB=int(flip_b))
    sides = []
    for x, flip in (a, flip_a), (b, flip_b):
        (*stack, rows, columns), side = range(len(x.shape)), w.cast(x, y.dtype)
        sides.append(w.node("Transpose", side, perm=[*stack, columns, rows]) if flip else side)
    product = w.node("MatMul", *sides)
    return w.node("Add", product, w.cast(bias[0], y.dtype)) if bias else product


def _one_hot(w: Writer, y: Value, labels: Value, depth: int) -> str:
    column = w.node("Unsqueeze", w.cast(labels, INT64), w.integers([-1]))
    return w.cast(w.node("Equal", column, w.integers(range(depth))), y.dtype)


def _cross_entropy(w: Writer, y: Value, logits: Value, labels: Value, smoothing: float) -> str:
    logs = w.typed("LogSoftmax", y, logits, axis=1)
    loss = w.node("NegativeLogLikelihoodLoss", logs, w.cast(labels, INT64), reduction="none")
    if not smoothing:
        return loss
    mean = w.node("ReduceMean", logs, w.integers([1]), keepdims=0)
    kept = w.node("Mul", loss, w.constant(1 - smoothing, y.dtype))
    return w.node("Sub", kept, w.node("Mul", mean, w.constant(smoothing, y.dtype)))


def _clamped(low: float, high: float) -> Mapping:
    return lambda w, y, x: w.node(
        "Clip", w.cast(x, y.dtype), w.constant(low, y.dtype), w.constant(high, y.dtype)
    )


# Pointwise ops are here only if ONNX has one node for what their formulas do in several.
MAPPINGS: dict[Op, Mapping] = {
    ops.add: _add,
    ops.where: _where,
    ops.relu: _plain("Relu"),
    ops.relu6: _clamped(0, 6),
    ops.sigmoid: _plain("Sigmoid"),
    ops.softplus: _plain("Softplus"),
    ops.hard_sigmoid: _plain("HardSigmoid", alpha=1 / 6),
    ops.hard_swish: _plain("HardSwish"),
    ops.silu: lambda w, y, x: w.node("Mul", w.cast(x, y.dtype), w.typed("Sigmoid", y, x)),
    ops.leaky_relu: _with_alpha("LeakyRelu", ops.leaky_relu),
    ops.elu: _with_alpha("Elu", ops.elu),
    ops.softmax: _plain("Softmax"),
    ops.log_softmax: _plain("LogSoftmax"),
    ops.one_hot: _one_hot,
    ops.cross_entropy: _cross_entropy,
    ops.reduce_sum: _reduction("ReduceSum"),
    ops.reduce_mean: _reduction("ReduceMean"),
    ops.reduce_max: _reduction("ReduceMax"),
    ops.reduce_min: _reduction("ReduceMin"),
    ops.reduce_norm: _reduction("ReduceL2"),
    ops.moments: _moments,
    ops.argmax: _position("ArgMax"),
    ops.argmin: _position("ArgMin"),
    ops.argsort: _argsort,
    ops.cumsum: _cumsum,
    ops.reshape: lambda w, y, x, shape: w.reshape(x, y),
    ops.transpose: lambda w, y, x, axes: w.node("Transpose", x, perm=axes),
    ops.broadcast_to: lambda w, y, x, shape: w.node("Expand", x, w.integers(y.shape)),
    ops.concat: _plain("Concat"),
    ops.index: _index,
    ops.matmul: _matmul,
    ops.determinant: _plain("Det"),
    ops.conv: windows.conv,
    ops.conv_dx: windows.conv_dx,
    ops.max_pool: windows.max_pool,
    ops.avg_pool: windows.avg_pool,
    ops.resample: windows.resample,
    **dict.fromkeys(
        (ops.stop_gradient, ops.cast, ops.as_index, ops.refuse),
        lambda w, y, x, *_, **__: w.cast(x, y.dtype),
    ),
}
