"""A layer's window at work: the numbers in its cells, and how often it sees each pixel."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinynet import autograd, formats
from tinynet.core import geometry, ops
from tinynet.core.window import Pair, Sizes, Window, whole_numbers
from tinynet.explain.canvas import Figure, bare, new_figure, png
from tinynet.gluon import Block, nn
from tinynet.tensor import Tensor

MOST_CELLS, MOST_CHANNELS, MOST_FRAMES = 20, 4, 100  # beyond these nobody could read the picture
INCHES = 0.42  # per cell
PLAIN, PADDING, UNREAD, WEIGHT = "white", "#e4e4e4", "#f6c9c4", "#fde9b8"
LIT = {PLAIN: "#9fd0f5", PADDING: "#b7c8d6"}


def _window_of(layer: Any) -> Window:
    slides = isinstance(layer, nn.Conv2D | nn.MaxPool2D | nn.AvgPool2D)
    if not slides or isinstance(layer, nn.Conv2DTranspose) or layer.axes != 2:
        raise TypeError(f"expected a Conv2D, MaxPool2D or AvgPool2D, got {type(layer).__name__}")
    return layer.window


def _title(layer: Any) -> str:
    return f"{type(layer).__name__}({layer.window.describe()})"


def _number(value: Any) -> str:
    return f"{value + 0:.0f}" if 10 <= abs(value) < 1e4 else f"{round(float(value), 2) + 0:.2g}"


def window_counts(window: Window, size: Pair) -> np.ndarray:
    """How many windows read each pixel."""
    reads = [geometry.window_links(window, size, axis).inputs for axis in (0, 1)]
    return np.outer(*[np.bincount(cells, minlength=n) for cells, n in zip(reads, size)])


class Scene:
    """The padded input, the kernel and the output side by side, measured in cells."""

    def __init__(self, layer: Any, x: ArrayLike, channel: int) -> None:
        self.layer, self.window = layer, _window_of(layer)
        self._compute(Tensor(x), channel)
        count, rows, columns = self.padded.shape
        kernel_width = 0 if self.kernel is None else self.window.kernel[1] + 1
        self.height = max(count * (rows + 0.5) - 0.5, len(self.output))
        width = columns + 1 + kernel_width + self.output.shape[1]
        full_width, full_height = max(width + 1, 14), self.height + 4
        self.figure = new_figure(full_width * INCHES, full_height * INCHES, None)
        self.axes = bare(self.figure.add_axes((0, 0, 1, 1)))
        self.axes.set(xlim=((width - full_width) / 2, (width + full_width) / 2))
        self.axes.set(ylim=(self.height + 2.2, -1.8))

        self.inputs = self._grids("input", self.padded, 0, self.colours)
        if self.kernel is not None:
            self._text(columns + 0.5, self.height / 2, "\N{ASTERISK OPERATOR}", 14)
            self._grids("kernel", self.kernel, columns + 1, WEIGHT)
        self._text(columns + kernel_width + 0.5, self.height / 2, "\N{RIGHTWARDS ARROW}", 14)
        self.outputs = self._grids("output", self.output[None], columns + kernel_width + 1, PLAIN)
        self._text(width / 2, -1.3, _title(layer), 9)
        self.caption = self._text(width / 2, self.height + 0.7, "", 10)
        sums = dict.fromkeys(geometry.arithmetic(self.window, self.size, a) for a in (0, 1))
        self._text(width / 2, self.height + 1.6, "size: " + "  by  ".join(sums), 9)

    def _compute(self, x: Tensor, channel: int) -> None:
        layer, window = self.layer, self.window
        if not 2 <= x.ndim <= 4 or (x.ndim == 4 and len(x) != 1):
            raise ValueError(f"expected one image, with or without channels, got shape {x.shape}")
        x = x.reshape((1,) * (4 - x.ndim) + x.shape)
        self.size = size = x.shape[2], x.shape[3]
        pads = np.maximum(window.pads(size), window.margins(size))
        if max(sides := pads.sum(1) + size) > MOST_CELLS:
            raise ValueError(
                f"the padded input is {sides[0]}x{sides[1]}, but only {MOST_CELLS} cells a side "
                "can be drawn. Crop it, as in x[..., :8, :8]"
            )
        with autograd.pause():
            outputs = layer(x).asnumpy()[0]
        if not 0 <= channel < len(outputs):
            raise IndexError(f"channel must be from 0 to {len(outputs) - 1}, got {channel}")
        self.output, self.kernel, self.bias = outputs[channel], None, 0.0
        first, count = channel, 1
        if isinstance(layer, nn.Conv2D):
            self.kernel = kernel = layer.weight.data().asnumpy()[channel]
            self.bias = layer.bias.data().asnumpy()[channel] if layer.bias else 0.0
            first, count = channel // (len(outputs) // layer.groups) * len(kernel), len(kernel)
        if count > MOST_CHANNELS:
            raise ValueError(f"only {MOST_CHANNELS} input channels can be drawn, not {count}")
        self.padded = np.pad(x.asnumpy()[0, first : first + count], [(0, 0), *pads])
        self.inside = np.pad(np.ones(size, bool), pads)
        unread = np.pad(window_counts(window, size) == 0, pads)
        self.colours = np.where(unread, UNREAD, np.where(self.inside, PLAIN, PADDING))
        self.cells = [window.cells(size, axis) + pads[axis, 0] for axis in (0, 1)]

    def _text(self, x: float, y: float, text: str, size: float) -> Any:
        return self.axes.text(x, y, text, ha="center", va="center_baseline", fontsize=size)

    def _grids(self, name: str, values: np.ndarray, left: float, colours: Any) -> dict[Any, Any]:
        """Draw a grid per channel, one under another. Returns each cell's square and text."""
        from matplotlib.patches import Rectangle

        count, rows, columns = values.shape
        colours = np.broadcast_to(colours, (rows, columns))
        pitch, drawn = self.padded.shape[1] + 0.5, {}
        size = 10 if all(len(_number(value)) < 4 for value in values.flat) else 7
        top = (self.height - (count - 1) * pitch - rows) / 2
        self._text(left + columns / 2, top - 0.4, name, 9)
        for c, i, j in np.ndindex(values.shape):
            colour, x, y = colours[i, j], left + j, top + c * pitch + i
            square = self.axes.add_patch(Rectangle((x, y), 1, 1, fc=colour, ec="#555555", lw=0.7))
            blank = colour == PADDING and self.kernel is None  # pooling has no zeros to show
            text = "" if blank else _number(values[c, i, j])
            drawn[c, i, j] = square, self._text(x + 0.5, y + 0.5, text, size)
        return drawn

    def move(self, row: int, column: int, hide_later: bool = False) -> None:
        """Light up one window and the output cell that it makes."""
        rows, columns = self.cells[0][row], self.cells[1][column]
        for (_, i, j), (square, _) in self.inputs.items():
            colour = self.colours[i, j]
            square.set_facecolor(LIT[colour] if i in rows and j in columns else colour)
        for (_, i, j), (square, text) in self.outputs.items():
            square.set_facecolor(LIT[PLAIN] if (i, j) == (row, column) else PLAIN)
            text.set_visible(not hide_later or (i, j) <= (row, column))
        self.caption.set_text(f"{self._sum(row, column)} = {self.output[row, column] + 0:.4g}")

    def _sum(self, row: int, column: int) -> str:
        rows, columns = np.ix_(self.cells[0][row], self.cells[1][column])
        values, layer = self.padded[:, rows, columns], self.layer
        if self.kernel is not None:
            pairs = zip(values.flat, self.kernel.flat)
            terms = [f"{_number(x)}\N{MIDDLE DOT}{_number(w)}" for x, w in pairs]
            text = _joined([*terms, _number(self.bias)] if self.bias else terms, " + ")
            return f"{layer.activation}({text})" if layer.activation else text
        terms = list(map(_number, values[0][self.inside[rows, columns]]))
        if isinstance(layer, nn.MaxPool2D):
            return f"max({_joined(terms, ', ')})"
        divisor = ops.divisors(self.window, self.size, layer.count_include_pad)[row, column]
        return f"({_joined(terms, ' + ')}) / {divisor:g}"


def _joined(terms: list[str], sign: str) -> str:
    return sign.join(terms if len(sign.join(terms)) < 64 else [*terms[:3], "...", terms[-1]])


def sliding_window(layer: Block, x: ArrayLike, at: Pair = (0, 0), channel: int = 0) -> Figure:
    """The window of a Conv2D or a pooling layer that makes cell `at` of output `channel`.

    `x` is one image, of up to 20 cells a side with its padding, and up to 4 input channels.
    Padding is grey, and pixels that no window reads are red.
    """
    scene = Scene(layer, x, channel)
    row, column = whole_numbers("at", at, 2, least=0)
    if row >= scene.output.shape[0] or column >= scene.output.shape[1]:
        raise IndexError(f"at={at} is outside the output, whose shape is {scene.output.shape}")
    scene.move(row, column)
    return scene.figure


class Gif(bytes):
    """The bytes of a GIF, which a notebook plays."""

    def __repr__(self) -> str:
        return f"<GIF of {len(self):,} bytes>"

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self).decode()}">'


def animate_window(
    layer: Block,
    x: ArrayLike,
    path: formats.PathLike | None = None,
    channel: int = 0,
    seconds: float = 0.8,
) -> Gif:
    """`sliding_window` at each of up to 100 positions for `seconds`, as the bytes of a GIF.

    A notebook plays it. With a `path`, it is also written there.
    """
    from PIL import Image

    scene, frames, file = Scene(layer, x, channel), [], io.BytesIO()
    if scene.output.size > MOST_FRAMES:
        raise ValueError(f"{scene.output.size} positions are over {MOST_FRAMES}. Crop the input")
    for row, column in np.ndindex(scene.output.shape):
        scene.move(row, column, hide_later=True)
        frames.append(Image.open(io.BytesIO(png(scene.figure))).convert("RGB"))
    palette = frames[-1].quantize(32)
    first, *rest = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 * seconds, loop=0)
    if path is not None:
        with formats.atomic_write(path) as target:
            target.write(file.getvalue())
    return Gif(file.getvalue())


def coverage(layers: Block | Sequence[Block], size: Sizes) -> Figure:
    """How many windows see each pixel of an image of this size, for a layer or a list of them."""
    layers = layers if isinstance(layers, Sequence) else [layers]
    height, width = whole_numbers("size", size, 2)
    maps = [window_counts(_window_of(layer), (height, width)) for layer in layers]
    most = max(counts.max() for counts in maps)
    figure = new_figure(2.7 * len(maps), 3.2, "compressed")
    from matplotlib import colormaps

    colours = colormaps["Blues"].with_extremes(under=UNREAD)
    for axes, layer, counts in zip(figure.subplots(1, len(maps), squeeze=False)[0], layers, maps):
        bare(axes, _window_of(layer).describe().replace("), p", ")\np"))
        picture = axes.imshow(counts, colours, vmin=0.01, vmax=max(most, 1))
        for i, j in np.ndindex(counts.shape) if max(counts.shape) <= 14 else ():
            ink = "white" if counts[i, j] > 0.6 * most else "black"
            axes.text(j, i, counts[i, j], ha="center", va="center", color=ink, fontsize=9)
    if max(height, width) > 14:
        figure.colorbar(picture, ax=figure.axes, label="windows", shrink=0.8)
    return figure
