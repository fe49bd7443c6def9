"""Each op in ONNX's terms: `mapping(writer, output, *inputs, **settings)` names the result."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Value
from tinynet.core.op import INT64, Op, Shape
from tinynet.core.window import Pair, Window
from tinynet.onnx.writer import Writer

Mapping = Callable[..., str]
END = 2**63 - 1  # a slice bound beyond any axis


def _plain(kind: str) -> Mapping:
    """An op that ONNX has too, though ONNX never mixes dtypes."""
    return lambda w, y, *xs, **how: w.node(kind, *[w.cast(x, y.dtype) for x in xs], **how)


def _formula(build: Callable[..., str]) -> Mapping:
    """`build(node, number, *inputs)`, with the inputs and numbers in the output's dtype."""
    return lambda w, y, *xs: build(
        w.node, partial(w.constant, dtype=y.dtype), *[w.cast(x, y.dtype) for x in xs]
    )


def _rounding(mapping: Mapping) -> Mapping:
    return lambda w, y, x: mapping(w, y, x) if x.dtype.kind == "f" else w.names[x]


def _round(node: Any, number: Any, x: str) -> str:
    size = node("Abs", x)  # ONNX's Round takes halves to the even side
    whole = node("Floor", size)
    up = node("GreaterOrEqual", node("Sub", size, whole), number(0.5))
    return node("Mul", node("Sign", x), node("Where", up, node("Ceil", size), whole))


def _remainder(w: Writer, y: Value, a: Value, b: Value) -> str:
    left, right = w.cast(a, y.dtype), w.cast(b, y.dtype)
    if y.dtype.kind != "f":
        return w.node("Mod", left, right)
    rest = w.node("Mod", left, right, fmod=1)  # it has the left's sign, and ours the right's
    opposed = w.node("Less", w.node("Mul", rest, w.node("Sign", right)), w.constant(0, y.dtype))
    return w.node("Where", opposed, w.node("Add", rest, right), rest)


def _floor_divide(w: Writer, y: Value, a: Value, b: Value) -> str:
    multiple = w.node("Sub", w.cast(a, y.dtype), _remainder(w, y, a, b))
    quotient = w.node("Div", multiple, w.cast(b, y.dtype))
    return w.node("Round", quotient) if y.dtype.kind == "f" else quotient


def _comparison(kind: str, negated: bool = False) -> Mapping:
    def mapping(w: Writer, y: Value, a: Value, b: Value) -> str:
        truth = _plain(kind)(w, y, a, b)
        w.truths[y] = w.node("Not", truth) if negated else truth
        return w.cast(w.truths[y], y.dtype)

    return mapping


def _where(w: Writer, y: Value, condition: Value, a: Value, b: Value) -> str:
    truth = w.truths.get(condition) or w.cast(condition, bool)
    return w.node("Where", truth, w.cast(a, y.dtype), w.cast(b, y.dtype))


def _add(w: Writer, y: Value, a: Value, b: Value) -> str:
    """(x - mean) * scale + beta per channel becomes the one node that runtimes fold into a Conv."""
    product = w.makers.get(a)
    centred = w.makers.get(product.inputs[0]) if product and product.op is ops.multiply else None
    if product and centred and centred.op is ops.subtract and len(y.shape) > 1:
        (x, mean), channels = centred.inputs, y.shape[1]
        vectors, shape = (product.inputs[1], b, mean), (1, channels) + (1,) * (len(y.shape) - 2)
        fits = all(v in w.graph.constants and v.shape == shape for v in vectors)
        if fits and x.shape == y.shape and x.dtype == y.dtype and y.dtype.kind == "f":
            epsilon = 2**-16  # the scale is divided by the deviation already
            arrays = [*[w.graph.constants[v].ravel() for v in vectors], [1 - epsilon] * channels]
            names = [w.constant(array, y.dtype) for array in arrays]
            return w.node("BatchNormalization", x, *names, epsilon=epsilon)
    return _plain("Add")(w, y, a, b)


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


def _moments(w: Writer, y: Value, x: Value, axes: Shape) -> str:
    values = w.cast(x, y.dtype)
    mean = w.node("ReduceMean", values, w.integers(axes))
    centred = w.node("Sub", values, mean)
    variance = w.node("ReduceMean", w.node("Mul", centred, centred), w.integers(axes))
    return w.reshape(w.node("Concat", mean, variance, axis=0), y)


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
            start, stop, step = *part[:2], part[2] or 1
            whole = (0, END) if step > 0 else (-1, -END)
            ends = [whole[i] if end is None else end for i, end in enumerate((start, stop))]
            result = w.node("Slice", result, *[w.integers([n]) for n in (*ends, axis, step)])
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
        return _plain("Gemm")(w, y, a, b, *bias, transA=int(flip_a), transB=int(flip_b))
    sides = []
    for x, flip in (a, flip_a), (b, flip_b):
        (*stack, rows, columns), side = range(len(x.shape)), w.cast(x, y.dtype)
        sides.append(w.node("Transpose", side, perm=[*stack, columns, rows]) if flip else side)
    product = w.node("MatMul", *sides)
    return w.node("Add", product, w.cast(bias[0], y.dtype)) if bias else product


def _placement(window: Window, pads: Any) -> dict[str, Any]:
    (top, bottom), (left, right) = pads
    pads = [top, left, bottom, right]
    return {"kernel_shape": window.kernel, "strides": window.strides, "pads": pads}


def _size(x: Value) -> Shape:
    if not all(type(n) is int for n in x.shape[2:]):
        raise ValueError("the height or width of an image depends on the batch size")
    return x.shape[2:]


def _conv(w: Writer, y: Value, x: Value, *weights: Value, window: Window, groups: int) -> str:
    how = _placement(window, window.pads(_size(x)))
    return _plain("Conv")(w, y, x, *weights, dilations=window.dilation, group=groups, **how)


def _conv_dx(w: Writer, y: Value, *inputs: Value, size: Pair, window: Window, groups: int) -> str:
    how = _placement(window, window.margins(size))
    how["output_padding"] = [  # the last cells, which no window reaches
        max(n - 1 - int(window.cells(size, axis).max()), 0) for axis, n in enumerate(size)
    ]
    return _plain("ConvTranspose")(w, y, *inputs, dilations=window.dilation, group=groups, **how)


def _pool(kind: str, w: Writer, y: Value, x: Value, window: Window, count_pad: bool = False) -> str:
    size = _size(x)
    pads, margins = window.pads(size), window.margins(size)
    if window.kernel == size and not np.any(pads):
        return _plain(f"Global{kind}")(w, y, x)
    # ceil_mode becomes padding, since runtimes and ONNX's own shape rule disagree about it.
    how = _placement(window, np.maximum(pads, margins).tolist())
    if kind == "AveragePool":
        how["count_include_pad"] = int(count_pad)
    pooled = _plain(kind)(w, y, x, **how)
    if count_pad and np.greater(margins, pads).any():  # that padding must not count
        correction = math.prod(window.kernel) / ops.divisors(window, (size[0], size[1]), True)
        return w.node("Mul", pooled, w.constant(correction, y.dtype))
    return pooled


def _one_hot(w: Writer, y: Value, labels: Value, depth: int) -> str:
    column = w.node("Unsqueeze", w.cast(labels, INT64), w.integers([-1]))
    return w.cast(w.node("Equal", column, w.integers(range(depth))), y.dtype)


def _cross_entropy(w: Writer, y: Value, logits: Value, labels: Value, smoothing: float) -> str:
    logs = _plain("LogSoftmax")(w, y, logits, axis=1)
    loss = w.node("NegativeLogLikelihoodLoss", logs, w.cast(labels, INT64), reduction="none")
    if not smoothing:
        return loss
    mean = w.node("ReduceMean", logs, w.integers([1]), keepdims=0)
    kept = w.node("Mul", loss, w.constant(1 - smoothing, y.dtype))
    return w.node("Sub", kept, w.node("Mul", mean, w.constant(smoothing, y.dtype)))


# fmt: off
MAPPINGS: dict[Op, Mapping] = {
    ops.add: _add, ops.subtract: _plain("Sub"), ops.multiply: _plain("Mul"),
    ops.divide: _plain("Div"), ops.floor_divide: _floor_divide, ops.remainder: _remainder,
    ops.power: _plain("Pow"), ops.negative: _plain("Neg"), ops.absolute: _plain("Abs"),
    ops.sign: _plain("Sign"), ops.sqrt: _plain("Sqrt"), ops.exp: _plain("Exp"),
    ops.log: _plain("Log"), ops.sin: _plain("Sin"), ops.cos: _plain("Cos"), ops.erf: _plain("Erf"),
    ops.maximum: _plain("Max"), ops.minimum: _plain("Min"), ops.where: _where,
    ops.relu: _plain("Relu"), ops.sigmoid: _plain("Sigmoid"), ops.tanh: _plain("Tanh"),
    ops.softplus: _plain("Softplus"), ops.softmax: _plain("Softmax"),
    ops.log_softmax: _plain("LogSoftmax"), ops.concat: _plain("Concat"),
    ops.floor: _rounding(_plain("Floor")), ops.ceil: _rounding(_plain("Ceil")),
    ops.round_away: _rounding(_formula(_round)),
    ops.clip: _formula(lambda node, _, x, low, high: node("Min", node("Max", x, low), high)),
    ops.square: _formula(lambda node, number, x: node("Mul", x, x)),
    ops.expm1: _formula(lambda node, number, x: node("Sub", node("Exp", x), number(1))),
    ops.log1p: _formula(lambda node, number, x: node("Log", node("Add", x, number(1)))),
    ops.normalize: _formula(
        lambda node, number, x, mean, inverse, gamma, beta:
        node("Add", node("Mul", node("Sub", x, mean), node("Mul", inverse, gamma)), beta)
    ),
    ops.equal: _comparison("Equal"), ops.not_equal: _comparison("Equal", negated=True),
    ops.less: _comparison("Less"), ops.less_equal: _comparison("LessOrEqual"),
    ops.greater: _comparison("Greater"), ops.greater_equal: _comparison("GreaterOrEqual"),
    ops.reduce_sum: _reduction("ReduceSum"), ops.reduce_mean: _reduction("ReduceMean"),
    ops.reduce_max: _reduction("ReduceMax"), ops.reduce_min: _reduction("ReduceMin"),
    ops.reduce_norm: _reduction("ReduceL2"), ops.moments: _moments,
    ops.argmax: _position("ArgMax"), ops.argmin: _position("ArgMin"),
    ops.reshape: lambda w, y, x, shape: w.reshape(x, y),
    ops.transpose: lambda w, y, x, axes: w.node("Transpose", x, perm=axes),
    ops.broadcast_to: lambda w, y, x, shape: w.node("Expand", x, w.integers(y.shape)),
    ops.index: _index, ops.one_hot: _one_hot, ops.cross_entropy: _cross_entropy,
    ops.matmul: _matmul, ops.conv: _conv, ops.conv_dx: _conv_dx,
    ops.max_pool: partial(_pool, "MaxPool"), ops.avg_pool: partial(_pool, "AveragePool"),
    **dict.fromkeys(
        (ops.copy, ops.stop_gradient, ops.cast, ops.as_index, ops.refuse),
        lambda w, y, x, *_, **__: w.cast(x, y.dtype),
    ),
}
# fmt: on
