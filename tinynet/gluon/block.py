"""Block: a piece of a net, with its parameters and its children."""

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import count
from os import PathLike
from typing import Any

import numpy as np

from tinynet import formats, nd
from tinynet.context import require_cpu
from tinynet.core import hints
from tinynet.core.errors import NeedsValuesError, ShapeError
from tinynet.core.tape import state
from tinynet.gluon import naming
from tinynet.gluon.parameter import Parameter, ParameterDict
from tinynet.gluon.planning import Planning, Watched, next_edit
from tinynet.gluon.summary import Summary, summarize
from tinynet.tensor import Tensor, as_tensor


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

    _planning: Planning
    _scope: naming.Scope
    _children: Watched
    _hooks: Watched
    train, eval, parameters, state_dict, to = (hints.Foreign() for _ in range(5))

    def __init__(
        self, prefix: str | None = None, params: ParameterDict | None = None, **unknown: Any
    ) -> None:
        if unknown:
            takers = [vars(kind).get("__init__") for kind in type(self).__mro__[:-1]]
            hints.refuse_options(type(self).__name__, unknown, *filter(None, takers))
        scope = naming.current.scope.child(self._alias(), prefix, params)
        vars(self).update(_scope=scope, _children=Watched(), _hooks=Watched(), _planning=Planning())

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "hybrid_forward" in vars(cls) and getattr(cls.forward, "is_static", False):
            raise TypeError(
                f"{cls.__name__} extends a built-in block, which would never call its "
                "hybrid_forward. Override forward(self, x), where super().forward(x) is at hand"
            )

    def _alias(self) -> str:
        return type(self).__name__.lower()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("grad_req", "requires_grad") and type(self).__module__.startswith("tinynet."):
            raise AttributeError(f"a layer has no {name}. {hints.advice('requires_grad')}")
        planning = vars(self).get("_planning")
        if planning is None:
            if isinstance(value, Block | Parameter):
                raise RuntimeError(f"{type(self).__name__} must call super().__init__() first")
        elif state.trace and state.trace is not planning.made_in:
            planning.stateful, planning.edited = True, next_edit()
            raise NeedsValuesError(
                f"{self.name} sets self.{name} in forward, so it cannot be traced"
            )
        elif isinstance(value, Block):
            self._children[name] = value
        elif name in self._children:
            del self._children[name]
        elif planning.traced and not planning.stateful:
            planning.edited = next_edit()
        old = vars(self).get(name)
        if isinstance(old, Parameter) and value is not old:
            if isinstance(value, Tensor | np.ndarray):
                raise TypeError(f"{old.name} is a Parameter. Give it values with {name}.set_data()")
            self.params._params.pop(old.name, None)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        setattr(self, name, None)
        super().__delattr__(name)

    def __copy__(self) -> Block:
        """A twin with the same children and parameters, and plans of its own."""
        twin = object.__new__(type(self))
        own = {name: copy.copy(vars(self)[name]) for name in ("_children", "_hooks", "_planning")}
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
        return self._scope.prefix

    @property
    def name(self) -> str:
        return self.prefix.removesuffix("_")

    @property
    def params(self) -> ParameterDict:
        """This block's own parameters, without its children's."""
        return self._scope.params

    def name_scope(self) -> AbstractContextManager[None]:
        return self._scope.entered()

    # The tree of blocks

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, Block):
            raise TypeError(f"{self.name} holds blocks, such as nn.Dense(10), but got {block!r}")
        free = (str(n) for n in count(len(self._children)) if str(n) not in self._children)
        self._children[name or next(free)] = block

    def _members(self, kind: type) -> list[tuple[str, Any]]:
        """The child blocks, or own parameters, each with its attribute path."""

        def within(path: str, value: Any) -> Iterator[tuple[str, Any]]:
            if isinstance(value, kind):
                yield path, value
            elif isinstance(value, list | tuple | dict) and type(value) is not Watched:
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    yield from within(f"{path}.{key}", item)

        found = dict(self._children) if kind is Block else {}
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
        return found

    def apply(self, function: Callable[[Block], Any]) -> Block:
        """Call `function` on every block in the tree, children first."""
        for _, child in self._child_blocks():
            child.apply(function)
        function(self)
        return self

    def initialize(
        self, init: Any = None, ctx: Any = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def zero_grad(self) -> None:
        self.collect_params().zero_grad()

    def cast(self, dtype: Any) -> None:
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

    def save_parameters(self, filename: str | PathLike[str]) -> None:
        """Write MXNet's format, or safetensors if the name ends in `.safetensors`."""
        formats.save_arrays(
            filename, {k: p.data()._data for k, p in self._params_by_path().items()}
        )

    def load_parameters(
        self,
        filename: str | PathLike[str],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> None:
        """Read what `save_parameters` wrote. If anything does not fit, nothing is changed."""
        require_cpu(ctx)
        arrays, params = formats.load_arrays(filename) or {}, self._params_by_path()
        if not isinstance(arrays, dict):
            raise ValueError(f"{filename} holds a list of arrays, not named parameters")
        found = {params[name]: array for name, array in arrays.items() if name in params}
        missing = [name for name, p in params.items() if p not in found and not allow_missing]
        extra = [name for name in arrays if name not in params and not ignore_extra]
        problems = [f"it lacks {', '.join(missing)} (see allow_missing)"] if missing else []
        problems += [f"the net lacks {', '.join(extra)} (see ignore_extra)"] if extra else []
        for name in [name for name in arrays if name in params]:
            array, param = arrays[name], params[name]
            if not (array.size and param.fits(array.shape)):
                problems.append(f"its {name} has shape {array.shape}, not {param.shape}")
            elif array is not found[param] and not np.array_equal(array, found[param], True):
                problems.append(f"{name} is shared in the net, but not in the file")
        if problems:
            raise ValueError(f"{filename} does not match {self.name}: {'; '.join(problems)}")
        for param, array in found.items():
            param.set_data(array)

    def export_onnx(self, path: str | PathLike[str], *inputs: Any) -> None:
        """Write the net's predictions on inputs like these as ONNX, with a free batch axis."""
        from tinynet.onnx import export

        export(path, self, [as_tensor(x) for x in self._as_tensors(inputs)], self.name)

    def export(self, *args: Any, **options: Any) -> None:
        raise NotImplementedError(
            "tinynet leaves out MXNet's JSON export: use save_parameters() or export_onnx()"
        )

    # Calling

    def forward(self, *args: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def hybridize(
        self, active: bool = True, static_alloc: bool = True, static_shape: bool = True
    ) -> None:
        """Trace `forward` once per input shape, and from then on run it as one fast plan.

        Python code in `forward` then runs only while tracing. A `forward` that needs values, or
        sets attributes, is noticed and keeps running eagerly.
        """
        for _, block in self._descendants():
            block._planning.hybridized, block._planning.edited = active, next_edit()

    def register_forward_hook(self, hook: Callable[[Block, tuple[Any, ...], Any], Any]) -> Hook:
        """Call `hook(block, inputs, output)` after each forward pass, until it is detached."""
        handle = Hook(self._hooks)
        self._hooks[handle] = hook
        return handle

    def __call__(self, *args: Any, **options: Any) -> Any:
        if "_planning" not in vars(self):
            raise RuntimeError(f"{type(self).__name__} must call super().__init__() first")
        for x in args:
            if isinstance(x, np.ndarray):
                args = self._as_tensors(args)
                break
        try:
            if state.trace:
                return self._call_traced(args, options)
            planning = self._planning.review(self)
            if planning.planned and not options:
                return planning.planner(self._run, args, self)
            result = self.forward(*args, **options)
        except ShapeError as error:
            error.block = error.block or f"{self.name} ({type(self).__name__})"
            raise
        for hook in list(self._hooks.values()):
            hook(self, args, result)
        return result

    def _run(self, *args: Any) -> Any:
        return self._call_traced(args, {}) if state.trace else self.forward(*args)

    def _call_traced(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        trace, self._planning.traced = state.trace, True
        outside, trace.scope = trace.scope, (*trace.scope, self)
        result = self.forward(*args, **options)
        trace.calls.append((trace.scope, args, result))
        trace.scope = outside
        return result

    def _as_tensors(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """NumPy's float64 stays so only for a float64 net, or beside a float64 tensor."""
        like: Any = np.float32
        if any(isinstance(x, np.ndarray) and x.dtype.type is np.float64 for x in args):
            beside = [x for x in args if isinstance(x, Tensor)] or self._params_by_path().values()
            like = np.float64 if any(x.dtype is np.float64 for x in beside) else like
        return tuple(as_tensor(x, like) if isinstance(x, np.ndarray) else x for x in args)


class Hook:
    def __init__(self, hooks: Watched) -> None:
        self.hooks = hooks

    def detach(self) -> None:
        if self in self.hooks:
            del self.hooks[self]


class HybridBlock(Block):
    """A Block in Gluon's other style: `hybrid_forward(F, x, **own parameters)`, where F is `nd`."""

    def forward(self, *args: Any) -> Any:
        own = {name: p for name, p in vars(self).items() if isinstance(p, Parameter)}
        if any(param._pending for param in own.values()):
            self.infer_shape(*args)
        return self.hybrid_forward(nd, *args, **{name: p.data() for name, p in own.items()})

    def infer_shape(self, *args: Any) -> None:
        """Override this to set `param.shape` from the first input, for deferred parameters."""

    def hybrid_forward(self, F: Any, *args: Any, **params: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward or forward")
