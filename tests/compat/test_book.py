"""Code in the manner of "Dive into Deep Learning", and the alias that runs it as `mxnet`."""

import subprocess
import sys

import numpy as np
import pytest

import tinynet as mx
from tinynet import autograd, gluon, init, nd
from tinynet.gluon import data as gdata
from tinynet.gluon import loss as gloss
from tinynet.gluon import nn


def chain(*blocks):
    net = nn.Sequential()
    net.add(*blocks)
    return net


@pytest.mark.parametrize(("start", "slope"), [(3, 512), (-3, 51200)])
def test_gradients_follow_python_control_flow(start, slope):
    a = nd.array([start])
    a.attach_grad()
    with autograd.record():
        b = a * 2
        while b.norm().asscalar() < 1000:
            b = b * 2
        c = b if b.sum().asscalar() > 0 else 100 * b
    c.backward()
    assert a.grad.asscalar() == slope and (a.grad == c / a).asscalar() == 1


def test_regression_from_scratch_with_slice_updates():
    features = nd.random.normal(scale=1, shape=(200, 2))
    labels = 2 * features[:, 0] - 3.4 * features[:, 1] + 4.2
    labels += nd.random.normal(scale=0.01, shape=labels.shape)
    params = w, b = nd.random.normal(scale=0.01, shape=(2, 1)), nd.zeros(shape=(1,))
    for param in params:
        param.attach_grad()
    loader = gdata.DataLoader(gdata.ArrayDataset(features, labels), 10, shuffle=True, num_workers=4)
    for _ in range(3):
        for x, y in loader:
            with autograd.record():
                loss = (nd.dot(x, w) + b - y.reshape((-1, 1))) ** 2 / 2
            loss.backward()
            for param in params:
                param[:] = param - 0.2 * param.grad / 10
    assert "%.1f %.1f %.1f" % (w[0], w[1], b) == "2.0 -3.4 4.2"  # noqa: UP031
    assert features.take(nd.array([3, 1])).tolist() == [features[3].tolist(), features[1].tolist()]


def test_learning_an_edge_kernel_by_writing_to_the_weight():
    x = nd.ones((1, 1, 6, 8))
    x[:, :, :, 2:6] = 0
    y, conv = x[:, :, :, :-1] - x[:, :, :, 1:], nn.Conv2D(1, kernel_size=(1, 2))
    conv.initialize()
    for _ in range(20):
        with autograd.record():
            loss = (conv(x) - y) ** 2
        loss.backward()
        conv.weight.data()[:] -= 3e-2 / 2 * conv.weight.grad()
    np.testing.assert_allclose(conv.weight.data().reshape((2,)), [1, -1], atol=0.05)


def test_custom_initialisers_and_shared_parameters():
    class Gapped(init.Initializer):
        def _init_weight(self, name, data):
            data[:] = nd.random.uniform(low=-10, high=10, shape=data.shape)
            data *= data.abs() >= 5

    shared = nn.Dense(8, activation="relu")
    net = chain(nn.Dense(8), shared, nn.Dense(8, activation="relu", params=shared.params))
    net.initialize()
    net(nd.ones((2, 20)))
    net.initialize(Gapped(), force_reinit=True)
    sizes = net[0].weight.data().abs().asnumpy()
    assert ((sizes == 0) | (sizes >= 5)).all() and 0.3 < (sizes == 0).mean() < 0.7
    net[1].weight.set_data(net[1].weight.data() + 1)
    assert (net[1].weight.data()[0] == net[2].weight.data()[0]).min().asscalar() == 1
    assert len(net.collect_params(".*weight").keys()) == 2
    assert net[0].params[net[0].name + "_weight"] is net[0].weight


def test_custom_blocks_with_children_constants_and_parameters():
    class Chain(nn.Block):
        def add(self, block):
            self._children[block.name] = block

        def forward(self, x):
            for block in self._children.values():
                x = block(x)
            return x

    class Halving(nn.Block):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.fixed = self.params.get_constant("fixed", nd.ones((3, 3)))
            self.weight = self.params.get("weight", shape=(3, 3))

        def forward(self, x):
            x = nd.dot(nd.dot(x, self.fixed.data()), self.weight.data())
            while x.norm().asscalar() > 1:
                x /= 2
            return x.sum()

    net = Chain()
    net.add(Halving())
    net.add(nn.Dense(1))
    net.initialize(init.One())
    assert net(nd.ones((1, 3))).tolist() == [[27 / 16]]


def test_batch_norm_and_dropout_from_scratch():
    x, moving = nd.random.normal(2, 3, shape=(4, 2, 3, 3)), nd.zeros((1, 2, 1, 1))
    x.attach_grad()
    with autograd.record():
        assert autograd.is_training()
        mean = x.mean(axis=(0, 2, 3), keepdims=True)
        var = ((x - mean) ** 2).mean(axis=(0, 2, 3), keepdims=True)
        moving = 0.9 * moving + 0.1 * mean
        mask = nd.random.uniform(0, 1, x.shape) < 0.5
        y = mask * (x - mean) / nd.sqrt(var + 1e-5) / 0.5
    y.backward()
    layer, by_hand = nn.BatchNorm(), x.grad.asnumpy()
    layer.initialize()
    with autograd.record():
        y = mask * layer(x) / 0.5
    y.backward()
    np.testing.assert_allclose(x.grad, by_hand, atol=1e-5)
    np.testing.assert_allclose(layer.running_mean.data(), moving.reshape((-1,)), rtol=1e-5)


def conv(channels, size, **options):
    return nn.Conv2D(channels, size, **{"padding": size // 2, "activation": "relu", **options})


def head():
    return chain(nn.Dense(32, activation="relu"), nn.Dropout(0.5), nn.Dense(10))


class Branches(nn.Block):
    def __init__(self, join, *branches):
        super().__init__()
        self.join, self.branches = join, list(branches)

    def forward(self, x):
        return self.join(x, *[branch(x) for branch in self.branches])


def inception():
    pooled = chain(nn.MaxPool2D(3, strides=1, padding=1), conv(2, 1))
    paths = conv(2, 1), chain(conv(2, 1), conv(4, 3)), chain(conv(2, 1), conv(2, 5)), pooled
    return Branches(lambda x, *ys: nd.concat(*ys, dim=1), *paths)


def normed(size, **options):
    return chain(nn.BatchNorm(), nn.Activation("relu"), conv(4, size, activation=None, **options))


def residual():
    body = chain(normed(3, strides=2), normed(3))
    return Branches(lambda x, y, shortcut: nd.relu(y + shortcut), body, nn.Conv2D(4, 1, strides=2))


def dense():
    return Branches(lambda x, y: nd.concat(x, y, dim=1), normed(3))


def stem():
    return chain(conv(4, 7, strides=2), nn.MaxPool2D(3, strides=2, padding=1))


def coarse():
    return chain(conv(4, 11, strides=4, padding=0), nn.MaxPool2D(3, 2))


# The book's architectures at its image sizes, with few channels.
NETS = {
    "alexnet": (224, 12, lambda: [coarse(), conv(6, 5), nn.MaxPool2D(3, 2), conv(6, 3), head()]),
    "vgg": (224, 7, lambda: [*[chain(conv(4, 3), nn.MaxPool2D(2, 2)) for _ in range(5)], head()]),
    "nin": (224, 1, lambda: [coarse(), conv(10, 1), nn.GlobalAvgPool2D(), nn.Flatten()]),
    "googlenet": (96, 24, lambda: [stem(), inception(), inception(), head()]),
    "resnet": (96, 6, lambda: [stem(), residual(), residual(), head()]),
    "densenet": (96, 12, lambda: [stem(), dense(), dense(), nn.AvgPool2D(2, 2), head()]),
}


@pytest.mark.parametrize("name", NETS)
def test_the_books_nets_take_a_step_downhill(name):
    side, last_side, layers = NETS[name]
    transforms = gdata.vision.transforms
    prepare = transforms.Compose([transforms.Resize(side), transforms.ToTensor()])
    source = gdata.vision.FashionMNISTSample(train=False).transform_first(prepare)
    x, y = next(iter(gdata.DataLoader(source, 2, num_workers=4)))
    net, loss = chain(*layers()), gloss.SoftmaxCrossEntropyLoss()
    net.initialize(force_reinit=True, ctx=mx.cpu(), init=init.Xavier())
    assert net(x).shape == (2, 10)
    assert net[:-1](x).shape[2:] == (last_side, last_side)
    trainer, losses = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01}), []
    for _ in range(2):
        mx.random.seed(1)  # the same dropout both times
        with autograd.record():
            total = loss(net(x), y).sum()
        total.backward()
        trainer.step(2)
        losses.append(total.asscalar())
    assert losses[1] < losses[0]


def test_tensors_go_straight_to_matplotlib():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    x = nd.arange(-2.0, 2.0, 0.5)
    (line,) = axes.plot(x, x.relu())
    assert line.get_xydata()[-1].tolist() == [1.5, 1.5]
    assert axes.scatter(x, -x, 1).get_offsets()[0].tolist() == [-2, 2]
    assert axes.hist(x, bins=2)[0].tolist() == [4, 4]
    picture, _ = gdata.vision.FashionMNISTSample(train=False)[0]
    assert axes.imshow(picture.reshape((28, 28))).get_array().max() == 255
    (line,) = axes.semilogy([1, 2], [x.exp().mean(), x.max()])
    assert line.get_xydata()[1].tolist() == [2, 1.5]


def test_try_gpu_falls_back_to_the_cpu():
    ctx = mx.gpu()
    with pytest.raises(mx.base.MXNetError):
        nd.array([0], ctx=ctx)
    (part,) = gluon.utils.split_and_load(nd.ones((4, 2)), [mx.cpu()])
    assert part.shape == (4, 2) and isinstance(part.context, mx.Context)


@pytest.mark.parametrize(
    ("use", "alternative"),
    [
        (lambda: mx.sym.var("data"), "hybridize"),
        (lambda: mx.contrib.text.vocab.Vocabulary({}), "Embedding"),
        (lambda: nn.HybridSequential().export("net"), "export_onnx"),
    ],
)
def test_left_out_names_give_the_alternative(use, alternative):
    with pytest.raises(NotImplementedError, match=alternative):
        use()
    assert not hasattr(mx, "no_such_name") and not hasattr(mx.sym, "__wrapped__")


def test_the_alias_is_opt_in_and_shares_the_modules(tmp_path):
    program = """if True:
        import importlib, sys, tinynet
        assert "mxnet" not in sys.modules
        import tinynet.as_mxnet
        import mxnet as mx, mxnet.ndarray as F, mxnet.gluon.data.vision.transforms as T
        from mxnet import autograd, gluon, image, init, nd, np, npx
        from mxnet.gluon import rnn
        from mxnet.numpy.random import multinomial
        assert multinomial is np.random.multinomial and npx is tinynet.npx
        from mxnet.base import MXNetError
        from mxnet.contrib import text
        from mxnet.gluon import data, loss, nn, utils
        from mxnet.gluon.model_zoo.vision import resnet18_v2
        from mxnet.initializer import Xavier
        from mxnet.ndarray import NDArray
        assert mx is tinynet and F is nd is tinynet.nd and NDArray is tinynet.Tensor
        assert T is tinynet.gluon.data.vision.transforms and nn.__spec__.name == "tinynet.gluon.nn"
        assert not hasattr(mx, "absent")
        try:
            import mxnet.absent
        except ModuleNotFoundError as error:
            print(error)
        sys.modules["mxnet"] = sys
        importlib.reload(tinynet.as_mxnet)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "absent" in done.stdout and "MXNet itself is loaded" in done.stderr, done.stderr
