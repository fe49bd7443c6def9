"""The mappings of convolution, pooling and resampling, over any number of spatial axes."""

import math
from collections.abc import Sequence

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Value
from tinynet.core.op import INT64, Shape
from tinynet.core.ops.resample import AxisMap, Interpolation
from tinynet.core.window import Pair, Window
from tinynet.onnx.writing.writer import Writer


def _placement(window: Window, pads: Sequence[Pair]) -> dict[str, Sequence[int]]:
    before, after = zip(*pads)
    how = {"kernel_shape": window.kernel, "strides": window.strides, "pads": before + after}
    return how | ({"dilations": window.dilation} if max(window.dilation) > 1 else {})


def _size(x: Value) -> Shape:
    if not all(type(n) is int for n in x.shape[2:]):
        raise ValueError("the height or width of an image depends on the batch size")
    return x.shape[2:]


def conv(w: Writer, y: Value, x: Value, *weights: Value, window: Window, groups: int) -> str:
    how = _placement(window, window.pads(_size(x)))
    return w.typed("Conv", y, x, *weights, group=groups, **how)


def conv_dx(w: Writer, y: Value, *inputs: Value, size: Shape, window: Window, groups: int) -> str:
    how = _placement(window, window.margins(size))
    how["output_padding"] = [  # the last cells, which no window reaches
        max(n - 1 - int(window.cells(size, axis).max()), 0) for axis, n in enumerate(size)
    ]
    return w.typed("ConvTranspose", y, *inputs, group=groups, **how)


def _pool(kind: str, w: Writer, y: Value, x: Value, window: Window, **how: int) -> str:
    size = _size(x)
    if window.kernel == size and not np.any(window.pads(size)):
        return w.typed(f"Global{kind}", y, x)
    # ceil_mode becomes padding, since runtimes and ONNX's own shape rule disagree about it.
    pads = np.maximum(window.pads(size), window.margins(size)).tolist()
    return w.typed(kind, y, x, **_placement(window, pads), **how)


def max_pool(w: Writer, y: Value, x: Value, window: Window) -> str:
    return _pool("MaxPool", w, y, x, window)


def avg_pool(w: Writer, y: Value, x: Value, window: Window, count_pad: bool) -> str:
    size = _size(x)
    # AveragePool has no dilation in this opset, and would count the padding that ceil_mode adds.
    overhangs = np.greater(window.margins(size), window.pads(size)).any()
    if max(window.dilation) > 1 or (count_pad and overhangs):
        return resample(w, y, x, ops.averaging_maps(window, size, count_pad))
    return _pool("AveragePool", w, y, x, window, count_include_pad=int(count_pad))


def resample(w: Writer, y: Value, x: Value, maps: tuple[AxisMap, ...]) -> str:
    """One Resize where that is the same thing, as runtimes have fast code for it."""
    result = w.cast(x, y.dtype)
    resizings = {_resizing(axis_map) for axis_map in maps}
    if len(resizings) == 1 and (resizing := resizings.pop()):
        mode, coordinates = resizing
        if mode != "cubic" or len(maps) == 2:  # ONNX Runtime's cubic is 2-D alone
            return w.node(
                "Resize",
                result,
                "",
                "",
                w.integers(y.shape),
                mode=mode,
                coordinate_transformation_mode=coordinates,
                nearest_mode="floor",
            )
    for axis, axis_map in enumerate(maps, 2):
        result = _along(w, result, axis_map, axis, y)
    return result


def _resizing(axis_map: AxisMap) -> tuple[str, str] | None:
    """Resize's `mode` and `coordinate_transformation_mode`, if some give this map."""
    n, m = axis_map.inputs, axis_map.outputs
    if axis_map.copies and m % n == 0 and (axis_map.sources == np.arange(m) // (m // n)).all():
        return "nearest", "asymmetric"
    if isinstance(axis_map, Interpolation) and axis_map.mode in ("linear", "cubic") and m > 1:
        lines = {"half_pixel": (n / m, (n / m - 1) / 2), "align_corners": ((n - 1) / (m - 1), 0)}
        for name, (step, offset) in lines.items():
            if math.isclose(axis_map.step, step) and math.isclose(axis_map.offset, offset):
                return axis_map.mode, name
    return None


def _along(w: Writer, x: str, axis_map: AxisMap, axis: int, y: Value) -> str:
    """Gather each output's sources, weigh them and add them up."""
    if axis_map.copies:
        return w.node("Gather", x, w.constant(axis_map.sources, INT64), axis=axis)
    counts = np.diff(axis_map.starts)[:, None]
    real = np.arange(counts.max()) < counts
    terms = np.where(real, axis_map.starts[:-1, None] + np.arange(counts.max()), -1)
    weights = (axis_map.weights[terms] * real).reshape(*real.shape, *[1] * len(y.shape[axis + 1 :]))
    gathered = w.node("Gather", x, w.constant(axis_map.sources[terms], INT64), axis=axis)
    weighed = w.node("Where", w.constant(weights != 0), gathered, w.constant(0, y.dtype))
    weighed = w.node("Mul", weighed, w.constant(weights, y.dtype))
    return w.node("ReduceSum", weighed, w.integers([axis + 1]), keepdims=0)
