"""What all transforms share, and the ones that combine others."""

import copy
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core import rng
from tinynet.core.errors import ShapeError
from tinynet.gluon.block import Block
from tinynet.gluon.data.batchify import Samples, adopt, gathered, values
from tinynet.gluon.data.dataset import Function
from tinynet.gluon.data.items import Item
from tinynet.tensor import Tensor

type Twin = Callable[[Any], Any]  # from Samples to Samples; an array gives an array
type Range = tuple[float, float]
MAX_PLANES = 4  # an image with no more than this on its first axis is taken for (C, H, W)


def probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"a probability is from 0 to 1, got {p!r}")
    return p


def as_range(name: str, limits: float | Range, middle: float = 0) -> Range:
    """(least, most) from that pair, or from how far to go either way from `middle`."""
    ends = np.array(limits, float)
    ends = middle + ends * [-1, 1] if ends.ndim == 0 else ends
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] > ends[1]:
        raise ValueError(f"{name} is a number from 0 up, or (least, most), got {limits!r}")
    return float(ends[0]), float(ends[1])


class Transform(Block):
    """A subclass defines `_change`, on a batch of arrays. DataLoader calls that directly."""

    _moves = False  # whether pixels change places, so that a mask must follow
    _layout = "pixels"  # what it takes: (H, W, C) "pixels", (C, H, W) "planes", or "either"
    _gives_planes = False
    _takes_mask = False

    def __call__(self, x: Item, *labels: Item) -> Item:  # not Block's: a plan would gain nothing
        if labels:
            raise TypeError(
                f"{type(self).__name__} takes an image without its label. "
                "Use dataset.transform_first(transform), or for images with masks "
                "dataset.transform(transforms.WithMask([...]))"
            )
        return self.forward(self._accepted(x))

    def _accepted(self, x: Item) -> Item:
        return x if isinstance(x, Tensor) else adopt(self._pixels(x).copy())

    def _pixels(self, x: Tensor | ArrayLike) -> np.ndarray:
        array = values(x)
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"{type(self).__name__} takes pixels, got {x!r:.60}. "
                "Read a file with tinynet.image.imread(name)"
            )
        return array

    def hybridize(self, *args: object, **options: object) -> None:
        """Does nothing: transforms work on arrays, and have no ops to plan."""

    def forward(self, x: Tensor) -> Tensor:
        stack = values(x)[None]
        out = self._change_stack(stack)[0]
        return adopt(out.copy() if np.may_share_memory(out, stack) else out)

    def _change(self, images: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _check_channels(self, shape: tuple[int, ...]) -> None:
        if self._layout == "either" and shape[-1] > max(MAX_PLANES, shape[-3]):
            if shape[-3] > MAX_PLANES:
                raise ShapeError(
                    f"{type(self).__name__} cannot tell which axis of {shape} has the channels. "
                    f"With over {MAX_PLANES} of them, put it before ToTensor"
                )
            return
        if shape[-3] in (1, 3) and shape[-1] > 4:
            raise ShapeError(
                f"{type(self).__name__} takes (height, width, channels), but shape {shape} has its "
                "channels first; put it before ToTensor"
            )
        if len(shape) == 3 and shape[1] == shape[2] != shape[0] and shape[2] > 16:
            raise ShapeError(
                f"{type(self).__name__} takes (height, width, channels), but shape {shape} looks "
                "like a batch of grey images; give it a channel axis with x[..., None]"
            )

    def _check(self, shape: tuple[int, ...]) -> None:
        if len(shape) not in (3, 4) or 0 in shape[-3:]:
            raise ShapeError(
                f"{type(self).__name__} takes an image with three axes or a batch of them, got "
                f"shape {shape}; a grey image needs a channel axis too, as in (28, 28, 1)"
            )
        self._check_channels(shape)

    def _change_stack(self, samples: np.ndarray) -> np.ndarray:
        self._check(samples.shape[1:])
        images = samples.reshape(-1, *samples.shape[-3:])
        if self._layout == "either" and images.shape[1] <= MAX_PLANES < images.shape[3]:
            out = self._change(images.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
        else:
            out = self._change(images)
        return out.reshape(samples.shape[:-3] + out.shape[1:])

    def _change_samples(self, samples: Samples) -> Samples:
        if isinstance(samples, np.ndarray):
            return self._change_stack(samples)
        return gathered(self._change_stack(sample[None])[0] for sample in samples)

    def _batched(self) -> Twin | None:
        """This transform for a batch's samples; None for a user's subclass, which may differ."""
        return self._change_samples if type(self).__module__.startswith("tinynet.") else None

    def _spares_its_input(self) -> bool:
        """Whether no code of the user's can get at the very image that this is given."""
        return self._batched() is not None

    def _check_use(self, first_only: bool, on_masks: bool) -> None:
        if first_only and on_masks and self._moves:
            raise ValueError(
                "transform_first would move each image and leave its mask behind. "
                "Use dataset.transform(transforms.WithMask([...]))"
            )

    def _for_masks(self, fill: float | None) -> Transform:
        """The transform that, given the same draws, moves a mask as this one moves its image."""
        return self

    def _but(self, **settings: object) -> Self:
        twin = copy.copy(self)
        vars(twin).update(settings)
        return twin

    def _each(self, samples: list[Item]) -> list[Item]:
        """This transform of each sample: of all in one go, if they can be stacked."""
        twin = self._batched() if len(samples) > 1 else None
        if twin:
            arrays = [self._pixels(sample) for sample in samples]
            if len({(array.shape, array.dtype) for array in arrays}) == 1:
                return [adopt(out) for out in twin(np.array(arrays))]
        return [self(sample) for sample in samples]


class Compose(Transform):
    """Applies transforms, other blocks or plain functions one after another."""

    _layout = "either"

    def __init__(self, transforms: Iterable[Function] = ()) -> None:
        super().__init__()
        self._steps: tuple[Function, ...] = ()
        if not np.iterable(transforms):
            raise TypeError(f"{type(self).__name__} takes a list of steps: put them in [...]")
        self.add(*transforms)

    def add(self, *transforms: Function) -> None:
        """Append more steps."""
        for step in transforms:
            if not callable(step) or isinstance(step, type):
                raise TypeError(
                    f"a step is a function or an instance like ToTensor(), got {step!r}"
                )
        _check_order(self._steps + transforms)
        self._steps += transforms
        self._moves = any(isinstance(step, Transform) and step._moves for step in self._steps)

    def _accepted(self, x: Item) -> Item:
        return x  # the first step may take anything, such as a file name

    def __getitem__(self, index: int) -> Function:
        return self._steps[index]

    def __len__(self) -> int:
        return len(self._steps)

    def forward(self, x: Item) -> Item:
        for step in self._steps:
            x = step(x)
        return x

    def _each(self, samples: list[Item]) -> list[Item]:
        if type(self) is not Compose:
            return super()._each(samples)
        for step in self._steps:
            samples = (
                step._each(samples) if isinstance(step, Transform) else [step(x) for x in samples]
            )
        return samples

    def _spares_its_input(self) -> bool:
        first = self._steps[0] if self._steps and type(self) is Compose else None
        return isinstance(first, Transform) and first._spares_its_input()

    def _batched(self) -> Twin | None:
        twins = [twin for s in self._steps if isinstance(s, Transform) and (twin := s._batched())]
        if type(self) is not Compose or len(twins) < len(self._steps):
            return None
        return lambda samples: reduce(lambda x, twin: twin(x), twins, samples)


def _check_order(steps: tuple[Function, ...]) -> None:
    """Refuse built-in steps on the wrong side of ToTensor. A user's step may do anything."""
    planar = None  # the latest step known to give (C, H, W)
    for step in steps:
        if isinstance(step, Transform) and step._takes_mask:
            raise TypeError("WithMask goes round all the steps, and not among them")
        if not isinstance(step, Transform) or not step._batched():
            planar = None
        elif planar is not None and step._layout == "pixels":
            raise ValueError(
                f"{type(step).__name__} takes (height, width, channels), so it cannot follow "
                f"{type(planar).__name__}. Put it before ToTensor, which comes once, and "
                "Normalize after ToTensor"
            )
        elif step._gives_planes:
            planar = step


class RandomApply(Compose):
    """Applies `transforms`, one or a list, with probability `p`. A batch gets one draw."""

    def __init__(self, transforms: Function | Iterable[Function], p: float = 0.5) -> None:
        super().__init__([transforms] if callable(transforms) else transforms)
        self._p = probability(p)

    def _is_chosen(self) -> bool:
        return rng.generator().random() < self._p

    def forward(self, x: Item) -> Item:
        return super().forward(x) if self._is_chosen() else x
