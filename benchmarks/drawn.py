"""Nets drawn from a seed, one of each family, so that there is no shape to tune a kernel to.

A family takes a kit and a random source, and gives its layers.
"""

from random import Random

from kits import OPTIMIZERS, Net
from nets import head, normed


def same(k, channels, kernel, stride=1, groups=1, act="relu"):
    """Convolution, BatchNorm and activation, padded so that only the stride shrinks the image."""
    return normed(k, channels, kernel, stride, kernel // 2, groups, act)


def plain(k, draw):
    """Thin convolutions with no normalisation, as in LeNet."""
    act, pool, layers = draw.choice(["relu", "tanh"]), draw.choice([k.max, k.avg]), []
    for fewest in 4, 12:
        conv = k.conv(draw.randint(fewest, 3 * fewest), draw.choice([3, 5]))
        layers += [conv, k.act(act), pool(2)]
    return layers + head(k, draw.randint(40, 150), act=act)


def stacked(k, draw):
    """Runs of 3x3 convolutions between poolings, as in VGG."""
    channels, layers = draw.randrange(16, 44, 4), []
    for _ in range(draw.randint(2, 3)):
        for _ in range(draw.randint(1, 2)):
            layers += same(k, channels, 3)
        layers.append(k.max(2))
        channels *= 2
    return layers + head(k, draw.randrange(64, 257, 32))


def residual(k, draw):
    """Residual blocks that normalise before each convolution, as in ResNet v2."""

    def unit(channels, kernel):
        return [k.norm(), k.act("relu"), k.conv(channels, kernel, 1, kernel // 2)]

    channels, bottleneck, layers = draw.randrange(16, 36, 4), draw.random() < 0.5, []
    for kernel in draw.choice([3, 5, 7]), 3, 3:
        narrow = channels // 2
        body = [(narrow, 1), (narrow, 3), (channels, 1)] if bottleneck else [(channels, 3)] * 2
        layers.append(k.conv(channels, kernel, 2, kernel // 2))
        layers.append(k.skip(*[layer for sizes in body for layer in unit(*sizes)]))
        channels *= 2
    return [*layers, k.norm(), k.act("relu"), k.mean(), *head(k)]


def inverted(k, draw):
    """Depthwise convolutions between 1x1 ones, some with a gate, as in MobileNet v3."""
    act, channels = draw.choice(["relu", "silu", "hardswish"]), draw.randrange(8, 24, 4)

    def body(stride):
        wide = channels * draw.randint(2, 5)
        layers = same(k, wide, 1, act=act) + same(k, wide, draw.choice([3, 5]), stride, wide, act)
        if draw.random() < 0.5:
            gate = k.mean(), k.conv(channels, 1), k.act(act), k.conv(wide, 1), k.act("sigmoid")
            layers.append(k.join(lambda x, share: x * share, k.chain(), k.chain(*gate)))
        return [*layers, k.conv(channels, 1), k.norm()]

    layers = same(k, channels, 3, 2, act=act)
    for _ in range(2):
        layers.append(k.skip(*body(1)))
        channels += draw.choice([8, 16])
        layers += body(2)
    return [*layers, k.mean(), *head(k)]


def patches(k, draw):
    """Large depthwise windows, each before a dense net on every pixel, as in ConvNeXt."""
    channels, kernel, layers = draw.randrange(24, 56, 8), draw.choice([5, 7]), []
    for patch in draw.randint(2, 4), 2:
        layers.append(k.conv(channels, patch, patch))
        for _ in range(draw.randint(1, 2)):
            mix = k.conv(channels, kernel, 1, kernel // 2, channels)
            dense = feed_forward(k, channels, draw.randint(2, 4))
            layers.append(k.skip(mix, k.permute(0, 2, 3, 1), *dense, k.permute(0, 3, 1, 2)))
        channels *= 2
    return [*layers, k.mean(), *head(k)]


def feed_forward(k, channels, widening):
    widened = k.layer_norm(channels), k.linear(widening * channels), k.act("gelu")
    return [*widened, k.linear(channels)]


def forked(k, draw):
    """Branches whose results are joined, as in SqueezeNet, Inception and DenseNet."""
    layers = same(k, draw.randint(12, 32), 3)
    for _ in range(2):
        layers.append(k.max(3, 2, 1))
        for _ in range(draw.randint(1, 2)):
            kernels = draw.sample([1, 3, 3, 5], draw.randint(2, 3))
            branches = [k.chain(*same(k, draw.randrange(8, 36, 4), size)) for size in kernels]
            squeeze = same(k, draw.randrange(12, 28, 4), 1)
            layers += [*squeeze, k.join(k.concat, k.chain(), *branches)]
    return [*layers, k.mean(), *head(k)]


def unet(k, draw):
    """Down and up again, with each level's features carried across."""
    mode, grouped = draw.choice(["nearest", "bilinear", None]), draw.random() < 0.5

    def unit(channels):
        norm = k.group_norm(2, channels) if grouped else k.norm()
        return [k.conv(channels, 3, 1, 1), norm, k.act("relu")]

    widths = [draw.randrange(8, 18, 2) << level for level in range(draw.randint(3, 4))]
    layers = unit(widths[-1]) + unit(widths[-1])
    for channels in widths[-2::-1]:
        up = k.upsample(mode) if mode else k.deconv(channels, 2, 2)
        across = k.join(k.concat, k.chain(), k.chain(k.max(2), *layers, up))
        layers = [*unit(channels), across, *unit(channels)]
    return layers


def hourglass(k, draw):
    """Strided convolutions down and transposed ones up, as in an autoencoder."""
    channels, kernel = draw.randrange(12, 36, 4), draw.choice([3, 5])
    layers = [layer for level in range(3) for layer in same(k, channels << level, kernel, 2)]
    for width in 2 * channels, channels, channels // 2:
        layers += [k.deconv(width, 4, 2, 1), k.norm(), k.act("relu")]
    return layers


def waveform(k, draw):
    """One dimension: sound, or a sensor."""
    channels = draw.randrange(12, 36, 4)
    layers = same(k, channels, draw.randrange(7, 21, 2), draw.randint(1, 2))
    for level in 1, 2:
        layers += [k.max(draw.randint(2, 4)), *same(k, channels << level, draw.choice([3, 5, 7]))]
    return [*layers, k.mean(), *head(k)]


def scan(k, draw):
    """Three dimensions: a scan, or a clip."""
    channels = draw.randrange(6, 18, 2)
    layers = same(k, channels, 3)
    for level in 1, 2:
        layers += [draw.choice([k.max, k.avg])(2), *same(k, channels << level, 3)]
    return [*layers, k.mean(), *head(k)]


def attentive(k, draw):
    """A convolutional stem, whose pixels are the tokens of a small transformer."""
    heads = draw.randint(2, 4)
    channels = heads * draw.choice([12, 16, 20])
    layers = same(k, draw.randint(12, 24), 3, 2) + same(k, channels, 3, 2)
    layers += [k.block(lambda x: x.reshape(x.shape[0], channels, -1)), k.permute(0, 2, 1)]
    for _ in range(draw.randint(1, 2)):
        layers.append(k.skip(k.layer_norm(channels), k.attention(channels, heads)))
        layers.append(k.skip(*feed_forward(k, channels, 2)))
    return [*layers, k.block(lambda x: x.mean(1)), *head(k)]


# What the batch, and then each axis of an example, is drawn from.
SMALL, MEDIUM, EIGHTHS = range(24, 45), range(32, 73), range(40, 97, 8)
FAMILIES = {
    plain: (range(24, 129), SMALL, SMALL),
    stacked: (range(12, 49), SMALL, SMALL),
    residual: (range(12, 41), MEDIUM, MEDIUM),
    inverted: (range(12, 49), MEDIUM, MEDIUM),
    patches: (range(8, 33), MEDIUM, MEDIUM),
    forked: (range(12, 41), SMALL, SMALL),
    unet: (range(2, 9), EIGHTHS, EIGHTHS),
    hourglass: (range(4, 17), EIGHTHS, EIGHTHS),
    waveform: (range(12, 65), range(200, 1200)),
    scan: (range(2, 9), range(8, 21), range(20, 37), range(20, 37)),
    attentive: (range(12, 33), SMALL, SMALL),
}


def net(family, seed):
    key = f"{family.__name__} {seed}"
    draw, per_cell = Random(f"data {key}"), family in (unet, hourglass)
    batch, *sides = map(draw.choice, FAMILIES[family])
    shape, classes = (batch, draw.randint(1, 4), *sides), draw.randint(2, 6) if per_cell else 10

    def layers(k):
        return family(k, Random(key)) + ([k.conv(classes, 1)] if per_cell else [])

    return Net(shape, layers, draw.choice(list(OPTIMIZERS)), classes, per_cell)
