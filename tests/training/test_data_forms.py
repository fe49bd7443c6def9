"""pandas, class names, the split, and what predict takes."""

import numpy as np
import pytest
from PIL import Image
from support import same

import tinynet
from tinynet import evaluate, fit, nn, predict
from tinynet.gluon.data import ArrayDataset, DataLoader, SimpleDataset
from tinynet.gluon.data.vision import ImageFolderDataset, transforms
from tinynet.training import split

X = np.arange(10, dtype="float32").reshape(10, 1)
Y = np.arange(10) % 2
SHADES = {"ant": 0, "bee": 1, "cat": 2, "dog": 0}


def dense():
    tinynet.random.seed(0)
    net = nn.Dense(2)
    net.initialize()
    return net


def test_pandas_is_read_by_position():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"a": X[:, 0], "b": Y > 0, "y": Y}, index=np.arange(10)[::-1])
    x, arrays = table[["a", "b"]], (np.c_[X, Y], Y)
    for data in (x, table.y), [x, table.y.astype("Int64")]:
        found = fit(dense(), data, validation=0.4, progress=False)
        assert found["val_loss"] == fit(dense(), arrays, validation=0.4, progress=False)["val_loss"]
    net = dense()
    assert evaluate(net, [(x, table.y)]) == evaluate(net, arrays)
    same(predict(nn.Identity(), x, 3), arrays[0])
    with pytest.raises(TypeError, match=r"holds such as 'ant'.*np.unique"):
        fit(dense(), (x, pd.Series(["ant"] * 10)))


def folder(root, *names, **options):
    """Each class has its own colour, which `seer` reads off."""
    for name in names:
        (root / name).mkdir(parents=True)
        pixels = np.uint8(255 * np.eye(3)[SHADES[name]]).reshape(1, 1, 3)
        Image.fromarray(pixels).save(root / name / "1.png")
    return ImageFolderDataset(root, **options).transform_first(transforms.ToTensor())


def seer():
    net = nn.Dense(3, use_bias=False)
    net.weight.set_data(np.eye(3))
    return net


@pytest.mark.parametrize("names", [("ant", "cat"), ("bee", "cat"), ("cat",)])
def test_validation_classes_are_matched_by_name(tmp_path, names):
    train, held_out = folder(tmp_path / "a", "ant", "bee", "cat"), folder(tmp_path / "b", *names)
    net = seer()
    with pytest.raises(ValueError, match=r"scores 3 classes.* classes=train\.synsets"):
        evaluate(net, held_out)
    history = fit(net, train, validation=DataLoader(held_out, 1), progress=False)
    assert history["val_accuracy"] == [evaluate(net, held_out)["accuracy"]] == [1]


def test_classes_that_cannot_be_matched_are_refused(tmp_path):
    train = folder(tmp_path / "a", "ant", "bee", "cat")
    other = folder(tmp_path / "b", "ant", "bee", "dog")
    with pytest.raises(ValueError, match="'dog', which the net was not trained on"):
        fit(seer(), train, validation=other)
    with pytest.raises(ValueError, match=r"classes=train\.synsets"):
        fit(seer(), train, validation=folder(tmp_path / "c", "cat").transform(lambda *item: item))
    fit(seer(), train, checkpoint=tmp_path / "run", progress=False)
    with pytest.raises(ValueError, match=r"its classes are .*cat.*dog"):
        fit(seer(), other, checkpoint=tmp_path / "run")


def rows(dataset):
    return [int(dataset[i][0]) for i in range(len(dataset))]


@pytest.mark.parametrize("coded", [lambda y: y, lambda y: y[:, None] / 1, np.eye(3).__getitem__])
@pytest.mark.parametrize("known", [True, False])
def test_the_split_takes_its_share_of_each_class_whatever_the_seed(coded, known):
    labels = np.repeat([2, 0, 1], [10, 70, 20])
    data = np.arange(100), coded(labels)
    data = data if known else SimpleDataset(list(zip(*data)))
    train, held_out = map(rows, split(data, 0.2))
    assert np.bincount(labels[held_out]).tolist() == [14, 4, 2]
    assert sorted(train + held_out) == list(range(100))
    tinynet.random.seed(5)
    assert rows(split(data, 0.2)[1]) == held_out


def test_the_split_leaves_each_class_something_to_learn_from():
    labels = np.array([0] * 17 + [1, 2, 3])
    assert set(labels[rows(split((np.arange(20), labels), 0.5)[0])]) == {0, 1, 2, 3}


@pytest.mark.parametrize("labels", [np.linspace(0, 1, 20), np.arange(20), np.zeros((20, 2, 2))])
def test_measurements_and_masks_are_split_too(labels):
    assert list(map(len, split((np.arange(20), labels), 0.25))) == [15, 5]


def test_fit_splits_arrays_and_loaders_alike():
    def losses(data, **options):
        history = fit(dense(), data, epochs=2, batch_size=4, progress=False, **options)
        return history["loss"], history["val_loss"]

    train, held_out = split((X, Y), 0.2)
    want = losses(train, validation=held_out)
    assert losses((X, Y), validation=0.2) == want
    assert losses(DataLoader(ArrayDataset(X, Y), 4, shuffle=True), validation=0.2) == want


def test_validating_on_augmented_pictures_is_pointed_out():
    data = ArrayDataset(X, Y).transform_first(lambda x: x + tinynet.random.normal().item())
    with pytest.warns(UserWarning, match=r"tinynet\.split"):
        fit(dense(), data, validation=0.2, progress=False)


@pytest.mark.parametrize(
    "data",
    [
        [X[:5], X[5:]],
        [tinynet.Tensor(part) for part in np.split(X, [3, 9])],
        X.tolist(),
        iter([X[:4], X[4:]]),
        [X, Y],
        [(X[:4], Y[:4]), (X[4:], Y[4:])],
        DataLoader(ArrayDataset(X, Y), 4, shuffle=True),
        DataLoader(ArrayDataset(X, Y), 4, last_batch="discard"),
        DataLoader(ArrayDataset(X), 4, shuffle=True, last_batch="rollover"),
        DataLoader(ArrayDataset(X, Y), 4, num_parts=2, part_index=1),
        DataLoader(ArrayDataset(X[::-1], Y), 4, sampler=range(9, -1, -1), last_batch="discard"),
    ],
)
def test_predict_gives_every_row_in_order(data):
    same(predict(nn.Identity(), data, 3), X)


class Lottery:
    def __iter__(self):
        return iter(tinynet.rng.generator().permutation(10))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: predict(dense(), DataLoader(X, 4, sampler=Lottery())), "another order each time"),
        (lambda: fit(dense(), (X, Y), validation=20), "between 0 and 1"),
        (lambda: fit(dense(), (X, Y), validation=True), "such as 0.2"),
        (lambda: fit(dense(), (X, Y), validation=0.01), "10 examples are too few"),
        (lambda: fit(dense(), [(X, Y)], validation=0.2), "not ready-made batches"),
        (
            lambda: fit(dense(), DataLoader(X, 4, sampler=range(10)), validation=0.2),
            "tinynet.split",
        ),
        (lambda: predict(dense(), (np.eye(3), np.eye(3))), "batches of them as a list"),
        (lambda: predict(nn.Identity(), (np.eye(3), np.eye(3))), "batches of them as a list"),
        (lambda: predict(nn.Flatten(), (np.ones((2, 1, 3, 3)),) * 2), "batches of them as a list"),
        (lambda: evaluate((X, Y), dense()), "the net comes first"),
        (lambda: fit(dense(), "photos"), "ImageFolderDataset"),
        (lambda: fit(dense(), (X, ["ant"] * 10)), "must be numbers"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
