import numpy as np
import pytest
from kernels.comparing import assert_close, check_net, layer, on_kernels

import tinynet
from tinynet import Tensor, autograd, gluon, kernels, nd, nn
from tinynet.testing.strategies import Case

LAYERS = (
    layer("Conv2D", channels=32, kernel_size=3, padding=1),
    layer("BatchNorm"),
    layer("SiLU"),
    layer("Conv2D", channels=32, kernel_size=3, padding=1, activation="tanh"),
    layer("AvgPool2D"),
    layer("Dense", units=10),
)


@pytest.mark.parametrize("batch", range(1, 34))
def test_every_size_of_batch(batch, guarded, finely_divided):
    assert "matmul" in check_net(Case(LAYERS, (batch, 3, 8, 8)), 1e-4)


def in_float64(case, x, change=lambda net: None):
    with kernels.force("reference"):
        change(net := case.build("float64"))
        return net(x.astype("float64")).asnumpy()


@pytest.mark.parametrize("batch", [1, 8])
def test_prepared_weights_are_kept_until_one_changes(batch, guards):
    def change(net):
        net[3].weight.data()[:, :5] = 0.1
        net[1].running_var.set_data(net[1].running_var.data() + 1)

    case = Case(LAYERS, (batch, 3, 12, 12))
    net, x = case.build(), case.input()
    with on_kernels("matmul"), kernels.profile() as profile:
        got = [net(x).asnumpy(), net(-x).asnumpy()]
        change(net)
        got.append(net(x).asnumpy())
    assert_close(got, [in_float64(case, x), in_float64(case, -x), in_float64(case, x, change)])
    assert [len(runs) for runs in profile.runs.values() if runs[0].name == "prepare"] == [2]


def test_a_frozen_net_at_several_sizes(guards):
    case = Case(LAYERS, (2, 3, 12, 12))
    frozen = tinynet.freeze(case.build(), case.input())
    for batch in 1, 2, 9, 16, 1:
        x = nd.random.normal(shape=(batch, 3, 12, 12))
        with on_kernels("matmul"):
            got = frozen(x.asnumpy())
        assert_close([got], [in_float64(case, x)])


def test_a_pass_that_is_refused_moves_running_statistics_once():
    layers = layer("BatchNorm", in_channels=32), layer("GlobalAvgPool2D"), layer("Flatten")
    case, loss = Case(layers, (8, 32, 16, 16)), gluon.loss.SoftmaxCrossEntropyLoss()
    net, x = case.build(), case.input()
    whole = nn.Lambda(lambda x, y: loss(net(x), y) + (0 * x).norm())
    before = net[0].running_mean.data().asnumpy()
    with kernels.force("kernels") as ran, autograd.record(), pytest.raises(IndexError, match="32"):
        whole(x, nd.full(8, 32))
    assert "add_up" in ran
    assert (net[0].running_mean.data().asnumpy() == before).all()
    with on_kernels("add_up"), autograd.record():
        whole(x, nd.zeros(8))
    wanted = 0.9 * before + 0.1 * x.asnumpy().mean((0, 2, 3))
    np.testing.assert_allclose(net[0].running_mean.data().asnumpy(), wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "spoilt"),
    [
        (lambda x: x.tanh().copy(), "output"),
        (lambda x: nd.concat(x.tanh(), x, dim=1), "output"),
        (lambda x: x.tanh().transpose((1, 0, 2)).reshape(-1, 7), "output"),
        (lambda x: x.copy().square(), "input"),
        (lambda x: x.broadcast_to((2, *x.shape)).copy().square(), "input"),
    ],
)
def test_backward_is_not_misled_by_a_write_to_what_it_never_needed(function, spoilt):
    found = []
    for path in kernels.force("reference"), on_kernels():
        x = Tensor(np.random.default_rng(0).normal(size=(8, 6, 7)), "float32", requires_grad=True)
        with path:
            with autograd.record():
                y = nn.Lambda(function)(x)
                total = y.sum()
            (y if spoilt == "output" else x).detach()[...] = 5
            total.backward()
        found.append([x.grad.asnumpy()])
    assert_close(*found)
