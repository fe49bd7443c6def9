"""Folders of pictures, by class and with masks."""

import pickle
import threading

import numpy as np
import pytest
from PIL import Image

import tinynet
from tinynet import formats
from tinynet.gluon.data import DataLoader, vision
from tinynet.gluon.data.dataset import labels_of
from tinynet.gluon.data.vision import transforms as T


def save(root, name, cells=((0,),), dtype="u1"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    picture = cells if isinstance(cells, Image.Image) else Image.fromarray(np.array(cells, dtype))
    picture.save(root / name)


def test_image_folders(tmp_path):
    for name in (
        "猫/b.JPG",
        "猫/a.png",
        "dog/é.Jpeg",
        ".ipynb_checkpoints/a.png",
        "__MACOSX/a.png",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (5, 4)).save(tmp_path / name)
    for name in (".DS_Store", "README", "dog/._é.jpg", "dog/Thumbs.db", "dog/z.jpg", "dog/a.txt"):
        (tmp_path / name).write_bytes(b"not a picture")
    with pytest.warns(UserWarning, match=r"skipped 1 .*a\.txt"):
        folder = vision.ImageFolderDataset(tmp_path, transform=lambda x, y: (x.shape, y))
    assert folder.synsets == ["dog", "猫"]
    files = [("dog/z.jpg", 0), ("dog/é.Jpeg", 0), ("猫/a.png", 1), ("猫/b.JPG", 1)]
    assert folder.items == [(str(tmp_path / name), label) for name, label in files]
    assert folder[3] == ((4, 5, 3), 1)
    with pytest.raises(ValueError, match=r"z\.jpg"):
        list(DataLoader(folder, 2, num_workers=2))
    with pytest.raises(ValueError, match="CLASS/FILE"):
        vision.ImageFolderDataset(tmp_path / "dog")


@pytest.mark.parametrize(("train", "held_out"), [("train", "val"), ("seg_train", "seg_test")])
def test_a_folder_that_lacks_a_class_does_not_shift_the_others(tmp_path, train, held_out):
    for name in "ant", "bee", "caf\u00e9":
        save(tmp_path / train, f"{name}/1.png")
    for name in "ant", "cafe\u0301":
        save(tmp_path / held_out, f"{name}/1.png")
    names = vision.ImageFolderDataset(tmp_path / train).synsets
    beside = vision.ImageFolderDataset(tmp_path / held_out)
    assert beside.synsets == names and [label for _, label in beside] == [0, 2]
    told = vision.ImageFolderDataset(tmp_path / held_out, classes=names[::-1])
    derived = told.transform_first(T.ToTensor()).take(2)
    assert labels_of(derived).tolist() == [2, 0] and derived.synsets == names[::-1]
    with pytest.raises(ValueError, match="folder 'bee', not in classes"):
        vision.ImageFolderDataset(tmp_path / train, classes=["ant"])


def test_pictures_are_decoded_once_while_there_is_room(tmp_path, monkeypatch):
    for name in "a/1.png", "a/2.png":
        save(tmp_path, name, np.ones((512, 512)))
    decoded, read = [], formats.read_picture
    monkeypatch.setattr(formats, "read_picture", lambda *args: decoded.append(args) or read(*args))
    folder = vision.ImageFolderDataset(tmp_path, cache_mb=1)
    for image, _ in folder:
        image[:] = 0
    assert [int(image.min()) for image, _ in folder] == [1, 1] and len(decoded) == 3
    assert len(pickle.dumps(folder)) < 2000
    save(tmp_path, "a/1.png", [[7]])
    assert folder[0][0].tolist() == [[[7, 7, 7]]]


def test_photos_are_read_on_threads_with_the_same_result(tmp_path, monkeypatch):
    for index, noise in enumerate(np.random.default_rng(0).integers(0, 256, (7, 60, 80, 3))):
        save(tmp_path, f"my pets/é {index}.png", noise)
    threads, read = set(), formats.read_picture

    def note_the_thread(*args):
        threads.add(threading.current_thread())
        return read(*args)

    def epoch(*steps, **options):
        tinynet.random.seed(0)
        threads.clear()
        folder = vision.ImageFolderDataset(tmp_path, short_side=30)
        dataset = folder.transform_first(T.Compose([T.RandomResizedCrop(8), *steps]))
        return [images.tolist() for images, _ in DataLoader(dataset, 2, True, **options)]

    monkeypatch.setattr(formats, "read_picture", note_the_thread)
    monkeypatch.setattr(tinynet.kernels, "get_num_threads", lambda: 3)
    assert epoch(num_workers=0) == epoch() and threading.current_thread() not in threads
    assert epoch(lambda x: x) and threads == {threading.current_thread()}


@pytest.mark.parametrize("sides", [(8, 8, 8), (8, 9, 200), (200, 200, 8)])
@pytest.mark.parametrize("size", [6, 120])
def test_a_batch_of_files_equals_its_items(tmp_path, sides, size):
    for index, side in enumerate(sides):
        save(
            tmp_path, f"{index}/a.png", np.random.default_rng(index).integers(0, 256, (side, side))
        )
    folder = vision.ImageFolderDataset(tmp_path)
    dataset = folder.transform_first(T.Compose([T.Resize(size), T.ToTensor()]))
    for _ in range(2):
        ((images, labels),) = DataLoader(dataset, 3)
        assert list(zip(images.tolist(), labels.tolist())) == [(x.tolist(), y) for x, y in dataset]
    if len(set(sides)) > 1:
        with pytest.raises(ValueError, match="Resize"):
            list(DataLoader(folder, 3))


def palette(indices):
    picture = Image.fromarray(np.array(indices, "u1"))
    picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0] + [224] * 759)
    return picture


@pytest.mark.parametrize(
    ("mask", "colors", "labels"),
    [
        (palette([[0, 2, 255]]), None, [0, 2, 255]),
        (palette([[0, 2, 255]]), {(0, 0, 0): 1, (0, 128, 0): 0, (224,) * 3: 9}, [1, 0, 9]),
        ([[0, 255, 255]], None, [0, 1, 1]),
        ([[0, 255, 255]], {0: 0, 255: 255}, [0, 255, 255]),
        ([[[0] * 3, [255] * 3, [0] * 3]], None, [0, 1, 0]),
        ([[1, 2, 3]], [2, 1, 3], [1, 0, 2]),
        ([[[9, 0, 0], [0, 9, 0], [9, 0, 0]]], [(0, 9, 0), (9, 0, 0)], [1, 0, 1]),
        (Image.fromarray(np.array([[0, 300, 7]], "u2")), None, [0, 300, 7]),
        (Image.fromarray(np.array([[True, False, True]])), None, [1, 0, 1]),
    ],
)
def test_masks_become_labels(tmp_path, mask, colors, labels):
    for name in "images/a.jpg", "images/a b.png":
        save(tmp_path, name, [[0, 0, 0]])
    for name in "masks/a_mask.png", "masks/a b.png":
        save(tmp_path, name, mask)
    pairs = vision.ImageMaskDataset(tmp_path / "images", tmp_path / "masks", colors=colors)
    ((images, masks),) = DataLoader(pairs.transform(T.WithMask([T.ToTensor()])), 2)
    assert images.shape == (2, 3, 1, 3) and masks.dtype == np.int32
    assert masks.tolist() == [[labels]] * 2


@pytest.mark.parametrize(
    ("name", "mask", "colors", "advice"),
    [
        ("b.png", [[1]], None, r"a\.png needs one mask"),
        ("a.jpg", [[1]], None, "Save it as PNG"),
        ("a.png", [[1, 1]], None, "is 1x1, but its mask .* is 2x1"),
        ("a.png", [[[1, 2, 3]]], None, "colors="),
        ("a.png", [[7]], [0, 1], r"holds 7, besides \[0, 1\]"),
    ],
)
def test_a_mask_that_does_not_fit_is_named(tmp_path, name, mask, colors, advice):
    save(tmp_path, "images/a.png")
    save(tmp_path, f"masks/{name}", mask)
    with pytest.raises(ValueError, match=advice):
        vision.ImageMaskDataset(tmp_path / "images", tmp_path / "masks", colors=colors)[0]


def test_mistakes_get_advice(tmp_path):
    save(tmp_path, "train/cat/a.png")
    save(tmp_path, "train/dog/a.png")
    train = tmp_path / "train"
    pairs = vision.ImageMaskDataset(train / "cat", train / "dog").take(1)
    for mistake, advice in [
        (lambda: vision.ImageFolderDataset(tmp_path), "Did you mean .*train"),
        (lambda: vision.ImageFolderDataset(tmp_path / "trian"), "no folder"),
        (lambda: vision.ImageFolderDataset(train, T.ToTensor()), "transform_first"),
        (lambda: vision.ImageFolderDataset(train, transform=T.ToTensor()), "transform_first"),
        (lambda: vision.ImageMaskDataset(train / "cat", train / "cat"), "two folders"),
        (lambda: vision.ImageMaskDataset(train, train / "cat"), "no images"),
        (lambda: vision.ImageFolderDataset(train, classes=["cat", "dog", "cat"]), "different"),
        (lambda: vision.ImageFolderDataset(train)[:2], "sample"),
        (
            lambda: vision.ImageMaskDataset(train / "cat", train / "dog", colors=["red"]),
            "grey level",
        ),
        (lambda: pairs.transform_first(T.Compose([T.RandomFlipLeftRight()])), "WithMask"),
    ]:
        with pytest.raises((ValueError, TypeError, OSError), match=advice):
            mistake()
