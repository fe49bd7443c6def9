"""Datasets, samplers and DataLoader: order, randomness, workers and sharding."""

import collections
import threading

import numpy as np
import pandas as pd
import pytest

import tinynet
from tinynet import autograd, nd, nn
from tinynet.core import rng
from tinynet.gluon import data
from tinynet.gluon.data import ArrayDataset, DataLoader
from tinynet.gluon.data.dataset import batch_reader, labels_of
from tinynet.gluon.data.vision import transforms as T

IMAGES = np.random.default_rng(0).integers(0, 256, (23, 8, 8, 3), np.uint8)
PICTURES = ArrayDataset(IMAGES, np.arange(23))
AUGMENT = [T.RandomCrop(8, pad=2), T.RandomFlipLeftRight(), T.RandomColorJitter(0.3, hue=0.1)]
# One dataset that is read a batch at a time, and one that is read a sample at a time.
both_paths = pytest.mark.parametrize(
    "augmented",
    [PICTURES.transform_first(T.Compose(steps)) for steps in (AUGMENT, [*AUGMENT, lambda x: x])],
    ids=["batches", "samples"],
)


def epoch(loader):
    return [[field.asnumpy().tolist() for field in batch] for batch in loader]


def order(batches):
    return [label for _, labels in batches for label in labels]


@both_paths
def test_one_seed_fixes_everything_with_any_number_of_workers(augmented):
    def run(seed, workers):
        tinynet.random.seed(seed)
        net = nn.Sequential()
        net.add(nn.Dense(4), nn.Dropout(0.5))
        net.initialize()
        loader, seen = DataLoader(augmented, 5, shuffle=True, num_workers=workers), []
        for _ in range(2):
            with autograd.train_mode():
                seen.append(epoch((net(x.astype("float32")), y) for x, y in loader))
        return seen

    first, second = run(1, 0)
    assert [first, second] == run(1, 1) == run(1, 3) != run(2, 0)
    assert order(first) != order(second)
    assert sorted(order(first)) == sorted(order(second)) == list(range(23))


def test_workers_share_no_stream_and_epochs_do_not_replay():
    threads = set()

    def draw(_):
        threads.add(threading.current_thread())
        return nd.random.uniform(shape=2)

    loader = DataLoader(data.SimpleDataset(range(12)).transform(draw), 2, num_workers=3)
    tinynet.random.seed(0)
    draws = np.concatenate([batch.asnumpy() for _ in range(2) for batch in loader])
    assert len(np.unique(draws)) == 48 and threading.current_thread() not in threads


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_exception_in_a_worker_reaches_the_caller(workers, raised, seen):
    def fail_at_five(index):
        if index == 5:
            raise raised("five")
        return index

    batches = iter(
        DataLoader(ArrayDataset(range(9)).transform(fail_at_five), 4, num_workers=workers)
    )
    assert next(batches).shape == (4,)
    with pytest.raises(seen):
        next(batches)


def test_leaving_an_epoch_early_ends_its_threads_and_reads_little_ahead():
    read = []
    source = data.SimpleDataset(range(1000)).transform(lambda i: read.append(i) or i)
    next(iter(DataLoader(source, 1, num_workers=2)))
    for thread in threading.enumerate():
        if thread.name.startswith("DataLoader"):
            thread.join(10)
            assert not thread.is_alive()
    assert len(read) <= 5


@both_paths
@pytest.mark.parametrize("shuffle", [False, True])
def test_restoring_the_generator_repeats_the_next_epoch(augmented, shuffle):
    tinynet.random.seed(3)
    loader = DataLoader(augmented, 5, shuffle)
    epoch(loader)
    saved = rng.generator().bit_generator.state
    unbroken = epoch(loader), epoch(loader)
    tinynet.random.seed(4)
    loader = DataLoader(augmented, 5, shuffle, num_workers=2)
    rng.generator().bit_generator.state = saved
    assert (epoch(loader), epoch(loader)) == unbroken


@both_paths
def test_parts_make_up_the_whole_batch_even_when_their_generators_drift(augmented):
    def rank(parts, index):
        tinynet.random.seed(5)
        loader, seen = DataLoader(augmented, 7, True, num_parts=parts, part_index=index), []
        for _ in range(3):
            for x, y in loader:
                assert x.shape == (len(y), 8, 8, 3) and x.dtype == np.uint8
                seen.append((y.asnumpy().tolist(), loader.global_batch_size))
                nd.random.uniform(shape=index + 1)
            if index == 0:
                epoch(DataLoader(PICTURES, 23, num_parts=parts))
        assert len(seen) == 3 * len(loader)
        return seen

    ranks = [rank(3, index) for index in range(3)]
    for (whole, size), *parts in zip(rank(1, 0), *ranks, strict=True):
        assert [label for labels, _ in parts for label in labels] == whole
        assert {size, *(total for _, total in parts)} == {len(whole)}
    assert ranks[2][3] == ([], 2)


def test_an_empty_part_keeps_the_fields_of_a_batch():
    samples = [{"x": np.ones(3), "name": "a"}]
    (batch,) = DataLoader(samples, 1, num_parts=2, part_index=1)
    assert batch["x"].shape == (0, 3) and batch["name"] == []
    (batch,) = DataLoader([[1, 2]], 1, batchify_fn=np.array, num_parts=2, part_index=1)
    assert batch.shape == (0, 2)


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: nd.array(a, dtype=a.dtype)])
def test_batches_at_once_equal_samples_one_by_one(wrap):
    steps = [T.Resize((10, 9)), T.CenterCrop(6), T.ToTensor(), T.Normalize((1, 2, 3), 0.3)]
    source = ArrayDataset(wrap(IMAGES), wrap(np.arange(23.0)), IMAGES[:, 0, :, 0].astype(">i4"))
    source = source.shard(2, 1).transform_first(T.Compose(steps)).transform_first(T.Cast("f8"))
    assert batch_reader(source.take(9))
    in_groups = DataLoader(source.take(9), 4, batchify_fn=data.default_batchify_fn)
    one_by_one = DataLoader(list(source.take(9)), 4)
    quick = [*DataLoader(source.take(9), 4), *in_groups]
    for fast, slow in zip(quick, [*one_by_one] * 2, strict=True):
        assert [field.dtype for field in fast] == [np.float64, np.float64, np.int32]
        for a, b in zip(fast, slow, strict=True):
            np.testing.assert_array_equal(a.asnumpy(), b.asnumpy(), strict=True)


def test_large_and_mixed_images_reach_a_function_between_transforms_in_order():
    sides = [300, 8, 8, 9, 300, 8, 8]
    pictures = [(np.full((side, side, 3), i, np.uint8), i) for i, side in enumerate(sides)]
    steps = T.Compose([T.RandomFlipLeftRight(), lambda x: x + len(x) // 300, T.Resize(4)])
    ((x, y),) = DataLoader(data.SimpleDataset(pictures).transform_first(steps), 7)
    assert x[:, 0, 0, 0].tolist() == [1, 1, 2, 3, 5, 5, 6] and y.tolist() == list(range(7))


def test_batches_of_photos_keep_their_values_while_memory_is_recycled():
    photos = [np.full((120, 120, 3), i, np.uint8) for i in range(8)]
    steps = T.Compose([T.ToTensor(), T.Normalize(0, 1 / 255)])
    held = list(DataLoader(data.SimpleDataset(photos).transform_first(steps), 2))
    for i, x in enumerate(nd.concat(*held, dim=0)):
        np.testing.assert_allclose(x.asnumpy(), np.full((3, 120, 120), i), atol=1e-5)
    mixed = data.default_batchify_fn([photos[1], np.full((120, 120, 3), 0.5, ">f4")])
    assert mixed.dtype == np.float32 and mixed.mean((1, 2, 3)).tolist() == [1, 0.5]


def test_subclasses_are_not_bypassed():
    class Shifted(ArrayDataset):
        def __getitem__(self, idx):
            return super().__getitem__(idx) + 1

    class Inverted(T.ToTensor):
        def forward(self, x):
            return 1 - super().forward(x)

    assert next(iter(DataLoader(Shifted(np.zeros(2)), 2))).asnumpy().tolist() == [1, 1]
    black = ArrayDataset(IMAGES * 0).transform_first(T.Compose([Inverted()]))
    assert next(iter(DataLoader(black, 2))).asnumpy().min() == 1


def test_a_batch_never_shares_memory_with_its_dataset():
    source = nd.ones((2, 4, 4, 1))
    for batch in DataLoader(ArrayDataset(source).transform_first(T.CenterCrop(4)), 2):
        batch[:] = 0
    assert source.asnumpy().min() == 1


@pytest.mark.parametrize(
    ("last_batch", "sizes"),
    [(None, [[3, 2], [3, 2]]), ("discard", [[3], [3]]), ("rollover", [[3], [3, 3]])],
)
def test_last_batch(last_batch, sizes):
    loader = DataLoader(ArrayDataset(np.arange(5)), 3, last_batch=last_batch)
    for expected in sizes:
        assert len(loader) == len(expected) and [len(batch) for batch in loader] == expected


def test_a_tensor_of_positions_is_a_sampler():
    positions = nd.array([4, 2])
    for loader in (
        DataLoader(PICTURES, 2, sampler=positions),
        DataLoader(PICTURES.sample(positions), 2),
    ):
        assert epoch(loader) == [[IMAGES[[4, 2]].tolist(), [4, 2]]]


def test_samplers_and_derived_datasets():
    numbers = data.SimpleDataset(list(range(10)))
    (batch,) = DataLoader(numbers, 3, sampler=data.SequentialSampler(3, start=4))
    assert batch.asnumpy().tolist() == [4, 5, 6]
    loader = DataLoader(numbers, batch_sampler=[[9], [0, 0]], batchify_fn=sum)
    assert list(loader) == [9, 0]
    assert list(numbers.filter(lambda n: n % 4 == 0).transform(str)) == ["0", "4", "8"]
    assert [len(numbers.shard(3, index)) for index in range(3)] == [4, 3, 3]
    calls = []
    eager = ArrayDataset([1, 2], [3, 4]).transform(
        lambda a, b: calls.append(a) or a + b, lazy=False
    )
    assert list(eager) == list(eager) == [4, 6] and calls == [1, 2]


@pytest.mark.parametrize("dtype", ["int64", "Int64", "category"])
def test_pandas_is_read_by_position(dtype):
    column = pd.Series([7, 8, 9], index=[2, 0, 1], dtype=dtype)
    table = pd.DataFrame({0: column.astype("Int64"), 1: [0.5] * 3, 2: [True] * 3})
    ((rows, labels),) = DataLoader(ArrayDataset(table, column), 3)
    assert labels.tolist() == [7, 8, 9] and rows.tolist() == [[n, 0.5, 1] for n in (7, 8, 9)]
    assert list(data.SimpleDataset(column)) == next(iter(DataLoader(column, 3))).tolist()
    assert list(data.SimpleDataset(column)) == [7, 8, 9]
    assert list(data.FilterSampler(lambda n: n == 7, column)) == [0]


def test_pandas_text_and_missing_values():
    names, counts = pd.Series(["a", "b"], index=[1, 0]), pd.Series([1, None], dtype="Int64")
    ((names, counts),) = DataLoader(ArrayDataset(names, counts), 2)
    assert names == ["a", "b"] and np.isnan(counts.asnumpy()).tolist() == [False, True]


@pytest.mark.parametrize("workers", [0, 2])
def test_seeding_in_a_transform_works_as_without_the_loader(workers):
    crop = T.RandomCrop(4)

    def seeded(image):
        tinynet.random.seed(int(image.sum()))
        return image

    both = PICTURES.transform(lambda x, _: (crop(seeded(x)), crop(seeded(x))))
    in_steps = PICTURES.transform_first(T.Compose([seeded, crop]))
    in_turn = PICTURES.transform_first(seeded).transform_first(crop)
    expected = [first.tolist() for first, _ in both]
    assert epoch(DataLoader(both, 23, num_workers=workers)) == [[expected, expected]]
    for dataset in in_steps, in_turn:
        assert epoch(DataLoader(dataset, 23, num_workers=workers))[0][0] == expected


@pytest.mark.parametrize("wrap", [np.array, lambda a: nd.array(a, dtype=a.dtype), list])
def test_writing_in_place_leaves_the_dataset_alone(wrap):
    def blot(image, *rest):
        image[2:5] = 0
        return (image, *rest) if rest else image

    source = ArrayDataset(wrap(IMAGES.copy()), np.arange(23))
    for blotted in (
        source.transform(blot),
        source.transform_first(blot),
        source.transform_first(T.Compose([blot, T.RandomFlipLeftRight()])),
        source.transform_first(T.CenterCrop(8)).transform_first(blot, lazy=False),
    ):
        assert not next(iter(DataLoader(blotted, 23)))[0].asnumpy()[:, 2:5].any()
        assert blotted[0][0][2:5].max() == 0
    list(DataLoader(source, 23, batchify_fn=lambda items: [blot(*item) for item in items]))
    assert epoch(DataLoader(source, 23))[0][0] == IMAGES.tolist()


def test_nested_arrays_are_copied_and_mapped_files_are_not(tmp_path):
    np.save(tmp_path / "scan.npy", np.ones(3))
    mapped, Pair = np.load(tmp_path / "scan.npy", "r"), collections.namedtuple("Pair", "x scan")
    source = data.SimpleDataset([{"pair": Pair(np.ones(3), mapped)}])
    seen = source.transform(lambda item: item["pair"].x.fill(0) or item["pair"].scan)
    assert seen[0] is mapped and source[0]["pair"].x.all()


@pytest.mark.parametrize("raised", [IndexError, StopIteration])
@pytest.mark.parametrize(
    "walk", [list, lambda d: list(reversed(d)), lambda d: list(DataLoader(d, 9))]
)
@pytest.mark.parametrize("wrap", [lambda fn: fn, lambda fn: T.Compose([fn])])
def test_an_error_on_one_item_does_not_pass_for_the_end(raised, walk, wrap):
    def fail_at_five(image):
        if (image == IMAGES[5]).all():
            raise raised("five")
        return image

    with pytest.raises((IndexError, RuntimeError)) as error:
        walk(PICTURES.transform_first(wrap(fail_at_five)))
    assert str(error.value.__cause__ or error.value) == "five"


def test_a_list_of_arrays_is_fields_and_a_list_of_numbers_is_not():
    pairs = data.SimpleDataset([[IMAGES[0], IMAGES[1]]] * 2).transform_first(T.ToTensor())
    ((images, masks),) = DataLoader(pairs, 2)
    assert images.shape == (2, 3, 8, 8) and masks.tolist() == [IMAGES[1].tolist()] * 2
    ((images, labels),) = DataLoader([[nd.ones(3), 4]], 1)
    assert images.shape == (1, 3) and labels.tolist() == [4]
    assert next(iter(DataLoader([[1, np.int64(2)]], 1))).tolist() == [[1, 2]]


def test_labels_are_known_unless_a_function_may_change_them():
    assert labels_of(PICTURES.transform_first(str).sample([5, 2])).tolist() == [5, 2]
    assert labels_of(PICTURES.transform(lambda x, y: (x, y + 1))) is None
    with pytest.raises(IndexError, match="23 items has no item 23"):
        PICTURES.sample([23])


def test_a_slow_batch_times_out():
    release = threading.Event()
    slow = data.SimpleDataset([9]).transform(release.wait)
    with pytest.raises(TimeoutError, match="timeout"):
        list(DataLoader(slow, 1, num_workers=1, timeout=0.01))
    release.set()


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: DataLoader(PICTURES), "batch_size"),
        (lambda: DataLoader("pets", 2), "ImageFolderDataset"),
        (lambda: list(DataLoader([(1, 2), (1, 2, 3)], 2)), "2 and 3 fields"),
        (lambda: list(DataLoader(PICTURES.transform(T.ToTensor()), 2)), "transform_first"),
        (lambda: DataLoader(PICTURES, 0), "batch_size"),
        (lambda: DataLoader(PICTURES, 2, True, sampler=[0]), "shuffle and sampler"),
        (lambda: DataLoader(PICTURES, 2, batch_sampler=[[0]]), "replaces"),
        (lambda: DataLoader(PICTURES, 2, last_batch="drop"), "discard"),
        (lambda: DataLoader(PICTURES, 2, num_workers=-1), "num_workers"),
        (lambda: DataLoader(PICTURES, 2, num_parts=2, part_index=2), "part_index"),
        (lambda: ArrayDataset([1], [1, 2]), r"lengths \[1, 2\]"),
        (lambda: PICTURES.transform_first(AUGMENT), "Compose"),
        (lambda: PICTURES.sample(np.arange(23) > 9), "flatnonzero"),
        (lambda: PICTURES.sample(nd.arange(23) > 9), "flatnonzero"),
        (lambda: list(DataLoader(PICTURES, 23, sampler=np.arange(23) > 9)), "flatnonzero"),
        (lambda: PICTURES.sample([1.5]), "whole number"),
        (lambda: PICTURES.sample([[1, 2]]), "whole number"),
        (lambda: list(DataLoader([{"x": 1}, {"x": 1, "y": 2}], 2)), r"keys \['x'\] and"),
        (lambda: list(DataLoader([None], 1)), "batchify_fn"),
        (lambda: list(DataLoader([np.empty(9000, object)], 1)), "batchify_fn"),
        (lambda: list(DataLoader([IMAGES[0], IMAGES[0, 1:]], 2)), r"\(7, 8, 3\).*Resize"),
    ],
)
def test_mistakes_get_advice(mistake, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        mistake()
