"""Single layers and losses with their backward pass, and optimizers."""

from functools import partial

from harness import TORCH
from kits import kit, labels, noise

from workloads.table import add, row, with_backward

# For images of c channels: a kit's layer, or Gluon's and PyTorch's.
LAYERS = {
    "Conv2D 3x3": [lambda k, c: k.conv(c + 8, 3, 1, 1)],
    "Conv2D 1x1": [lambda k, c: k.conv(2 * c, 1)],
    "Conv2D 5x5 strided": [lambda k, c: k.conv(c, 5, 2, 2)],
    "Conv2D grouped": [lambda k, c: k.conv(c, 3, 1, 1, 4)],
    "Conv2D depthwise": [lambda k, c: k.conv(c, 3, 1, 1, c)],
    "Conv2D dilated": [
        lambda k, c: k.nn.Conv2D(c, 3, dilation=2),
        lambda k, c: k.nn.Conv2d(c, c, 3, dilation=2),
    ],
    "Conv2DTranspose": [
        lambda k, c: k.nn.Conv2DTranspose(c // 2, 4, 2, 1),
        lambda k, c: k.nn.ConvTranspose2d(c, c // 2, 4, 2, 1),
    ],
    "MaxPool2D": [lambda k, c: k.max(3, 2, 1)],
    "AvgPool2D": [lambda k, c: k.avg(2)],
    "GlobalAvgPool2D": [lambda k, c: k.mean()],
    "GlobalMaxPool2D": [
        lambda k, c: k.nn.GlobalMaxPool2D(),
        lambda k, c: k.nn.AdaptiveMaxPool2d(1),
    ],
    "Dense": [lambda k, c: k.dense(100)],
    "BatchNorm": [lambda k, c: k.norm()],
    "Dropout": [lambda k, c: k.drop(0.3)],
    "relu": [lambda k, c: k.act("relu")],
    "sigmoid": [lambda k, c: k.act("sigmoid")],
    "LeakyReLU": [lambda k, c: k.nn.LeakyReLU(0.1)],
    "PReLU": [lambda k, c: k.nn.PReLU()],
    "ELU": [lambda k, c: k.nn.ELU()],
    "SELU": [lambda k, c: k.nn.SELU()],
    "GELU": [lambda k, c: k.nn.GELU()],
    "Swish": [lambda k, c: k.act("silu")],
    "ReLU6": [lambda k, c: k.nn.ReLU6()],
    "HardSwish": [lambda k, c: k.act("hardswish")],
    "HardSigmoid": [lambda k, c: k.nn.HardSigmoid(), lambda k, c: k.nn.Hardsigmoid()],
    "Upsample nearest": [lambda k, c: k.upsample("nearest")],
    "Upsample bilinear": [lambda k, c: k.upsample("bilinear")],
    "AdaptiveAvgPool2D": [lambda k, c: k.ranked("AdaptiveAvgPool")(7)],
    "PixelShuffle2D": [lambda k, c: k.nn.PixelShuffle2D(2), lambda k, c: k.nn.PixelShuffle(2)],
    "ReflectionPad2D": [lambda k, c: k.ranked("ReflectionPad")(2)],
    "GroupNorm": [lambda k, c: k.group_norm(4, c)],
    "InstanceNorm": [
        lambda k, c: k.nn.InstanceNorm(scale=True),
        lambda k, c: k.nn.InstanceNorm2d(c, affine=True),
    ],
}
SEQUENCE_LAYERS = {
    "Conv1D": [lambda k, c: k.nn.Conv1D(c, 5), lambda k, c: k.nn.Conv1d(c, c, 5)],
    "MaxPool1D": [lambda k, c: k.nn.MaxPool1D(2), lambda k, c: k.nn.MaxPool1d(2)],
    "LayerNorm": [lambda k, c: k.nn.LayerNorm(), lambda k, c: k.nn.LayerNorm(5 * c)],
}
# For tokens of 48 features: (batch, time, 48), or (time, batch, 48) in a recurrent layer.
TOKEN_LAYERS = {
    "MultiHeadAttention": [lambda k, c: k.attention(48, 4)],
    "LSTM": [lambda k, c: recurrent(k, "LSTM")],
    "GRU": [lambda k, c: recurrent(k, "GRU")],
}
VOLUME_LAYERS = {
    "Conv3D": [lambda k, c: k.conv(c + 4, 3, 1, 1)],
    "Conv3DTranspose": [
        lambda k, c: k.nn.Conv3DTranspose(c, 2, 2),
        lambda k, c: k.nn.ConvTranspose3d(c, c, 2, 2),
    ],
    "MaxPool3D": [lambda k, c: k.max(2)],
    "AvgPool3D": [lambda k, c: k.avg(2)],
}
TOKENS, VOLUMES = [(6, 14, 48), (40, 90, 48)], [(2, 4, 6, 10, 10), (4, 20, 14, 28, 28)]
IMAGES, SEQUENCES = [(6, 12, 19, 19), (24, 40, 38, 38)], [(6, 12, 60), (48, 72, 360)]


def recurrent(k, name):
    if not k.is_torch:
        return getattr(k.mx.gluon.rnn, name)(96)
    layer = getattr(k.nn, name)(48, 96)
    return k.block(lambda x: layer(x)[0], layer)


def layer(spellings, k, size, dtype="float32"):
    k = kit(k.runner, rank=len(size) - 2)
    net = k.build([spellings[-k.is_torch](k, size[1])], size, dtype)
    x = k.array(noise(*size, dtype=dtype) - 0.5, grad=True)
    return with_backward(k, net, [x], k.cleared(net), dtype)


for name, spellings in LAYERS.items():
    add(f"layer/{name}", partial(layer, spellings), *IMAGES, TORCH)
for name, spellings in SEQUENCE_LAYERS.items():
    add(f"layer/{name}", partial(layer, spellings), *SEQUENCES)
for name, spellings in TOKEN_LAYERS.items():
    add(f"layer/{name}", partial(layer, spellings), *TOKENS)
for name, spellings in VOLUME_LAYERS.items():
    add(f"layer/{name}", partial(layer, spellings), *VOLUMES, TORCH)
add("layer/Conv2D float64", partial(layer, LAYERS["Conv2D 3x3"], dtype="float64"), *IMAGES, TORCH)


@row("layer/Embedding", (100, 16, 60), (20000, 96, 9000))
def embedding(k, size):
    table, index = k.build([k.nn.Embedding(*size[:2])]), k.labels(labels(size[2], size[0]))
    return with_backward(k, lambda: table(index), [], k.cleared(table))


LOSSES = {
    "SoftmaxCrossEntropyLoss": "cross_entropy",
    "SigmoidBinaryCrossEntropyLoss": "binary_cross_entropy_with_logits",
    "L2Loss": "mse_loss",
    "L1Loss": "l1_loss",
    "HuberLoss": "smooth_l1_loss",
    "KLDivLoss": "kl_div",
}


def loss(name, k, size):
    target = k.labels(labels(*size)) if "Softmax" in name else k.array(noise(*size, seed=1))
    if k.is_torch:
        function = partial(getattr(k.nn.functional, LOSSES[name]), reduction="sum")
    else:
        function = getattr(k.mx.gluon.loss, name)()
    return with_backward(k, lambda x: function(x, target), [k.array(noise(*size), grad=True)])


for name in LOSSES:
    add(f"loss/{name}", partial(loss, name), (48, 10), (700, 1000))

MASKS = (2, 3, 20, 20), (8, 5, 96, 96)


def segmented(k, size):
    return k.array(noise(*size), grad=True), k.labels(labels((size[0], *size[2:]), size[1]))


@row("loss/weighted cross-entropy per pixel", *MASKS, peer=TORCH)
def weighted_cross_entropy(k, size):
    (scores, mask), weights = segmented(k, size), k.array(noise(size[1]) + 0.5)
    if k.is_torch:
        function = k.nn.CrossEntropyLoss(weights, ignore_index=0)
    else:
        function = k.mx.gluon.loss.SoftmaxCrossEntropyLoss(1, class_weights=weights, ignore_index=0)
    return with_backward(k, lambda x: function(x, mask), [scores])


@row("loss/DiceLoss", *MASKS, peer=TORCH)
def dice(k, size):
    def by_hand(x, mask):  # PyTorch has none
        shares, wanted = x.softmax(1), k.nn.functional.one_hot(mask, size[1]).permute(0, 3, 1, 2)
        overlap, total = (shares * wanted).sum((2, 3)), (shares + wanted).sum((2, 3))
        return 1 - ((2 * overlap + 1) / (total + 1)).mean(1)

    scores, mask = segmented(k, size)
    function = by_hand if k.is_torch else k.mx.gluon.loss.DiceLoss()
    return with_backward(k, lambda x: function(x, mask), [scores])


@row("loss/TripletLoss", (48, 16), (700, 500))
def triplet(k, size):
    function = k.nn.TripletMarginLoss() if k.is_torch else k.mx.gluon.loss.TripletLoss()
    return with_backward(k, function, [k.array(noise(*size, seed=i), True) for i in range(3)])


OPTIMIZERS = {"sgd": "SGD", "nag": "SGD", "adam": "Adam", "adamw": "AdamW"}
OPTIMIZERS |= {"rmsprop": "RMSprop", "adagrad": "Adagrad", "adadelta": "Adadelta"}


def optimizer(name, k, size):
    """The update alone, of six Dense layers. PyTorch uses its fused form where it has one."""
    net, x = k.build([k.dense(size) for _ in range(6)], (2, size)), k.array(noise(2, size))
    k.backward(net, [x], x)
    options = {"momentum": 0.9} if name in ("sgd", "nag") else {}
    if k.is_torch:
        options |= {"nesterov": True} if name == "nag" else {}
        options |= {"foreach" if name in ("rmsprop", "adadelta") else "fused": True}
        return getattr(k.F.optim, OPTIMIZERS[name])(net.parameters(), 1e-4, **options).step
    trainer = k.mx.gluon.Trainer(net.collect_params(), name, {"learning_rate": 1e-4, **options})
    leaves = [param.data()._link[0] for param in net.collect_params().values()]

    def step():
        for leaf in leaves:  # tinynet refuses to use a gradient twice
            leaf.fresh = True
        trainer.step(2)

    return step


for name in OPTIMIZERS:
    add(f"optimizer/{name}", partial(optimizer, name), 40, 600)
