"""Tensor: its memory, its place on the tape, and the ways in and out of NumPy."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinynet import kernels
from tinynet.context import Context, cpu, require_cpu
from tinynet.core import ops
from tinynet.core.errors import MXNetError, NeedsValuesError, ShapeError
from tinynet.core.op import FLOAT32, Op, Spec
from tinynet.core.tape import Leaf, Link, Mode, Storage, state, walk
from tinynet.tensor.apply import apply, apply_in_place
from tinynet.tensor.arguments import dtype_of, parse_key
from tinynet.tensor.methods import Methods


def _in_place(op: Op) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        self._require_writable(other)
        if self.size > kernels.choice.ENOUGH_WORK // 4 and apply_in_place(self, op, other):
            return self
        result = op(self, other)
        if result._data.dtype.kind == "f" != self._data.dtype.kind:
            raise TypeError(
                f"in-place {op} gives floats, which an array of {self._data.dtype} would truncate. "
                "Write x = x + y, or convert it first with astype('float32')"
            )
        self[...] = result
        return self

    return method


class Tensor(Methods):
    """An array that can record how it was computed. It copies `data`, as float32 by default.

    >>> from tinynet import autograd
    >>> x = Tensor([1, 2, 3], requires_grad=True)
    >>> with autograd.record():
    ...     y = (x * x).sum()
    >>> y.backward()
    >>> x.grad.tolist()
    [2.0, 4.0, 6.0]
    """

    __slots__ = ("__weakref__", "_data", "_is_mask", "_link", "_storage")
    _data: Any  # a NumPy array in any memory order, or a graph Value while tracing
    _link: Link | None
    _storage: Storage
    _is_mask: bool
    __array_priority__ = 1000  # so that `numpy_array * tensor` is recorded too

    def __init__(self, data: Any, dtype: Any = None, requires_grad: bool = False) -> None:
        is_tensor = isinstance(data, Tensor)
        wanted = dtype_of(dtype or (data.dtype if is_tensor else FLOAT32))
        if data is None:  # NumPy would make it a NaN
            raise TypeError("expected numbers to make a Tensor from, got None")
        self._data = kernels.memory.copy(data._values() if is_tensor else data, wanted)
        self._link, self._storage = None, Storage()
        first = data
        while type(first) in (list, tuple) and first:
            first = first[0]
        mask = getattr(first, "_is_mask", False) or getattr(first, "dtype", None) == np.bool_
        self._is_mask = bool(mask or type(first) is bool) and wanted.kind in "fb"
        if requires_grad:
            self.attach_grad()

    @staticmethod
    def wrap(data: Any, storage: Storage | None = None) -> Tensor:
        """Adopt an array that nothing else holds, without copying it."""
        self = Tensor.__new__(Tensor)
        self._data, self._link, self._is_mask = data, None, False
        self._storage = storage or Storage()
        return self

    _apply = apply

    def _operand(self, value: Any) -> Tensor:
        return as_tensor(value, self._data.dtype)

    def _contiguous(self) -> np.ndarray:
        """The data in C order. Kernels leave images channels-last, and then no view exists yet."""
        data = self._data if type(self._data) is np.ndarray else np.asarray(self._data)
        if not data.flags.c_contiguous:
            self._data = data = kernels.c_ordered(data)
        return data

    # Autograd

    def attach_grad(self, grad_req: str = "write") -> None:
        """Give this tensor a `grad`, which each backward pass overwrites ("write") or adds to."""
        if grad_req not in ("write", "add", "null"):
            raise ValueError(f"grad_req must be 'write', 'add' or 'null', got {grad_req!r}")
        spec = Spec(self.shape, self._values().dtype)
        if grad_req != "null" and spec.dtype.kind != "f":
            raise TypeError(f"only floats have gradients, not {spec.dtype}. Use astype('float32')")
        grad = Tensor.wrap(np.zeros(*spec))
        self._link = None if grad_req == "null" else (Leaf(spec, grad, grad_req), 0)

    @property
    def grad(self) -> Any:
        """The gradient from the last backward pass, or None before `attach_grad`."""
        return self._link[0].grad if self._link and type(self._link[0]) is Leaf else None

    @property
    def requires_grad(self) -> bool:
        return self._link is not None

    def backward(
        self, out_grad: Any = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """Fill the `grad` of all that this was computed from. `out_grad` defaults to ones."""
        backward([self], [out_grad], retain_graph)

    # Reading and writing cells

    def __getitem__(self, key: Any) -> Tensor:
        plain, arrays = parse_key(key, Tensor.wrap)
        return self._apply(ops.index, (self, *arrays), {"key": plain})

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require_writable(value)
        plain, arrays = parse_key(key, Tensor.wrap)
        cells = ops.numpy_key(plain, tuple([x._values() for x in arrays]))
        data = value._values() if isinstance(value, Tensor) else value
        if getattr(data, "shape", None) == (1,):
            data = data[0]
        try:
            self._values()[cells] = data
        except ValueError as error:
            raise ShapeError(f"cannot assign to an array of shape {self.shape}: {error}") from None
        self._storage.version += 1

    def _require_writable(self, source: Any) -> None:
        if state.trace:
            raise NeedsValuesError("a traced block wrote to a tensor in place")
        if state.recording and (self._link or getattr(source, "_link", None)):
            raise MXNetError(
                "an in-place write cannot be recorded. Write y = y + x in place of y += x, build "
                "results with nd.stack or nd.concat, or do the write outside autograd.record()"
            )

    __iadd__, __isub__ = _in_place(ops.add), _in_place(ops.subtract)
    __imul__, __itruediv__ = _in_place(ops.multiply), _in_place(ops.divide)

    def copyto(self, other: Tensor | Context) -> Tensor:
        if isinstance(other, Context):
            return self.as_in_context(other).copy()
        if other.shape != self.shape:
            raise ShapeError(f"cannot copy shape {self.shape} into shape {other.shape}")
        other[...] = self
        return other

    def zeros_like(self) -> Tensor:
        return Tensor.wrap(np.zeros(self.shape, self.dtype))

    def ones_like(self) -> Tensor:
        return Tensor.wrap(np.ones(self.shape, self.dtype))

    # Leaving tinynet. These copy, because the tape could not see a write through shared memory.

    def _values(self) -> np.ndarray:
        if state.trace:
            raise NeedsValuesError("a traced block read a tensor's values")
        return np.asarray(self._data)

    def asnumpy(self) -> np.ndarray:
        data = self._values()
        return data.copy() if data.flags.c_contiguous else kernels.c_ordered(data)

    numpy = to_numpy = asnumpy  # matplotlib asks for the second

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a Tensor's memory cannot be shared with NumPy; allow a copy")
        if state.recording and self._link and not state.trace:
            warnings.warn(
                "a recorded tensor was read as a NumPy array, so no gradient flows through this "
                "use. Use nd's functions (nd.exp, nd.stack), or say x.asnumpy() if that is meant",
                stacklevel=2,
            )
        return self.asnumpy().astype(dtype or self.dtype, copy=False)

    def __dlpack__(self, **options: Any) -> Any:
        if options.pop("copy", None) is False:
            raise BufferError("a Tensor's memory cannot be shared; allow a copy")
        return self.asnumpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._values().__dlpack_device__()

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self._data.size != 1:
            raise ValueError(
                f"expected a single value, got shape {self.shape}. Reduce it first, as with mean()"
            )
        return self._values().flat[0]

    def item(self) -> Any:
        return self.asscalar().item()

    def tolist(self) -> Any:
        return self._values().tolist()

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __index__(self) -> int:
        if self.size != 1 or not float(self).is_integer():
            raise TypeError(f"only a single whole number can be an index, got {self._values()}")
        return operator.index(int(self))

    def __bool__(self) -> bool:
        return bool(self.size and self.asscalar())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        values = self._data if type(self._data) is np.ndarray else "(traced: no values)"
        return f"\n{values}\n<Tensor {'x'.join(map(str, self.shape))} @{self.context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        leaf: Any = self._link[0] if self._link and self.grad is not None else None
        return _restore, (self.asnumpy(), self._is_mask, leaf and (leaf.grad_req, leaf.grad))

    # Devices

    @property
    def context(self) -> Context:
        return cpu()

    ctx = context

    def as_in_context(self, context: Context) -> Tensor:
        require_cpu(context)
        return self

    as_in_ctx = as_in_context

    def wait_to_read(self) -> None:
        """Nothing is pending: every op finishes before it returns."""


def _restore(data: np.ndarray, is_mask: bool, leaf: tuple[str, Tensor] | None) -> Tensor:
    tensor = Tensor(data, data.dtype)
    tensor._is_mask = is_mask
    if leaf:
        tensor.attach_grad(leaf[0])
        tensor.grad[...] = leaf[1]
    return tensor


def as_tensor(value: Any, like: Any = FLOAT32) -> Tensor:
    """A Tensor as it is, or a copy of other data: integers as they are, floats in `like`."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"expected a Tensor, an array or a number, got {type(value).__name__}")
    floats = like if np.dtype(like).kind == "f" else FLOAT32
    return Tensor(array, floats if array.dtype.kind == "f" else array.dtype)


def starting_points(
    heads: Sequence[Tensor], head_grads: Sequence[Any]
) -> tuple[list[Link], list[Tensor]]:
    links, grads = [], []
    for head, grad in zip(heads, head_grads, strict=True):
        if head._link is None:
            raise MXNetError(
                "this result was not recorded. Compute all of it, a last mean() too, inside `with "
                "autograd.record():`, from parameters or tensors that have had attach_grad(). "
                "No gradient passes through comparisons, argmax or detach()"
            )
        grad = head.ones_like() if grad is None else head._operand(grad)
        if grad.shape != head.shape and not grad.size == head.size == 1:
            raise ShapeError(f"expected a head gradient of shape {head.shape}, got {grad.shape}")
        links.append(head._link)
        grads.append(grad if grad.shape == head.shape else grad.reshape_like(head))
    return links, grads


def backward(heads: Sequence[Tensor], head_grads: Sequence[Any], retain_graph: bool) -> None:
    if state.trace:
        raise NeedsValuesError("a traced block called backward")
    links, grads = starting_points(heads, head_grads)
    with Mode(recording=False):
        found, unshared = walk(links, grads, lambda link: type(link[0]) is Leaf, retain_graph)
    for link, grad in found.items():
        leaf: Any = link[0]
        target, leaf.fresh = leaf.grad, True
        target._storage.version += 1
        if leaf.grad_req == "add":
            target._data += grad._data
        elif link in unshared and not target._storage.has_views:
            target._data = grad._data  # nobody can tell this from a copy, and it is free
        else:
            target._data[...] = grad._data
