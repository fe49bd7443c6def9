"""From results on the tape to the `grad` of each tensor that has one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from tinynet.core.errors import MXNetError, ShapeError
from tinynet.core.tape import Leaf, Link, Mode, walk
from tinynet.tensor.writing import exchange, writing

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor

type HeadGrad = Tensor | ArrayLike | None


def starting_points(
    heads: Sequence[Tensor], head_grads: Sequence[HeadGrad]
) -> tuple[list[Link], list[Tensor]]:
    """Each head's place on the tape, and its gradient, which is ones unless it is given."""
    links, grads = [], []
    for head, given in zip(heads, head_grads, strict=True):
        head._values()
        if head._link is None:
            raise MXNetError(
                "this result was not recorded. Compute all of it, a last mean() too, inside `with "
                "autograd.record():`, from parameters or tensors that have had attach_grad(). "
                "No gradient passes through comparisons, argmax or detach()"
            )
        grad = head.ones_like() if given is None else head._operand(given)
        if grad.shape != head.shape:
            if not grad.size == head.size == 1:
                raise ShapeError(
                    f"expected a head gradient of shape {head.shape}, got {grad.shape}"
                )
            grad = grad.reshape_like(head)
        grad._values()
        links.append(head._link)
        grads.append(grad._twin())
    return links, grads


def _has_grad(link: Link) -> bool:
    return type(link[0]) is Leaf or link[1] in link[0].taps


def backward(heads: Sequence[Tensor], head_grads: Sequence[HeadGrad], retain_graph: bool) -> None:
    links, grads = starting_points(heads, head_grads)
    with Mode(recording=False, trace=None):
        found, shared = walk(links, grads, _has_grad, retain_graph)
    leaves = [node if type(node) is Leaf else node.taps[i] for node, i in found]
    for leaf in leaves:
        if leaf.one_pass and leaf.fresh and leaf.grad_req == "write":
            raise MXNetError(
                "this net was put on several contexts, which are one device here, so a second "
                "backward before the step would overwrite the first one's gradient. Call "
                "autograd.backward(losses) once, or use ctx=[cpu()], which has every core"
            )
    for leaf, (link, grad) in zip(leaves, found.items()):
        if leaf.grad_req == "add":
            with writing((leaf.grad,)) as (memory,):
                memory += grad._data
        elif (shared and link in shared) or not exchange(leaf.grad, grad._data):
            with writing((leaf.grad,)) as (memory,):
                memory[...] = grad._data
        leaf.fresh = True
