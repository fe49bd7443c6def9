"""What all the pictures share."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynet.core import extras

type Figure = Any  # matplotlib's, which is not imported until it is needed
type Axes = Any


def new_figure(width: float, height: float, layout: str | None = "constrained") -> Figure:
    """A figure that pyplot does not know of, so that no window opens and nothing piles up."""
    module = extras.require("matplotlib.figure", "tinynet.explain")
    figure = module.Figure((width, height), layout=layout)
    figure._repr_png_ = lambda: png(figure)  # for notebooks
    return figure


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()


def bare(axes: Axes, title: str = "") -> Axes:
    """Axes with no ticks. Titles hold users' names, in which a $ is just a $."""
    axes.set_axis_off()
    axes.set_title(title, fontsize=9, parse_math=False)
    return axes


def show(axes: Axes, image: np.ndarray) -> None:
    """Draw (channels, height, width). Three are colours, and any other number is averaged."""
    values = (image.transpose(1, 2, 0) if len(image) == 3 else image.mean(0)).astype(float)
    stretched = (values - values.min()) / (np.ptp(values) or 1)
    axes.imshow(values / 255 if image.dtype == np.uint8 and len(image) == 3 else stretched, "gray")


def class_names(names: Sequence[str], count: int) -> list[str]:
    """A name for each of `count` classes. Long ones are cut, to leave room for the picture."""
    if 0 < len(names) < count:
        raise ValueError(f"there are {count} classes, but only {len(names)} names")
    words = list(map(str, names)) or [f"class {index}" for index in range(count)]
    return [word if len(word) <= 24 else word[:23] + "\N{HORIZONTAL ELLIPSIS}" for word in words]
