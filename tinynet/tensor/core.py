"""Tensor: its memory, its place on the tape, and the ways in and out of NumPy."""

import inspect
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tinynet import kernels
from tinynet.context import Context, cpu, require_cpu
from tinynet.core import ops
from tinynet.core.errors import MXNetError, OutOfRangeError, ShapeError
from tinynet.core.hints import Foreign
from tinynet.core.op import FLOAT32, Op, Spec
from tinynet.core.storage import Storage, all_pending, finish_with
from tinynet.core.tape import Leaf, Link, state
from tinynet.tensor.apply import apply, as_operands
from tinynet.tensor.arguments import dtype_of, parse_key
from tinynet.tensor.backward import HeadGrad, backward
from tinynet.tensor.methods import Methods
from tinynet.tensor.writing import writing

_new = object.__new__


def _in_place(op: Op) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        self._require_writable(other)
        operand = as_operands(self, (self, other))[1]
        given = operand._values()
        with writing((self,)) as (data,):
            if operand._storage is self._storage:
                given = given.copy()
            spec, result = kernels.run_op(op, [data, given], {}, out=data)
            if result is None:
                _require_fit(op, spec, data)
                data[...] = op.evaluate([data, given], {}, spec.dtype)
        return self

    return method


def _require_fit(op: Op, result: Spec, target: np.ndarray) -> None:
    if result.dtype.kind == "f" != target.dtype.kind:
        raise TypeError(
            f"in-place {op} gives floats, which an array of {target.dtype} would truncate. "
            "Write x = x + y, or convert it first with astype('float32')"
        )
    if result.shape != target.shape and math.prod(result.shape) != target.size:
        raise ShapeError(f"cannot assign shape {result.shape} to an array of shape {target.shape}")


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

    __slots__ = ("__weakref__", "_data", "_is_mask", "_is_view", "_link", "_steady", "_storage")
    _data: Any  # a NumPy array in any memory order, or a graph's Value until it has been computed
    _storage: Storage
    _link: Link | None
    _is_mask: bool
    _is_view: bool
    # For a tensor like a weight, which call after call reads: all that a plan assumes of it.
    _steady: str | None
    __array_priority__ = 1000  # so that `numpy_array * tensor` is recorded too

    def __init__(
        self, data: Any, dtype: DTypeLike | None = None, requires_grad: bool = False
    ) -> None:
        is_tensor = isinstance(data, Tensor)
        wanted = dtype_of(dtype or (data.dtype if is_tensor else FLOAT32))
        if data is None:  # NumPy would make it a NaN
            raise TypeError("expected numbers to make a Tensor from, got None")
        try:
            self._data = kernels.memory.copy(data._values() if is_tensor else data, wanted)
        except ValueError as error:
            raise ShapeError(
                f"cannot make a Tensor of this {type(data).__name__}: {error}"
            ) from None
        self._link, self._storage = None, Storage()
        first = data
        while type(first) in (list, tuple) and first:
            first = first[0]
        mask = getattr(first, "_is_mask", False) or getattr(first, "dtype", None) == np.bool_
        self._is_mask = bool(mask or type(first) is bool) and wanted.kind in "fb"
        self._is_view, self._steady = False, None
        if requires_grad:
            self.attach_grad()

    @staticmethod
    def wrap(data: Any, storage: Storage | None = None) -> Tensor:
        """Adopt an array that nothing else holds, without copying it."""
        self = _new(Tensor)
        self._data, self._storage = data, storage or Storage()
        self._link = self._steady = None
        self._is_mask = self._is_view = False
        return self

    _apply = apply

    def _operand(self, value: Any) -> Tensor:
        return as_tensor(value, self._data.dtype)

    # Memory. Other packages read it through `_values`, and change it within `writing`.

    def _values(self) -> np.ndarray:
        """The memory itself, to read, once every op that it waits for has run."""
        if writer := self._storage.writer:
            writer.flush()
        return np.asarray(self._data)

    def _contiguous(self) -> np.ndarray:
        """The memory in C order. Kernels leave images channels-last, and then it is moved."""
        data = self._values()
        if not data.flags.c_contiguous:
            data = kernels.c_ordered(data)
            if not self._is_view:
                self._data = data
        return data

    @property
    def _version(self) -> int:
        """A number that changes with each write."""
        self._values()
        return self._storage.version

    def _twin(self) -> Tensor:
        """A plain Tensor with the same memory and the same place on the tape."""
        if type(self) is Tensor:
            return self
        twin = Tensor.wrap(self._data, self._storage)
        twin._link, twin._is_view = self._link, self._is_view
        return twin

    def _convert(self, dtype: DTypeLike) -> None:
        """Change the dtype of this very tensor, which leaves its views behind."""
        with writing((self,)) as (data,):
            self._data, self._storage, self._is_view = data.astype(dtype), Storage(), False
        self._make_steady()

    # Autograd

    def attach_grad(self, grad_req: str = "write") -> None:
        """Give this tensor a `grad`, which each backward pass overwrites ("write") or adds to.

        Inside `record()`, a recorded result stays on the tape, so gradients also flow on through
        it. Outside, the graph starts anew from here.
        """
        self._attach(None, grad_req)

    def _attach(self, grad: Tensor | None, grad_req: str) -> None:
        if grad_req not in ("write", "add", "null"):
            raise ValueError(f"grad_req must be 'write', 'add' or 'null', got {grad_req!r}")
        spec = Spec(self.shape, self._values().dtype)
        if grad_req != "null" and spec.dtype.kind != "f":
            raise TypeError(f"only floats have gradients, not {spec.dtype}. Use astype('float32')")
        if all_pending:  # ops that were asked for earlier are recorded as this was then
            finish_with((self._storage,))
        if grad_req == "null":
            self._link = None
        else:
            leaf = Leaf(spec, Tensor.wrap(np.zeros(*spec)) if grad is None else grad, grad_req)
            if state.recording and self._link and type(self._link[0]) is not Leaf:
                node, output = self._link
                node.taps = {**node.taps, output: leaf}
                return
            self._link = (leaf, 0)
        self._make_steady()

    def _make_steady(self) -> None:
        """A view cannot be, since its storage's version does not tell it from other views."""
        if not self._is_view:
            data = self._contiguous()
            self._steady = sys.intern(f"{data.shape} {data.dtype.str} {self._link is None}")

    @property
    def _leaf(self) -> Leaf | None:
        """Where this tensor's gradient ends up, if it has one."""
        if self._link is None:
            return None
        node, output = self._link
        return node if type(node) is Leaf else node.taps.get(output)

    @property
    def grad(self) -> Any:
        """The gradient from the last backward pass, or None before `attach_grad`."""
        leaf = self._leaf
        return leaf and leaf.grad

    @property
    def requires_grad(self) -> bool:
        """Whether it has a `grad`, or was recorded from a tensor that has."""
        return self._link is not None

    def backward(
        self, out_grad: HeadGrad = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """Fill the `grad` of all that this was computed from. `out_grad` defaults to ones."""
        backward([self], [out_grad], retain_graph)

    # Reading and writing cells

    def __getitem__(self, key: Any) -> Tensor:
        plain, arrays = parse_key(key, Tensor.wrap)
        try:
            return self._apply(ops.index, (self, *arrays), {"key": plain})
        except IndexError as error:
            raise OutOfRangeError(error) from None

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require_writable(value)
        plain, arrays = parse_key(key, Tensor.wrap)
        cells = ops.numpy_key(plain, tuple([x._values() for x in arrays]))
        data = value._values() if isinstance(value, Tensor) else value
        if getattr(data, "size", None) == 1:
            data = data.reshape(())
        with writing((self,)) as (memory,):
            try:
                memory[cells] = data
            except ValueError as error:
                message = f"cannot assign to an array of shape {self.shape}: {error}"
                raise ShapeError(message) from None
            except IndexError as error:
                raise OutOfRangeError(error) from None

    def _require_writable(self, source: object) -> None:
        if state.recording and (self._link or getattr(source, "_link", None)):
            raise MXNetError(
                "an in-place write cannot be recorded. Write y = y + x in place of y += x, build "
                "results with nd.stack or nd.concat, or do the write outside autograd.record()"
            )

    __iadd__, __isub__ = _in_place(ops.add), _in_place(ops.subtract)
    __imul__, __itruediv__ = _in_place(ops.multiply), _in_place(ops.divide)

    def copyto(self, other: Tensor | Context) -> Tensor:
        """Overwrite `other`, which has the same shape, and return it. For a context, a copy."""
        if isinstance(other, Context):
            return self.as_in_context(other).copy()
        if other.shape != self.shape:
            raise ShapeError(f"cannot copy shape {self.shape} into shape {other.shape}")
        other[...] = self
        return other

    def zeros_like(self) -> Tensor:
        """Zeros of the same shape and dtype."""
        return Tensor.wrap(np.zeros(self.shape, self.dtype))

    def ones_like(self) -> Tensor:
        """Ones of the same shape and dtype."""
        ones = np.empty(self._data.shape, self._data.dtype)
        ones.fill(1)
        return Tensor.wrap(ones)

    # Leaving tinynet. These copy, because the tape could not see a write through shared memory.

    def asnumpy(self) -> np.ndarray:
        """A copy, as a NumPy array in C order."""
        data = self._values()
        return data.copy() if data.flags.c_contiguous else kernels.c_ordered(data)

    numpy = to_numpy = asnumpy  # matplotlib asks for the second

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a Tensor's memory cannot be shared with NumPy; allow a copy")
        if state.recording and self._link:
            raise MXNetError(
                "a recorded tensor was read as a NumPy array, which would cut its gradient. Use "
                "the function of that name in tinynet.np or nd, or x.asnumpy() if that is meant"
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
        """The only element, as a Python number."""
        return self.asscalar().item()

    def tolist(self) -> Any:
        """The values, as nested lists of Python numbers."""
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
        known = self._storage.writer or type(self._data) is np.ndarray
        values = self._values() if known else "(no values)"
        return f"\n{values}\n<Tensor {'x'.join(map(str, self.shape))} @{self.context}>"

    def __dir__(self) -> list[str]:
        return own_names(self)

    def __reduce__(self) -> tuple[Any, ...]:
        data, leaf = self.asnumpy(), self._leaf
        return _restore, (
            data,
            self._is_mask,
            leaf and (leaf.grad_req, leaf.grad),
            bool(self._steady),
        )

    # Devices

    @property
    def context(self) -> Context:
        """The device, which is always the CPU."""
        return cpu()

    ctx = context

    def as_in_context(self, context: Context) -> Self:
        """This tensor itself, since there is one device. A GPU raises MXNetError."""
        require_cpu(context)
        return self

    as_in_ctx = as_in_context

    def wait_to_read(self) -> None:
        """Compute it now. Only inside a block's `forward` can a tensor be waiting."""
        self._values()


def own_names(thing: object) -> list[str]:
    """For `__dir__`: without the Foreign names, which would break completion and debuggers."""
    found = {name: inspect.getattr_static(thing, name, None) for name in object.__dir__(thing)}
    return [name for name, value in found.items() if not isinstance(value, Foreign)]


def _restore(
    data: np.ndarray, is_mask: bool, leaf: tuple[str, Tensor] | None, is_steady: bool = False
) -> Tensor:
    tensor = Tensor(data, data.dtype)
    tensor._is_mask = is_mask
    if is_steady:
        tensor._make_steady()
    if leaf:
        tensor._attach(Tensor(leaf[1]), leaf[0])
    return tensor


def as_tensor(value: Any, like: DTypeLike = FLOAT32) -> Tensor:
    """A Tensor as it is, or a copy of other data: integers as they are, floats in `like`."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"expected a Tensor, an array or a number, got {type(value).__name__}")
    floats = like if np.dtype(like).kind == "f" else FLOAT32
    return Tensor(array, floats if array.dtype.kind == "f" else array.dtype)
