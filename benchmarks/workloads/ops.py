"""Single ops, outside any block."""

from functools import partial

from kits import labels, noise

from workloads.table import add, with_backward

# Gluon's spelling, and PyTorch's where it differs. F is `nd` or `torch`; i has an index per row.
OPS = {
    "add": [lambda F, a, b, i: a + b],
    "scale": [lambda F, a, b, i: a * 1.5],
    "broadcast": [lambda F, a, b, i: a / b[:1]],
    "power": [lambda F, a, b, i: a**1.7],
    "exp": [lambda F, a, b, i: a.exp()],
    "log": [lambda F, a, b, i: a.log()],
    "tanh": [lambda F, a, b, i: a.tanh()],
    "erf": [lambda F, a, b, i: F.erf(a)],
    "clip": [lambda F, a, b, i: a.clip(0.2, 0.7)],
    "where": [lambda F, a, b, i: F.where(a > b, a, b)],
    "sum": [lambda F, a, b, i: a.sum()],
    "mean of columns": [lambda F, a, b, i: a.mean(axis=0)],
    "max of rows": [lambda F, a, b, i: a.max(axis=1), lambda F, a, b, i: a.amax(1)],
    "norm": [lambda F, a, b, i: a.norm()],
    "softmax": [lambda F, a, b, i: a.softmax(axis=1), lambda F, a, b, i: a.softmax(1)],
    "dot": [lambda F, a, b, i: F.dot(a, b, transpose_b=True), lambda F, a, b, i: a @ b.T],
    "transpose": [lambda F, a, b, i: a.T.reshape(-1)],
    "slice": [lambda F, a, b, i: a[:, 2:-3], lambda F, a, b, i: a[:, 2:-3].contiguous()],
    "concat": [lambda F, a, b, i: F.concat(a, b, dim=1), lambda F, a, b, i: F.cat([a, b], 1)],
    "take": [lambda F, a, b, i: a.take(i), lambda F, a, b, i: a.index_select(0, i)],
    "pick": [lambda F, a, b, i: a.pick(i), lambda F, a, b, i: a.gather(1, i[:, None])],
}
WITHOUT_GRADIENT = {
    "argmax": [lambda F, a, b, i: a.argmax(axis=1)],
    "cast": [lambda F, a, b, i: a.astype("int32"), lambda F, a, b, i: a.int()],
    "in place": [lambda F, a, b, i: a.__iadd__(b)],
    "zeros": [lambda F, a, b, i: F.zeros(a.shape)],
    "normal": [
        lambda F, a, b, i: F.random.normal(shape=a.shape),
        lambda F, a, b, i: F.randn_like(a),
    ],
}


def op(spellings, backward, k, size):
    a, b = (k.array(noise(*size, seed=seed) + 0.1, backward) for seed in (1, 2))
    spelling, index = spellings[-k.is_torch], k.labels(labels(size[0], min(size)))
    if backward:
        return with_backward(k, lambda a, b: spelling(k.F, a, b, index), [a, b])
    return partial(spelling, k.F, a, b, index)


for name, spellings in (OPS | WITHOUT_GRADIENT).items():
    for way in ("forward", "backward")[: 1 + (name in OPS)]:
        make = partial(op, spellings, way == "backward")
        add(f"op/{name}/{way}", make, (13, 21), (900, 1100), small_op=True)


# tinynet.np's spelling, and PyTorch's where it differs.
NUMPY_OPS = {
    "matmul": [lambda F, a, b: F.matmul(a, b.T)],
    "einsum": [lambda F, a, b: F.einsum("ij,ij->i", a, b)],
    "std": [lambda F, a, b: F.std(a, 1)],
    "cumsum": [lambda F, a, b: F.cumsum(a, 1)],
    "stack": [lambda F, a, b: F.stack([a, b], 1)],
    "sort": [lambda F, a, b: F.sort(a, 1), lambda F, a, b: F.sort(a, 1).values],
}


def numpy_op(spellings, k, size):
    inputs = [noise(*size, seed=seed) for seed in (1, 2)]
    if k.is_torch:
        return with_backward(k, partial(spellings[-1], k.F), [k.array(x, True) for x in inputs])
    inputs = [k.mx.np.array(x) for x in inputs]
    for x in inputs:
        x.attach_grad()
    return with_backward(k, partial(spellings[0], k.mx.np), inputs)


for name, spellings in NUMPY_OPS.items():
    add(f"np/{name}/backward", partial(numpy_op, spellings), (13, 21), (900, 1100))


def elements(write, k, size):
    x, cells = k.array(noise(*size)), [(i % size[0], 7 * i % size[1]) for i in range(50)]
    if write:
        return lambda: [x.__setitem__(cell, 1.0) for cell in cells]
    return lambda: [x[cell].item() if k.is_torch else x[cell].asscalar() for cell in cells]


add("loop/read 50 elements", partial(elements, False), (13, 21), (900, 1100), small_op=True)
add("loop/write 50 elements", partial(elements, True), (13, 21), (900, 1100), small_op=True)
