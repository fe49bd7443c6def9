"""Recolouring batches of images (N, H, W, C)."""

from collections.abc import Callable, Iterable

import numpy as np

from tinynet.core import rng
from tinynet.image import pixels

# A colour change takes float planes (N, C, H, W) and an amount (N, 1, 1, 1); 0 changes nothing.
type ColourChange = Callable[[np.ndarray, np.ndarray], np.ndarray]


def recolour(images: np.ndarray, changes: Iterable[tuple[ColourChange, float]]) -> np.ndarray:
    """Give each image the changes in its own random order, each by an amount within its limit."""
    changes = [(change, limit) for change, limit in changes if limit]
    draws = rng.generator().random((2, len(images), len(changes)))
    orders, amounts = draws[0].argsort(1), (2 * draws[1] - 1).astype(np.float32)
    out = np.array(images.transpose(0, 3, 1, 2), order="C")
    step = max(1, pixels.CHUNK // max(1, out[:1].size))
    for start in range(0, len(out), step):
        part = slice(start, start + step)
        planes = out[part].astype(np.result_type(out.dtype, np.float32))
        for turn in orders[part].T:
            for which in set(turn.tolist()):
                (change, limit), chosen = changes[which], turn == which
                mine = slice(None) if chosen.all() else chosen
                amount = limit * amounts[part][mine, which, None, None, None]
                planes[mine] = pixels.settle(change(planes[mine], amount), out.dtype)
        out[part] = planes
    return out.transpose(0, 2, 3, 1)


def tint(images: np.ndarray, casts: np.ndarray) -> np.ndarray:
    """Add to each image its own red, green and blue, from (N, 3)."""
    if images.shape[3] != 3:
        raise ValueError(f"a colour cast needs 3 channels, got {images.shape[3]}")
    tinted = images + casts.astype(np.float32)[:, None, None]
    return pixels.settle(tinted, images.dtype).astype(images.dtype, copy=False)


def brightness(planes: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Move away from black."""
    return _away_from(0, planes, amount)


def contrast(planes: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Move away from the image's mean grey."""
    return _away_from(_grey(planes.mean((2, 3), keepdims=True)), planes, amount)


def saturation(planes: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Move away from each pixel's grey."""
    return _away_from(_grey(planes), planes, amount)


def hue(planes: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Go `amount` of a full turn round the colour wheel, which runs from 0 to 6 here."""
    if planes.shape[1] == 1:
        return planes
    (red, green, blue), top = _rgb(planes), planes.max(1, keepdims=True)
    chroma = top - planes.min(1, keepdims=True)
    angle = np.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    angle = np.where(top == red, green - blue, angle) / np.maximum(chroma, 1e-30)
    turns = (angle / 6 + amount) - np.array([0, 1 / 3, 2 / 3], np.float32)[:, None, None]
    distance = 6 * np.abs(turns - np.rint(turns))  # from pure red, green and blue
    return top - chroma * (distance - 1).clip(0, 1)


def _away_from(base: np.ndarray | float, planes: np.ndarray, amount: np.ndarray) -> np.ndarray:
    factor = np.maximum(1 + amount, 0)
    planes *= factor
    planes += base * (1 - factor)
    return planes


def _grey(planes: np.ndarray) -> np.ndarray:
    if planes.shape[1] == 1:
        return planes.copy()
    red, green, blue = _rgb(planes)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _rgb(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if planes.shape[1] != 3:
        raise ValueError(f"a colour change needs 1 or 3 channels, got {planes.shape[1]}")
    return planes[:, :1], planes[:, 1:2], planes[:, 2:]
