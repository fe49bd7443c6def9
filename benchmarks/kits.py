"""The same few operations in each framework, so that a net or a step is written only once.

Gluon serves tinynet and MXNet. MXNet needs Python 3.9, so the benchmarks keep to its syntax.
"""

import functools
import importlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

OPTIMIZERS = {"sgd": {"learning_rate": 0.01, "momentum": 0.9}, "adam": {"learning_rate": 0.001}}


class Net(NamedTuple):
    shape: tuple  # of a training batch
    layers: Callable  # takes a kit, and gives a list of its layers
    optimizer: str = "sgd"
    classes: int = 10
    per_cell: bool = False  # a label for each pixel, not for each example

    def kit(self, runner):
        return kit(runner, len(self.shape) - 2)

    def batch(self, k, seed=0):
        count = (self.shape[0], *self.shape[2:]) if self.per_cell else self.shape[0]
        return k.array(noise(*self.shape, seed=seed)), k.labels(labels(count, self.classes, seed))


@functools.cache
def kit(runner, rank=2):
    """`rank` counts the axes that a window slides along."""
    return (Torch if runner.startswith("torch") else Gluon)(runner, rank)


def noise(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).random(shape, dtype)


def labels(count, classes=10, seed=0):
    return np.random.default_rng(seed).integers(0, classes, count)


def training_step(k, net):
    """A function that takes one step, on two batches in turn, and returns the mean loss."""
    learn = k.learner(k.build(net.layers(k), net.shape), net.optimizer)
    batches = itertools.cycle([net.batch(k, seed) for seed in (1, 2)])
    return lambda: learn(*next(batches))


class Kit:
    def __init__(self, runner, rank):
        self.runner, self.rank = runner, rank
        self.framework, _, self.mode = runner.partition(":")

    def join(self, merge, *branches):
        return self.block(lambda x: merge(*[branch(x) for branch in branches]), *branches)

    def skip(self, *layers):
        """x + layers(x)"""
        return self.join(lambda a, b: a + b, self.chain(), self.chain(*layers))


class Gluon(Kit):
    is_torch = False

    def __init__(self, runner, rank):
        super().__init__(runner, rank)
        self.mx = mx = importlib.import_module(self.framework)
        self.nn = nn = mx.gluon.nn
        self.F, self.finish = mx.nd, mx.nd.waitall
        self.max, self.avg, self.mean = map(self.ranked, ("MaxPool", "AvgPool", "GlobalAvgPool"))
        self.norm, self.drop, self.dense = nn.BatchNorm, nn.Dropout, nn.Dense
        self.flatten, self.labels = nn.Flatten, mx.nd.array
        self.losses = mx.gluon.loss.SoftmaxCrossEntropyLoss(axis=1)
        mx.random.seed(0)

    def ranked(self, name):
        return getattr(self.nn, f"{name}{self.rank}D")

    def conv(self, channels, kernel, stride=1, padding=0, groups=1):
        return self.ranked("Conv")(channels, kernel, stride, padding, groups=groups)

    def deconv(self, channels, kernel, stride, padding=0):
        return self.nn.Conv2DTranspose(channels, kernel, stride, padding)

    def upsample(self, mode):
        return self.nn.Upsample(2, mode)

    def act(self, name):
        layer = {"gelu": "GELU", "silu": "Swish", "hardswish": "HardSwish"}.get(name)
        return getattr(self.nn, layer)() if layer else self.nn.Activation(name)

    def group_norm(self, groups, channels):
        return self.nn.GroupNorm(groups)

    def layer_norm(self, channels):
        return self.nn.LayerNorm()

    def linear(self, units):
        """A dense layer on the last axis."""
        return self.nn.Dense(units, flatten=False)

    def attention(self, channels, heads):
        return self.nn.MultiHeadAttention(channels, heads)

    def permute(self, *axes):
        return self.block(lambda x: x.transpose(axes))

    def pretrained(self, name, classes):
        get_model = self.mx.gluon.model_zoo.vision.get_model
        return get_model(name.partition(".")[0], pretrained=True, classes=classes)

    def chain(self, *layers):
        net = self.nn.Sequential()
        net.add(*layers)
        return net

    def block(self, function, *parts):
        """A user's own block, which runs `function` and holds `parts`."""

        class Own(self.nn.Block):
            def forward(self, x):
                return function(x)

        block = Own()
        for part in parts:
            block.register_child(part)
        return block

    def concat(self, *parts):
        return self.F.concat(*parts, dim=1)

    def array(self, values, grad=False):
        x = self.F.array(values, dtype=values.dtype)
        if grad:
            x.attach_grad()
        return x

    def build(self, layers, shape=None, dtype="float32"):
        net = self.chain(*layers)
        net.initialize(self.mx.init.Xavier())
        net.cast(dtype)
        return net

    def weights(self, net):
        return [p.data() for p in net.collect_params().values() if p.grad_req != "null"]

    def cleared(self, net):
        """The parameters whose gradients `backward` must clear. Gluon overwrites them."""
        return ()

    def backward(self, function, inputs, head, params=()):
        with self.mx.autograd.record():
            y = function(*inputs)
        y.backward(head)

    def learner(self, net, optimizer="sgd", losses=None):
        """A function that takes a step on a batch. `losses(x, y)` gives one loss per example."""
        trainer = self.mx.gluon.Trainer(net.collect_params(), optimizer, OPTIMIZERS[optimizer])

        def learn(x, y):
            with self.mx.autograd.record():
                loss = losses(x, y) if losses else self.losses(net(x), y)
            loss.backward()
            trainer.step(x.shape[0], ignore_stale_grad=True)  # as PyTorch skips an unused layer
            return float(loss.mean().asscalar())

        return learn


class Torch(Kit):
    is_torch = True

    def __init__(self, runner, rank):
        super().__init__(runner, rank)
        self.F = torch = importlib.import_module("torch")
        self.nn = nn = torch.nn
        last = {2: torch.channels_last, 3: torch.channels_last_3d}.get(rank)
        self.layout = last if last and self.mode != "nchw" else torch.contiguous_format
        self.max, self.avg, self.norm = map(self.ranked, ("MaxPool", "AvgPool", "LazyBatchNorm"))
        self.chain, self.drop, self.flatten = nn.Sequential, nn.Dropout, nn.Flatten
        self.deconv, self.linear = nn.LazyConvTranspose2d, nn.LazyLinear
        self.group_norm, self.layer_norm = nn.GroupNorm, nn.LayerNorm
        self.labels, self.finish = torch.from_numpy, lambda: None
        self.losses = nn.CrossEntropyLoss(reduction="none")
        torch.manual_seed(0)

    def ranked(self, name):
        return getattr(self.nn, f"{name}{self.rank}d")

    def conv(self, channels, kernel, stride=1, padding=0, groups=1):
        return self.ranked("LazyConv")(channels, kernel, stride, padding, groups=groups)

    def mean(self):
        return self.ranked("AdaptiveAvgPool")(1)

    def upsample(self, mode):
        return self.nn.Upsample(scale_factor=2, mode=mode)

    def act(self, name):
        layer = {"relu": "ReLU", "gelu": "GELU", "silu": "SiLU"}.get(name, name.title())
        return getattr(self.nn, layer)()

    def dense(self, units):
        return self.chain(self.flatten(), self.linear(units))

    def attention(self, channels, heads):
        layer = self.nn.MultiheadAttention(channels, heads, batch_first=True)
        return self.block(lambda x: layer(x, x, x, need_weights=False)[0], layer)

    def permute(self, *axes):
        return self.block(lambda x: x.permute(axes))

    def pretrained(self, name, classes):
        return importlib.import_module("timm").create_model(name, True, num_classes=classes)

    def block(self, function, *parts):
        class Own(self.nn.ModuleList):
            def forward(self, x):
                return function(x)

        return Own(parts)

    def concat(self, *parts):
        return self.F.cat(parts, 1)

    def array(self, values, grad=False):
        x = self.F.from_numpy(values)
        x = x.to(memory_format=self.layout) if x.ndim == self.rank + 2 else x
        return x.requires_grad_(grad)

    def build(self, layers, shape=None, dtype="float32"):
        net = self.chain(*layers)
        if shape:  # give the lazy layers their sizes
            with self.F.no_grad():
                net.eval()(self.F.zeros(1, *shape[1:]))
        return net.train().to(getattr(self.F, dtype), memory_format=self.layout)

    def weights(self, net):
        return [param.detach() for param in net.parameters()]

    def cleared(self, net):
        return list(net.parameters())

    def backward(self, function, inputs, head, params=()):
        for x in (*inputs, *params):
            x.grad = None
        function(*inputs).backward(head)

    def learner(self, net, optimizer="sgd", losses=None):
        rule = {"sgd": self.F.optim.SGD, "adam": self.F.optim.Adam}[optimizer]
        updater = rule(net.parameters(), *OPTIMIZERS[optimizer].values(), fused=True)
        if self.mode == "compile":
            self.F.compiler.reset()  # or it stops compiling after a few nets
            net = self.F.compile(net, dynamic=False)

        def learn(x, y):
            updater.zero_grad()
            loss = losses(x, y).mean() if losses else self.nn.functional.cross_entropy(net(x), y)
            loss.backward()
            updater.step()
            return loss.item()

        return learn
