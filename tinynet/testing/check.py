"""Turn a function of tensors into one of a vector, which a Judge can then compare with autograd."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tinynet import autograd
from tinynet.core.tape import Leaf, history
from tinynet.tensor import Tensor, writing
from tinynet.testing.differences import Judge, Mismatch, random_weights

NUDGE = 1e-3  # far enough to leave every kink and tie behind


class Check:
    """A function of no arguments, seen as a function of all its variables in one vector."""

    def __init__(
        self,
        run: Callable[[], list[Tensor]],
        named: dict[str, Tensor],
        params: list[tuple[str, Tensor]],
    ) -> None:
        self.run, self.named, self.params = run, named, params
        self.variables = [*named.items(), *[(n, x) for n, x in params if x.requires_grad]]
        self.frozen = [(x, x.asnumpy()) for _, x in params if not x.requires_grad]
        self.tensors = [x for _, x in self.variables]
        if not self.tensors:
            raise ValueError("there is nothing to check: give check_grad an array of floats")
        self.point = np.concatenate([x.asnumpy().ravel() for x in self.tensors])
        self.starts = list(accumulate([x.size for x in self.tensors], initial=0))
        self.parts = [slice(*ends) for ends in pairwise(self.starts)]
        outputs, source = self.outputs(self.point), np.random.default_rng(1)
        self.single = sum(y.size for y in outputs) == 1
        self.heads = [
            np.ones(y.shape) if self.single else random_weights(source, y.shape) for y in outputs
        ]
        self.ops, self.value = self._ops_recorded(outputs), self._weighted(outputs)

    def _ops_recorded(self, outputs: list[Tensor]) -> int:
        reached = {x._link[0] for x in self.tensors if x._link}
        ops = []
        for node in history([y._link for y in outputs if y._link]):
            if type(node) is not Leaf and any(p and p[0] in reached for p in node.parents):
                reached.add(node)
                ops.append(node)
        narrow = [n.name for n in ops if any(y.dtype.char in "ef" for y in n.outputs)]
        narrow += ["fn" for y in outputs if y.dtype != np.float64 and (y.asnumpy() % 1).any()]
        if narrow:
            raise TypeError(
                f"{narrow[0]} drops from float64 to less, too coarse for finite differences. Keep "
                "the input's dtype, as in nd.array(values, dtype=x.dtype), and cast other nets "
                "with net.cast('float64')"
            )
        return len(ops)

    def _move_to(self, point: np.ndarray) -> None:
        moved = [(x, point[part]) for x, part in zip(self.tensors, self.parts)]
        for x, values in moved + self.frozen:
            with writing([x]) as (memory,):
                memory[...] = values.reshape(x.shape)

    def outputs(self, point: np.ndarray) -> list[Tensor]:
        self._move_to(point)
        return self.run()

    def _weighted(self, outputs: list[Tensor]) -> np.ndarray:
        return np.concatenate([(y.asnumpy() * w).ravel() for y, w in zip(outputs, self.heads)])

    def _gradients(self, outputs: list[Tensor], heads: list[Any], again: bool) -> list[Tensor]:
        recorded = [i for i, y in enumerate(outputs) if y.requires_grad]
        return autograd.grad(
            [outputs[i] for i in recorded], self.tensors, [heads[i] for i in recorded], True, again
        )

    def of_gradient(self) -> Check:
        """The same check for the gradient, as a function of the variables and of its own heads."""
        heads = [Tensor(w, np.float64, requires_grad=True) for w in self.heads]
        first = sum(name.startswith("head") for name in self.named)
        named = self.named | {f"head gradient {i}": w for i, w in enumerate(heads, first)}
        return Check(lambda: self._gradients(self.run(), heads, True), named, self.params)

    def judge(self, what: str, rtol: float, atol: float) -> None:
        if not np.isfinite(self.value).all():
            raise ValueError(f"the {what} cannot be checked: NaNs or infinities come before it")
        judge = self._judge_at(self.point, "between" if self.ops == 1 else "nothing", rtol, atol)
        if not np.array_equal(judge.value, self.value):
            raise ValueError("fn gave two results for one input. Draw from nd.random, not NumPy")
        self._search(judge, what)
        nudge = NUDGE * np.random.default_rng(2).uniform(size=self.point.shape)
        for nearby in (self.point + nudge, self.point - nudge):
            judge = self._judge_at(nearby, "no kinks", rtol, atol)
            if np.isfinite(judge.value).all():  # it may be outside fn's domain
                self._search(judge, f"{what} (within {NUDGE} of the given values)")
                break
        self._move_to(self.point)

    def _judge_at(self, point: np.ndarray, at_kinks: str, *tolerances: float) -> Judge:
        outputs = self.outputs(point)
        value, grads = self._weighted(outputs), self._gradients(outputs, self.heads, False)
        gradient = np.concatenate([grad.asnumpy().ravel() for grad in grads])
        return Judge(self._value_at, point, value, gradient, at_kinks, *tolerances)

    def _value_at(self, point: np.ndarray) -> np.ndarray:
        return self._weighted(self.outputs(point))

    def _search(self, judge: Judge, what: str) -> None:
        searches = []
        if not judge.agrees_at_once(self.parts):
            searches = [(np.r_[part], np.r_[part]) for part in self.parts]
        for elements, units in [*searches, _ties(judge.point)]:
            if found := judge.search(elements, units):
                raise AssertionError(f"wrong {what} for {self._describe(found)}")

    def _describe(self, found: Mismatch) -> str:
        which = int(np.searchsorted(self.starts, found.elements[0], "right")) - 1
        name, x = self.variables[which]
        index = np.unravel_index(found.elements[0] - self.starts[which], x.shape)
        where = f"{name} at index {tuple(map(int, index))}"
        if len(found.elements) > 1:
            where += f" plus the {len(found.elements) - 1} equal to it"
        left, right = (f"{slope + 0:.7g}" for slope in (found.left, found.right))
        slopes = f"{left} from the left and {right} from the right"
        slopes = right if np.isclose(found.left, found.right) else slopes
        text = f"{where}: autograd gives {found.claimed:.7g}, finite differences {slopes}"
        return text if self.single else f"{text} (for a randomly weighted sum of the outputs)"


def _ties(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The elements that equal another, and a number for each one's value.

    Equal values that move together stay tied, so their shares of the gradient must add up.
    """
    ordered: np.ndarray = np.sort(point)
    same_as_last: np.ndarray = ordered[1:] == ordered[:-1]
    repeated = np.unique(ordered[1:][same_as_last])
    tied = np.flatnonzero(np.isin(point, repeated))
    return tied, np.searchsorted(repeated, point[tied])
