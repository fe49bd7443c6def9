"""Transforming an image and its mask together."""

from collections.abc import Callable, Iterable

import numpy as np

from tinynet.core import rng
from tinynet.core.errors import ShapeError
from tinynet.gluon.data.batchify import adopt
from tinynet.gluon.data.dataset import Function
from tinynet.gluon.data.items import Item, private
from tinynet.gluon.data.vision.transforms.base import Compose, RandomApply, Transform
from tinynet.gluon.data.vision.transforms.convert import ToTensor
from tinynet.tensor import Tensor

type Pair = tuple[np.ndarray, np.ndarray]


class WithMask(Compose):
    """Applies steps to an image and its mask, with one draw for both. Use it in `transform`.

    The mask is (H, W) or (H, W, K). It follows the steps that move pixels, always taking the
    nearest label and keeping its dtype; ToTensor puts its K first; other steps leave it alone.
    `fill` is the label of padding, needed if a step pads. A step of your own takes and returns
    both arrays.

    >>> from tinynet.gluon.data.vision.transforms import Resize
    >>> prepare = WithMask([Resize((4, 1)), ToTensor()])
    >>> image, mask = prepare(np.zeros((1, 2, 3), np.uint8), np.array([[0, 4]]))
    >>> image.shape, mask.tolist()
    ((3, 1, 4), [[0, 0, 4, 4]])
    """

    _takes_mask = True

    def __init__(self, transforms: Iterable[Function] = (), fill: float | None = None) -> None:
        super().__init__(transforms)
        self._fill = fill
        for step in _leaves(self):
            if isinstance(step, Transform):
                step._for_masks(fill)  # a missing fill is an error here, and not in some batch

    def __call__(self, image: Item, *mask: Item) -> tuple[Tensor, Tensor]:
        if len(mask) != 1:
            raise TypeError(f"WithMask takes an image and a mask, got {1 + len(mask)} field(s)")
        return self.forward(image, *mask)

    def forward(self, image: Item, mask: Item) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        pair = self._change_pair(self._pixels(image), self._pixels(mask))
        return adopt(pair[0].copy()), adopt(pair[1].copy())

    def _check_use(self, first_only: bool, on_masks: bool) -> None:
        if first_only:
            raise TypeError("WithMask needs the mask too: use transform, not transform_first")

    def _batched(self) -> Callable[..., Item] | None:
        built_in = type(self) is WithMask and Compose(self._steps)._batched()
        return self._change_pair if built_in else None

    def _change_pair(self, images: np.ndarray, masks: np.ndarray) -> Pair:
        if masks.ndim < 2:
            raise ShapeError("WithMask takes an image and a mask, got a label. Use Compose")
        if images.ndim < 3 or images.shape[:-1] not in (masks.shape, masks.shape[:-1]):
            raise ShapeError(
                "WithMask takes an image (height, width, channels) and a mask of the same height "
                f"and width, got shapes {images.shape} and {masks.shape}"
            )
        has_channels = masks.ndim == images.ndim
        images, masks = self._through(self._steps, images, masks, has_channels)
        if has_channels and any(isinstance(step, ToTensor) for step in _leaves(self)):
            masks = np.moveaxis(masks, -1, -3)
        return images, masks

    def _through(
        self, steps: Iterable[Function], images: np.ndarray, masks: np.ndarray, has_channels: bool
    ) -> Pair:
        for step in steps:
            if isinstance(step, Compose):
                if not isinstance(step, RandomApply) or step._is_chosen():
                    images, masks = self._through(step._steps, images, masks, has_channels)
            elif not isinstance(step, Transform):
                images, masks = self._own_step(step, images, masks)
            elif not step._moves:
                images = _on_array(step, images)
            else:
                seed = rng.generator().integers(2**63)
                with rng.using(np.random.default_rng(seed)):
                    images = _on_array(step, images)
                with rng.using(np.random.default_rng(seed)):
                    planes = masks if has_channels else masks[..., None]
                    planes = _on_array(step._for_masks(self._fill), planes)
                    masks = planes if has_channels else planes[..., 0]
        return images, masks

    def _own_step(self, step: Function, images: np.ndarray, masks: np.ndarray) -> Pair:
        try:
            image, mask = step(*private((images, masks)))
        except (TypeError, ValueError) as error:
            error.add_note("In WithMask, a step of your own takes and returns (image, mask)")
            raise
        return self._pixels(image), self._pixels(mask)


def _on_array(step: Transform, images: np.ndarray) -> np.ndarray:
    twin = step._batched()
    return twin(images[None])[0] if twin else step._pixels(step(images))


def _leaves(step: Function) -> list[Function]:
    if isinstance(step, Compose):
        return [leaf for inner in step._steps for leaf in _leaves(inner)]
    return [step]
