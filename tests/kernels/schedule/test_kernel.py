"""A kernel's arguments are named, typed and checked, and there can be any number."""

import itertools

import numpy as np
import pytest

from tinynet.kernels.codegen import Int, loop
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.runtime.program import NOTHING, external
from tinynet.kernels.runtime.single import pass_of
from tinynet.kernels.schedule.calls import ALONE, Call
from tinynet.kernels.schedule.kernel import Kernel, Nest, Output, Work

ROOM = 50


@Kernel
def list_offsets(work: Work, nest: Nest, first: Int, count: Int, found: Output, *, times: int):
    table = nest.fill(Nest.table(ROOM), first, count)
    for i in loop(0, count):
        found[i] = table[i] * times


def run(kernel, /, **arguments):
    found, builder = np.full(ROOM, -1, np.int64), Builder()
    builder.add(Call(kernel, ALONE, 1, **{"found": external(0, found)} | arguments))
    assert pass_of(builder).run(NOTHING, NOTHING, [found])
    return found.tolist()


@pytest.mark.parametrize(
    "dims", [[], [(40, 3)], [(3, 100), (1, 7), (5, -2), (3, 0)], [(2, 5)] * 5, [(2, 1), (19, 2)]]
)
def test_a_nest_gives_any_stretch_of_its_offsets(dims):
    steps = itertools.product(*[np.arange(size) * stride for size, stride in dims])
    wanted = [2 * sum(step) for step in steps]
    for first in range(len(wanted)):
        count = len(wanted) - first
        found = run(list_offsets, nest=dims, first=first, count=count, times=2)
        assert found[:count] == wanted[first:]


def test_a_hundred_arguments():
    def add_all(work, found, **numbers):
        found[0] = sum(numbers.values())

    kernel, numbers = Kernel(add_all), {f"n{i}": i for i in range(100)}
    kernel.parameters = dict.fromkeys(numbers, list_offsets.parameters["first"]) | {"found": Output}
    assert run(kernel, **numbers)[0] == 4950


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"frist": 0}, "does not take: frist"),
        ({"first": 0.5}, "cannot take 0.5 as first"),
        ({"found": 3}, "cannot take 3 as found"),
        ({"found": np.zeros(2)}, "as found"),
        ({"nest": 7}, "cannot take 7 as nest"),
    ],
)
def test_a_wrong_argument_is_named(wrong, message):
    right = {"nest": [(4, 2)], "first": 1, "count": 2, "times": 1}
    assert run(list_offsets, **right)[:3] == [2, 4, -1]
    with pytest.raises(TypeError, match=f"list_offsets .*{message}"):
        run(list_offsets, **right | wrong)


def test_a_missing_argument_is_named():
    with pytest.raises(TypeError, match=r"list_offsets is missing.*: count"):
        run(list_offsets, nest=[], first=0, times=1)
