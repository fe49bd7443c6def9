"""Cropping, resizing and recolouring whole batches of images: NumPy arrays of shape (N, H, W, C).

Sizes are (width, height) and a box is (x, y, width, height), as in Gluon.
"""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinynet.core import rng

Size = tuple[int, int]
INTERPOLATIONS = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "area", 4: "Lanczos"}
CHUNK = 2**17  # values worked on at a time, so that the temporaries stay in cache


def as_size(size: Any) -> Size:
    """(width, height) from that pair or from the side of a square."""
    pair = tuple(size) if np.iterable(size) else (size, size)
    if len(pair) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in pair):
        raise ValueError(f"a size is a positive integer or (width, height), got {size!r}")
    return int(pair[0]), int(pair[1])


def whole(images: np.ndarray) -> np.ndarray:
    """The one box that covers every image."""
    return np.array([[0, 0, images.shape[2], images.shape[1]]])


def short_side(images: np.ndarray, side: int) -> Size:
    """The size with the images' proportions whose shorter side is `side`."""
    height, width = images.shape[1:3]
    return side * width // min(height, width), side * height // min(height, width)


def place(images: np.ndarray, size: Size, at_random: bool) -> np.ndarray:
    """Boxes of `size`, shrunk in proportion if they do not fit: central, or random per image."""
    room, extent = np.array(images.shape[2:0:-1]), np.array(size)
    if (extent > room).any():
        tight = (room / extent).argmin()
        extent = np.maximum(extent * room[tight] // extent[tight], 1)
    boxes = np.empty((len(images) if at_random else 1, 4), np.intp)
    boxes[:, :2], boxes[:, 2:] = (room - extent) // 2, extent
    if at_random:
        boxes[:, :2] = rng.generator().random((len(images), 2)) * (room - extent + 1)
    return boxes


def crop(images: np.ndarray, boxes: np.ndarray, size: Size, interpolation: int) -> np.ndarray:
    """Cut out `boxes`, one for all or one per image, and scale them to `size`."""
    if interpolation not in INTERPOLATIONS:
        raise ValueError(f"the interpolation is one of {INTERPOLATIONS}, got {interpolation!r}")
    (count, rows, _, channels), (width, height) = images.shape, size
    if not count:
        return np.empty((0, height, width, channels), images.dtype)
    if len(boxes) == 1:
        x, y, box_width, box_height = boxes[0].tolist()
        if (box_width, box_height) == size:
            return images[:, y : y + height, x : x + width]
    lines = images.reshape(count, rows, -1)  # NumPy is slow along an axis of three channels
    if (boxes[:, 2:] == size).all():
        windows = sliding_window_view(lines, (height, width * channels), (1, 2))
        out = windows[np.arange(count), boxes[:, 1], boxes[:, 0] * channels]
    else:
        out = _scale(lines, channels, boxes, size, interpolation)
    return out.reshape(count, height, width, channels)


def _scale(
    lines: np.ndarray, channels: int, boxes: np.ndarray, size: Size, interpolation: int
) -> np.ndarray:
    """Interpolate along one axis and then the other."""
    (width, height), exact = size, np.result_type(lines.dtype, np.float32)
    rows, row_weights = _taps(boxes[:, 3], height, interpolation)
    columns, column_weights = _taps(boxes[:, 2], width, interpolation)
    columns = (columns[..., None] * channels + np.arange(channels)).reshape(*columns.shape[:2], -1)
    row_weights = row_weights.astype(exact)[..., None]
    column_weights = column_weights.astype(exact).repeat(channels, -1)
    out = np.empty((len(lines), height, width * channels), lines.dtype)
    shared = len(boxes) == 1
    step = max(1, CHUNK // max(out[0].size, lines[0].size)) if shared else 1
    for start in range(0, len(lines), step):
        box = 0 if shared else start
        x, y, w, h = boxes[box].tolist()
        part = lines[start : start + step, y : y + h, x * channels : (x + w) * channels]
        shrinks = height < h  # picking columns is the slow pass: do it when there are fewer rows
        if not shrinks:
            part = _mix(part, 2, columns[box], column_weights[box])
        band = max(1, CHUNK // part[:, 0].size)
        for top in range(0, height, band):
            some = slice(top, top + band)
            mixed = _mix(part, 1, rows[box, :, some], row_weights[box, :, some])
            if shrinks:
                mixed = _mix(mixed, 2, columns[box], column_weights[box])
            out[start : start + step, some] = _settle(mixed, out.dtype, interpolation in (2, 4))
    return out


def _mix(lines: np.ndarray, axis: int, taps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total: Any = None
    for indices, weight in zip(taps, weights):
        # take() is the quicker one for columns, but would first copy all of a cropped image.
        term = lines[:, indices] if axis == 1 else lines.take(indices, 2, mode="wrap")
        term = term.astype(weights.dtype, copy=False)
        term *= weight
        total = term if total is None else np.add(total, term, out=total)
    return total


def _taps(lengths: np.ndarray, size: int, interpolation: int) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels each output mixes, and in what shares: both (box, tap, output)."""
    lengths, outputs = lengths[:, None, None], np.arange(size)
    scale = lengths / size
    if interpolation == 0:
        return outputs * lengths // size, np.ones((len(lengths), 1, size))
    if interpolation == 3:
        left = outputs * scale
        taps = np.floor(left) + np.arange(int(scale.max()) + 2)[:, None]
        weights = np.maximum(np.minimum(taps + 1, left + scale) - np.maximum(taps, left), 0) / scale
    else:  # the codes 1, 2 and 4 happen to be how far each filter reaches
        centre = (outputs + 0.5) * scale - 0.5
        taps = np.floor(centre) + np.arange(1 - interpolation, 1 + interpolation)[:, None]
        d = np.abs(taps - centre)
        if interpolation == 1:
            weights = 1 - d
        elif interpolation == 2:  # Keys' cubic with a = -0.75
            weights = np.where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
        else:
            weights = np.sinc(d) * np.sinc(d / 4)
            weights /= weights.sum(1, keepdims=True)
    return np.minimum(np.maximum(taps, 0).astype(np.intp), lengths - 1), weights


def _settle(values: np.ndarray, dtype: np.dtype, overshoots: bool = True) -> np.ndarray:
    """Round floats, in place, to what `dtype` holds."""
    if dtype.kind in "iu":
        np.rint(values, out=values)
        if overshoots:
            values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
    return values


def mirror(images: np.ndarray) -> np.ndarray:
    """Swap left and right."""
    count, height, width, channels = images.shape
    order = np.arange(width * channels).reshape(width, channels)[::-1].reshape(-1)
    lines = images.reshape(count, height, width * channels)
    return lines.take(order, 2, mode="clip").reshape(images.shape)


# A colour change takes float planes (N, C, H, W) and an amount (N, 1, 1, 1); 0 changes nothing.
ColourChange = Callable[[np.ndarray, np.ndarray], np.ndarray]


def recolour(images: np.ndarray, changes: Iterable[tuple[ColourChange, float]]) -> np.ndarray:
    """Give each image the changes in its own random order, each by an amount within its limit."""
    changes = [(change, limit) for change, limit in changes if limit]
    draws = rng.generator().random((2, len(images), len(changes)))
    orders, amounts = draws[0].argsort(1), (2 * draws[1] - 1).astype(np.float32)
    out = np.array(images.transpose(0, 3, 1, 2), order="C")
    step = max(1, CHUNK // max(1, out[:1].size))
    for start in range(0, len(out), step):
        part = slice(start, start + step)
        planes = out[part].astype(np.result_type(out.dtype, np.float32))
        for turn in orders[part].T:
            for which in set(turn.tolist()):
                (change, limit), chosen = changes[which], turn == which
                mine = slice(None) if chosen.all() else chosen
                amount = limit * amounts[part][mine, which, None, None, None]
                planes[mine] = _settle(change(planes[mine], amount), out.dtype)
        out[part] = planes
    return out.transpose(0, 2, 3, 1)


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


def _away_from(base: Any, planes: np.ndarray, amount: np.ndarray) -> np.ndarray:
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
