"""Short ways to say what the core's tests keep saying."""

import numpy as np

from tinynet import Tensor, autograd, init, nd, nn


def same(got, want, tolerance=1e-5):
    got, want = (x.asnumpy() if isinstance(x, Tensor) else np.asarray(x) for x in (got, want))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def image(rows):
    return nd.array(rows)[None, None]


def grid(n):
    return nd.arange(n * n).reshape(1, 1, n, n)


def noise(*shape):
    return nd.random.normal(shape=shape)


def ready(block, initializer=None):
    block.initialize(initializer or init.Normal(0.5))
    return block


def ones_conv(*args, kind=nn.Conv2D, **options):
    return ready(kind(*args, use_bias=False, **options), init.One())


def chain(*blocks):
    net = nn.Sequential()
    net.add(*blocks)
    return net


def run(function, *inputs, head=None):
    """The result, and then each input's gradient."""
    tensors = [Tensor(x, requires_grad=True) for x in inputs]
    with autograd.record():
        y = function(*tensors)
    y.backward(head)
    return y, *[x.grad for x in tensors]


def grads(net):
    return [p.grad().copy() for p in net.collect_params().values() if p.grad_req != "null"]


def values(net):
    return [p.data().copy() for p in net.collect_params().values()]


def all_same(got, want, tolerance=1e-5):
    for a, b in zip(got, want, strict=True):
        same(a, b, tolerance)
