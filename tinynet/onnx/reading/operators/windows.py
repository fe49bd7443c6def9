"""Convolution, pooling and resizing."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Literal

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.core.window import Window
from tinynet.onnx.reading.operators.arrays import pad, resampled, shaped
from tinynet.onnx.reading.operators.table import Ints, Known, operator
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import axis_of

# Not `type` statements, whose values the table would have to unwrap.
AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
KEPT = 1024  # windows and maps, so that a call does not make them anew


@lru_cache(KEPT)
def _window(
    size: Shape,
    kernel: Shape,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    auto_pad: AutoPad,
    ceil_mode: int = 0,
) -> Window:
    """ONNX lists the padding before each axis, and then the padding after each."""
    if auto_pad == "NOTSET":
        ends = tuple(zip(pads, pads[len(kernel) :]))
        return Window.of(kernel, strides or 1, ends or 0, dilations or 1, bool(ceil_mode))
    window = Window.of(kernel, strides or 1, 0 if auto_pad == "VALID" else "same", dilations or 1)
    if auto_pad == "SAME_LOWER":
        return replace(
            window, padding=tuple((after, before) for before, after in window.pads(size))
        )
    return window


@operator("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape = (),
    group: int = 1,
    kernel_shape: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    kernel = kernel_shape or weight.shape[2:]
    window = _window(x.shape[2:], kernel, strides, dilations, pads, auto_pad)
    return ops.conv(x, weight, *([] if bias is None else [bias]), window=window, groups=group)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape = (),
    group: int = 1,
    kernel_shape: Shape = (),
    output_padding: Shape = (),
    output_shape: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    size, kernel = x.shape[2:], kernel_shape or weight.shape[2:]
    extra = output_padding or (0,) * len(size)
    window = _window(size, kernel, strides, dilations, pads, "NOTSET")
    wanted = window.input(size, extra)
    if output_shape or auto_pad.startswith("SAME"):
        whole = replace(window, padding=((0, 0),) * len(size)).input(size, extra)
        wanted = output_shape[-len(size) :] or tuple(n * s for n, s in zip(size, window.strides))
        totals = [max(n - m, 0) for n, m in zip(whole, wanted)]
        ends = [
            (n // 2, n - n // 2) if auto_pad == "SAME_UPPER" else (n - n // 2, n // 2)
            for n in totals
        ]
        window = replace(window, padding=tuple(ends))
    # Cells at the end come first from less cropping. Beyond those and a stride, they are zeros.
    more = [m - n for n, m in zip(window.input(size), wanted)]
    ends = [(before, max(after - n, 0)) for (before, after), n in zip(window.pads(size), more)]
    window = replace(window, padding=tuple(ends))
    made = tuple(map(min, wanted, window.input(size, [s - 1 for s in window.strides])))
    y = ops.conv_dx(x, weight, size=made, window=window, groups=group)
    y = pad(y, [0] * (y.ndim + 2) + [m - n for n, m in zip(made, wanted)])
    return y if bias is None else y + shaped(bias, bias.size, *[1] * len(size))


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Shape,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Shape = (),
    pads: Shape = (),
    storage_order: int = 0,  # of the second output, which is refused
    strides: Shape = (),
) -> Tensor:
    window = _window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return ops.max_pool(x, window=window)


# ONNX Runtime and ONNX's own test case disagree about that combination.
@operator("AveragePool", not_together=("ceil_mode", "count_include_pad", "dilations"))
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Shape,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    window = _window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return ops.avg_pool(x, window=window, count_pad=bool(count_include_pad))


operator("GlobalMaxPool")(lambda x: max_pool(x, kernel_shape=x.shape[2:]))
operator("GlobalAveragePool")(lambda x: average_pool(x, kernel_shape=x.shape[2:]))


@lru_cache(KEPT)
def _interpolation(
    n: int, m: int, scale: Fraction, mode: str, coordinates: Coordinates, rounding: Rounding
) -> ops.Interpolation:
    step = float(1 / scale)
    centred = (step - 1) / 2
    step, offset = {
        "half_pixel": (step, centred),
        "half_pixel_symmetric": (step, centred + (n - m * step) / 2),
        "pytorch_half_pixel": (step, centred if m > 1 else 0.0),
        "tf_half_pixel_for_nn": (step, step / 2),
        "align_corners": ((n - 1) / max(m - 1, 1), 0.0),
        "asymmetric": (step, 0.0),
    }[coordinates]
    if mode != "nearest":
        return ops.Interpolation(n, m, "cubic" if mode == "cubic" else "linear", step, offset)
    offset += {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    down = rounding in ("floor", "round_prefer_ceil")
    return ops.Interpolation(n, m, "floor" if down else "ceil", step, offset)


def _meant(scale: float) -> Fraction:
    """The simple fraction that a float32 stands for, if any, so that 9 cells by 1/3 make 3."""
    simple = Fraction(scale).limit_denominator(1000)
    return simple if math.isclose(simple, scale, rel_tol=1e-7) else Fraction(scale)


@operator("Resize")
def resize(
    x: Tensor,
    roi: Known[list[float] | None] = None,  # only a mode that is refused reads this
    scales: Known[list[float] | None] = None,
    sizes: Known[Ints | None] = None,
    *,
    antialias: Literal[0] = 0,
    axes: Shape = (),
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: Annotated[float, -0.75] = -0.75,
    exclude_outside: Literal[0] = 0,
    extrapolation_value: float = 0,  # and this
    keep_aspect_ratio_policy: Literal["stretch"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
    opset: int,
) -> Tensor:
    if opset < 11:  # when the scales came second
        return upsample(x, roi or [], mode=mode)
    chosen = [axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    factors = [Fraction(m, x.shape[axis]) for axis, m in zip(chosen, sizes or ())]
    factors = factors or [_meant(scale) for scale in scales or ()]
    if len(factors) != len(chosen):
        raise ShapeError(f"cannot resize shape {x.shape} with scales {scales} and sizes {sizes}")
    how = mode, coordinate_transformation_mode, nearest_mode
    maps: dict[int, ops.AxisMap] = {
        axis: _interpolation(x.shape[axis], math.floor(x.shape[axis] * factor), factor, *how)
        for axis, factor in zip(chosen, factors)
        if factor != 1
    }
    return resampled(x, maps).astype(x.dtype, copy=False)


@operator("Upsample")
def upsample(
    x: Tensor,
    scales: Known[list[float]],
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
) -> Tensor:
    return resize(
        x,
        scales=scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor" if min(scales) >= 1 else "ceil",
        opset=11,
    )
