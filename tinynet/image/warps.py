"""Affine maps of batches of images (N, H, W, C), about their middles."""

import numpy as np
from numpy.typing import ArrayLike

from tinynet.image import pixels


def undoing(
    angles: np.ndarray, slants: np.ndarray, zooms: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """Maps (N, 2, 3) from a new pixel's (x, y, 1) to where it was before the image was moved.

    The image is zoomed, slanted along x, turned anticlockwise (both in radians), then shifted.
    """
    cos, sin, tan = np.cos(angles), np.sin(angles), np.tan(slants)
    back = np.array([[cos + tan * sin, tan * cos - sin], [sin, cos]]).transpose(2, 0, 1)
    back /= zooms[:, None, None]
    origins: np.ndarray = -back @ shifts[:, :, None]
    return np.concatenate([back, origins], 2)


def warp(images: np.ndarray, maps: np.ndarray, smooth: bool, fill: ArrayLike) -> np.ndarray:
    """Take each pixel from where its image's map says: bilinearly if `smooth`, else the nearest."""
    out = np.empty(images.shape, images.dtype)
    step = max(1, pixels.CHUNK // 4 // max(1, out[:1].size))
    for start in range(0, len(images), step):
        some = slice(start, start + step)
        # Whatever lies outside is read from a border of fill, two wide for the far neighbours.
        padded = pixels.pad(images[some], 2, fill)
        x, y = _sources(maps[some], *images.shape[1:3])
        out[some] = _blend(padded, x, y) if smooth else _nearest(padded, x, y)
    return out


def _sources(maps: np.ndarray, height: int, width: int) -> list[np.ndarray]:
    """x and y in the padded image, each (N, H, W), and never more than a pixel outside."""
    across, down = np.arange(width) - (width - 1) / 2, np.arange(height)[:, None] - (height - 1) / 2
    found = []
    for axis, side in enumerate((width, height)):
        per_x, per_y, offset = maps[:, axis].T[..., None, None]
        by_row = per_y * down + offset + (side - 1) / 2 + 2
        place = (per_x * across).astype(np.float32) + by_row.astype(np.float32)
        found.append(place.clip(1, side + 2, out=place))
    return found


def _positions(padded: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    count, height, width, _ = padded.shape
    positions = y.astype(np.intp)
    positions += height * np.arange(count)[:, None, None]
    positions *= width
    positions += x.astype(np.intp)
    return positions


def _nearest(padded: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return padded.reshape(-1, padded.shape[3]).take(_positions(padded, x + 0.5, y + 0.5), 0)


def _blend(padded: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    positions, (width, channels) = _positions(padded, x, y), padded.shape[2:]
    right, below = x - np.floor(x), y - np.floor(y)
    exact = np.result_type(padded.dtype, np.float32)
    out = np.empty((*x.shape, channels), padded.dtype)
    for channel in range(channels):  # NumPy is slow along an axis of three channels
        plane = padded[..., channel].astype(exact).reshape(-1)
        a, b, c, d = (plane[to:].take(positions, mode="clip") for to in (0, 1, width, width + 1))
        mixed = _between(_between(a, b, right), _between(c, d, right), below)
        out[..., channel] = pixels.settle(mixed, out.dtype, overshoots=False)
    return out


def _between(near: np.ndarray, far: np.ndarray, share: np.ndarray) -> np.ndarray:
    far -= near
    far *= share
    far += near
    return far
