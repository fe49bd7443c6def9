"""Plans give what running op by op gives, whatever happens to the net between calls."""

import copy
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from at_once import op_by_op
from hypothesis import given, settings
from support import all_same, chain, grads, noise, ready, run, same, values

import tinynet
from tinynet import Tensor, autograd, gluon, kernels, nd, nn
from tinynet.testing import strategies

both_paths = pytest.mark.usefixtures("path")


def outcome(net, x):
    tinynet.random.seed(1)
    y, dx = run(lambda x: (y := net(x)) * noise(*y.shape), x)
    return [y, dx, *grads(net), *values(net), net(x)]


def agrees(net, x, tolerance=1e-4):
    with kernels.force("reference"):
        want = outcome(op_by_op(net), x)
    for got, expected in zip(outcome(net, x), want, strict=True):
        scale = max(float(expected.abs().max()), 1)
        same(got / scale, expected / scale, tolerance)


def cnn(*extra):
    layers = nn.Conv2D(2, 3, activation="tanh"), nn.MaxPool2D(2), *extra, nn.Dense(3)
    net = ready(chain(*layers))
    net(images())
    return net


def images(batch=4):
    return noise(batch, 1, 6, 6)


@both_paths
@settings(max_examples=25)
@given(case=strategies.nets(batch=(2, 4), kinds=(*strategies.KINDS, "dropout")))
def test_a_plan_equals_its_ops(case):
    agrees(case.build(hybridize=True), case.input(), 1e-3)


@settings(max_examples=15)
@given(case=strategies.nets())
def test_a_plan_equals_its_ops_in_float64(case):
    agrees(case.build("float64"), case.input("float64"), 1e-9)


@both_paths
def test_two_calls_before_one_backward():
    net, inputs = cnn(nn.BatchNorm()), (images(), images())
    eager = op_by_op(net)
    got, want = (run(lambda a, b, f=f: f(a) * f(b), *inputs) for f in (net, eager))
    all_same([*got, *grads(net), *values(net)], [*want, *grads(eager), *values(eager)], 1e-3)


@both_paths
def test_results_are_never_overwritten_by_later_calls():
    net = cnn()
    earlier = [net(images()), *run(net, images()), net[:2](images())]
    with autograd.record():
        earlier += autograd.grad(net(images()), [net[0].weight.data()])
    copies = [x.copy() for x in earlier]
    for _ in range(2):
        net(images()), run(net, images()), net[:2](images())
    all_same(earlier, copies, 0)


@both_paths
def test_writing_to_a_result_spoils_nothing():
    layer = ready(nn.Dense(2, in_units=2))
    block = nn.Lambda(lambda x: (layer.weight.data() * 1, nd.ones(2), x.exp()))
    x = nd.zeros(2)
    want = [y.copy() for y in block(x)]
    for y in block(x):
        y[:] = 9
    all_same(block(x), want, 0)


@both_paths
def test_parameters_are_never_baked_in(tmp_path):
    net, x = cnn(nn.BatchNorm()), images()
    net.save_parameters(tmp_path / "first")
    weight, trainer = net[0].weight, gluon.Trainer(net.collect_params(), "sgd")
    for change in (
        lambda: weight.set_data(noise(*weight.shape)),
        lambda: weight.data()[0].__imul__(2),
        lambda: net[2].running_var.data().__iadd__(1),
        lambda: run(net, x),  # moves the running statistics
        lambda: trainer.step(1),
        lambda: net.load_parameters(tmp_path / "first"),
        lambda: net.initialize(force_reinit=True),
    ):
        before = net(x)
        change()
        assert (net(x) != before).any()
        same(net(x), op_by_op(net)(x), 1e-4)


@both_paths
def test_randomness_is_never_baked_in():
    for block in nn.Dropout(0.5), nn.Lambda(lambda x: x + noise(*x.shape)):
        x = nd.ones((8, 8))
        assert (run(block, x)[0] != run(block, x)[0]).any()
    y, dx = run(nn.Dropout(0.5), x)
    same(dx, y)


@both_paths
def test_create_graph_through_a_plan():
    def penalty(net):
        def function(x):
            (slope,) = autograd.grad(net(x).square(), [x], create_graph=True)
            return slope.square()

        tinynet.random.seed(1)
        return *run(function, x), *grads(net), *values(net)

    net, x = cnn(nn.BatchNorm(), nn.Dropout(0.25)), images()
    eager = op_by_op(net)
    all_same(penalty(net), penalty(eager), 2e-3)


EDITS = {
    "add": lambda net: net.add(nn.Activation("sigmoid")),
    "replace": lambda net: net.__setitem__(1, nn.AvgPool2D(2)),
    "write _children": lambda net: net._children.__setitem__("1", nn.AvgPool2D(2)),
    "pop _children": lambda net: net._children.pop("2"),
    "delete from _children": lambda net: net._children.__delitem__("2"),
    "set an option": lambda net: setattr(net[2], "rate", 0),
    "set the activation": lambda net: setattr(net[0], "activation", None),
    "drop the bias": lambda net: setattr(net[3], "bias", None),
    "swap a weight": lambda net: setattr(net[3], "weight", ready(nn.Dense(3, in_units=8)).weight),
    "freeze": lambda net: net[0].collect_params().setattr("grad_req", "null"),
    "cast": lambda net: net.cast("float64"),
}


@both_paths
@pytest.mark.parametrize("edit", EDITS)
def test_edits_after_the_net_ran(edit):
    inner, x = cnn(nn.Dropout(0.5)), images()
    net = chain(nn.Identity(), inner, nn.Lambda("tanh"))
    outcome(net, x)
    EDITS[edit](inner)
    agrees(net, x)


@both_paths
def test_unfreezing_after_the_net_ran():
    net, x = cnn(), images()
    net[0].collect_params().setattr("grad_req", "null")
    outcome(net, x)
    net[0].collect_params().setattr("grad_req", "write")
    agrees(net, x)


def test_edits_to_a_list_of_blocks():
    class Stack(nn.Block):
        def __init__(self):
            super().__init__()
            self.layers = [nn.Lambda("exp"), nn.Lambda("negative")]

        def forward(self, x):
            return chain(*self.layers)(x)

    stack = Stack()
    net, x = chain(stack), nd.zeros(1)
    assert net(x).item() == -1
    stack.layers.reverse()
    assert net(x).item() == 1
    stack.layers.pop()
    assert net(x).item() == 0
    stack.layers.append(nn.Lambda("cos"))
    assert net(x).item() == 1


def test_a_shallow_copy_has_its_own_settings():
    first, x = nn.LeakyReLU(0.5), nd.array([-1])
    second = copy.copy(first)
    second.alpha = 2
    assert (first(x).item(), second(x).item()) == (-0.5, -2)


class Double(autograd.Function):
    def forward(self, x):
        return 2 * x

    def backward(self, dy):
        return 2 * dy


def written_in_place(x):
    scale = nd.zeros(x.shape)
    scale[0] = 3
    return x * scale


def slope_inside(x):
    with autograd.record():
        z = Tensor(x, requires_grad=True)
        return x * autograd.grad(z * z, [z])[0]


def backward_inside(x):
    (z := Tensor([1], requires_grad=True)).backward()
    return x * z.grad


NEED_VALUES = {
    "backward": backward_inside,
    "branch": lambda x: x * 2 if x.sum() > 0 else x * 3,
    "number": lambda x: x * x.max().asscalar(),
    "numpy": lambda x: x * np.sign(x.asnumpy()),
    "mask": lambda x: x[x > 0],
    "sort": nd.sort,
    "write": written_in_place,
    "Function": lambda x: Double()(x),
    "grad": slope_inside,
}


@pytest.mark.parametrize("name", NEED_VALUES)
def test_a_forward_may_need_values(name, path):
    net = chain(nn.Activation("tanh"), nn.Lambda(NEED_VALUES[name]))
    for x in [1, 2], [2, -3], [1, 2]:
        all_same(run(net, x), run(lambda x: NEED_VALUES[name](x.tanh()), x))


def test_a_forward_may_keep_state():
    class Counter(nn.Block):
        calls = 0

        def forward(self, x):
            self.calls += 1
            self.last = x
            return x * self.calls

    net = chain(Counter())
    assert [net(nd.ones(1)).item() for _ in range(3)] == [1, 2, 3]
    assert net[0].last.item() == 1


def test_a_mask_stays_a_mask_across_a_plan():
    x = nd.array([5, -6, 7])
    same(x[nn.Lambda(lambda x: x > 0)(x)], [5, 7])
    same(nn.Lambda(lambda x, mask: x[mask])(x, x > 0), [5, 7])


@both_paths
def test_several_inputs_settings_and_outputs():
    Pair = namedtuple("Pair", "total rest")

    def function(a, b, scale):
        return Pair(a * scale + b, {"exp": a.exp(), "frozen": b.detach() * 2, "note": "text"})

    block, a, b = nn.Lambda(function), noise(2, 3), noise(3)
    for scale in 2, 3.0, [1, 2, 3]:
        for pick in (lambda y: y.total, lambda y: y.total * y.rest["exp"] * y.rest["frozen"]):
            got, want = (
                run(lambda a, b, f=f, p=pick, s=scale: p(f(a, b, s)), a, b)
                for f in (block, function)
            )
            all_same(got, want)
    assert block(a, b, 1).rest["note"] == "text"
    same(run(lambda a: block(a, a, 2).total, a)[1], np.full((2, 3), 3))


@both_paths
def test_modes_inside_a_plan():
    def function(x):
        with autograd.pause():
            constant = nd.Dropout(x * 2)
        return x * constant

    same(run(nn.Lambda(function), [1, 2])[1], [2, 4])
    net, x = cnn(nn.BatchNorm(), nn.Dropout(0.5)), images()
    with autograd.record(train_mode=False):
        y = net(x)
    same(y, net(x), 1e-4)


@both_paths
def test_threads_share_a_net():
    net, inputs = cnn(), [images(batch) for batch in (3, 4, 4, 5) * 4]
    with ThreadPoolExecutor(4) as pool:
        all_same(list(pool.map(net, inputs)), list(map(net, inputs)), 0)
