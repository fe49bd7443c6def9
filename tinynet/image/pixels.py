"""Cropping, scaling, padding and mirroring whole batches of images: arrays (N, H, W, C)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from tinynet.image.boxes import Size

FILTERS = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "area", 4: "Lanczos"}
CHUNK = 2**17  # values worked on at a time, so that the temporaries stay in cache


class Interpolation(NamedTuple):
    """One of FILTERS. With `as_pillow` it is antialiased, and nearest goes by pixel centres."""

    code: int
    as_pillow: bool = False


LABELS = Interpolation(0, as_pillow=True)


def as_interpolation(code: int, antialias: bool = False) -> Interpolation:
    if code not in FILTERS:
        raise ValueError(f"the interpolation is one of {FILTERS}, got {code!r}")
    return Interpolation(int(code), bool(antialias))


def as_pixel(value: ArrayLike, images: np.ndarray) -> np.ndarray:
    """`value`, one number or one for each channel, as a pixel of `images`."""
    given, channels = np.asarray(value), images.shape[3]
    if given.dtype.kind in "biuf" and given.shape in ((), (channels,)):
        with np.errstate(invalid="ignore"):
            pixel = np.full(channels, given, images.dtype)
        if images.dtype.kind == "f" or (pixel == given).all():
            return pixel
    raise ValueError(f"cannot fill {images.dtype} pixels of {channels} channel(s) with {value!r}")


def pad(images: np.ndarray, margin: int, value: ArrayLike) -> np.ndarray:
    """Add `margin` pixels of `value` on every side."""
    (count, height, width, channels), pixel = images.shape, as_pixel(value, images)
    out = np.empty((count, height + 2 * margin, width + 2 * margin, channels), images.dtype)
    out[:] = np.tile(pixel, (out.shape[2], 1)) if np.ndim(value) else pixel[0]
    out[:, margin:-margin, margin:-margin] = images
    return out


def crop(images: np.ndarray, boxes: np.ndarray, size: Size, how: Interpolation) -> np.ndarray:
    """Cut out `boxes`, one for all or one per image, and scale them to `size`."""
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
    elif how.code == 0:
        out = _pick(images, boxes, size, on_centres=how.as_pillow)
    elif how.as_pillow:
        cut = zip(images, np.broadcast_to(boxes, (count, 4)).tolist())
        out = np.array(
            [_smoothly(one[y : y + h, x : x + w], size, how.code) for one, (x, y, w, h) in cut]
        )
    else:
        out = _scale(lines, channels, boxes, size, how.code)
    return out.reshape(count, height, width, channels)


def _pick(images: np.ndarray, boxes: np.ndarray, size: Size, on_centres: bool) -> np.ndarray:
    """Scale by copying pixels, which keeps any label exact."""
    count, height, width, channels = images.shape
    columns, rows = (
        boxes[:, [axis]] + (2 * np.arange(side) + on_centres) * boxes[:, [axis + 2]] // (2 * side)
        for axis, side in enumerate(size)
    )
    if len(boxes) == 1:
        return images[:, rows[0]].take(columns[0], 2)
    starts = (rows + height * np.arange(count)[:, None]) * width
    return images.reshape(-1, channels).take(starts[:, :, None] + columns[:, None], 0)


def _smoothly(image: np.ndarray, size: Size, code: int) -> np.ndarray:
    """One image scaled by Pillow, which takes 8-bit colour whole and the rest a plane at a time."""
    from PIL import Image

    kind = Image.Resampling["BOX" if code == 3 else FILTERS[code].upper()]
    if image.dtype == np.uint8 and image.shape[2] == 3:
        return np.asarray(Image.fromarray(image).resize(size, kind))
    planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), 2, 0)
    out = np.stack([np.asarray(Image.fromarray(plane).resize(size, kind)) for plane in planes], 2)
    return out if out.dtype == image.dtype else settle(out, image.dtype).astype(image.dtype)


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
            out[start : start + step, some] = settle(mixed, out.dtype, interpolation in (2, 4))
    return out


def _mix(lines: np.ndarray, axis: int, taps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total: Any = None
    for indices, weight in zip(taps, weights):
        # take() is the quicker one for columns, but would first copy all of a cropped image.
        term = lines[:, indices] if axis == 1 else lines.take(indices, 2, mode="clip")
        term = term.astype(weights.dtype, copy=False)
        term *= weight
        total = term if total is None else np.add(total, term, out=total)
    return total


def _taps(lengths: np.ndarray, size: int, interpolation: int) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels each output mixes, and in what shares: both (box, tap, output)."""
    lengths, outputs = lengths[:, None, None], np.arange(size)
    scale = lengths / size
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


def settle(values: np.ndarray, dtype: np.dtype, overshoots: bool = True) -> np.ndarray:
    """Round floats, in place, to what `dtype` holds."""
    if dtype.kind == "b":
        np.greater_equal(values, 0.5, out=values)
    elif dtype.kind in "iu":
        np.rint(values, out=values)
        if overshoots:
            values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
    return values


def mirror(images: np.ndarray) -> np.ndarray:
    """Swap left and right."""
    out = np.empty(images.shape, images.dtype)
    for channel in range(images.shape[3]):  # NumPy is slow along an axis of three channels
        out[..., channel] = images[:, :, ::-1, channel]
    return out
