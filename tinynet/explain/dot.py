"""The tape as a drawing: Graphviz's DOT text, and SVG for notebooks."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tinynet.core.tape import Leaf, history
from tinynet.gluon import Block
from tinynet.tensor import Tensor
from tinynet.tensor.backward import starting_points

# DOT reads backslash escapes and, in labels, HTML entities.
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\0": ""})
LEAF = "#9fd0f5"
LETTER, BOX_HEIGHT, ROW_HEIGHT, GAP = 7, 34, 60, 20  # in pixels


class Box(NamedTuple):
    name: str
    shapes: str
    is_leaf: bool
    sources: list[int]


class Drawing(str):
    """DOT text, which a notebook shows as a picture, with no need of Graphviz."""

    boxes: Sequence[Box] = ()

    def _repr_svg_(self) -> str:
        """Each box stands one row above the first that reads it."""
        boxes, rows = self.boxes, [0] * len(self.boxes)
        for i in reversed(range(len(boxes))):
            for source in boxes[i].sources:
                rows[source] = max(rows[source], rows[i] + 1)
        widths = [LETTER * max(len(box.name), len(box.shapes)) + GAP for box in boxes]
        ends, middles = [GAP // 2] * (max(rows) + 1), [0] * len(boxes)
        for i in sorted(range(len(boxes)), key=lambda i: boxes[i].is_leaf):
            middles[i] = ends[rows[i]] + max(widths[i], 7 * GAP) // 2
            ends[rows[i]] = 2 * middles[i] - ends[rows[i]] + GAP
        tops = [GAP // 2 + ROW_HEIGHT * (len(ends) - 1 - row) for row in rows]
        lines, shapes = [], []
        for i, (box, x, y, width) in enumerate(zip(boxes, middles, tops, widths)):
            for source in box.sources:
                x0, y0 = middles[source], tops[source] + BOX_HEIGHT
                bend = x0 + 9 * GAP * (rows[source] > rows[i] + 1)  # round the boxes between
                lines.append(f'<path d="M{x0} {y0}Q{bend} {(y0 + y) // 2} {x} {y}"/>')
            shapes.append(
                f'<rect x="{x - width // 2}" y="{y}" width="{width}" height="{BOX_HEIGHT}" rx="6" '
                f'fill="{LEAF if box.is_leaf else "white"}" stroke="black"/>'
                f'<text x="{x}" y="{y + 14}">{_as_xml(box.name)}</text>'
                f'<text x="{x}" y="{y + 28}">{box.shapes}</text>'
            )
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{max(ends) + 2 * GAP}" '
            f'height="{ROW_HEIGHT * len(ends)}" font-family="monospace" font-size="11" '
            f'text-anchor="middle"><g fill="none" stroke="gray">{"".join(lines)}</g>'
            f"{''.join(shapes)}</svg>"
        )


def _as_xml(text: str) -> str:
    return html.escape("".join(letter if letter.isprintable() else " " for letter in text))


def autograd_graph(y: Tensor, *names: Block | Mapping[str, Tensor]) -> Drawing:
    """What was recorded on the way to `y`, as DOT text. Call it before `backward` frees that.

    A notebook shows it as a picture. `names` label the leaves: a net gives its parameters'
    names, a dict those of its tensors. A planned net is one node; to see its ops, record it inside
    `tinynet.kernels.force("reference")`.

    >>> from tinynet import autograd
    >>> x = Tensor([1, 2], requires_grad=True)
    >>> with autograd.record():
    ...     y = x.exp()
    >>> print(autograd_graph(y, {"x": x}))
    digraph tape {
      node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica, fontsize=11];
      n0 [label="x\\n(2,)", fillcolor="#9fd0f5"];
      n1 [label="exp\\n(2,)"];
      n0 -> n1;
    }
    """
    named: dict[Any, str] = {}
    for source in names:
        tensors: Any = source
        if isinstance(source, Block):
            tensors = {path: param._tensor for path, param in source._params_by_path().items()}
        named |= {x._leaf: name for name, x in tensors.items() if x is not None and x._leaf}
    calls = history(starting_points([y], [None])[0])
    sources = [parent[0] for node in calls for parent in node.parents if parent]
    numbers = {node: i for i, node in enumerate(dict.fromkeys(sources + calls))}
    boxes = []
    for node in numbers:
        node.check()
        shapes = ", ".join(str(output.shape) for output in node.outputs)
        inputs = [numbers[parent[0]] for parent in node.parents if parent]
        boxes.append(Box(str(named.get(node, node.name)), shapes, type(node) is Leaf, inputs))
    drawing = Drawing(_as_dot(boxes))
    drawing.boxes = boxes
    return drawing


def _as_dot(boxes: Sequence[Box]) -> str:
    lines = [
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica, fontsize=11]'
    ]
    for i, box in enumerate(boxes):
        label = f"{box.name}\n{box.shapes}".translate(ESCAPES)
        fill = f', fillcolor="{LEAF}"' if box.is_leaf else ""
        lines += [
            f'n{i} [label="{label}"{fill}]',
            *[f"n{source} -> n{i}" for source in box.sources],
        ]
    return "digraph tape {\n" + "".join(f"  {line};\n" for line in lines) + "}"
