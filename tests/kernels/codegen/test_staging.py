"""The kernel language does what it says, and what it could not mean raises."""

import ctypes

import numpy as np
import pytest

from tinynet.kernels.codegen import (
    LANES,
    Int,
    Pointer,
    StagingError,
    Vector,
    loop,
    repeat_while,
    variable,
    when,
)
from tinynet.kernels.codegen.compiler import compile_function


def compiled(function, parameters=1):
    signature = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + parameters))
    return signature(compile_function(function, parameters, "example"))


def test_loops_branches_and_variables():
    def sum_of_odd_below(n):
        total = variable(Int.of(0))
        for i in loop(0, n):
            for _ in when(i % 2 == 1):
                total += i
        return total

    def halvings(n):
        count, left = variable(Int.of(0)), variable(n)
        for _ in repeat_while(lambda: left > 1):
            left.set(left // 2)
            count += 1
        return count

    assert list(map(compiled(sum_of_odd_below), [-1, 0, 2, 10])) == [0, 0, 1, 25]
    assert list(map(compiled(halvings), [1, 2, 1000])) == [0, 1, 9]


@pytest.mark.parametrize("count", range(1, LANES + 1))
@pytest.mark.parametrize("known", ["at run time", "at staging"])
def test_a_partial_vector_touches_only_its_own_cells(count, known):
    def double(address, given):
        cells, lanes = Pointer.at(address, "float"), given if known == "at run time" else count
        cells.store(1, cells.load(1, lanes) * 2, lanes)

    x = np.ones(LANES + 2, "f")
    compiled(double, 2)(x.ctypes.data, count)
    assert x.tolist() == [1] + [2] * count + [1] * (LANES + 1 - count)


def rebinding(n):
    total = Int.of(0)
    for i in loop(0, n):
        total = total + i


def rebinding_a_python_number(n):
    count = 0
    for _ in when(n > 0):
        count += 1
    return n + count


def changing_what_is_no_variable(n):
    for i in loop(0, n):
        n += i


def reading_after_the_loop(n):
    for i in loop(0, n):
        last = i + 1
    return last + 1


def smuggling_in_a_list(n):
    totals = [Int.of(0)]
    for i in loop(0, n):
        totals[0] = totals[0] + i
    return totals[0]


def branching_in_python(n):
    return n if n > 0 else 0


def comparing_in_python(n):
    return max(n, n * n)


def staged_condition_in_when(n):
    for _ in when(LANES > 4):
        pass


def breaking(n):
    for _ in loop(0, n):
        break


def returning_early(n):
    for _ in when(n > 0):
        return n
    return n + 1


def mixing_types(n):
    Vector.of(1) + n


def unknown_function(n):
    np.sin(Vector.of(1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (rebinding, "rebinds `total`"),
        (rebinding_a_python_number, "rebinds `count`"),
        (changing_what_is_no_variable, "only a variable"),
        (reading_after_the_loop, "read after the loop"),
        (smuggling_in_a_list, "read after the loop"),
        (branching_in_python, "only at run time"),
        (comparing_in_python, "only at run time"),
        (staged_condition_in_when, "Use Python's if"),
        (breaking, "break or return"),
        (returning_early, "break or return"),
        (mixing_types, "expected a Vector, got a Int"),
        (unknown_function, "no sin"),
    ],
)
def test_a_mistake_raises(mistake, message):
    with pytest.raises(StagingError, match=message):
        compiled(mistake)
    assert compiled(lambda n: n + 1)(2) == 3
