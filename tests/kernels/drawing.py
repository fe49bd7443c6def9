"""Random graphs of views, broadcasts, folds, concats, scatters, products and windows."""

import math

import numpy as np

from tinynet import nd

SIZES = [1, 2, 3, 4, 5, 8, 16, 17, 24, 33]
MOST_CELLS = 60_000


def some_axes(source, x):
    return tuple(np.flatnonzero(source.random(x.ndim) < 0.4).tolist()) or (any_axis(source, x),)


def any_axis(source, x):
    return int(source.integers(x.ndim))


def shaped_like(source, b, shape):
    """`b`, or something made of it that broadcasts to that shape."""
    while b.ndim > len(shape):
        b = b.mean(0)
    unlike = tuple(a for a in range(b.ndim) if b.shape[a] not in (1, shape[a - b.ndim]))
    return b.mean(unlike, keepdims=True) if unlike else b


def combine(source, a, b):
    b = shaped_like(source, b, a.shape)
    return [lambda: a + b, lambda: a * b.tanh(), lambda: b - a][source.integers(3)]()


def activate(source, a, b):
    return [a.tanh, a.sigmoid, a.copy, lambda: 0.5 * a + 1][source.integers(4)]()


def transpose(source, a, b):
    return a.transpose(tuple(source.permutation(a.ndim).tolist()))


def reshape(source, a, b):
    shape, axis = list(a.shape), any_axis(source, a)
    if source.random() < 0.5 or a.ndim > 4:
        shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
    else:
        size = shape[axis]
        part = int(source.choice([n for n in range(1, size + 1) if size % n == 0]))
        shape[axis : axis + 1] = part, size // part
    if source.random() < 0.15:
        shape = source.permutation(shape).tolist()
    return a.reshape(tuple(shape))


def cut(source, a, b):
    axis = any_axis(source, a)
    start = int(source.integers(a.shape[axis]))
    parts = slice(start, None), slice(start + 1), slice(start, None, 2), slice(start, None, -1)
    part = (*parts, start if a.ndim > 1 else slice(None))[source.integers(5)]
    return a[(*[slice(None)] * axis, part)]


def swap_halves(source, a, b):
    axis = any_axis(source, a)
    if a.shape[axis] == 1:
        return a
    middle = int(source.integers(1, a.shape[axis]))
    first, second = a.slice_axis(axis, 0, middle), a.slice_axis(axis, middle, None)
    return nd.concat(second, first.tanh(), dim=axis)


def join(source, a, b):
    axis = any_axis(source, a)
    fits = np.delete(a.shape, axis).tolist() == [n for i, n in enumerate(b.shape) if i != axis]
    b = b if fits and a.ndim == b.ndim else shaped_like(source, b, a.shape).broadcast_to(a.shape)
    return nd.concat(*[(a, b), (b, a), (a, b, a)][source.integers(3)], dim=axis)


def spread(source, a, b):
    a = a.expand_dims(any_axis(source, a)) if a.ndim < 4 else a
    return a.broadcast_to(tuple(int(source.choice(SIZES[:6])) if n == 1 else n for n in a.shape))


def fold(source, a, b):
    axes = some_axes(source, a)
    keep = len(axes) == a.ndim or bool(source.integers(2))
    share = math.prod(a.shape[axis] for axis in axes) ** -0.5
    return [
        lambda: a.mean(axes, keepdims=keep),
        lambda: a.sum(axes, keepdims=keep) * share,
        lambda: a.norm(2, axes, keepdims=keep) * share,
        lambda: a - a.detach().max(axes, keepdims=True),
        lambda: a - a.mean(axes, keepdims=True),
    ][source.integers(5)]()


def softmax(source, a, b):
    return (a.softmax if source.integers(2) else a.log_softmax)(any_axis(source, a))


def take(source, a, b):
    axis = any_axis(source, a)
    return a.take(nd.array(source.integers(a.shape[axis], size=source.choice(SIZES))), axis)


def noise(source, shape, like):
    return nd.array(source.normal(size=shape).astype("f"), dtype=like.dtype)


def multiply(source, a, b):
    a = a if a.ndim > 1 else a.expand_dims(0)
    if source.integers(2) and a.shape[-2] < 200:
        return a @ a.tanh().swapaxes(-1, -2) / a.shape[-1]
    weights = noise(source, (a.shape[-1], int(source.choice(SIZES))), a)
    return a @ (weights + shaped_like(source, b, weights.shape).tanh()) / a.shape[-1]


def window(source, a, b):
    if not 3 <= a.ndim <= 5 or a.shape[1] > 100:
        return a
    rank, size, stride = a.ndim - 2, int(source.integers(1, 4)), int(source.integers(1, 3))
    how = {"kernel": (size,) * rank, "stride": (stride,) * rank, "pad": (size // 2,) * rank}
    if source.integers(3) == 0:
        return nd.Pooling(a, pool_type="avg", **how)
    groups = a.shape[1] if source.integers(3) == 0 else 1
    filters = groups if groups > 1 else int(source.choice(SIZES))
    weights = noise(source, (filters, a.shape[1] // groups, *how["kernel"]), a)
    weights = (weights + shaped_like(source, b, weights.shape).tanh()) / weights[0].size ** 0.5
    return nd.Convolution(a, weights, num_filter=filters, num_group=groups, no_bias=True, **how)


STEPS = [
    combine, combine, combine, activate, activate, transpose, reshape, cut, swap_halves, join,
    spread, fold, fold, softmax, take, multiply, window,
]  # fmt: skip


def drawn_graph(seed, length=8):
    """The shape of two inputs, and a function of them that gives a few outputs."""
    source = np.random.default_rng(seed)
    shape = [int(source.choice([1, 3, 8, 9, 16, 32])), *source.choice(SIZES, source.integers(1, 4))]
    while math.prod(shape) > MOST_CELLS // 3:
        shape.pop()

    def function(*inputs):
        source, values = np.random.default_rng([seed, 1]), list(inputs)
        for _ in range(length):
            a, b = (values[-min(int(source.geometric(p)), len(values))] for p in (0.7, 0.3))
            value = STEPS[source.integers(len(STEPS))](source, a, b)
            values += [value] * (value.size <= MOST_CELLS)
        return values[-1] + 0, values[source.integers(len(values))].tanh(), *[x * x for x in inputs]

    return tuple(map(int, shape)), function
