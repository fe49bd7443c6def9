"""DataLoader: a dataset as batches of tensors."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinynet import autograd
from tinynet.core import hints, rng
from tinynet.gluon.data.batchify import adopt, default_batchify_fn, emptied
from tinynet.gluon.data.dataset import BatchReader, as_indices, batch_reader, read_items
from tinynet.gluon.data.sampler import BatchSampler, RandomSampler, SequentialSampler, check_count

Job = tuple[Sequence[int], int]  # a whole batch's indices, and the seed of its augmentation


class DataLoader:
    """Yields a dataset in batches; each pass over it is one epoch.

    The order comes from `shuffle`, a `sampler` of indices or a `batch_sampler` of lists of them.
    `last_batch` is "keep", "discard" or "rollover". `num_workers` threads read up to `prefetch`
    batches ahead, and never change a result. `pin_memory`, `pin_device_id` and `thread_pool` are
    accepted and have no effect.

    With `num_parts` above 1 the loader yields slice `part_index` of every batch, which may be
    empty, and `global_batch_size` is the number of samples in all slices of the latest batch.

    >>> from tinynet.gluon.data import ArrayDataset
    >>> [x.shape for x in DataLoader(ArrayDataset(np.zeros((5, 3))), batch_size=2)]
    [(2, 3), (2, 3), (1, 3)]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = None,
        num_parts: int = 1,
        part_index: int = 0,
        **unknown: Any,
    ) -> None:
        hints.refuse_options("DataLoader", unknown, DataLoader)
        if (
            type(dataset) is tuple
            and len(dataset) == 2
            and all(hasattr(x, "shape") for x in dataset)
        ):
            raise TypeError("DataLoader takes one dataset. For two arrays, use ArrayDataset(x, y)")
        check_count("num_workers", num_workers, 0)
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
        self._dataset, self._batch_sampler, self._batchify_fn = dataset, batch_sampler, batchify_fn
        self._num_workers, self._timeout = num_workers, timeout
        self._prefetch = 2 * num_workers if prefetch is None else max(0, prefetch)
        self.num_parts, self.part_index, self.global_batch_size = num_parts, part_index, 0

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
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

    def _batches(self, jobs: Iterator[Job]) -> Iterator[Any]:
        read = None if self._batchify_fn else batch_reader(self._dataset)
        # A batch cut from arrays in memory is ready sooner than a thread can hand it over.
        if read or not self._num_workers:
            for job in jobs:
                self.global_batch_size, batch = self._load(read, *job)
                yield batch
            return
        from concurrent.futures import Future, ThreadPoolExecutor

        pool = ThreadPoolExecutor(self._num_workers, "DataLoader")
        ahead: deque[Future[tuple[int, Any]]] = deque()
        try:
            while True:
                while len(ahead) <= self._prefetch and (upcoming := next(jobs, None)):
                    ahead.append(pool.submit(self._load, None, *upcoming))
                if not ahead:
                    return
                self.global_batch_size, batch = ahead.popleft().result(self._timeout)
                yield batch
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _load(self, read: BatchReader | None, indices: Sequence[int], seed: int) -> tuple[int, Any]:
        """The size of a whole batch, and this part of it."""
        size, longer = divmod(len(indices), self.num_parts)
        start = self.part_index * size + min(self.part_index, longer)
        mine = indices[start : start + size + (self.part_index < longer)]
        wanted = mine if len(mine) else indices[:1]  # an empty part takes its shapes from a sample
        with rng.using(np.random.default_rng(seed)), autograd.pause():
            if read:
                arrays = read(as_indices(wanted))
                batch = list(map(adopt, arrays)) if isinstance(arrays, tuple) else adopt(arrays)
            else:
                samples = list(read_items(self._dataset, wanted))
                batch = (self._batchify_fn or default_batchify_fn)(samples)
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
