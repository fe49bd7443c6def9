"""Training steps of whole nets."""

from functools import partial

import nets
from harness import TORCH
from kits import Net, noise, training_step

from workloads.table import add, row


@row("net/second-order gradient", (4, 3, 14, 14), (40, 3, 36, 36), peer=TORCH)
def gradient_penalty(k, size):
    net, x = k.build(nets.small_cnn(k), size), k.array(noise(*size), grad=True)
    autograd = k.F.autograd if k.is_torch else k.mx.autograd

    def penalty(x):
        return (autograd.grad(net(x).sum(), [x], create_graph=True)[0] ** 2).sum()

    return partial(k.backward, penalty, [x], None, k.cleared(net))


def step(layers, k, size):
    return training_step(k, Net(size, layers))


def gated(k):
    """A hand-written block, with ops of its own between built-in layers."""
    gate = k.join(lambda a, b: a * b.sigmoid() + 0.1 * a, k.conv(24, 3), k.conv(24, 3))
    return [k.conv(16, 3), k.act("relu"), gate, k.max(2), k.dense(10)]


add("net/MLP", partial(step, lambda k: nets.head(k, 300, 100)), (20, 50), (400, 1500))
add("net/custom block", partial(step, gated), (6, 3, 18, 18), (40, 3, 36, 36), TORCH)


def shuffled(x, swap):
    batch, channels, *size = x.shape
    return swap(x.reshape(batch, 4, channels // 4, *size), 1, 2).reshape(batch, channels, *size)


# What people write by hand between two convolutions: Gluon's spelling, and PyTorch's if it differs.
IDIOMS = {
    "channel gate": [lambda F, x: x * x.mean((2, 3), keepdims=True).sigmoid()],
    "channel shuffle": [lambda F, x: shuffled(x, F.swapaxes)],
    "upsampling": [
        lambda F, x: x.repeat(2, 2).repeat(2, 3),
        lambda F, x: F.nn.functional.interpolate(x, scale_factor=2),
    ],
    "reflection padding": [
        lambda F, x: F.pad(x, "reflect", (0, 0, 0, 0, 2, 2, 2, 2)),
        lambda F, x: F.nn.functional.pad(x, (2, 2, 2, 2), "reflect"),
    ],
}


def around(spellings, k):
    return [
        k.conv(20, 3),
        k.block(partial(spellings[-k.is_torch], k.F)),
        k.conv(10, 1),
        k.mean(),
        k.flatten(),
    ]


for name, spellings in IDIOMS.items():
    make, sizes = partial(step, partial(around, spellings)), [(6, 3, 18, 18), (40, 3, 36, 36)]
    add(f"net/{name}", make, *sizes, TORCH)
for net in nets.TEXTBOOK:
    sizes = (1, 1, 224, 224), (6, 1, 224, 224)
    add(f"net/{net.__name__}", partial(step, net), *sizes, TORCH)
