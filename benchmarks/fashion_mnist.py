"""Train the recipe of examples/fashion_mnist.py in tinynet and in PyTorch, channels-last.

Each row is a seed. The time is that of all the epochs, with batching and flipping. For tinynet it
also covers turning pixels into floats, which PyTorch does beforehand, and loading the kernels, or
compiling them if they are not cached. Accuracies are on the test set: from one look, then with the
mirror image too. EPOCHS=1 in the environment shortens the recipe, for a quick look.
"""

import math
import os
import runpy
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import harness

import tinynet
from tinynet import nd, nn
from tinynet.gluon.data import vision

recipe = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/fashion_mnist.py"))
OURS, THEIRS = harness.OURS, "torch:nhwc"


def torch_twin(net):
    import torch

    def twins(layer):
        if isinstance(layer, nn.Conv2D):
            outputs, inputs, *kernel = layer.weight.shape
            padding = layer.window.padding_argument
            return [torch.nn.Conv2d(inputs, outputs, kernel, 1, padding, bias=bool(layer.bias))]
        if isinstance(layer, nn.Dense):
            outputs, inputs = layer.weight.shape
            return [torch.nn.Flatten(), torch.nn.Linear(inputs, outputs, bool(layer.bias))]
        if isinstance(layer, nn.BatchNorm):
            flat = isinstance(layers[-1], torch.nn.Linear)
            return [(torch.nn.BatchNorm1d if flat else torch.nn.BatchNorm2d)(*layer.gamma.shape)]
        if isinstance(layer, nn.Dropout):
            return [torch.nn.Dropout(layer.rate)]
        return [torch.nn.MaxPool2d(2) if isinstance(layer, nn.MaxPool2D) else torch.nn.ReLU(True)]

    layers = []
    for layer in net:
        layers += twins(layer)
    twin = torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)
    trained = [param for param in net.collect_params().values() if param.grad_req != "null"]
    for theirs, ours in zip(twin.parameters(), trained, strict=True):
        theirs.data.copy_(torch.from_numpy(ours.data().asnumpy()))
    return twin


def train_in_torch(net, data, epochs, seed):
    """The seconds taken, and a function that gives the trained net's scores."""
    import torch

    def predict(images):
        with torch.no_grad():
            parts = torch.from_numpy(images.asnumpy()).split(256)
            return nd.array(torch.cat([twin.eval()(x.to(**last)) for x in parts]).numpy())

    torch.manual_seed(seed)
    pixels, labels = data[:]
    images, last = vision.transforms.ToTensor()(pixels), {"memory_format": torch.channels_last}
    expected, twin = net(images[:8]), torch_twin(net)
    if (predict(images[:8]) - expected).abs().max() > 1e-4:
        raise SystemExit("the PyTorch net is not the example's")
    images, labels = torch.from_numpy(images.asnumpy()), torch.from_numpy(labels).long()
    schedule, step = recipe.one_cycle(epochs * math.ceil(len(images) / recipe.BATCH)), 0
    optimizer = torch.optim.SGD(
        twin.parameters(), 1, recipe.MOMENTUM, weight_decay=recipe.DECAY, nesterov=True, fused=True
    )
    loss = torch.nn.CrossEntropyLoss(label_smoothing=recipe.SMOOTHING)
    start = time.perf_counter()
    twin.train()
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(recipe.BATCH):
            x = images[batch]
            x = torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3), x)
            step += 1
            optimizer.param_groups[0]["lr"] = schedule(step)
            optimizer.zero_grad()
            loss(twin(x.to(**last)), labels[batch]).backward()
            optimizer.step()
    return time.perf_counter() - start, predict


def measure(runner, name, _):
    seed, epochs = int(name.removeprefix("seed ")), int(os.environ.get("EPOCHS", recipe.EPOCHS))
    tinynet.random.seed(seed)
    net, data = recipe.make_net(), vision.FashionMNIST(train=True)
    if runner == THEIRS:
        with tinynet.kernels.force("reference"):  # no threads of ours may compete with PyTorch's
            seconds, predict = train_in_torch(net, data, epochs, seed)
    else:
        start = time.perf_counter()
        recipe.train(net, data, epochs, progress=False)
        seconds, predict = time.perf_counter() - start, partial(tinynet.predict, net)
    return seconds, recipe.accuracies(predict, vision.FashionMNIST(train=False))


if __name__ == "__main__":
    seeds = [f"seed {seed}" for seed in range(3)]
    args, rows = harness.start(__doc__, seeds, measure, rounds=1), []
    for name in args.names:
        figures = harness.take_turns(args, {OURS: [name], THEIRS: [name]})[name]
        times = {runner: [seconds for seconds, _ in found] for runner, found in figures.items()}
        row = harness.versus(name, times, [THEIRS])
        accuracies = ["{:.4f}, {:.4f}".format(*figures[runner][0][1]) for runner in (OURS, THEIRS)]
        rows.append(row | dict(zip(["our accuracy", "their accuracy"], accuracies)))
    harness.report(args, {"Seconds to train on Fashion-MNIST": rows})
