"""Faults that other frameworks are known for in autograd."""

import gc
import threading
import weakref

import numpy as np
import pytest
from support import all_same, chain, grads, noise, ready, run, same

from tinynet import MXNetError, Tensor, autograd, gluon, nd, nn
from tinynet.gluon import loss as losses

both_paths = pytest.mark.usefixtures("path")
cross_entropy = losses.SoftmaxCrossEntropyLoss()


WRITES = {
    "whole": lambda x: x.__setitem__(slice(None), 10),
    "cell": lambda x: x.__setitem__(0, 10),
    "mask": lambda x: x.__setitem__(x > 1, 10),
    "slice view": lambda x: x[:1].__setitem__(0, 10),
    "cell view": lambda x: x[0].__iadd__(10),
    "reshape view": lambda x: x.reshape(2, 1).__imul__(10),
    "detached view": lambda x: x.detach().__isub__(10),
    "copyto": lambda x: nd.ones(2).copyto(x),
    "out": lambda x: nd.exp(x, out=x),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("target", ["input", "output"])
def test_data_changed_between_forward_and_backward(write, target):
    x = Tensor([1, 2], requires_grad=True)
    with autograd.record():
        y = (x * x).exp()
    WRITES[write](x if target == "input" else y)
    with pytest.raises(MXNetError, match="changed after the forward pass"):
        y.backward()


@both_paths
@pytest.mark.parametrize("change", ["set_data", "step", "input", "initialize", "cast"])
def test_parameters_changed_between_forward_and_backward(change):
    net, x = ready(chain(nn.Dense(2, "tanh"), nn.Dense(2))), noise(3, 2)
    run(net, x)
    with autograd.record():
        y = net(x)
    {
        "set_data": lambda: net[1].weight.set_data(nd.ones((2, 2))),
        "step": lambda: gluon.Trainer(net.collect_params(), "sgd").step(1),
        "input": lambda: x.__imul__(2),
        "initialize": lambda: net.initialize(force_reinit=True),
        "cast": lambda: net.cast("float64"),
    }[change]()
    with pytest.raises(MXNetError, match="changed after the forward pass"):
        y.backward()


def test_numpy_never_shares_memory():
    source = np.array([1, 2], "float32")
    x = Tensor(source, requires_grad=True)
    with autograd.record():
        y = x * x * source
    for outside in source, x.asnumpy(), np.asarray(x), np.from_dlpack(x):
        if outside.flags.writeable:
            outside[:] = 10
    y.backward()
    same(x.grad, [2, 8])


def test_repeated_indices_add_up():
    for select in (lambda x: x[[0, 0, 2]], lambda x: x.take([0, 2, 0]), lambda x: x[[0, -3, -1]]):
        same(run(select, [5, 6, 7])[1], [2, 0, 1])
    same(run(lambda x: x[[0, 0], [1, 1]], nd.ones((2, 2)))[1], [[0, 2], [0, 0]])
    table = ready(nn.Embedding(3, 1))
    run(table, [[1, 1], [1, 0]])
    same(table.weight.grad(), [[1], [3], [0]])


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_many_wide_rows_with_many_repeats(dtype):
    rows, head = nd.random.randint(-40, 40, (20, 10)).astype(dtype), noise(20, 10, 4, 8)
    want = np.zeros((50, 4, 8))
    np.add.at(want, rows.asnumpy().astype(int), head.asnumpy())
    same(run(lambda x: x[rows], want, head=head)[1], want)


@both_paths
def test_broadcast_gradients():
    all_same(run(nd.add, nd.ones((2, 1)), nd.ones(3))[1:], [[[3], [3]], [2, 2, 2]])
    all_same(run(nd.multiply, 2, nd.ones((2, 1, 3)))[1:], [6, np.full((2, 1, 3), 2)])
    same(run(nd.add, [1], nd.ones((0, 1)))[1], [0])


def test_deep_and_shared_graphs():
    def repeated(step, times):
        return lambda x: [x := step(x) for _ in range(times)][-1]

    same(run(repeated(lambda x: x + 1, 5000), [1])[1], [1])
    same(run(repeated(lambda x: x + x, 100), [1])[1], [2.0**100])
    with autograd.record():
        never_differentiated = repeated(lambda x: x + 1, 20000)(Tensor([1], requires_grad=True))
    del never_differentiated


@both_paths
def test_second_backward():
    net = ready(
        chain(nn.Conv2D(2, 3, activation="relu"), nn.BatchNorm(), nn.MaxPool2D(2), nn.Dense(3))
    )
    with autograd.record():
        y = cross_entropy(net(noise(4, 1, 6, 6)), nd.array([0, 1, 2, 0]))
    y.backward(retain_graph=True)
    first = grads(net)
    y.backward()
    all_same(grads(net), first, 0)
    with pytest.raises(MXNetError, match="retain_graph=True"):
        y.backward()


@pytest.mark.parametrize("grad_req, want", [("write", 7), ("add", 14)])
def test_write_versus_add(grad_req, want):
    x = nd.array([3])
    x.attach_grad(grad_req)
    held = x.grad
    for _ in range(2):
        with autograd.record():
            y = x * x + x
        y.backward()
    assert held is x.grad and held.item() == want


@both_paths
def test_uses_sum_and_gradients_share_nothing():
    layer = ready(nn.Dense(1, use_bias=False, in_units=1), "ones")
    run(chain(layer, layer, layer), [[2]])
    same(layer.weight.grad(), [[6]])
    hybrid = nn.Lambda(nd.add)
    hybrid.hybridize()
    for add in nd.add, hybrid, lambda a, b: (total := a + b) + total:
        head = nd.ones(2)
        _, da, db = run(add, [1, 2], [3, 4], head=head)
        before = db.copy()
        da[:] = 0
        all_same([db, head], [before, [1, 1]])


def test_backward_frees_activations_without_the_collector():
    x = Tensor(nd.ones(4), requires_grad=True)
    gc.disable()
    try:
        with autograd.record():
            hidden = x.exp()
            kept = (hidden * hidden).sum()
        memory = weakref.ref(hidden._data)
        del hidden
        assert memory() is not None
        kept.backward()
        assert memory() is None
    finally:
        gc.enable()
    assert not (x * x).requires_grad


@both_paths
def test_a_net_keeps_no_input_after_backward():
    net, x = ready(chain(nn.Conv2D(2, 3), nn.MaxPool2D(2), nn.Dense(2))), noise(2, 1, 6, 6)
    assert not net(x).requires_grad
    with autograd.record():
        kept = net(x)
    memory = weakref.ref(x._data)
    del x
    kept.backward()
    assert memory() is None


@both_paths
def test_singular_points():
    for zero in 0, 0.0, nd.zeros(2):
        same(run(lambda x, zero=zero: x**zero, [0, 2])[1], [0, 0])
    for two in 2, 2.0:
        same(run(lambda x, two=two: x**two, [0, -3])[1], [0, -6])
    same(run(lambda x: x**1, [0, -3])[1], [1, 1])
    all_same(run(nd.power, [0], [2])[1:], [[0], [0]])
    same(run(nd.norm, [0, 0])[1], [0, 0])
    same(run(lambda x: x.norm(axis=1), [[0, 0], [3, 4]])[1], [[0, 0], [0.6, 0.8]])
    same(run(Tensor.std, [5, 5])[1], [0, 0])


def test_modes_belong_to_the_thread():
    seen, paused, done = [], threading.Event(), threading.Event()

    def other():
        seen.append((autograd.is_recording(), autograd.is_training()))
        with autograd.pause():
            paused.set()
            done.wait(10)

    def double(x):
        thread.start()
        paused.wait(10)
        y = 2 * x
        done.set()
        return y

    thread = threading.Thread(target=other)
    same(run(double, [1])[1], [2])
    thread.join()
    assert seen == [(False, False)]
    with pytest.raises(KeyError), autograd.record():
        raise KeyError
    assert not autograd.is_recording() and not autograd.is_training()
