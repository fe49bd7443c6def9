"""The result of `net.summary(x)`, and how it prints."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from tinynet.core.op import Shape

HEADINGS = "layer", "output", "arithmetic", "params", "mult-adds", "field", "stride", "never read"
NUMBERS = ("params", "mult-adds")


@dataclass
class Row:
    """One call of a layer. The last three fields have an entry per image axis."""

    layer: str
    shape: Shape
    arithmetic: list[str]
    params: int
    multiply_adds: int
    field: tuple[int, ...] | None  # the most input that one cell sees; None if that is unknown
    stride: tuple[Fraction | None, ...]  # how far apart in the input its neighbouring cells lie
    unread: list[list[int]]  # the rows and columns of the layer's own input that it ignores

    def cells(self) -> list[str]:
        field = "?" if self.field is None else "x".join(map(str, self.field))
        stride = " x ".join(map(str, dict.fromkeys(self.stride))) if all(self.stride) else ""
        counts = [f"{n:,}" if n else "" for n in (self.params, self.multiply_adds)]
        text = self.layer, str(self.shape), "\n".join(dict.fromkeys(self.arithmetic))
        return [*text, *counts, field, stride, _positions(self.unread)]


@dataclass
class Summary:
    """Prints as a table, and shows as HTML in a notebook."""

    rows: list[Row]
    params: int
    trainable: int
    unread: list[list[int]]  # the rows and columns of the net's input that it ignores
    note: str = ""

    @property
    def multiply_adds(self) -> int:
        return sum(row.multiply_adds for row in self.rows)

    def _footer(self) -> list[str]:
        totals = f"{self.params:,} parameters ({self.trainable:,} trainable), "
        lines = [totals + f"{self.multiply_adds:,} multiply-adds"]
        if any(self.unread):
            lines.append(f"The output does not depend on input {_positions(self.unread)}")
        return [*lines, self.note] if self.note else lines

    def __repr__(self) -> str:
        table: list[Sequence[str]] = [HEADINGS]
        for row in self.rows:
            cells = row.cells()
            cells[2], *more = cells[2].split("\n")
            table.append(cells)
            table += [[line if h == "arithmetic" else "" for h in HEADINGS] for line in more]
        widths = [max(map(len, column)) for column in zip(*table)]
        table.insert(1, ["-" * width for width in widths])
        sides = [">" if heading in NUMBERS else "<" for heading in HEADINGS]
        layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths))
        return "\n".join([layout.format(*cells).rstrip() for cells in table] + self._footer())

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            sides = ["right" if heading in NUMBERS else "left" for heading in HEADINGS]
            cell = f'<{tag} style="text-align: {{}}; white-space: pre">{{}}</{tag}>'
            return f"<tr>{''.join(map(cell.format, sides, map(html.escape, cells)))}</tr>"

        body = "".join(line("td", row.cells()) for row in self.rows)
        footer = "<br>".join(map(html.escape, self._footer()))
        return f"<table><thead>{line('th', HEADINGS)}</thead>{body}</table><p>{footer}</p>"


def _positions(unread: list[list[int]]) -> str:
    """Words for them, such as "rows 26-27; column 3"."""
    parts = []
    for noun, found in zip(("slice", "row", "column")[-len(unread) :], unread):
        if found:
            starts = sorted(set(found) - {n + 1 for n in found})
            ends = sorted(set(found) - {n - 1 for n in found})
            runs = [
                f"{start}-{end}" if start < end else f"{end}" for start, end in zip(starts, ends)
            ]
            runs = runs if len(runs) < 5 else [*runs[:2], "...", runs[-1]]
            parts.append(f"{noun}{'s' if len(found) > 1 else ''} {', '.join(runs)}")
    return "; ".join(parts)
