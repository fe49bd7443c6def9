"""Parameters, whose shapes may wait for the first input, and named collections of them."""

import threading
import warnings
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from contextlib import contextmanager
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinynet import formats, plans
from tinynet import init as initializers
from tinynet.context import Context, Contexts, cpu, require_cpu
from tinynet.core.errors import DeferredInitializationError, MXNetError, ShapeError
from tinynet.core.op import Shape, Spec
from tinynet.core.tape import Mode, state
from tinynet.gluon import saving
from tinynet.init import InitializerLike
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import shape_of
from tinynet.tensor.numpy_style import preferred


def _declared_shape(shape: int | Sequence[int]) -> Shape:
    """Programs written in `np` give -1 for a size that is not known yet."""
    return tuple(0 if size == -1 else size for size in shape_of(shape))


@contextmanager
def _refusing_overflow(name: str, dtype: DTypeLike) -> Iterator[None]:
    try:
        with np.errstate(over="raise"):
            yield
    except FloatingPointError:
        raise ValueError(f"{name} would have values too large for {np.dtype(dtype)}") from None


_first_call = threading.RLock()  # so that threads which make it at once get one set of weights


class Parameter:
    """A named tensor that a Trainer updates. A 0 in `shape` is a size that is not known yet.

    With `allow_deferred_init`, it is filled when the first input has settled those sizes. Its own
    `init` beats the one given to the net's `initialize`. `lr_mult` and `wd_mult` scale the
    Trainer's learning rate and weight decay. One that is not `differentiable` is never trained.
    Its Tensor stays the same object for life, so plans and trainers can hold on to it.

    >>> weight = Parameter("weight", shape=(2, 3))
    >>> weight.initialize("ones")
    >>> weight.data().sum().item()
    6.0
    """

    _grad_req: str

    def __init__(
        self,
        name: str = "weight",
        grad_req: str = "write",
        shape: int | Sequence[int] | None = None,
        dtype: DTypeLike = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: InitializerLike | None = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
    ) -> None:
        self.name, self.lr_mult, self.wd_mult = name, lr_mult, wd_mult
        self.dtype = np.dtype(dtype).type
        self.init = None if init is None else initializers.create(init)
        self.allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._shape = None if shape is None else _declared_shape(shape)
        self._tensor: Tensor | None = None
        self._pending: initializers.Initializer | None = None  # runs once the shape is known
        self._on_several_contexts = False
        self.grad_req = grad_req

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("data", "grad"):
            raise AttributeError(f"{name}() is a method. Write {name}()[:] = values")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Parameter {self.name} (shape={self.shape}, dtype={np.dtype(self.dtype)})"

    @property
    def shape(self) -> Shape | Any:  # Any stands for None, which no layer has to check for
        """A tuple, or None if not even the axes are known. Setting it fills in unknown sizes."""
        return self._shape

    @shape.setter
    def shape(self, sizes: int | Sequence[int]) -> None:
        shape = _declared_shape(sizes)
        if not self.fits(shape):
            raise ShapeError(f"{self.name} has shape {self._shape}, which {shape} does not match")
        self._shape = tuple(new or old for new, old in zip(shape, self._shape or shape))

    def fits(self, shape: Shape) -> bool:
        """Whether `shape` agrees with all the sizes that are known."""
        known = shape if self._shape is None else self._shape
        return len(known) == len(shape) and all(a == b or not a * b for a, b in zip(known, shape))

    def overflows(self, values: np.ndarray) -> bool:
        """Whether some finite value is too large for this parameter's dtype."""
        try:
            with _refusing_overflow(self.name, self.dtype):
                values.astype(self.dtype, copy=False)
        except ValueError:
            return True
        return False

    @property
    def grad_req(self) -> str:
        """What backward does to the gradient: "write" it, "add" to it, or for "null" skip it."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, wanted: str) -> None:
        if wanted not in ("write", "add", "null"):
            raise ValueError(f"grad_req must be 'write', 'add' or 'null', got {wanted!r}")
        wanted = wanted if self._differentiable else "null"
        if self._tensor is not None and wanted != self._grad_req:
            self._attach_grad(self._tensor, wanted)
        self._grad_req = wanted

    def _attach_grad(self, tensor: Tensor, grad_req: str) -> None:
        tensor.attach_grad(grad_req)
        if tensor._leaf:
            tensor._leaf.one_pass = self._on_several_contexts

    @property
    def requires_grad(self) -> bool:
        """PyTorch's name for `grad_req`, as a truth value."""
        return self.grad_req != "null"

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted != self.requires_grad:
            self.grad_req = "write" if wanted else "null"

    def initialize(
        self,
        init: InitializerLike | None = None,
        ctx: Contexts = None,
        default_init: InitializerLike | None = None,
        force_reinit: bool = False,
    ) -> None:
        """Fill it by `init`, or else by its own initializer, or else by `default_init`."""
        if ctx is not None:
            self.reset_ctx(ctx)
        chosen = initializers.create(init or self.init or default_init or "uniform")
        if self._tensor is not None and not force_reinit:
            message = f"{self.name} is already initialized. To start again, pass force_reinit=True"
            warnings.warn(message, stacklevel=2)
        elif self._shape is not None and all(self._shape):
            self._fill(chosen, self._shape)
        elif self.allow_deferred_init:
            self._pending = chosen
        else:
            raise ShapeError(
                f"cannot initialize {self.name}, whose shape {self._shape} is not fully known. "
                "Give every size, or pass allow_deferred_init=True"
            )

    def _fill(self, initializer: initializers.Initializer, shape: Shape) -> None:
        values = Tensor.wrap(np.zeros(shape, self.dtype))
        with Mode(trace=None, recording=False), _refusing_overflow(self.name, self.dtype):
            initializer(self.name, values)
            self.set_data(values)

    def set_data(self, data: ArrayLike) -> None:
        """Overwrite the values. This also settles the shape, and needs no `initialize`."""
        with _refusing_overflow(self.name, self.dtype):
            values = Tensor(data, self.dtype)
        if not values.size:
            raise ShapeError(f"cannot set {self.name} from an empty array of shape {values.shape}")
        self.shape = values.shape
        if self._tensor is None:
            self._attach_grad(values, self.grad_req)
            self._tensor, self._pending = preferred(values), None
        else:
            with Mode(recording=False):
                self._tensor[...] = values

    def sized(self, shape: Shape) -> Tensor:
        """`data()`, for a layer that has just learnt from its input what the shape should be.

        Sizes that are already known stay as they are, so the op is the one to report a mismatch.
        """
        if self._tensor is not None:
            return self._tensor
        shape = tuple(old or new for old, new in zip(self._shape or shape, shape))
        if state.trace and state.trace.dry:
            stand_in = plans.stand_in(Spec(shape, np.dtype(self.dtype)))
            return state.trace.stand_ins.setdefault(self, stand_in)
        with _first_call:
            if self._pending and self._tensor is None and all(shape):
                self._fill(self._pending, shape)
        if self._tensor is not None:
            return self._tensor
        if self._pending:
            raise DeferredInitializationError(
                f"{self.name} gets its shape, now {self._shape}, from the first input. "
                "Run the net on one batch first, or give the layer in_units or in_channels"
            )
        raise MXNetError(
            f"{self.name} has no values yet. Call net.initialize() first. It finds the layers that "
            "a block keeps as attributes, so make them in __init__, not in forward"
        )

    def data(self, ctx: Context | None = None) -> Tensor:
        """The values: the parameter's own tensor, not a copy."""
        require_cpu(ctx)
        return self.sized(self._shape or (0,))

    def grad(self, ctx: Context | None = None) -> Tensor:
        """The gradient from the last backward pass."""
        if self.data(ctx).grad is None:
            raise MXNetError(f"{self.name} has no gradient, because its grad_req is 'null'")
        return self.data().grad

    def zero_grad(self) -> None:
        """Clear the gradient, as `grad_req="add"` needs after each step."""
        if self._tensor is not None and self._tensor.grad is not None:
            self._tensor.grad[...] = 0

    def cast(self, dtype: DTypeLike) -> None:
        """Convert it to another kind of float. Its gradient starts again from zeros."""
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"cannot cast {self.name} to {np.dtype(dtype)}, which is not a float")
        if self._tensor is not None and self._tensor.dtype != np.dtype(dtype):
            with _refusing_overflow(self.name, dtype):
                self._tensor._convert(dtype)
            self._attach_grad(self._tensor, self.grad_req)
        self.dtype = np.dtype(dtype).type

    def reset_ctx(self, ctx: Contexts) -> None:
        """Gluon's way to move it. There is one device, so it stays where it is.

        MXNet would keep a gradient on each of several contexts. Here they share one, so
        `autograd.backward(losses)` works, and a second backward pass before the step raises.
        """
        require_cpu(ctx)
        self._on_several_contexts = isinstance(ctx, list | tuple) and len(ctx) > 1
        if self._tensor is not None and self._tensor._leaf:
            self._tensor._leaf.one_pass = self._on_several_contexts

    def list_ctx(self) -> list[Context]:
        """The devices that it is on: `[cpu()]`."""
        return [cpu()]

    def list_data(self) -> list[Tensor]:
        """`[data()]`: its values on each device."""
        return [self.data()]

    def list_grad(self) -> list[Tensor]:
        """`[grad()]`: its gradient on each device."""
        return [self.grad()]


class Constant(Parameter):
    """A parameter that is saved with the net and never trained."""

    def __init__(self, name: str, value: ArrayLike) -> None:
        self.value = values = Tensor(value)
        init = initializers.Constant(values)
        super().__init__(name, "null", values.shape, values.dtype, init=init, differentiable=False)


class ParameterOptions(TypedDict, total=False):
    """The arguments of Parameter that follow its name."""

    grad_req: str
    shape: int | Sequence[int] | None
    dtype: DTypeLike
    lr_mult: float
    wd_mult: float
    init: InitializerLike | None
    allow_deferred_init: bool
    differentiable: bool


class ParameterDict:
    """Parameters by name, in the order in which they were made."""

    def __init__(self, prefix: str = "", shared: ParameterDict | None = None) -> None:
        self.prefix, self._shared = prefix, shared
        self._params: dict[str, Parameter] = {}
        self.paths: dict[Parameter, str] = {}
        """Each one's place in its net, such as `0.weight`, if `collect_params` found it there."""

    def __getitem__(self, name: str) -> Parameter:
        return self._params[name]

    def __contains__(self, name: object) -> bool:
        return name in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __repr__(self) -> str:
        return "\n".join([f"{self.prefix} (", *[f"  {param}" for param in self.values()], ")"])

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        """The parameters."""
        return self._params.values()

    def items(self) -> ItemsView[str, Parameter]:
        """The pairs of a name and its parameter."""
        return self._params.items()

    def _find(self, name: str) -> Parameter | None:
        shared = self._shared._params if self._shared else {}
        return self._params.get(self.prefix + name) or shared.get(self.prefix + name)

    def get(self, name: str, **options: Unpack[ParameterOptions]) -> Parameter:
        """The parameter called prefix + `name`, made with Parameter's options if it is new."""
        param = self._find(name) or Parameter(self.prefix + name, **options)
        if (shape := options.get("shape")) is not None:
            param.shape = shape
        return self._params.setdefault(param.name, param)

    def get_constant(self, name: str, value: ArrayLike | None = None) -> Parameter:
        """The `Constant` called prefix + `name`, made from `value` if it is new."""
        param = self._find(name)
        if param is None:
            if value is None:
                raise KeyError(
                    f"there is no constant {self.prefix + name}. Give a value to make it"
                )
            param = Constant(self.prefix + name, value)
        return self._params.setdefault(self.prefix + name, param)

    def update(self, other: ParameterDict | Mapping[str, Parameter]) -> None:
        """Add the parameters of `other`, as when one Trainer is to train two nets."""
        for name, param in other.items():
            if self._params.get(name, param) is not param:
                raise ValueError(f"two different parameters are both called {name}")
        self._params.update(other.items())
        if isinstance(other, ParameterDict):
            self.paths = other.paths | self.paths

    def initialize(
        self,
        init: InitializerLike | None = None,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialize each parameter by its own initializer, or by `init` if it has none.

        With `verbose`, it prints which one each gets.
        """
        default = initializers.create(init or "uniform")
        for param in self.values():
            param.initialize(None, ctx, default, force_reinit)
            if verbose:
                print(f"{param.name}: {type(param.init or default).__name__}")

    def setattr(self, name: str, value: object) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, on every parameter."""
        for param in self.values():
            getattr(param, name)  # a misspelt name would silently do nothing
            setattr(param, name, value)

    def zero_grad(self) -> None:
        """Clear every gradient."""
        for param in self.values():
            param.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Gluon's way to move them. There is one device, so they stay where they are."""
        for param in self.values():
            param.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """The devices that they are on: `[cpu()]`."""
        return [cpu()]

    def save(self, filename: str | PathLike[str], strip_prefix: str = "") -> None:
        """Write the values under their names, such as `dense0_weight`, less `strip_prefix`.

        Those names depend on what was built before. `Block.save_parameters` uses paths instead.
        """
        named = self._named_without(strip_prefix)
        formats.save_arrays(filename, {name: p.data().asnumpy() for name, p in named.items()})

    def load(
        self,
        filename: str | PathLike[str],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: Literal["current", "saved"] = "current",
    ) -> None:
        """Read what `save` wrote. The other options are those of `Block.load_parameters`."""
        require_cpu(ctx)
        named, options = self._named_without(restore_prefix), (cast_dtype, dtype_source)
        saving.load(named, filename, "these parameters", allow_missing, ignore_extra, *options)
        if ctx is not None:
            self.reset_ctx(ctx)

    def _named_without(self, prefix: str) -> dict[str, Parameter]:
        for name in self:
            if not name.startswith(prefix):
                raise ValueError(f"{name} does not start with the prefix {prefix!r}")
        return {name.removeprefix(prefix): param for name, param in self.items()}
