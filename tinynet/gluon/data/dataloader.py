"""DataLoader: a dataset as batches of tensors."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tinynet import autograd, kernels
from tinynet.core import hints, rng
from tinynet.gluon.data.batchify import as_batch, default_batchify_fn, emptied
from tinynet.gluon.data.dataset import (
    BatchReader,
    Indexable,
    batch_reader,
    file_bytes,
    read_items,
)
from tinynet.gluon.data.items import Item, as_indices, by_position, private
from tinynet.gluon.data.sampler import BatchSampler, RandomSampler, SequentialSampler, check_count

type Job = tuple[Sequence[int], int]  # a whole batch's indices, and the seed of its augmentation
PHOTO_BYTES = 8000  # smaller files take more Python than decoding, and threads only slow them
MOST_THREADS = 8  # unless asked for more: each holds a batch, and all share the GIL


class DataLoader:
    """Yields a dataset in batches; each pass over it is one epoch.

    The order comes from `shuffle`, a `sampler` of indices or a `batch_sampler` of lists of them.
    `last_batch` is "keep", "discard" or "rollover". `num_workers` threads read up to `prefetch`
    batches ahead, waited for up to `timeout` seconds, and never change a result. By default, a
    folder of photos with built-in transforms is read on tinynet's threads, up to 8, and anything
    else in the calling thread. `pin_memory`, `pin_device_id` and `thread_pool` have no effect.

    With `num_parts` above 1 the loader yields slice `part_index` of every batch, which may be
    empty, and `global_batch_size` is the number of samples in all slices of the latest batch.

    >>> from tinynet.gluon.data import ArrayDataset
    >>> [x.shape for x in DataLoader(ArrayDataset(np.zeros((5, 3))), batch_size=2)]
    [(2, 3), (2, 3), (1, 3)]
    """

    def __init__(
        self,
        dataset: Indexable,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Iterable[int] | None = None,
        last_batch: str | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batchify_fn: Callable[[list[Item]], Item] | None = None,
        num_workers: int | None = None,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = None,
        num_parts: int = 1,
        part_index: int = 0,
        **unknown: object,
    ) -> None:
        hints.refuse_options("DataLoader", unknown, DataLoader)
        if (
            type(dataset) is tuple
            and len(dataset) == 2
            and all(hasattr(x, "shape") for x in dataset)
        ):
            raise TypeError("DataLoader takes one dataset. For two arrays, use ArrayDataset(x, y)")
        if not hasattr(type(dataset), "__getitem__") or isinstance(dataset, str):
            raise TypeError(
                f"DataLoader takes a dataset or a list of items, got {dataset!r:.60}. "
                "For a folder of pictures, use vision.ImageFolderDataset(folder)"
            )
        check_count("num_workers", num_workers or 0, 0)
        check_count("num_parts", num_parts, 1)
        check_count("part_index", part_index, 0, num_parts)
        self._in_order = not shuffle and sampler is None and batch_sampler is None
        if batch_sampler is None:
            if batch_size is None or (shuffle and sampler is not None):
                raise ValueError("DataLoader needs a batch_size, and not both shuffle and sampler")
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        elif shuffle or any(option is not None for option in (batch_size, sampler, last_batch)):
            raise ValueError("batch_sampler replaces batch_size, shuffle, sampler and last_batch")
        self._dataset, self._batchify_fn = by_position(dataset), batchify_fn
        self._batch_sampler: Any = batch_sampler
        self._num_workers, self._timeout = num_workers, timeout
        self._prefetch = 2 * (num_workers or 0) if prefetch is None else max(0, prefetch)
        self.num_parts, self.part_index, self.global_batch_size = num_parts, part_index, 0

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Item]:
        if self._in_order:  # nothing to agree on, so one rank may validate without the others
            epoch = np.random.default_rng(rng.generator().integers(2**63))
        else:
            epoch = _next_epoch_generator()
        return self._batches(self._jobs(epoch))

    def _jobs(self, epoch: np.random.Generator) -> Iterator[Job]:
        with rng.using(epoch):
            batches = iter(self._batch_sampler)
        while True:
            with rng.using(epoch):
                indices = next(batches, None)
            if indices is None:
                return
            yield indices, int(epoch.integers(2**62)) + self.part_index

    def _batches(self, jobs: Iterator[Job]) -> Iterator[Item]:
        read = None if self._batchify_fn else batch_reader(self._dataset)
        workers, size = self._num_workers, file_bytes(self._dataset)
        if workers is None and not self._batchify_fn and (size or 0) > PHOTO_BYTES:
            workers = min(kernels.get_num_threads(), MOST_THREADS)
        # A batch cut from arrays in memory is ready sooner than a thread can hand it over.
        if not workers or (read and size is None):
            loaded: Iterator[tuple[int, Item]] = (self._load(read, *job) for job in jobs)
        else:
            loaded = self._on_threads(read, jobs, workers)
        for self.global_batch_size, batch in loaded:
            yield batch

    def _on_threads(
        self, read: BatchReader | None, jobs: Iterator[Job], workers: int
    ) -> Iterator[tuple[int, Item]]:
        from concurrent.futures import Future, ThreadPoolExecutor, wait

        pool = ThreadPoolExecutor(workers, "DataLoader")
        ahead: deque[Future[tuple[int, Item]]] = deque()

        def start(count: int) -> None:
            ahead.extend([pool.submit(self._load, read, *job) for job in islice(jobs, count)])

        try:
            while True:
                if self._num_workers:
                    start(self._prefetch + 1 - len(ahead))
                elif not ahead:  # these are the kernels' cores, so take turns with the kernels
                    start(workers)
                    wait(ahead, self._timeout)
                if not ahead:
                    return
                if not wait([ahead[0]], self._timeout).done:
                    raise TimeoutError(f"a batch took over {self._timeout} s; raise `timeout`")
                yield ahead.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _load(
        self, read: BatchReader | None, indices: Sequence[int], seed: int
    ) -> tuple[int, Item]:
        """The size of a whole batch, and this part of it."""
        size, longer = divmod(len(indices), self.num_parts)
        start = self.part_index * size + min(self.part_index, longer)
        mine = indices[start : start + size + (self.part_index < longer)]
        wanted = mine if len(mine) else indices[:1]  # an empty part takes its shapes from a sample
        with rng.using(np.random.default_rng(seed)), autograd.pause():
            if read:
                arrays = read(as_indices(wanted))
                batch = [*map(as_batch, arrays)] if isinstance(arrays, tuple) else as_batch(arrays)
            else:
                samples = list(read_items(self._dataset, wanted))
                own = self._batchify_fn
                batch = own(private(samples)) if own else default_batchify_fn(samples)
            return len(indices), batch if len(mine) else emptied(batch)


def _next_epoch_generator() -> np.random.Generator:
    """A generator that depends on the seed and the epochs begun so far, and on no other draw.

    Ranks that drew different amounts, for dropout say, must still agree on the order. PCG64's
    state has an increment, which seeding sets and drawing leaves alone: each epoch is seeded from
    it and replaces it. Restoring the state therefore also restores the epochs to come.
    """
    source = rng.generator().bit_generator
    state: Any = source.state
    epoch = np.random.default_rng(state["state"]["inc"])
    state["state"]["inc"] = int.from_bytes(epoch.bytes(16), "little") | 1  # it must be odd
    source.state = state
    return epoch
