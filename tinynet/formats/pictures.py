"""Photos, drawings and masks, decoded by Pillow and turned upright."""

import re
import struct
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from tinynet.formats.files import PathLike, reading

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

# Only these decoders run, whatever a file is called: Pillow hands some others to outside programs.
SUFFIXES = {
    "JPEG": ".jpg .jpeg .jpe .jfif",
    "PNG": ".png",
    "BMP": ".bmp",
    "GIF": ".gif",
    "PPM": ".ppm .pgm .pbm .pnm",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "AVIF": ".avif",
}
PICTURE_SUFFIXES = tuple(" ".join(SUFFIXES.values()).split())
UPRIGHT = {  # what each EXIF orientation needs
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_270",
    7: "TRANSVERSE", 8: "ROTATE_90",
}  # fmt: skip
ORIENTATION, BITS, PHOTOMETRIC, MAX_VALUE, SAMPLE_FORMAT = 274, 258, 262, 281, 339  # TIFF's tags
UNREADABLE = {  # what a file that Pillow does not recognise may start with
    rb"II[*+]\0|MM\0[*+]": "a TIFF whose header is incomplete, or whose kind of pixel Pillow lacks",
    rb"\xff\xd8": "a JPEG whose header is incomplete, or that has more than 8 bits a channel",
    rb"....ftyp(hei|mif1)": "a HEIC photo. Convert it to JPEG",
    rb"\Z": "empty",
}


def read_picture(path: PathLike, color: bool = True, short_side: int | None = None) -> np.ndarray:
    """The picture in a file, as `decode_picture` gives it."""
    with reading(path, "an image") as file:
        return decode_picture(file, color, short_side)


def decode_picture(file: BinaryIO, color: bool = True, short_side: int | None = None) -> np.ndarray:
    """Read-only uint8 pixels (height, width, 3) in RGB, or (height, width, 1) in grey.

    A picture whose shorter side is over `short_side` is shrunk to that, with antialiasing.
    """
    from PIL import Image

    if short_side is not None and short_side < 1:
        raise ValueError(f"short_side must be at least 1, got {short_side!r}")
    stored = _load(file, short_side)
    picture = _opaque(_eight_bits(stored) if stored.mode[0] in "IF" else stored)
    if picture.mode == "LAB":  # Pillow converts it to nothing else
        picture = picture.convert("RGB")
    if picture.mode != (mode := "RGB" if color else "L"):
        picture = picture.convert(mode)
    if short_side and (side := min(picture.size)) > short_side:
        size = picture.width * short_side // side, picture.height * short_side // side
        picture = picture.resize(size, Image.Resampling.BILINEAR)
    pixels = np.asarray(_upright(picture, stored))
    return pixels if color else pixels[..., None]


def read_mask(path: PathLike, color: bool = False) -> np.ndarray:
    """The numbers in a mask, unscaled: palette indices or grey levels (H, W), or else RGB.

    With `color`, always RGB (H, W, 3).
    """
    with reading(path, "a mask") as file:
        stored = _load(file)
        if stored.format in ("JPEG", "MPO"):
            raise ValueError("it is a JPEG, which blurs labels into other labels. Save it as PNG")
        in_color = color or stored.mode[0] not in "1LPIF" or stored.mode == "LAB"
        picture = stored.convert("RGBA").convert("RGB") if in_color else stored
        cells = np.asarray(_upright(picture, stored))
        if cells.ndim == 3 and not color and (not in_color or (cells == cells[..., :1]).all()):
            return cells[..., 0]  # without its alpha, or grey that was saved as RGB
        return cells


def _load(file: BinaryIO, short_side: int | None = None) -> Picture:
    from PIL import Image

    try:
        picture = Image.open(file, formats=list(SUFFIXES))
        if short_side:  # a JPEG can be decoded at a half, a quarter or an eighth of its size
            picture.draft(None, (short_side, short_side))
        picture.load()
    except Image.UnidentifiedImageError as error:
        file.seek(0)
        start = file.read(16)
        kinds = (kind for magic, kind in UNREADABLE.items() if re.match(magic, start, re.DOTALL))
        raise ValueError(f"it is {next(kinds, f'not one of {", ".join(SUFFIXES)}')}") from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"it is too large ({error}) Raise PIL.Image.MAX_IMAGE_PIXELS") from error
    except MemoryError:
        raise
    except Exception as error:  # the decoders raise many kinds
        cause = "it is damaged" if "truncated" in str(error).lower() else "Pillow cannot decode it"
        raise ValueError(f"{cause}: {error}") from error
    return picture


def _upright(picture: Picture, stored: Picture) -> Picture:
    from PIL import Image

    # ImageOps.exif_transpose would also rewrite the other tags, and fail on any odd one.
    try:
        turn = UPRIGHT.get(stored.getexif().get(ORIENTATION, 1))
    except SyntaxError, ValueError, struct.error:  # viewers pass over EXIF that makes no sense
        turn = None
    return picture.transpose(Image.Transpose[turn]) if turn else picture


def _eight_bits(picture: Picture) -> Picture:
    """Deep grey, scaled so that its white is 255. convert() would clip it there."""
    from PIL import Image

    tags = getattr(picture, "tag_v2", {})
    bits, unsigned = tags.get(BITS, (16,))[0], tags.get(SAMPLE_FORMAT, (1,))[0] == 1
    if picture.mode == "F" or bits > 16 or not unsigned:
        raise ValueError(
            "its pixels are not 8 or 16 bits unsigned, so white is undefined. "
            "Read it with np.asarray(PIL.Image.open(name)), and scale it yourself"
        )
    deep = np.asarray(picture).astype(np.uint32)
    white = max(tags.get(MAX_VALUE, (2**bits - 1,))[0], int(deep.max()))
    grey = (deep * 256 // (white + 1)).astype(np.uint8)
    if "transparency" in picture.info:
        grey[deep == picture.info["transparency"]] = 255
    return Image.fromarray(255 - grey if tags.get(PHOTOMETRIC) == 0 else grey)


def _opaque(picture: Picture) -> Picture:
    """The picture on white, or on black if white would hide all of it."""
    from PIL import Image

    if not picture.has_transparency_data:
        return picture
    layer = picture.convert("RGBA")
    if not layer.getbbox():  # some programs leave an alpha channel that they do not use at zero
        return layer
    for backdrop in "white", "black":
        shown = Image.new("RGB", layer.size, backdrop)
        shown.paste(layer, mask=layer)
        if np.min(shown.getextrema()) < 255:
            break
    return shown
