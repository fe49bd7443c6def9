"""Pictures of what a net does. They are matplotlib Figures: call `savefig`, or let a notebook
show them. matplotlib is imported when the first one is drawn."""

from tinynet.explain.dot import autograd_graph
from tinynet.explain.mistakes import confusion_matrix, worst_mistakes
from tinynet.explain.plots import curves, feature_maps, filters, grad_cam, saliency
from tinynet.explain.windows import animate_window, coverage, sliding_window

__all__ = [
    "animate_window", "autograd_graph", "confusion_matrix", "coverage", "curves", "feature_maps",
    "filters", "grad_cam", "saliency", "sliding_window", "worst_mistakes",
]  # fmt: skip
