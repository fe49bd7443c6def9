"""The fixed nets, written once for a kit of layers: `kits.Gluon` or `kits.Torch`."""

from kits import Net


def normed(k, channels, kernel, stride=1, padding=0, groups=1, act="relu"):
    return [k.conv(channels, kernel, stride, padding, groups), k.norm(), k.act(act)]


def rectified(k, channels, kernel, stride=1, padding=0):
    return [k.conv(channels, kernel, stride, padding), k.act("relu")]


def residual(k, channels, stride):
    body = k.chain(*normed(k, channels, 3, stride, 1), k.conv(channels, 3, 1, 1), k.norm())
    shortcut = k.conv(channels, 1, stride) if stride > 1 else k.chain()
    return k.join(lambda a, b: (a + b).relu(), body, shortcut)


def head(k, *widths, act="relu"):
    hidden = [layer for width in widths for layer in (k.dense(width), k.act(act))]
    return [*hidden, k.dense(10)]


def lenet(k):
    stages = [[k.conv(channels, 5), k.act("sigmoid"), k.max(2)] for channels in (6, 16)]
    return [*stages[0], *stages[1], *head(k, 120, 84, act="sigmoid")]


def small_cnn(k):
    return [k.conv(12, 3), k.act("tanh"), k.max(2), k.conv(20, 3), k.act("tanh"), k.dense(10)]


def convnet(k):
    return [*rectified(k, 32, 3), k.max(2), *rectified(k, 64, 3), k.max(2), *head(k)]


def vgg_bn(k):
    layers = []
    for channels in 32, 64:
        layers += [*normed(k, channels, 3, 1, 1), *normed(k, channels, 3, 1, 1), k.max(2)]
    return layers + head(k, 128)


def resnet8(k):
    stages = [residual(k, 16, 1), residual(k, 32, 2), residual(k, 64, 2)]
    return [*normed(k, 16, 3, 1, 1), *stages, k.mean(), *head(k)]


def mobile(k):
    layers = normed(k, 16, 3, 1, 1)
    for channels, stride in (16, 2), (32, 1), (64, 2):
        layers += normed(k, channels, 3, stride, 1, channels) + normed(k, 2 * channels, 1)
    return [*layers, k.mean(), *head(k)]


FIXED = {
    "lenet": Net((256, 1, 28, 28), lenet),
    "lenet-b32": Net((32, 1, 28, 28), lenet),
    "convnet": Net((128, 1, 28, 28), convnet),
    "vgg-bn": Net((64, 3, 32, 32), vgg_bn),
    "resnet8": Net((64, 3, 32, 32), resnet8),
    "mobile": Net((64, 3, 32, 32), mobile),
}


# The nets of "Dive into Deep Learning", for 224-pixel grey images.


def alexnet(k):
    layers = [*rectified(k, 96, 11, 4), k.max(3, 2), *rectified(k, 256, 5, 1, 2), k.max(3, 2)]
    for channels in 384, 384, 256:
        layers += rectified(k, channels, 3, 1, 1)
    return [*layers, k.max(3, 2), *dropping_head(k)]


def dropping_head(k):
    return [x for _ in range(2) for x in (k.dense(4096), k.act("relu"), k.drop(0.5))] + head(k)


def vgg11(k):
    layers = []
    for count, channels in (1, 16), (1, 32), (2, 64), (2, 128), (2, 128):  # the book's narrow one
        layers += [x for _ in range(count) for x in rectified(k, channels, 3, 1, 1)] + [k.max(2)]
    return layers + dropping_head(k)


def nin(k):
    def block(channels, *window):
        pointwise = [*rectified(k, channels, 1), *rectified(k, channels, 1)]
        return rectified(k, channels, *window) + pointwise

    layers = []
    for stage in (96, 11, 4, 0), (256, 5, 1, 2), (384, 3, 1, 1):
        layers += [*block(*stage), k.max(3, 2)]
    return [*layers, k.drop(0.5), *block(10, 3, 1, 1), k.mean(), k.flatten()]


def googlenet(k):
    def inception(a, b1, b2, c1, c2, d):
        return k.join(
            k.concat,
            k.chain(*rectified(k, a, 1)),
            k.chain(*rectified(k, b1, 1), *rectified(k, b2, 3, 1, 1)),
            k.chain(*rectified(k, c1, 1), *rectified(k, c2, 5, 1, 2)),
            k.chain(k.max(3, 1, 1), *rectified(k, d, 1)),
        )

    stages = [
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [(192, 96, 208, 16, 48, 64), (160, 112, 224, 24, 64, 64), (128, 128, 256, 24, 64, 64),
         (112, 144, 288, 32, 64, 64), (256, 160, 320, 32, 128, 128)],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    ]  # fmt: skip
    layers = [*rectified(k, 64, 7, 2, 3), k.max(3, 2, 1)]
    layers += rectified(k, 64, 1) + rectified(k, 192, 3, 1, 1)
    for stage in stages:
        layers += [k.max(3, 2, 1), *[inception(*widths) for widths in stage]]
    return [*layers, k.mean(), *head(k)]


def resnet18(k):
    layers = [*normed(k, 64, 7, 2, 3), k.max(3, 2, 1)]
    for channels in 64, 128, 256, 512:
        layers += [residual(k, channels, 1 + (channels > 64)), residual(k, channels, 1)]
    return [*layers, k.mean(), *head(k)]


def densenet(k):
    def unit(*conv):
        return k.chain(k.norm(), k.act("relu"), k.conv(*conv))

    layers = [*normed(k, 64, 7, 2, 3), k.max(3, 2, 1)]
    for narrowed in 96, 112, 120, None:
        layers += [k.join(k.concat, k.chain(), unit(32, 3, 1, 1)) for _ in range(4)]
        layers += [unit(narrowed, 1), k.avg(2)] if narrowed else []
    return [*layers, k.norm(), k.act("relu"), k.mean(), *head(k)]


TEXTBOOK = [alexnet, vgg11, nin, googlenet, resnet18, densenet]
