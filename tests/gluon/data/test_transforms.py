"""The geometry and colour of the transforms, and of `tinynet.image`."""

import colorsys

import numpy as np
import pytest
from PIL import Image

import tinynet
from tinynet import autograd, image, nd, nn
from tinynet.gluon.data.vision import transforms as T
from tinynet.image import colours, pixels

PHOTO = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
BATCH = np.stack([PHOTO] * 64)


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
    for interp in pixels.FILTERS:
        for (x, y, w, h), got in zip(
            boxes, pixels.crop(BATCH[:3], boxes, (7, 5), pixels.Interpolation(interp))
        ):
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
    given = np.vstack([PHOTO.reshape(-1, 3), [[0, 0, 0], [9, 9, 9], [9, 9, 0]]]).astype(float)
    hsv = [colorsys.rgb_to_hsv(*colour) for colour in given]
    expected = [colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv]
    got = colours.hue(given[:, :, None, None], np.array(turn))[:, :, 0, 0]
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


@pytest.mark.parametrize("interpolation", range(5))
@pytest.mark.parametrize("antialias", [False, True])
def test_a_bool_mask_keeps_its_area(interpolation, antialias):
    mask = np.zeros((8, 8, 1), bool)
    mask[3:5, 3:5] = True
    larger = T.Resize(32, False, interpolation, antialias)(mask).asnumpy()
    assert larger.dtype == bool and 52 <= larger.sum() <= 64


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("?", 1), ("i8", 255)])
def test_to_tensor_makes_white_one(dtype, white):
    assert T.ToTensor()(np.array([[[0], [white]]], dtype)).tolist() == [[[0, 1]]]


def test_to_tensor_warns_of_pixels_that_are_scaled_already():
    with pytest.warns(UserWarning, match="0 to 1 already"):
        T.ToTensor()(PHOTO / 255)


@pytest.mark.parametrize(("code", "kind"), [(0, "NEAREST"), (1, "BILINEAR"), (2, "BICUBIC")])
def test_antialiased_scaling_is_pillows(code, kind):
    expected = np.array(Image.fromarray(PHOTO).resize((5, 4), Image.Resampling[kind]))
    resize = T.Resize((5, 4), interpolation=code, antialias=True)
    np.testing.assert_array_equal(resize(BATCH[:2]).asnumpy(), [expected] * 2)
    np.testing.assert_array_equal(resize(PHOTO[..., :2]).asnumpy(), expected[..., :2])
    np.testing.assert_allclose(resize(PHOTO.astype("f8")).asnumpy(), expected, atol=1.01)


@pytest.mark.parametrize(
    ("zoom", "top_row"),  # as MXNet 1.9.1 gives them
    [
        ({}, [0.237, 1.67, 4.17, 7.536, 8.194]),
        ({"zoom_in": True}, [2.052, 3.765, 5.746, 7.727, 9.708]),
        ({"zoom_out": True}, [0, 0, 2.034, 4.676, 0]),
    ],
)
def test_rotation_before_and_after_to_tensor(zoom, top_row):
    planes, rotate = np.arange(1, 16, dtype="f4").reshape(1, 3, 5), T.Rotate(30, **zoom)
    np.testing.assert_allclose(rotate(planes).asnumpy()[0, 0], top_row, atol=1e-3)
    np.testing.assert_allclose(rotate(planes[0, ..., None]).asnumpy()[0, :, 0], top_row, atol=1e-3)


@pytest.mark.parametrize("interpolation", [0, 1])
def test_quarter_turns_and_no_turn_are_exact(interpolation):
    square = BATCH[:, :, :12]
    turned = T.RandomRotation((90, 90), rotate_with_proba=0.5, interpolation=interpolation)(square)
    expected = {square[0].tobytes(), np.rot90(square[0]).tobytes()}
    assert {one.tobytes() for one in turned.asnumpy()} == expected


def test_affine_amounts_keep_to_their_limits():
    dot = np.zeros((300, 21, 41, 1), "f4")
    dot[:, 7:10, 24:27] = 1  # 5 to the right of the middle, and 2 above it

    def centres(**amounts):
        moved = T.RandomAffine(**amounts)(dot).asnumpy()[..., 0]
        y, x = np.tensordot(np.mgrid[-10:11, -20:21], moved, ((1, 2), (1, 2))) / moved.sum((1, 2))
        return [x.min(), x.max(), y.min(), y.max()]

    np.testing.assert_allclose(centres(translate=(0.2, 0.1)), [-3.2, 13.2, -4.1, 0.1], atol=0.2)
    np.testing.assert_allclose(centres(scale=(1, 2)), [5, 10, -4, -2], atol=0.1)
    np.testing.assert_allclose(centres(shear=45), [3, 7, -2, -2], atol=0.1)
    corner = T.RandomAffine(scale=(0.5, 0.5), fill=(1, 2, 3))(PHOTO)[0, 0]
    assert corner.tolist() == [1, 2, 3]


@pytest.mark.parametrize("planes", [False, True])
def test_erasing_paints_one_box_in_some_images(planes):
    white = np.ones((200, 3, 40, 50) if planes else (200, 40, 50, 3), "f4")
    erased = T.RandomErasing(0.75, (0.1, 0.2), (1, 2), (0, 5, 1))(white).asnumpy()
    red, green, blue = np.moveaxis(erased, 1 if planes else 3, 0)
    assert ((red == 0) == (green == 5)).all() and (blue == 1).all() and (white == 1).all()
    boxes = [box for box in red == 0 if box.any()]
    assert 130 < len(boxes) < 170
    for box in boxes:
        width, height = box.any(0).sum(), box.any(1).sum()
        assert box.sum() == width * height and 0.09 < box.mean() < 0.22 and width >= height


def test_lighting_casts_and_random_apply():
    casts = T.RandomLighting(0.1)(np.zeros((2000, 2, 2, 3), "f4")).asnumpy()
    assert (casts == casts[:, :1, :1]).all() and 3 < casts.std() < 3.4
    sometimes = T.RandomApply(T.CropResize(1, 2, 3, 4))
    assert {sometimes(PHOTO).tolist() == PHOTO[2:6, 1:4].tolist() for _ in range(20)} == {0, 1}


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: T.Resize(0), "positive integer"),
        (lambda: T.Resize(224, 224), r"Resize\(\(224, 224\)\)"),
        (lambda: T.Compose([T.ToTensor(), T.Cast(), T.Resize(4)]), "Resize .*follow ToTensor"),
        (lambda: T.Compose([T.Normalize(0.5), T.ToTensor()]), "Normalize after ToTensor"),
        (lambda: T.Rotate(9)(np.zeros((8, 20, 30))), "before ToTensor"),
        (lambda: T.RandomColorJitter((0.8, 1.2)), "one number"),
        (lambda: T.RandomHorizontalFlip, "Use RandomFlipLeftRight"),
        (lambda: T.Resize(4)("cat.jpg"), "imread"),
        (lambda: T.Compose(T.ToTensor()), "list of steps"),
        (lambda: T.ToTensor()(PHOTO * np.int32(9)), "uint16"),
        (lambda: T.RandomCrop(4, 1, pad_value=0.5)(PHOTO), "cannot fill uint8"),
        (lambda: T.RandomErasing(1, value=(1, 2))(PHOTO), "3 channel"),
        (lambda: T.RandomErasing(scale=0.2), "ranges"),
        (lambda: T.RandomRotation((30, -30)), "least, most"),
        (lambda: T.RandomRotation(30, True, True), "not both"),
        (lambda: T.RandomAffine(translate=4), "share of the size"),
        (lambda: T.RandomAffine(scale=1.2), "above 0"),
        (lambda: T.RandomAffine(interpolation=2), "bilinear"),
        (lambda: T.RandomLighting(1)(PHOTO[..., :1]), "3 channels"),
        (lambda: T.CropResize(10, 0, 7, 2)(PHOTO), "cannot crop 7x2"),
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
    with pytest.raises((ValueError, TypeError, AttributeError), match=advice):
        mistake()
