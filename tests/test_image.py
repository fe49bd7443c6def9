"""Decoding pictures, and the geometry and colour of the transforms."""

import colorsys
import struct

import numpy as np
import pytest
from PIL import Image

import tinynet
from tinynet import autograd, image, nd, nn
from tinynet.gluon.data.vision import transforms as T
from tinynet.image import pixels

PHOTO = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
BATCH = np.stack([PHOTO] * 64)


def reread(folder, picture, name="a.png", flag=1, **options):
    picture.save(folder / name, **options)
    result = image.imread(folder / name, flag)
    assert result.dtype == np.uint8
    return result.asnumpy()


@pytest.mark.filterwarnings("error")
def test_palette_alpha_grey_and_cmyk_become_rgb(tmp_path):
    palette = Image.new("P", (1, 1), 1)
    palette.putpalette([0, 0, 0, 10, 20, 30])
    assert reread(tmp_path, palette, transparency=b"\x10\x80").tolist() == [[[10, 20, 30]]]
    assert reread(tmp_path, Image.new("RGBA", (1, 1), (1, 2, 3, 0))).tolist() == [[[1, 2, 3]]]
    assert reread(tmp_path, Image.new("LA", (1, 1), (7, 9))).tolist() == [[[7, 7, 7]]]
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


@pytest.mark.parametrize(
    ("interp", "width", "expected"),  # as MXNet 1.9.1 gives them
    [
        (0, 3, [0, 40, 200]),
        (1, 8, [0, 10, 30, 80, 160, 155, 65, 20]),
        (2, 3, [3, 141, 49]),
        (3, 3, [10, 120, 65]),
        (4, 3, [0, 146, 50]),
    ],
)
def test_interpolations(interp, width, expected):
    row = np.array([0, 40, 200, 20], np.uint8).reshape(1, 4, 1)
    assert image.imresize(row, width, 1, interp).asnumpy().ravel().tolist() == expected
    assert (
        image.imresize(row.swapaxes(0, 1), 1, width, interp).asnumpy().ravel().tolist() == expected
    )


def test_crops_report_their_box_and_own_their_pixels():
    source = nd.array(PHOTO, dtype="uint8")
    crop, (x, y, w, h) = image.random_crop(source, (5, 4))
    np.testing.assert_array_equal(crop.asnumpy(), PHOTO[y : y + 4, x : x + 5])
    np.testing.assert_array_equal(image.fixed_crop(source, x, y, w, h).asnumpy(), crop.asnumpy())
    for same in (image.imresize(source, 16, 12), T.Resize((16, 12))(source)):
        same[:] = 0
    np.testing.assert_array_equal(source.asnumpy(), PHOTO)
    enlarged, box = image.center_crop(source, (20, 40))
    assert (enlarged.shape, box) == ((40, 20, 3), (5, 0, 6, 12))
    assert image.resize_short(source, 6).shape == T.Resize(6, True)(source).shape == (6, 8, 3)
    normal = image.color_normalize(source, [1, 2, 3], [2, 2, 4]).asnumpy()
    np.testing.assert_array_equal(normal, (PHOTO - [1, 2, 3]) / [2, 2, 4])


def test_each_image_is_scaled_from_its_own_box():
    boxes = np.array([[0, 0, 16, 12], [3, 2, 4, 9], [15, 11, 1, 1]])
    for interp in pixels.INTERPOLATIONS:
        for (x, y, w, h), got in zip(boxes, pixels.crop(BATCH[:3], boxes, (7, 5), interp)):
            alone = image.imresize(PHOTO[y : y + h, x : x + w], 7, 5, interp)
            np.testing.assert_array_equal(got, alone.asnumpy())


@pytest.mark.parametrize("size", [(7, 5), (21, 30)])
def test_results_do_not_depend_on_the_chunks(monkeypatch, size):
    def run():
        tinynet.random.seed(0)
        steps = [T.Resize(size), T.RandomColorJitter(0.5, hue=0.2), T.RandomResizedCrop(size)]
        return T.Compose(steps)(BATCH[:5]).asnumpy()

    whole = run()
    monkeypatch.setattr(pixels, "CHUNK", 100)
    np.testing.assert_array_equal(run(), whole)


def test_random_crop_reaches_every_place_in_the_padding():
    crops = T.RandomCrop((16, 12), pad=1, pad_value=9)(np.stack([PHOTO] * 200)).asnumpy()
    padded = np.pad(PHOTO, [(1, 1), (1, 1), (0, 0)], constant_values=9)
    places = {padded[y : y + 12, x : x + 16].tobytes() for y in range(3) for x in range(3)}
    assert {crop.tobytes() for crop in crops} == places


def test_random_resized_crop_keeps_to_its_scale_and_ratio():
    images = np.zeros((500, 200, 300, 0))
    x, y, w, h = T.RandomResizedCrop(8, scale=(0.1, 0.3), ratio=(1, 2))._boxes(images).T
    assert min(x) >= 0 and min(y) >= 0 and max(x + w) <= 300 and max(y + h) <= 200
    np.testing.assert_allclose(np.percentile(w * h / 60000, [0, 100]), [0.1, 0.3], rtol=0.03)
    np.testing.assert_allclose(np.percentile(w / h, [0, 100]), [1, 2], rtol=0.03)
    never_fits = T.RandomResizedCrop(8, scale=1, ratio=(9, 9))
    np.testing.assert_array_equal(never_fits(BATCH).asnumpy(), T.CenterCrop(8)(BATCH).asnumpy())


@pytest.mark.parametrize(("flip", "axis"), [(T.RandomFlipLeftRight, 1), (T.RandomFlipTopBottom, 0)])
def test_flips_draw_once_per_image(flip, axis):
    results = {one.tobytes() for one in flip()(BATCH).asnumpy()}
    assert results == {PHOTO.tobytes(), np.flip(PHOTO, axis).tobytes()}


GREY = (PHOTO @ [0.299, 0.587, 0.114])[..., None]


@pytest.mark.parametrize(
    ("jitter", "base"),
    [(T.RandomBrightness, 0), (T.RandomContrast, GREY.mean()), (T.RandomSaturation, GREY)],
)
def test_jitter_scales_the_distance_from_its_base(jitter, base):
    floats, before = jitter(0.5)(BATCH.astype("float32")).asnumpy(), PHOTO - np.float64(base)
    factors = ((floats - base) * before).sum((1, 2, 3), keepdims=True) / (before**2).sum()
    np.testing.assert_allclose(floats, base + factors * before, atol=1e-2)
    assert 0.5 <= factors.min() < 0.6 and 1.4 < factors.max() <= 1.5
    tinynet.random.seed(0)
    np.testing.assert_array_equal(jitter(0.5)(BATCH).asnumpy(), floats.round().clip(0, 255))


@pytest.mark.parametrize("turn", [0, 0.1, -0.45, 1.3])
def test_hue_agrees_with_colorsys(turn):
    colours = np.vstack([PHOTO.reshape(-1, 3), [[0, 0, 0], [9, 9, 9], [9, 9, 0]]]).astype(float)
    hsv = [colorsys.rgb_to_hsv(*colour) for colour in colours]
    expected = [colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv]
    got = pixels.hue(colours[:, :, None, None], np.array(turn))[:, :, 0, 0]
    np.testing.assert_allclose(got, expected, atol=1e-3)


def test_jitter_on_grey_and_empty_batches():
    grey = BATCH[..., :1]
    for colour_only in (T.RandomHue(0.5), T.RandomSaturation(0.5), T.RandomColorJitter()):
        np.testing.assert_array_equal(colour_only(grey).asnumpy(), grey)
    chain = T.Compose([T.RandomResizedCrop(4), T.RandomColorJitter(1, 1, 1, 1), T.ToTensor()])
    assert chain(BATCH[:0]).shape == (0, 3, 4, 4)
    assert len({one.tobytes() for one in chain(BATCH).asnumpy()}) > 60


def test_compose_mixes_blocks_and_functions_and_may_be_hybridized():
    class Double(nn.Block):
        def forward(self, x):
            return 2 * x

    chain = T.Compose([T.RandomFlipLeftRight(), T.ToTensor(), Double()])
    chain.add(lambda x: x + 1)
    chain.hybridize()
    results = {chain(PHOTO).asnumpy().tobytes() for _ in range(20)}
    planes = PHOTO.transpose(2, 0, 1).astype("float32") / 255 * 2 + 1
    assert results == {planes.tobytes(), planes[..., ::-1].tobytes()}
    assert len(chain) == 4 and isinstance(chain[2], Double)


def test_transforms_work_as_layers_of_a_hybridized_net():
    net, x = nn.HybridSequential(), nd.array(BATCH[:2])
    net.add(T.Cast(), T.ToTensor(), T.Normalize(1, (1, 2, 4)))
    net.hybridize()
    x.attach_grad()
    with autograd.record():
        y = net(x)
    y.backward()
    np.testing.assert_allclose(x.grad.asnumpy()[1, 2, 3] * 255, [1, 0.5, 0.25], rtol=1e-6)
    augment = nn.HybridSequential()
    augment.add(T.RandomFlipLeftRight(), T.ToTensor())
    augment.hybridize()
    assert len({augment(x[0]).asnumpy().tobytes() for _ in range(20)}) == 2


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: T.Resize(0), "positive integer"),
        (lambda: T.Resize((1, 2, 3)), "width, height"),
        (lambda: T.Resize(4, interpolation=7)(PHOTO), "bilinear"),
        (lambda: T.RandomCrop(4, pad=-1), "pad"),
        (lambda: T.RandomResizedCrop(4, scale=(0.5, 0.1)), "ranges"),
        (lambda: T.RandomFlipLeftRight(2), "probability"),
        (lambda: T.RandomHue(-1), "negative"),
        (lambda: T.RandomHue(0.1)(PHOTO[..., :2]), "1 or 3 channels"),
        (lambda: T.Resize(4)(T.ToTensor()(PHOTO)), "before ToTensor"),
        (lambda: T.Normalize(0, 0), "positive std"),
        (lambda: T.Normalize((0, 0, 0))(PHOTO), "after ToTensor"),
        (lambda: T.ToTensor()(PHOTO[..., 0]), "channel axis"),
        (lambda: T.Compose([T.ToTensor]), "instance"),
        (lambda: image.imresize(BATCH, 2, 2), "height, width, channels"),
        (lambda: image.fixed_crop(PHOTO, 10, 0, 7, 2), "cannot crop 7x2"),
    ],
)
def test_mistakes_get_advice(mistake, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        mistake()
