"""What is done with a net besides a step: fitting, checking, saving, exporting."""

import contextlib
import io
import os
from functools import partial
from pathlib import Path

import nets
from harness import TORCH
from kits import labels, noise

from workloads.table import MXNET, SCRATCH, row


@row("tool/fit", (200, 1, 16, 16), (2000, 1, 28, 28), peer=TORCH)
def fit(k, size):
    net, x, y = k.build(nets.small_cnn(k), size), noise(*size), labels(size[0])
    if not k.is_torch:
        return partial(k.mx.fit, net, (x, y), optimizer="sgd", batch_size=50, progress=False)
    learn, x, y = k.learner(net), k.array(x), k.labels(y)
    return lambda: [learn(x[at], y[at]) for at in k.F.randperm(len(x)).split(50)]


@row("tool/predict", (200, 1, 16, 16), (4000, 1, 28, 28), peer=TORCH)
def predict(k, size):
    net, x = k.build(nets.small_cnn(k), size), noise(*size)
    if not k.is_torch:
        return partial(k.mx.predict, net, x)
    net.eval()
    return k.F.inference_mode()(lambda: k.F.cat([net(part) for part in k.array(x).split(256)]))


@row("tool/frozen call", (1, 3, 32, 32), (48, 3, 56, 56), peer=TORCH)
def frozen_call(k, size):
    net, x = k.build(nets.resnet8(k), size), k.array(noise(*size))
    return partial(k.F.inference_mode()(net.eval()) if k.is_torch else k.mx.freeze(net, x), x)


@row("tool/get_model", "mobilenetv3_small_100.lamb_in1k", "resnet50.a1_in1k")
def get_model(k, size):
    return partial(k.pretrained, size, 10)


@row("tool/check_grad", (1, 2, 9, 9), (4, 3, 20, 20))
def check_grad(k, size):
    """PyTorch's fast mode, which like ours checks along random directions, on all variables."""
    net = k.build(nets.small_cnn(k), size, "float64")
    x = k.array(noise(*size, dtype="float64"), grad=True)
    if k.is_torch:
        variables = (x, *net.parameters())
        return partial(k.F.autograd.gradcheck, lambda x, *_: net(x), variables, fast_mode=True)
    from tinynet.testing import check_grad

    return partial(check_grad, net, x)


MODELS = (nets.lenet, (1, 1, 28, 28)), (nets.resnet18, (1, 1, 96, 96))


def model(k, size):
    net, x = k.build(size[0](k), size[1]), k.array(noise(*size[1]))
    net(x)
    return net, x, Path(SCRATCH.name, "net")


@row("tool/summary", *MODELS, peer=MXNET)
def summary(k, size):
    net, x, _ = model(k, size)

    def show():
        with contextlib.redirect_stdout(io.StringIO()):
            print(net.summary(x))

    return show


@row("tool/save", *MODELS)
def save(k, size):
    net, _, path = model(k, size)

    def torch_save():
        with open(path, "wb") as file:
            k.F.save(net.state_dict(), file)
            file.flush()
            os.fsync(file.fileno())  # as tinynet does

    return torch_save if k.is_torch else partial(net.save_parameters, path)


@row("tool/load", *MODELS)
def load(k, size):
    net, _, path = model(k, size)
    if k.is_torch:
        k.F.save(net.state_dict(), path)
        return lambda: net.load_state_dict(k.F.load(path))
    net.save_parameters(path)
    return partial(net.load_parameters, path)


@row("tool/export", *MODELS)
def export(k, size):
    net, x, path = model(k, size)
    if k.is_torch:
        return partial(k.F.onnx.export, net.eval(), (x,), str(path), dynamo=False)
    return partial(net.export_onnx, path, x)
