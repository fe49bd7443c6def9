import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from support import all_same, chain, grads, noise, ready, run, values

from tinynet import Tensor, autograd, gluon, nd, nn, testing
from tinynet.core import rng
from tinynet.testing import check_grad, strategies


def written(forward, backward):
    """A Function from forward(*inputs) and backward(dy, *inputs)."""

    class Planted(autograd.Function):
        def forward(self, *inputs):
            self.save_for_backward(*inputs)
            return forward(*inputs)

        def backward(self, dy):
            return backward(dy, *self.saved_tensors)

    return Planted()


def corner_spoiled(dy, x, by=1.001):
    dx = dy * x.cos()
    dx[-1, -1, -1, -1] *= by
    return dx


def pooled(x):
    return nd.Pooling(x, 2, stride=2)


def enlarged(y):
    return y.repeat(2, 2).repeat(2, 3)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


SQUARE, TIES, KINK = normal(3, 3), np.full((1, 1, 4, 4), 7.0), np.array([-1.0, 0.0, 2.0])
MISTAKES = {
    "scale off by 0.1%": (written(nd.exp, lambda g, x: 1.001 * g * x.exp()), SQUARE),
    "one border cell off by 0.1%": (written(nd.sin, corner_spoiled), normal(8, 3, 32, 32)),
    "sign": (written(nd.cos, lambda g, x: g * x.sin()), SQUARE),
    "head gradient ignored": (written(lambda x: 2 * x, lambda g, x: 2 * x.ones_like()), SQUARE),
    "transpose forgotten": (written(nd.transpose, lambda g, x: g), SQUARE),
    "transpose forgotten, on equal values": (written(nd.transpose, lambda g, x: g), TIES[0, 0]),
    "operands swapped": (written(nd.multiply, lambda g, a, b: (g * a, g * b)), SQUARE, -SQUARE),
    "an input left out": (written(nd.add, lambda g, a, b: (g, None)), SQUARE, SQUARE + 1),
    "softmax's diagonal alone": (
        written(nd.softmax, lambda g, x: g * x.softmax() * (1 - x.softmax())),
        SQUARE,
    ),
    "repeats lost": (written(lambda x: x[[0, 0, 2]], lambda g, x: g * [1, 0, 1]), KINK),
    "mean detached": (lambda x: x - x.mean().detach(), SQUARE),
    "everything detached": (lambda x: x.detach().exp(), SQUARE),
    "NaN": (written(nd.abs, lambda g, x: g * x / x.abs()), KINK),
    "slope 2 at the kink alone": (
        written(nd.relu, lambda g, x: g * ((x > 0) + 2 * (x == 0))),
        KINK,
    ),
    "wrong beside a kink": (written(nd.relu, lambda g, x: 1.001 * g * (x > 0)), np.zeros(4)),
    "every tie gets it all": (
        written(pooled, lambda g, x: enlarged(g) * (x == enlarged(pooled(x)))),
        TIES,
    ),
    "no tie gets any": (
        written(nd.maximum, lambda g, a, b: (g * (a > b), g * (b > a))),
        KINK,
        KINK,
    ),
    "kinks composed into a smooth function": (
        lambda x: x.relu() + (-x.abs()).exp().log1p(),
        np.zeros(1),
    ),
    "in a tiny output": (written(lambda x: 1e-4 * x, lambda g, x: 1.001e-4 * g), SQUARE),
    "under a large offset": (written(lambda x: x + 1e4, lambda g, x: 1.001 * g), SQUARE),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_planted_mistake_is_caught(name):
    with pytest.raises(AssertionError, match=r"input \d at index \(.*autograd gives .* finite"):
        check_grad(*MISTAKES[name])


def test_message_names_the_input_the_index_and_both_values():
    with pytest.raises(AssertionError, match=r"input 0 at index \(7, 2, 31, 31\)"):
        check_grad(*MISTAKES["one border cell off by 0.1%"])
    with pytest.raises(AssertionError, match=r"input 1 at index \(1,\).* 0, finite differences 5$"):
        check_grad(lambda a, b: (a * b)[0] + a[1] * b[1].detach(), np.array([3.0, 5]), np.ones(2))
    with pytest.raises(AssertionError, match=r"gives 2, .* 0 from the left and 1 from the right"):
        check_grad(MISTAKES["slope 2 at the kink alone"][0], np.zeros(1))


def test_a_right_gradient_costs_ten_calls_even_with_ties():
    calls = []
    check_grad(lambda x: calls.append(x) or x.tanh(), normal(20, 20).round())
    assert len(calls) == 11  # and one to see that whole numbers are not labels


def test_a_mistake_at_a_kink_is_found_deep_in_a_net():
    bad = MISTAKES["slope 2 at the kink alone"][0]
    net = ready(chain(nn.Dense(3), nn.Lambda(lambda x: bad(x)), nn.Dense(2, "relu")))
    with pytest.raises(AssertionError, match="in Planted: wrong gradient for input 0"):
        check_grad(net, np.zeros((2, 3)))


def test_a_wrong_parameter_gradient_is_named():
    class Scale(nn.Block):
        def __init__(self):
            super().__init__(prefix="scale_")
            self.factor = self.params.get("factor", shape=3)

        def forward(self, x):
            return x * self.factor.data() * self.factor.data().detach()

    with pytest.raises(AssertionError, match=r"scale_factor at index \(0,\)"):
        check_grad(Scale(), SQUARE)


@pytest.mark.parametrize(
    "backward", [lambda g, x: g * 3 * x * x.detach(), lambda g, x: (g.detach() + 0 * g) * 3 * x * x]
)
def test_second_order_mistakes_need_order_2(backward):
    cube = written(lambda x: x**3, backward)
    check_grad(cube, SQUARE)
    with pytest.raises(AssertionError, match="derivative of order 2"):
        check_grad(cube, SQUARE, order=2)


@pytest.mark.parametrize(
    "case",
    [
        (nd.relu, KINK),
        (nd.abs, KINK),
        (nd.max, TIES),
        (nd.norm, np.zeros(3)),
        (nd.sign, KINK),
        (nd.floor, KINK),
        (nd.maximum, KINK, KINK),
        (nn.MaxPool2D(3, 1, 1), TIES),
        (lambda x: x.clip(0, 2), KINK),
        (lambda x: x.softmax().sum(), SQUARE),
        (lambda x: (x - x.mean()).sum(), SQUARE),
        (nd.log, np.array([1e-3, 1e6])),
        (lambda x: (1e-4 - x).sqrt(), np.zeros(2)),
        (nn.BatchNorm(), np.array([[1e4], [1e4 + 1], [1e4 + 2]])),
        (
            lambda x, b: (y := 1e-3 * x + b - (1e-3 * x + b).mean()) / y.std(),
            SQUARE,
            np.array([3.3]),
        ),
        (lambda x: {"parts": [x.exp(), x.argmax(1).astype("int32")], "mask": x > 0}, SQUARE),
        (lambda x, mask, n: x[mask] ** n, SQUARE, nd.array(SQUARE) > 0, 3),
        (written(nd.relu, lambda g, x: g * (x > 0) + 0.5 * g * (x == 0)), KINK),
    ],
)
def test_no_false_alarm(case):
    check_grad(*case, order=2)


@settings(max_examples=40)
@given(strategies.nets(kinds=(*strategies.KINDS, "dropout")))
def test_drawn_nets_pass(case):
    check_grad(case.build(), case.input())


@settings(max_examples=6)
@given(strategies.nets(batch=(1, 2), channels=(1, 2), size=(3, 5), depth=(1, 3)))
def test_drawn_nets_pass_when_full_of_kinks_and_ties(case):
    net = case.build()
    for bias in net.collect_params(".*(bias|beta)").values():
        bias.set_data(bias.data().zeros_like())
    check_grad(net, case.input().round().relu())


@pytest.mark.parametrize("hybridize", [False, True])
def test_everything_is_left_as_it_was(hybridize):
    net = ready(chain(nn.Conv2D(2, 3), nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(2)))
    net.hybridize(hybridize)
    x = noise(2, 1, 4, 4)
    run(net, x)
    tensor, state = net[0].weight.data(), rng.generator().bit_generator.state
    before = [*values(net), *grads(net), x.copy(), net(x)]
    check_grad(net, x, order=2)
    with pytest.raises(AssertionError):
        check_grad(lambda x: net(x).detach(), x)
    all_same([*values(net), *grads(net), x, net(x)], before, 0)
    assert net[0].weight.data() is tensor and net(x).dtype == np.float32 and x.grad is None
    assert rng.generator().bit_generator.state == state


def test_a_block_may_be_uninitialized_deferred_or_uncopyable():
    fresh, deferred = nn.Dense(2), ready(nn.Dense(2))
    fresh.lock = threading.Lock()
    for layer in fresh, deferred:
        check_grad(layer, SQUARE)
        assert layer.weight.shape == (2, 0)


def test_blocks_are_found_inside_functions():
    net, loss = ready(nn.Dense(3, in_units=3)), gluon.loss.SoftmaxCrossEntropyLoss()
    labels = nd.array([0, 2, 1])

    def forward(x):
        return net(x)

    check_grad(lambda x, y: loss(forward(x), y), SQUARE, labels)
    check_grad(lambda: net(SQUARE))
    check_grad(net.forward, SQUARE, train_mode=False)
    check_grad(partial(lambda layer, x: layer(x), net), SQUARE)


def test_wrt_leaves_out_inputs_that_have_no_gradient():
    shift = written(nd.add, lambda g, a, b: (g, None))
    check_grad(type(shift), SQUARE, SQUARE, wrt=[0])
    check_grad(lambda x: shift(x, nd.ones((3, 3))), SQUARE)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (partial(check_grad, SQUARE), TypeError, "takes a function"),
        (partial(check_grad, nd.exp, SQUARE, order=0), ValueError, "order"),
        (partial(check_grad, nd.exp, np.arange(3)), ValueError, "nothing to check"),
        (partial(check_grad, nd.exp, np.arange(3), wrt=[0]), ValueError, "wrt"),
        (partial(check_grad, Tensor.asnumpy, SQUARE), TypeError, "must return Tensors"),
        (partial(check_grad, nd.log, SQUARE), ValueError, "NaNs"),
        (partial(check_grad, lambda x: x * np.random.rand(), SQUARE), ValueError, "two results"),
        (partial(check_grad, lambda x: x.astype("float32") * x, SQUARE), TypeError, "cast drops"),
        (partial(check_grad, lambda x: nd.array(x.asnumpy()), SQUARE), TypeError, "fn drops"),
        (partial(strategies.in_layout, SQUARE, "zigzag"), ValueError, "zigzag"),
        (strategies.nets(kinds=["lstm"]).example, ValueError, "lstm"),
        (lambda: testing.strategy, AttributeError, "strategy"),
    ],
)
@pytest.mark.filterwarnings("ignore::hypothesis.errors.NonInteractiveExampleWarning")
def test_what_cannot_be_checked_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_hypothesis_is_imported_only_for_the_strategies():
    code = (
        "import sys, tinynet; tinynet.testing.check_grad; assert 'hypothesis' not in sys.modules;"
        "tinynet.testing.strategies.nets"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@given(strategies.nets(batch=17, channels=(2, 3), size=(4, 6), head=True))
def test_strategies_keep_their_bounds_and_repeat(case):
    batch, channels, *size = case.shape
    assert batch == 17 and channels in (2, 3) and set(size) <= {4, 5, 6}
    all_same([case.build()(case.input())], [case.build()(case.input())], 0)


@pytest.mark.parametrize("layout", strategies.LAYOUTS[1:])
def test_layouts_differ_in_memory_alone(layout):
    plain = normal(2, 3, 4, 5)
    other = strategies.in_layout(plain, layout)
    assert np.array_equal(other, plain)
    assert (other.strides, other.dtype, other.flags.writeable) != (plain.strides, plain.dtype, True)
