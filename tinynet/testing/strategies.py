"""Hypothesis strategies for tensors, convolution and pooling cases, and small nets.

Every case is built valid, never filtered. Values come from a drawn seed, so a failure shrinks in
its shapes and settings, and the printed case is all that is needed to repeat it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from tinynet.core import rng
from tinynet.core.op import Shape
from tinynet.core.window import Window
from tinynet.gluon import nn
from tinynet.tensor import Tensor

Bound = int | tuple[int, int] | st.SearchStrategy[int]  # exactly this, a range, or a strategy
Layer = tuple[str, dict[str, Any]]  # the name of a class in `nn`, or "Residual", and its options

LAYOUTS = ("c", "fortran", "channels-last", "reversed", "strided", "read-only", "big-endian")
TENSOR_LAYOUTS = LAYOUTS[:3]  # the rest exist only as NumPy inputs, which tinynet copies
KINDS = ("conv", "pool", "transposed", "batchnorm", "activation", "residual")
SEEDS = st.integers(0, 2**16)
ACTIVATIONS = st.sampled_from(["relu", "sigmoid", "tanh"])


def _within(bound: Bound) -> st.SearchStrategy[int]:
    if isinstance(bound, tuple):
        return st.integers(*bound)
    return st.just(bound) if isinstance(bound, int) else bound


def in_layout(array: np.ndarray, layout: str) -> np.ndarray:
    """A copy with the same values, arranged in memory in one of the LAYOUTS."""
    if layout not in LAYOUTS:
        raise ValueError(f"the layout must be one of {', '.join(LAYOUTS)}, got {layout!r}")
    if layout == "channels-last" and array.ndim > 2:
        return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)
    if layout == "reversed" and array.ndim:
        return np.flip(np.flip(array).copy())
    if layout == "strided" and array.ndim:
        return array.repeat(2, -1)[..., ::2]
    dtype = array.dtype.newbyteorder(">" if layout == "big-endian" else "=")
    copy = array.astype(dtype, order="F" if layout == "fortran" else "C")
    copy.flags.writeable = layout != "read-only"
    return copy


def shapes(axes: Bound = (1, 4), size: Bound = (1, 4)) -> st.SearchStrategy[Shape]:
    """Tuples of `axes` sizes. Each bound is an int, a (low, high) pair or a strategy."""
    return _within(axes).flatmap(lambda count: st.tuples(*[_within(size)] * count))


@st.composite
def arrays(
    draw: st.DrawFn,
    shape: Shape | st.SearchStrategy[Shape] | None = None,
    dtype: DTypeLike = "float32",
    low: float = -2,
    high: float = 2,
    whole: bool = False,
    layouts: Sequence[str] = LAYOUTS,
) -> np.ndarray:
    """NumPy arrays of values from `low` to `high`. `whole` rounds them, giving ties and zeros."""
    sizes = shape if isinstance(shape, tuple) else draw(shapes() if shape is None else shape)
    values = np.random.default_rng(draw(SEEDS)).uniform(low, high, sizes)
    values = np.asarray(values.round() if whole else values, dtype)
    return in_layout(values, draw(st.sampled_from(layouts)))


def tensors(
    shape: Any = None, dtype: DTypeLike = "float32", **values: Any
) -> st.SearchStrategy[Tensor]:
    """What `arrays` gives, as Tensors in each memory order that a Tensor can have."""
    return arrays(shape, dtype, layouts=TENSOR_LAYOUTS, **values).map(Tensor.wrap)


class Residual(nn.Block):
    """relu(body(x) + shortcut(x)). An empty shortcut is the identity."""

    def __init__(self, body: Sequence[Layer], shortcut: Sequence[Layer]) -> None:
        super().__init__()
        self.body, self.shortcut = _sequence(body), _sequence(shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def _sequence(layers: Sequence[Layer]) -> nn.Sequential:
    net = nn.Sequential()
    for kind, options in layers:
        net.add((Residual if kind == "Residual" else getattr(nn, kind))(**options))
    return net


@dataclass(frozen=True)
class Case:
    """Layers, and an input that fits them. Each `build()` or `input()` makes an equal, new one."""

    layers: tuple[Layer, ...]
    shape: Shape
    layout: str = "c"
    seed: int = 0

    def build(self, dtype: DTypeLike = "float32", hybridize: bool = False) -> nn.Sequential:
        """A Sequential whose parameters, biases and running statistics included, are all random."""
        net, source = _sequence(self.layers), np.random.default_rng([self.seed, 1])
        with rng.using(source):
            net.initialize()
            if any(param._pending for param in net.collect_params().values()):
                net(self.input())  # settles the shapes
        for param in net.collect_params().values():
            shape = param.shape
            values = source.normal(size=shape) / math.sqrt(max(math.prod(shape[1:]), 2))
            positive = param.name.endswith(("gamma", "running_var"))
            param.set_data(0.5 + np.abs(values) if positive else values)
        net.cast(dtype)
        net.hybridize(hybridize)
        return net

    def input(self, dtype: DTypeLike = "float32") -> Tensor:
        """Normal numbers of the case's shape, in its memory layout."""
        values = np.random.default_rng(self.seed).normal(size=self.shape).astype(dtype)
        return Tensor.wrap(in_layout(values, self.layout))


def _axis(draw: st.DrawFn, n: int, pooling: bool) -> tuple[int, int, int, int]:
    """A size, stride, padding and dilation that fit `n` cells."""
    dilation = 1 if pooling else draw(st.sampled_from([1, 1, 2, 3]))
    size = draw(st.integers(1, min(4 if pooling else 5, (n + 3) // dilation + 1)))
    least = max(-((n - dilation * (size - 1) - 1) // 2), 0)
    padding = draw(st.integers(least, size - 1 if pooling else 3))
    return size, draw(st.integers(1, 3)), padding, dilation


def _window(draw: st.DrawFn, size: Shape, pooling: bool) -> tuple[Any, ...]:
    kernel, strides, padding, dilation = zip(*[_axis(draw, n, pooling) for n in size])
    return kernel, strides, draw(st.sampled_from([padding] * 3 + ["same"])), dilation


def _conv(draw: st.DrawFn, shape: Shape, channels: Bound, transposed: bool) -> tuple[Layer, Shape]:
    outputs, size = draw(_within(channels)), shape[2:]
    common = math.gcd(shape[1], outputs)
    kernel, strides, padding, dilation = _window(draw, size, pooling=False)
    options = {
        "channels": outputs,
        "kernel_size": kernel,
        "strides": strides,
        "padding": padding,
        "dilation": dilation,
        "groups": draw(st.sampled_from([g for g in range(1, common + 1) if common % g == 0])),
        "use_bias": draw(st.booleans()),
        "in_channels": shape[1],
    }
    if not transposed:
        size = Window.of(kernel, strides, padding, dilation).output(size)
        return ("Conv2D", options), (shape[0], outputs, *size)
    extra = (0, 0)
    if padding != "same":  # here padding crops the output, and must leave something of it
        whole = Window.of(kernel, strides, 0, dilation).input(size)
        options["padding"] = padding = tuple(min(p, (n - 1) // 2) for p, n in zip(padding, whole))
        options["output_padding"] = extra = draw(
            st.tuples(*[st.integers(0, s - 1) for s in strides])
        )
    size = Window.of(kernel, strides, padding, dilation).input(size, extra)
    return ("Conv2DTranspose", options), (shape[0], outputs, *size)


def _pool(draw: st.DrawFn, shape: Shape, kinds: Sequence[str]) -> tuple[Layer, Shape]:
    kernel, strides, padding, _ = _window(draw, shape[2:], pooling=True)
    kind, ceil_mode = draw(st.sampled_from(kinds)), draw(st.booleans())
    options = {"pool_size": kernel, "strides": strides, "padding": padding, "ceil_mode": ceil_mode}
    if kind == "avg":
        options["count_include_pad"] = draw(st.booleans())
    size = Window.of(kernel, strides, padding, ceil_mode=ceil_mode).output(shape[2:])
    return (f"{kind.title()}Pool2D", options), (*shape[:2], *size)


def _residual(draw: st.DrawFn, shape: Shape, channels: Bound, norm: bool) -> tuple[Layer, Shape]:
    outputs, stride = draw(st.just(shape[1]) | _within(channels)), draw(st.integers(1, 2))
    entry = {"channels": outputs, "strides": stride, "in_channels": shape[1]}
    body: list[Layer] = [("Conv2D", {**entry, "kernel_size": 3, "padding": 1})]
    if norm and draw(st.booleans()):
        body.append(("BatchNorm", {"in_channels": outputs}))
    if draw(st.booleans()):
        inner = {"channels": outputs, "kernel_size": 3, "padding": 1, "in_channels": outputs}
        body += [("Activation", {"activation": "relu"}), ("Conv2D", inner)]
    after = (shape[0], outputs, *[-(-n // stride) for n in shape[2:]])
    shortcut = [] if after == shape else [("Conv2D", {**entry, "kernel_size": 1})]
    return ("Residual", {"body": body, "shortcut": shortcut}), after


def _images(draw: st.DrawFn, batch: Bound, channels: Bound, size: Bound) -> Shape:
    return tuple(draw(_within(bound)) for bound in (batch, channels, size, size))


def _case(draw: st.DrawFn, layers: Sequence[Layer], shape: Shape) -> Case:
    return Case(tuple(layers), shape, draw(st.sampled_from(TENSOR_LAYOUTS)), draw(SEEDS))


@st.composite
def conv_cases(
    draw: st.DrawFn,
    batch: Bound = (1, 3),
    channels: Bound = (1, 4),
    size: Bound = (1, 8),
    transposed: bool = False,
) -> Case:
    """One Conv2D, or Conv2DTranspose, with any kernel, strides, padding, dilation and groups."""
    shape = _images(draw, batch, channels, size)
    return _case(draw, [_conv(draw, shape, channels, transposed)[0]], shape)


@st.composite
def pool_cases(
    draw: st.DrawFn,
    batch: Bound = (1, 3),
    channels: Bound = (1, 3),
    size: Bound = (1, 8),
    kinds: Sequence[str] = ("max", "avg"),
) -> Case:
    """One MaxPool2D or AvgPool2D, with any size, strides, padding, ceil_mode and divisor."""
    shape = _images(draw, batch, channels, size)
    return _case(draw, [_pool(draw, shape, kinds)[0]], shape)


@st.composite
def nets(
    draw: st.DrawFn,
    batch: Bound = (1, 3),
    channels: Bound = (1, 4),
    size: Bound = (3, 10),
    depth: Bound = (1, 4),
    kinds: Sequence[str] = KINDS,
    head: bool | None = None,
) -> Case:
    """`depth` layers of the given KINDS (or "dropout"), then perhaps a Dense `head`."""
    if not set(kinds) <= {*KINDS, "dropout"}:
        raise ValueError(f"kinds must be among {', '.join(KINDS)} and dropout, got {kinds!r}")
    first = shape = _images(draw, batch, channels, size)
    layers: list[Layer] = []
    for _ in range(draw(_within(depth))):
        kind = draw(st.sampled_from(kinds))
        if kind in ("conv", "transposed"):
            enlarge = kind == "transposed" and max(shape[2:]) <= max(first[2:])
            layer, shape = _conv(draw, shape, channels, enlarge)
            layer[1]["activation"] = draw(st.none() | ACTIVATIONS)
        elif kind == "pool":
            layer, shape = _pool(draw, shape, ("max", "avg"))
        elif kind == "residual":
            layer, shape = _residual(draw, shape, channels, norm="batchnorm" in kinds)
        elif kind == "batchnorm":
            layer = "BatchNorm", {"in_channels": shape[1]}
        elif kind == "dropout":
            layer = "Dropout", {"rate": 0.25}
        else:
            layer = "Activation", {"activation": draw(ACTIVATIONS)}
        layers.append(layer)
    if draw(st.booleans()) if head is None else head:
        last = draw(st.sampled_from(["Flatten", "GlobalAvgPool2D", "GlobalMaxPool2D"]))
        features = math.prod(shape[1:]) if last == "Flatten" else shape[1]
        layers += [(last, {}), ("Dense", {"units": draw(st.integers(2, 5)), "in_units": features})]
    return _case(draw, layers, first)
