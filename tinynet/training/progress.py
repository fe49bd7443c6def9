"""The progress bar and the notices of `fit`, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tinynet import distributed
from tinynet.training.measures import SPEED, Figures

BAR = "{desc} |{bar}| {elapsed}{postfix}"


class Progress:
    """Silent on every rank but 0, and where there is no standard error, as under pythonw."""

    def __init__(self, wanted: bool) -> None:
        self.shown = wanted and distributed.rank() == 0 and sys.stderr is not None
        self.bar: Any = None

    def say(self, notice: str) -> None:
        if self.shown:
            print(notice, file=sys.stderr)

    @contextmanager
    def epoch(self, title: str, batches: int | None) -> Iterator[None]:
        if not self.shown:
            yield
            return
        from tqdm import tqdm

        interval = 0.1 if sys.stderr.isatty() else 1
        with tqdm(None, title, batches, bar_format=BAR, mininterval=interval) as self.bar:
            yield

    def advance(self, figures: Callable[[], Figures]) -> None:
        if self.shown and self.bar.update():  # true only when it has just been redrawn
            self.bar.set_postfix_str(_describe(figures()), refresh=False)

    def finish(self, figures: Figures) -> None:
        if self.shown:
            self.bar.ncols = None  # the last line may wrap, rather than lose its end
            self.bar.set_postfix_str(_describe(figures), refresh=False)


def _describe(figures: Figures) -> str:
    def words(name: str, value: float) -> str:
        if name == SPEED:
            return f"{value:,.0f} images/s"
        share = 0.01 <= value <= 1 and not name.endswith("loss")
        return f"{name} {value:.3f}" if share else f"{name} {value:.4g}"

    return ", ".join(map(words, figures, figures.values()))
