"""Every op: its shape rule, and its first and second derivatives against finite differences."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from op_calls import CALLS
from support import run, same

from tinynet import Tensor, autograd, nd
from tinynet.core import ops
from tinynet.core.op import OPS
from tinynet.testing import check_grad, strategies

BUILT_IN = set(OPS)  # before other tests declare ops of their own


def test_every_op_has_a_strategy():
    assert CALLS.keys() == BUILT_IN


@pytest.mark.parametrize("name", OPS)
@settings(max_examples=10)
@given(data=st.data())
def test_op(name, data):
    op = OPS[name]
    inputs, how, *own = data.draw(CALLS[name])
    apply = own[0] if own else lambda *tensors: op(*tensors, **how)
    y = apply(*inputs)
    if not own:
        assert op.spec(*[x._data for x in inputs], **how) == (y.shape, y.dtype)
    same(apply(*[Tensor(x) for x in inputs]), y, 1e-12)  # the copies are in C order
    if op.rules or op.composite or op.expands:
        check_grad(apply, *inputs, order=2)
    else:
        with autograd.record():
            tracked = [Tensor(x, requires_grad=x.dtype == np.float64) for x in inputs]
            assert not apply(*tracked).requires_grad


def test_third_derivatives_pass_through_convolution_and_pooling():
    def net(x, w):
        y = nd.Pooling(nd.Convolution(x, w, pad=1).tanh(), 2, stride=1)
        return nd.Pooling(y, 2, "avg").square()

    check_grad(
        net, nd.random.normal(shape=(1, 2, 4, 4)), nd.random.normal(shape=(2, 2, 3, 3)), order=3
    )


# Convolution and pooling against the obvious loops, which share no arithmetic with Window.


def starts(n, size, stride, padding, dilation=1, ceil_mode=False):
    """Where each window begins along one axis, and where the padding ends."""
    span = dilation * (size - 1) + 1
    if padding == "same":
        count = math.ceil(n / stride)
        total = max((count - 1) * stride + span - n, 0)
        return [i * stride - total // 2 for i in range(count)], n + total - total // 2
    found = list(range(-padding, n + padding - span + 1, stride))
    if ceil_mode and found[-1] + span < n + padding and found[-1] + stride < n:
        found.append(found[-1] + stride)
    return found, n + padding


def per_axis(options, *names):
    pairs = [options[name] if options[name] != "same" else ["same"] * 2 for name in names]
    return list(zip(*pairs))


def conv_by_loops(x, w, dy, options):
    """The output without bias, and the gradients for x and w."""
    axes = per_axis(options, "kernel_size", "strides", "padding", "dilation")
    rows, columns = (starts(n, *axis)[0] for n, axis in zip(x.shape[2:], axes))
    y, dx, dw = np.zeros((len(x), len(w), len(rows), len(columns))), 0 * x, 0 * w
    for out, i, j in np.ndindex(y.shape[1:]):
        first = out // (len(w) // options["groups"]) * w.shape[1]
        for c, p, q in np.ndindex(w.shape[1:]):
            row, column = rows[i] + p * axes[0][3], columns[j] + q * axes[1][3]
            if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
                y[:, out, i, j] += x[:, first + c, row, column] * w[out, c, p, q]
                dx[:, first + c, row, column] += dy[:, out, i, j] * w[out, c, p, q]
                dw[out, c, p, q] += dy[:, out, i, j] @ x[:, first + c, row, column]
    return y, dx, dw


@pytest.mark.parametrize("transposed", [False, True])
@settings(max_examples=40)
@given(data=st.data())
def test_convolution_against_loops(transposed, path, data):
    case = data.draw(strategies.conv_cases(size=(1, 5 if transposed else 8), transposed=transposed))
    (layer,), x = case.build(), case.input()
    x.attach_grad()
    with autograd.record():
        y = layer(x)
    dy = data.draw(strategies.tensors(y.shape))
    y.backward(dy)
    w, options = layer.weight.data().asnumpy(), case.layers[0][1]
    if transposed:  # the same loops, with the roles of input and output swapped
        want_dx, want_y, want_dw = conv_by_loops(dy.asnumpy(), w, x.asnumpy(), options)
    else:
        want_y, want_dx, want_dw = conv_by_loops(x.asnumpy(), w, dy.asnumpy(), options)
    if layer.bias:
        want_y += layer.bias.data().asnumpy()[:, None, None]
        same(layer.bias.grad(), dy.asnumpy().sum((0, 2, 3)), 1e-4)
    same(y, want_y, 1e-4)
    same(x.grad, want_dx, 1e-4)
    same(layer.weight.grad(), want_dw, 1e-4)


def test_a_large_convolution_is_done_in_pieces(monkeypatch):
    x, w = nd.random.normal(shape=(3, 2, 9, 5)), nd.random.normal(shape=(2, 2, 3, 3))
    whole = run(nd.Convolution, x, w)
    monkeypatch.setitem(ops.conv.reference.__globals__, "CELLS_AT_ONCE", 120)
    for got, want in zip(run(nd.Convolution, x, w), whole):
        same(got, want)


@settings(max_examples=60)
@given(case=strategies.pool_cases(), ties=st.booleans())
def test_pooling_against_loops(path, case, ties):
    (kind, options), layer = case.layers[0], case.build()
    x = (case.input().round() if ties else case.input()).asnumpy()
    axes = per_axis(options, "pool_size", "strides", "padding")
    (rows, bottom), (columns, right) = (
        starts(n, *axis, ceil_mode=options["ceil_mode"]) for n, axis in zip(x.shape[2:], axes)
    )
    y, dx = np.zeros((*x.shape[:2], len(rows), len(columns))), 0 * x
    dy = np.random.default_rng(0).normal(size=y.shape)
    for n, c, i, j in np.ndindex(y.shape):
        window = [(rows[i] + p, columns[j] + q) for p, q in np.ndindex(options["pool_size"])]
        cells = [(n, c, p, q) for p, q in window if 0 <= p < x.shape[2] and 0 <= q < x.shape[3]]
        if kind == "MaxPool2D":
            cells = [max(cells, key=x.__getitem__)]
        padded = sum(p < bottom and q < right for p, q in window)
        divisor = padded if options.get("count_include_pad") else len(cells)
        for cell in cells:
            y[n, c, i, j] += x[cell] / divisor
            dx[cell] += dy[n, c, i, j] / divisor
    got_y, got_dx = run(layer, x, head=dy)
    same(got_y, y)
    same(got_dx, dx)
