import numpy as np
from hypothesis import strategies as st

from op_calls import SHAPES, broadcasting_to, calls, floats, integers, some_axes
from tinynet.core import ops
from tinynet.testing import strategies


@calls("negative", "square", "exp", "expm1", "sin", "cos", "erf", "copy", count=1)
@calls("sigmoid", "tanh", "softplus", "relu", "absolute", count=1)
@calls("sign", "floor", "ceil", "trunc", "round_away", "round_even", count=1)
@calls("arctan", "sinh", "cosh", "arcsinh", count=1)
@calls("tan", "arcsin", "arccos", "arctanh", count=1, low=-0.4, high=0.4)
@calls("sqrt", "cbrt", "log", "log1p", "log2", "log10", count=1, low=1)
@calls("arccosh", count=1, low=2)
@calls("add", "subtract", "multiply", "maximum", "minimum", "sigmoid_dx", "tanh_dx", count=2)
@calls("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "gate", count=2)
@calls("divide", "power", "floor_divide", "remainder", "arctan2", "hypot", count=2, low=1)
@calls("where", "centred_product", "softmax_dx", count=3)
@calls("normalize_dx", count=6)
def pointwise(draw, name, count, low=-2, high=3):
    shape, whole = draw(SHAPES), draw(st.booleans())
    shapes = draw(
        st.permutations([shape] + [broadcasting_to(draw, shape) for _ in range(count - 1)])
    )
    return [draw(floats(each, low=low, high=high, whole=whole)) for each in shapes], {}


@calls("clip")
def clipping(draw, name):
    x = draw(floats(low=-2, high=3, whole=draw(st.booleans())))
    low, high = (
        floats(broadcasting_to(draw, x.shape), low=n, high=n + 1, whole=True) for n in (-1, 1)
    )
    return [x, draw(low), draw(high)], {}


@calls("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_norm", "argmax", "argmin")
def reduction(draw, name):
    x = draw(floats(whole=draw(st.booleans())))
    axes = draw(some_axes(x.shape))[: 1 if name.startswith("arg") else None]
    return [x], {"axes": axes, "keepdims": draw(st.booleans())}


@calls("cumsum", backwards="reverse")
@calls("argsort", backwards="descending")
def along_an_axis(draw, name, backwards):
    x = draw(floats())
    return [x], {"axis": draw(st.integers(0, x.ndim - 1)), backwards: draw(st.booleans())}


@calls("transposed_view")
def reordering(draw, name):
    x = draw(floats())
    return [x], {"axes": tuple(draw(st.permutations(range(x.ndim))))}


@calls("inverse", "determinant")
def invertible(draw, name):
    stack, side = draw(st.sampled_from([(), (2,)])), draw(st.integers(1, 3))
    return [draw(floats((*stack, side, side), low=-1, high=1)) + 4 * np.eye(side)], {}


@calls("concat")
def joining(draw, name):
    shape = draw(SHAPES)
    axis, lengths = draw(st.integers(0, len(shape) - 1)), st.lists(st.integers(0, 3), max_size=2)
    shapes = [(*shape[:axis], n, *shape[axis + 1 :]) for n in [1, *draw(lengths)]]
    return [draw(floats(each)) for each in shapes], {"axis": axis}


@calls("index", "scatter")
def indexing(draw, name):
    x, key, arrays = draw(floats()), [], []
    for n in x.shape:
        cuts = [(None, None, None), (None, None, -1), (n // 2, None, 2)]
        key.append(draw(st.sampled_from([*cuts, ops.ARRAY]) | st.integers(-n, n - 1)))
        arrays += [draw(integers((4,), n))] if key[-1] is ops.ARRAY else []
    key = (None,) * draw(st.integers(0, 1)) + tuple(key)
    if name == "index":
        return [x, *arrays], {"key": key}
    found = draw(floats(ops.index(x, *arrays, key=key).shape))
    return [found, *arrays], {"key": key, "shape": x.shape}


@calls("matmul")
def product(draw, name):
    rows, inner, columns = draw(strategies.shapes(3))
    flips = {"flip_a": draw(st.booleans()), "flip_b": draw(st.booleans())}
    a, b = (draw(st.sampled_from([(), (1,), (2,)])) for _ in "ab")
    a += (inner, rows) if flips["flip_a"] else (rows, inner)
    b += (columns, inner) if flips["flip_b"] else (inner, columns)
    return [draw(floats(shape)) for shape in [a, b] + [(columns,)] * draw(st.booleans())], flips


@calls("cross_entropy", "cross_entropy_dx", "one_hot", "as_index")
def classifying(draw, name):
    rows, classes = draw(strategies.shapes(2))
    logits, labels = draw(floats((rows, classes))), draw(integers((rows,), classes))
    if name == "one_hot":
        return [labels], {"depth": classes}
    if name == "as_index":
        return [labels], {"low": 0, "high": classes, "what": "a label"}
    head = [draw(floats((rows,)))] if name == "cross_entropy_dx" else []
    return [*head, logits, labels], {"smoothing": draw(st.sampled_from([0.0, 0.1]))}


@calls("recur")
def recurring(draw, name):
    steps, batch, units = draw(strategies.shapes(3, size=(1, 3)))
    cell = draw(st.sampled_from(sorted(ops.CELLS)))
    gates, states = ops.CELLS[cell].gates * units, ops.CELLS[cell].states
    shapes = (steps, batch, gates), (gates, units), (gates,), (states, batch, units)
    keep = [draw(integers((steps, batch, 1), 2))] * draw(st.booleans())
    inputs = [draw(floats(shape, low=-1, high=1)) for shape in shapes]
    return inputs + keep, {"cell": cell, "reverse": draw(st.booleans())}


@calls("refuse")
def refusing(draw, name):
    x = draw(floats())
    return [x], {}, lambda x: ops.refuse(x, x > 100, expected="small numbers")


@calls("stop_gradient")
def stopping(draw, name):
    return [draw(floats())], {}
