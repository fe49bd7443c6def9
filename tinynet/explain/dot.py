"""The tape as a Graphviz drawing."""

from collections.abc import Mapping
from typing import Any

from tinynet.core.tape import Leaf, history
from tinynet.gluon import Block
from tinynet.tensor import Tensor
from tinynet.tensor.backward import starting_points

# DOT reads backslash escapes and, in labels, HTML entities.
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\0": ""})


def autograd_graph(y: Tensor, *names: Block | Mapping[str, Tensor]) -> str:
    """What was recorded on the way to `y`, as DOT text. Call it before `backward` frees that.

    `names` label the leaves: a net gives its parameters' names, a dict those of its tensors.
    A planned net is one node; record it inside `tinynet.kernels.force("reference")` to see its ops.

    >>> from tinynet import autograd
    >>> x = Tensor([1, 2], requires_grad=True)
    >>> with autograd.record():
    ...     y = x.exp()
    >>> print(autograd_graph(y, {"x": x}))
    digraph tape {
      node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica, fontsize=11];
      n0 [label="x\\n(2,)", fillcolor="#9fd0f5"];
      n1 [label="exp\\n(2,)"];
      n0 -> n1;
    }
    """
    named: dict[Any, str] = {}
    for source in names:
        tensors: Any = source
        if isinstance(source, Block):
            tensors = {path: param._tensor for path, param in source._params_by_path().items()}
        named |= {x._link[0]: name for name, x in tensors.items() if x is not None and x._link}
    calls = history(starting_points([y], [None])[0])
    sources = [parent[0] for node in calls for parent in node.parents if parent]
    numbers = {node: i for i, node in enumerate(dict.fromkeys(sources + calls))}
    lines = [
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica, fontsize=11]'
    ]
    for node, i in numbers.items():
        node.check()
        shapes = ", ".join(str(output.shape) for output in node.outputs)
        label = f"{named.get(node, node.name)}\n{shapes}".translate(ESCAPES)
        fill = ', fillcolor="#9fd0f5"' if type(node) is Leaf else ""
        lines.append(f'n{i} [label="{label}"{fill}]')
        lines += [f"n{numbers[parent[0]]} -> n{i}" for parent in node.parents if parent]
    return "digraph tape {\n" + "".join(f"  {line};\n" for line in lines) + "}"
