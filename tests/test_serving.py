"""freeze gives the net's predictions, and nothing that happens to the net afterwards."""

import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from support import all_same, noise, ready, run, same

import tinynet
from tinynet import Tensor, autograd, kernels, nd, nn
from tinynet.serving import freeze
from tinynet.testing import strategies

pytestmark = pytest.mark.usefixtures("path")


def trained():
    layers = nn.Conv2D(4, 3), nn.BatchNorm(), nn.ReLU(), nn.MaxPool2D(2), nn.Dropout(0.5)
    net = ready(nn.Sequential(*layers, nn.Dense(3)))
    run(net, 2 * images(8) + 1)
    return net


def images(batch):
    return noise(batch, 2, 6, 6)


@settings(max_examples=10)
@given(case=strategies.nets(batch=(2, 4)))
def test_drawn_nets(case):
    net, x = case.build(), case.input()
    run(net, x)  # to move the running statistics
    frozen = freeze(net, x)
    for batch in x, x[:1], nd.concat(x, x, x, dim=0):
        scale = max(float(net(batch).abs().max()), 1)
        same(frozen(batch) / scale, net(batch) / scale, 1e-4)


def test_any_batch_size_in_the_kind_that_came(path):
    net = trained()
    frozen = freeze(net, images(1).asnumpy())
    for batch in [*range(12), 1]:
        x = images(batch)
        with kernels.force(path) as ran:
            array, tensor = frozen(x.asnumpy()), frozen(x)
        assert type(array) is np.ndarray and type(tensor) is Tensor
        assert bool(ran) == (path == "kernels" and batch > 0)
        all_same([array, tensor], [net(x)] * 2, 1e-4)


def test_inputs_in_other_dtypes_and_orders():
    frozen, x = freeze(trained(), images(2)), images(4).asnumpy()
    for given_as in x.astype(float), x.astype(">f4"), np.asfortranarray(x), x.tolist():
        same(frozen(given_as), frozen(x), 0)


def test_python_stops_and_later_changes_do_not_reach_it():
    net, config, calls, mask = trained(), {"scale": 2.0}, [], np.ones(3, "float32")
    model = nn.Lambda(lambda x: calls.append(1) or net(x) * config["scale"] * mask)
    x, frozen = images(5), freeze(model, images(2))
    want, count = model(x), len(calls)
    config["scale"], mask[0], net[1].epsilon = 3.0, 0, 1
    for param in net.collect_params().values():
        param.data()[...] = 1
    same(frozen(x), want, 1e-4)
    assert len(calls) == count


def test_it_predicts_whatever_the_mode_and_leaves_the_net_as_it_was():
    class Keeping(nn.Sequential):
        def forward(self, x):
            self.last = super().forward(x)
            self.seen.append(self.last)
            return self.last

    net, x = Keeping(*trained()), images(3)
    net.seen = []
    want = net(x)
    with autograd.record():
        same(freeze(net, x)(x), want, 1e-4)
    assert net.last is want and len(net.seen) == 1
    same(net(x), want, 0)


def test_results_are_their_own():
    table = nd.ones(3)
    frozen, x = freeze(lambda x: (x, table, x.reshape(0, -1)), images(2)), images(2).asnumpy()
    want = [y.copy() for y in frozen(x)]
    for y in frozen(x):
        y[...] = 9
    all_same(frozen(x), want, 0)


Pair = namedtuple("Pair", "total rest")


def test_several_inputs_and_nested_results():
    def function(a, b):
        return Pair(a + b, {"positive": a > 0, "note": "text"})

    a, b = noise(5, 3), noise(5, 1)
    result = freeze(function, a[:2], b[:2])(a, b)
    same(result.total, a + b)
    same(a[result.rest["positive"]], a[a > 0])
    assert result.rest["note"] == "text"
    assert type(freeze(lambda x: x.sum(), tinynet.np.ones((2, 2)))(a[:, :2])) is tinynet.np.ndarray


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.reshape(len(x) * 3, 1).sum(0) / len(x),
        lambda x: x.pick(nd.zeros(len(x)), 1) + x[len(x) - 1, 0],
        lambda x: x.take(nd.arange(len(x))) + nd.arange(300)[len(x)],
        lambda x: x.squeeze().exp(),
        lambda x: x[:4].exp(),
    ],
)
def test_code_that_reads_the_batch_size(function):
    for example in 1, 3:
        frozen = freeze(function, noise(example, 3))
        for x in noise(1, 3), noise(2, 3), noise(11, 3):
            same(frozen(x), function(x))


def test_a_net_that_cannot_follow_the_batch_size_keeps_its_own():
    frozen, x = freeze(lambda x: nd.stack(*x) * len(x) ** 0.5, noise(4, 3)), noise(4, 3)
    same(frozen(x), 2 * x)
    with pytest.raises(ValueError, match="batch of 4 alone, not of 5: forward runs different ops"):
        frozen(noise(5, 3))


class Carrying(nn.Block):
    total = 0

    def forward(self, x):
        self.total = self.total + x.sum()
        return x + self.total


class Counting(nn.Block):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


@pytest.mark.parametrize(
    "net",
    [
        nn.Lambda(lambda x: x if x.sum() > 0 else -x),
        nn.Lambda(lambda x: x[x > 0]),
        nn.Lambda(lambda x: x + noise(*x.shape)),
        Carrying(),
        Counting(),
    ],
)
def test_what_cannot_be_frozen_is_refused(net):
    with pytest.raises(ValueError, match=f"cannot freeze {net.name}"):
        freeze(net, noise(2, 3))


def test_wrong_inputs_are_refused():
    net = trained()
    frozen, lookup = freeze(net, images(2)), freeze(ready(nn.Embedding(4, 2)), np.zeros(2, int))
    for call, kind, message in (
        (lambda: frozen(noise(2, 2, 8, 8)), ValueError, r"\(batch, 2, 6, 6\).*got \(2, 2, 8, 8\)"),
        (lambda: frozen(noise(2, 6, 6)), ValueError, "freeze it again"),
        (lambda: frozen(images(2).astype("uint8")), TypeError, "float32 inputs, got uint8"),
        (lambda: frozen(), TypeError, "1 inputs, got 0"),
        (lambda: run(frozen, images(2)), RuntimeError, "no gradient flows"),
        (lambda: lookup(np.array([1, 4])), IndexError, "0 to 3, got 4"),
        (lambda: lookup(np.array([1.5])), ValueError, "cannot hold"),
        (lambda: freeze(net, (1, 2, 6, 6)), TypeError, "example array"),
        (lambda: freeze(nd.add, noise(2), noise(2))(noise(3), noise(2)), ValueError, "one batch"),
    ):
        with pytest.raises(kind, match=message):
            call()


def test_threads_and_pickles():
    frozen = freeze(trained(), images(1))
    inputs = [images(n).asnumpy() for n in [*range(1, 13)] * 3]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(frozen, inputs))
    all_same(results, list(map(pickle.loads(pickle.dumps(frozen)), inputs)), 0)
