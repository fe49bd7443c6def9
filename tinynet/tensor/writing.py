"""The one way to change a tensor's memory."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tinynet.core.errors import NeedsValuesError
from tinynet.core.storage import Storage, all_pending, finish_with, touch
from tinynet.core.tape import state

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor


class writing:
    """`with writing(tensors) as arrays:` gives their memory, to be overwritten within the block.

    Ops that were asked for earlier still see the old values. However the block ends, whatever was
    derived from those is known to be stale.
    """

    __slots__ = ("storages", "tensors")
    storages: list[Storage]

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors

    def __enter__(self) -> list[np.ndarray]:
        if state.trace and not state.trace.deferred:
            raise NeedsValuesError("a traced block wrote to a tensor in place")
        if all_pending:
            finish_with({x._storage for x in self.tensors})
        arrays = [x._data if type(x._data) is np.ndarray else x._values() for x in self.tensors]
        self.storages = [x._storage for x in self.tensors]
        touch(self.storages)
        return arrays

    def __exit__(self, *_: object) -> None:
        touch(self.storages)


def exchange(x: Tensor, array: np.ndarray) -> bool:
    """Spare a copy: give `x` an array that nothing else holds, if that looks the same as a write.

    If it would not, this does nothing and returns False.
    """
    storage = x._storage
    if storage.has_views or x._steady or all_pending or state.trace:
        return False
    x._data = array
    touch((storage,))
    return True
