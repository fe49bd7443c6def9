"""Decoding pictures, as a viewer shows them."""

import struct

import numpy as np
import pytest
from PIL import Image

from tinynet import image

PHOTO = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)


def reread(folder, picture, name="a.png", flag=1, **options):
    picture.save(folder / name, **options)
    result = image.imread(folder / name, flag)
    assert result.dtype == np.uint8
    return result.asnumpy()


@pytest.mark.filterwarnings("error")
def test_palette_alpha_grey_and_cmyk_become_rgb(tmp_path):
    palette = Image.new("P", (1, 1), 1)
    palette.putpalette([0, 0, 0, 10, 20, 30])
    assert reread(tmp_path, palette, transparency=b"\x10\xff").tolist() == [[[10, 20, 30]]]
    assert reread(tmp_path, Image.new("RGBA", (1, 1), (1, 2, 3, 0))).tolist() == [[[1, 2, 3]]]
    assert reread(tmp_path, Image.new("LA", (1, 1), (7, 255))).tolist() == [[[7, 7, 7]]]
    assert reread(tmp_path, Image.new("1", (1, 1), 1)).tolist() == [[[255, 255, 255]]]
    cyan = Image.new("CMYK", (1, 1), (255, 0, 0, 0))
    np.testing.assert_allclose(reread(tmp_path, cyan, "a.jpg"), [[[0, 255, 255]]], atol=2)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm"])
def test_sixteen_bits_are_scaled(tmp_path, name):
    deep = Image.fromarray(np.array([[0, 32768, 65535]], "i4" if name == "a.pgm" else "u2"))
    assert reread(tmp_path, deep, name).tolist() == [[[0] * 3, [128] * 3, [255] * 3]]
    assert reread(tmp_path, deep, name, flag=0).tolist() == [[[0], [128], [255]]]


@pytest.mark.parametrize("name", ["a.png", "a.JPG", "a.tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(tmp_path, name, orientation):
    x, exif = PHOTO[:2, :4, 0], Image.Exif()
    exif[0x0112] = orientation
    turned = (
        x,
        x[:, ::-1],
        x[::-1, ::-1],
        x[::-1],
        x.T,
        np.rot90(x, -1),
        x[::-1, ::-1].T,
        np.rot90(x),
    )
    options = {"quality": 100} if name == "a.JPG" else {"compression": "tiff_lzw"}
    upright = reread(tmp_path, Image.fromarray(x), name, exif=exif, **options)
    np.testing.assert_allclose(upright[..., 0], turned[orientation - 1], atol=3)


def test_an_odd_exif_tag_does_not_hide_the_picture(tmp_path):
    sideways = struct.pack("<HHII", 0x0112, 3, 1, 6)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + sideways + resolution_as_text + bytes(4)
    assert reread(tmp_path, Image.fromarray(PHOTO), "a.jpg", exif=exif).shape == (16, 12, 3)


def test_unreadable_pictures_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"float\.tiff.*not 8 or 16 bits"):
        reread(tmp_path, Image.new("F", (1, 1)), "float.tiff")
    reread(tmp_path, Image.fromarray(PHOTO), "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:200])
    with pytest.raises(ValueError, match=r"cut\.png.*damaged"):
        image.imread(tmp_path / "cut.png")


def test_imdecode_gives_bgr_on_request(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    decoded = image.imdecode((tmp_path / "a.png").read_bytes(), to_rgb=False)
    np.testing.assert_array_equal(decoded.asnumpy(), PHOTO[..., ::-1])


def grey_tiff(bits, content, width, **others):
    tags = {256: width, 257: 1, 258: bits, 259: 1, 262: 1, 273: 8, 278: 1, 279: len(content)}
    tags |= {int(name[1:]): value for name, value in others.items()}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, tags[tag]) for tag in sorted(tags))
    head = b"II*\0" + struct.pack("<I", 8 + len(content))
    return head + content + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize(
    "content",
    [
        grey_tiff(12, bytes.fromhex("000800ffffff"), 4),
        grey_tiff(16, struct.pack("<4H", 0, 512, 1023, 1023), 4, t281=1023),
        grey_tiff(16, struct.pack("<4H", 65535, 32767, 0, 0), 4, t262=0),
    ],
    ids=["12 bits", "a stated maximum", "zero is white"],
)
def test_a_deep_tiff_is_scaled_to_its_own_white(content):
    assert image.imdecode(content, flag=0).asnumpy().ravel().tolist() == [0, 128, 255, 255]


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("LA", "a.png"), ("RGBA", "a.tiff"), ("P", "a.gif")]
)
@pytest.mark.parametrize(("ink", "shown"), [(0, [255, 0]), (255, [0, 255])])
def test_ink_on_a_transparent_canvas_shows(tmp_path, flag, mode, name, ink, shown):
    canvas = Image.fromarray(np.array([[[0, 0, 0, 0], [ink, ink, ink, 255]]], np.uint8))
    seen = reread(tmp_path, canvas if mode == "P" else canvas.convert(mode), name, flag)
    assert seen[0, :, 0].tolist() == shown


@pytest.mark.parametrize("flag", [0, 1])
def test_lab_is_read_in_colour_and_in_grey(tmp_path, flag):
    lab = Image.new("RGB", (1, 1), (119, 119, 119)).convert("LAB")
    np.testing.assert_allclose(reread(tmp_path, lab, "a.tiff", flag), 119, atol=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (grey_tiff(64, bytes(8), 1, t339=3), "a TIFF.*kind of pixel"),
        (grey_tiff(32, struct.pack("<I", 200), 1), "white is undefined"),
        (grey_tiff(16, struct.pack("<h", 200), 1, t339=2), "white is undefined"),
        (b"\0\0\0\x18ftypheic" + bytes(40), "HEIC"),
        (b"", "empty"),
        (b"<html>Not found</html>", "not one of JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_not_called_damaged(content, cause):
    with pytest.raises(ValueError, match=cause) as error:
        image.imdecode(content)
    assert "damaged" not in str(error.value)


def test_a_huge_picture_is_not_called_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(ValueError, match=r"image: it is too large.*MAX_IMAGE_PIXELS"):
        reread(tmp_path, Image.fromarray(PHOTO))


def test_senseless_exif_is_passed_over(tmp_path):
    assert (reread(tmp_path, Image.fromarray(PHOTO), exif=b"not what it should be") == PHOTO).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_picture_shrinks_as_it_is_decoded(tmp_path, name):
    ramp, exif = Image.linear_gradient("L").resize((600, 400)), Image.Exif()
    exif[0x0112] = 6
    full = reread(tmp_path, ramp, name, exif=exif)
    small = image.imread(tmp_path / name, short_side=40).asnumpy()
    np.testing.assert_allclose(small, full.reshape(60, 10, 40, 10, 3).mean((1, 3)), atol=2)
    assert image.imread(tmp_path / name, short_side=500).shape == full.shape
