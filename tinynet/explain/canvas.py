"""What all the pictures share."""

import io
from typing import Any

from tinynet.core import extras

Figure = Any  # matplotlib's, which is not imported until it is needed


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


def bare(axes: Any, title: str = "") -> Any:
    """Axes with no ticks. Titles hold users' names, in which a $ is just a $."""
    axes.set_axis_off()
    axes.set_title(title, fontsize=9, parse_math=False)
    return axes
