"""Block: a piece of a net, with its parameters and its children."""

import copy
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import count
from os import PathLike
from types import ModuleType
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from tinynet import formats, nd
from tinynet.context import Context, require_cpu
from tinynet.core import hints
from tinynet.core.errors import ShapeError
from tinynet.core.tape import state
from tinynet.gluon import naming, probe, saving
from tinynet.gluon.parameter import Parameter, ParameterDict
from tinynet.gluon.summary import Summary, summarize
from tinynet.init import Initializer
from tinynet.plans import deferring
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.core import own_names

type Contexts = Context | list[Context] | None
type Hooks = dict[Hook, Callable[..., object]]

BOOKKEEPING = ("_children", "_own_params", "_hooks", "_pre_hooks")


class Block:
    """Subclass this, keep layers and parameters as attributes (or in lists), and write `forward`.

    >>> from tinynet.gluon import nn
    >>> class Gate(Block):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.dense = nn.Dense(3)
    ...     def forward(self, x):
    ...         return x * self.dense(x).sigmoid()
    >>> net = Gate()
    >>> net.initialize()
    >>> net(nd.ones((2, 3))).shape
    (2, 3)
    """

    _scope: naming.Scope
    _children: OrderedDict[str, Block]
    _own_params: dict[str, Parameter]  # those that are attributes
    _hooks: Hooks
    _pre_hooks: Hooks
    train, eval, parameters, state_dict, to = (hints.Foreign() for _ in range(5))

    def __init__(
        self, prefix: str | None = None, params: ParameterDict | None = None, **unknown: Any
    ) -> None:
        if unknown:
            takers = [vars(kind).get("__init__") for kind in type(self).__mro__[:-1]]
            hints.refuse_options(type(self).__name__, unknown, *filter(None, takers))
        if not isinstance(prefix, str | None):
            raise TypeError(f"{type(self).__name__} got {prefix!r} where a name prefix would go")
        scope = naming.current.scope.child(self._alias(), prefix, params)
        self._scope, self._hooks, self._pre_hooks = scope, {}, {}
        self._own_params, self._children = {}, OrderedDict()

    def _alias(self) -> str:
        return type(self).__name__.lower()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("grad_req", "requires_grad") and _is_built_in(type(self)):
            raise AttributeError(f"a layer has no {name}. {hints.advice('requires_grad')}")
        old = vars(self).get(name)
        if isinstance(old, Parameter) and value is not old:
            if isinstance(value, Tensor | np.ndarray):
                raise TypeError(f"{old.name} is a Parameter. Give it values with {name}.set_data()")
            self.params._params.pop(old.name, None)
        if hasattr(self, "_children"):
            _file_under(name, value, Block, self._children)
            _file_under(name, value, Parameter, self._own_params)
        elif isinstance(value, Block | Parameter):
            self._refuse_unbuilt()
        super().__setattr__(name, value)

    def _refuse_unbuilt(self) -> NoReturn:
        raise RuntimeError(f"{type(self).__name__} must call super().__init__() first") from None

    def __delattr__(self, name: str) -> None:
        setattr(self, name, None)
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        return own_names(self)

    def __copy__(self) -> Self:
        """A twin with the same children and parameters, in lists of its own."""
        twin = object.__new__(type(self))
        own = {name: copy.copy(vars(self)[name]) for name in BOOKKEEPING}
        vars(twin).update(vars(self), **own)
        return twin

    def __repr__(self) -> str:
        lines = [f"({key}): {child}".replace("\n", "\n  ") for key, child in self._child_blocks()]
        inside = "".join(f"\n  {line}" for line in lines) + "\n" if lines else self._settings()
        return f"{type(self).__name__}({inside})"

    def _settings(self) -> str:
        return ""

    @property
    def prefix(self) -> str:
        """What the names of its parameters begin with, such as "dense0_"."""
        return self._scope.prefix

    @property
    def name(self) -> str:
        """Its prefix without the last underscore, such as "dense0". Errors give this."""
        return self.prefix.removesuffix("_")

    @property
    def params(self) -> ParameterDict:
        """This block's own parameters, without its children's."""
        return self._scope.params

    def name_scope(self) -> AbstractContextManager[None]:
        """Blocks that are made inside `with self.name_scope():` have this prefix before theirs."""
        return self._scope.entered()

    # The tree of blocks

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Adopt a block that is not kept as an attribute. It is numbered if it has no `name`."""
        if not isinstance(block, Block):
            raise TypeError(f"{self.name} holds blocks, such as nn.Dense(10), but got {block!r}")
        free = (str(n) for n in count(len(self._children)) if str(n) not in self._children)
        self._children[name or next(free)] = block

    def _members(self, kind: type) -> list[tuple[str, Any]]:
        """The child blocks, or own parameters, each with its attribute path."""

        def within(path: str, value: Any) -> Iterator[tuple[str, Any]]:
            if isinstance(value, kind):
                yield path, value
            elif isinstance(value, list | tuple | dict) and path not in BOOKKEEPING:
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    yield from within(f"{path}.{key}", item)

        found: dict[str, Any] = dict(self._children) if kind is Block else {}
        for name, value in vars(self).items():
            found.update(within(name, value))
        if kind is Parameter:
            unnamed = [param for param in self.params.values() if param not in found.values()]
            for param in unnamed:
                key = param.name.removeprefix(self.params.prefix)
                found[param.name if key in found else key] = param
        return list(found.items())

    def _child_blocks(self) -> list[tuple[str, Block]]:
        return self._members(Block)

    def _descendants(self, path: str = "") -> Iterator[tuple[str, Block]]:
        yield path, self
        for key, child in self._child_blocks():
            yield from child._descendants(f"{path}{key}.")

    def _params_by_path(self) -> dict[str, Parameter]:
        """Parameters under the names that files use: `0.weight`, `body.2.running_var`."""
        blocks = self._descendants()
        return {path + key: p for path, block in blocks for key, p in block._members(Parameter)}

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """All parameters, once each. `select` is a pattern matched from the start of the name."""
        found = ParameterDict(self.params.prefix)
        for path, param in self._params_by_path().items():
            if select is None or re.match(select, param.name):
                taken = found._params.get(param.name, param) is not param
                found._params[path if taken else param.name] = param
                found.paths.setdefault(param, path)
        return found

    def apply(self, function: Callable[[Block], object]) -> Self:
        """Call `function` on every block in the tree, children first."""
        for _, child in self._child_blocks():
            child.apply(function)
        function(self)
        return self

    def initialize(
        self,
        init: Initializer | str | None = None,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Fill each parameter by its own initializer, or else by `init`, or else uniformly.

        Those whose shapes are not known yet wait for the first input.
        """
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def zero_grad(self) -> None:
        """Set every gradient to zero, as `grad_req="add"` needs after each step."""
        self.collect_params().zero_grad()

    def freeze_parameters(self, frozen: bool = True) -> None:
        """Stop training from changing this block: its weights, and BatchNorm's statistics.

        `freeze_parameters(False)` lets all of them change again.
        """
        self.collect_params().setattr("grad_req", "null" if frozen else "write")
        for _, block in self._descendants():
            if hasattr(block, "use_global_stats"):
                block.use_global_stats = frozen

    def cast(self, dtype: DTypeLike) -> None:
        """Convert the floating-point parameters, for example to "float64"."""
        for param in self.collect_params().values():
            if np.dtype(param.dtype).kind == "f":
                param.cast(dtype)

    def summary(self, *inputs: Any) -> Summary:
        """A table to print: each layer's geometry and cost, for tensors or shapes as the inputs.

        The net need not be initialized, and is left as it was.
        """
        return summarize(self, inputs)

    # Files

    def save_parameters(
        self,
        filename: str | PathLike[str],
        deduplicate: bool = False,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        """Write MXNet's format, or safetensors if the name ends in `.safetensors`.

        With `deduplicate`, a parameter that several layers share is written once. safetensors also
        holds `metadata`, such as class names, which `tinynet.formats.load_metadata` reads.
        """
        params = self._params_by_path()
        if deduplicate:
            params = {path: p for p, path in {p: path for path, p in params.items()}.items()}
        arrays = {path: p.data()._values() for path, p in params.items()}
        formats.save_arrays(filename, arrays, metadata)

    def load_parameters(
        self,
        filename: str | PathLike[str],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read what `save_parameters` wrote. If anything does not fit, nothing is changed.

        The file may also have MXNet's flat names, such as `dense0_weight`. Values are converted to
        each parameter's dtype, unless `cast_dtype` is set and `dtype_source` is "saved".
        """
        require_cpu(ctx)
        flat = dict(self.collect_params().items())
        within = {name.removeprefix(self.prefix): param for name, param in flat.items()}
        options = allow_missing, ignore_extra, cast_dtype, dtype_source
        saving.load([self._params_by_path(), within, flat], filename, self.name, *options)
        if ctx is not None:
            self.collect_params().reset_ctx(ctx)

    def export_onnx(self, path: str | PathLike[str], *inputs: Any) -> None:
        """Write the net's predictions on inputs like these as ONNX, with a free batch axis."""
        from tinynet.onnx import export

        with probe.attributes_kept(self):
            export(path, self, [as_tensor(x) for x in self._as_tensors(inputs)], self.name)

    def export(self, *args: Any, **options: Any) -> None:
        """Not supported. Use `save_parameters` or `export_onnx`."""
        raise NotImplementedError(
            "tinynet leaves out MXNet's JSON export: use save_parameters() or export_onnx()"
        )

    # Calling

    def forward(self, *args: Any, **options: Any) -> Any:
        """What a call computes. It runs on every call, and may be any Python."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def hybridize(
        self, active: bool = True, static_alloc: bool = True, static_shape: bool = True
    ) -> None:
        """Changes nothing, since every call is compiled. Gluon programs call it."""

    def register_forward_pre_hook(self, hook: Callable[[Block, tuple[Any, ...]], object]) -> Hook:
        """Call `hook(block, inputs)` before each forward pass, until it is detached."""
        return Hook(self._pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[[Block, tuple[Any, ...], Any], object]) -> Hook:
        """Call `hook(block, inputs, output)` after each forward pass, until it is detached."""
        return Hook(self._hooks, hook)

    def __call__(self, *args: Any, **options: Any) -> Any:
        trace = state.trace
        if trace is None:
            return deferring(Block.__call__, (self, *args), options)
        try:
            pre_hooks = self._pre_hooks
        except AttributeError:
            self._refuse_unbuilt()
        for x in args:
            if type(x) is not Tensor and isinstance(x, np.ndarray):
                args = self._as_tensors(args)
                break
        outside = trace.scope
        trace.scope = outside + (self,)
        try:
            if pre_hooks:
                for hook in list(pre_hooks.values()):
                    hook(self, args)
            if options or len(args) != 1:
                result = self.forward(*args, **options)
            else:  # the usual call, which Python makes in half the time
                result = self.forward(args[0])
            if not trace.deferred:
                trace.calls.append((trace.scope, args, result))
            if self._hooks and not trace.dry:
                for hook in list(self._hooks.values()):
                    hook(self, args, result)
        except ShapeError as error:
            error.block = error.block or f"{self.name} ({type(self).__name__})"
            raise
        finally:
            trace.scope = outside
        return result

    def _as_tensors(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """NumPy's float64 stays so only for a float64 net, or beside a float64 tensor."""
        like: Any = np.float32
        if any(isinstance(x, np.ndarray) and x.dtype.type is np.float64 for x in args):
            beside = [x for x in args if isinstance(x, Tensor)] or self._params_by_path().values()
            like = np.float64 if any(x.dtype == np.float64 for x in beside) else like
        return tuple(as_tensor(x, like) if isinstance(x, np.ndarray) else x for x in args)


def _file_under[T](name: str, value: object, kind: type[T], members: dict[str, T]) -> None:
    if isinstance(value, kind):
        members[name] = value
    else:
        members.pop(name, None)


def _is_built_in(definition: object) -> bool:
    return definition.__module__.startswith("tinynet.")


class Hook:
    """A registered hook. As a `with` block, it is detached at the end."""

    def __init__(self, hooks: Hooks, hook: Callable[..., object]) -> None:
        self.hooks, hooks[self] = hooks, hook

    def detach(self) -> None:
        """Stop calling it."""
        self.hooks.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()


class HybridBlock(Block):
    """A Block in Gluon's other style: `hybrid_forward(F, x, **own parameters)`, where F is `nd`."""

    # Built-in layers have `**_` for parameters that subclasses add, which would swallow options.
    _takes_options = True

    def forward(self, *args: Any, **options: Any) -> Any:
        if options and not self._takes_options and _is_built_in(self.hybrid_forward):
            name = type(self).__name__
            raise TypeError(f"{name} takes its input alone, got {', '.join(options)}")
        own = self._own_params
        if not own and not options and len(args) == 1:
            return self.hybrid_forward(nd, args[0])
        for name, param in own.items():
            tensor = param._tensor
            if tensor is None:
                self.infer_shape(*args)
                tensor = param.data()
            options[name] = tensor
        return self.hybrid_forward(nd, *args, **options)

    def infer_shape(self, *args: Any) -> None:
        """Override this to set `param.shape` from the first input, for deferred parameters."""

    def hybrid_forward(self, F: ModuleType, *args: Any, **params: Any) -> Any:
        """What a call computes, given the values of this block's own parameters by name."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward or forward")
