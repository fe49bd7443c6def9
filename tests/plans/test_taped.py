"""A plan on the tape behaves as its ops would, one by one."""

import weakref

import pytest
from support import all_same, noise, ready, run, same

from tinynet import MXNetError, Tensor, autograd, kernels, nd, nn


@pytest.fixture(autouse=True, params=["reference", "auto", "kernels"])
def each_path(request):
    with kernels.force(request.param):
        yield


def variable(*numbers):
    return Tensor(numbers, requires_grad=True)


def recorded(function, *inputs):
    with autograd.record():
        return nn.Lambda(function)(*inputs)


def test_the_gradient_of_a_feature_that_a_hook_kept():
    net, kept = ready(nn.Sequential(nn.Dense(3), nn.Flatten(), nn.Dense(1))), []
    for layer in net[:2]:
        layer.register_forward_hook(lambda block, inputs, y: kept.append(y))
    with autograd.record():
        score = net(noise(1, 2))
        kept[0].attach_grad()
    slopes = autograd.grad(score, kept, retain_graph=True)
    score.backward()
    all_same([*slopes, kept[0].grad], [net[2].weight.data()] * 3)


def test_a_second_derivative_for_an_inner_result():
    h, y = recorded(lambda x: (h := 2 * x, h * h * h), variable(1))
    (slope,) = autograd.grad(y, h, create_graph=True)
    assert (slope.item(), autograd.grad(slope, h)[0].item()) == (12, 12)


def test_an_unused_result_sends_no_gradient_back():
    x, unused = variable(0, 4), variable(1)
    y, _ = recorded(lambda x: (3 * x, x.sqrt() * unused), x)
    y.backward()
    same(x.grad, [3, 3])
    assert not unused._leaf.fresh


def test_results_that_share_no_op_take_turns():
    a, b = variable(1), variable(2)
    first, second, both = recorded(lambda a, b: (y := a * a, b * b, y * b), a, b)
    first.backward()
    a[0] = 7
    second.backward()
    assert (a.grad.item(), b.grad.item()) == (2, 4)
    for again in first, both:
        with pytest.raises(MXNetError, match="already freed"):
            again.backward()


def test_only_what_the_rules_read_must_stay_unchanged():
    w, x = variable(1), nd.array([2])
    y, z = (recorded(f, x) for f in (lambda x: (x + 1).square() * w, lambda x: x * w))
    x[0] = 9
    y.backward()
    assert w.grad.item() == 9
    with pytest.raises(MXNetError, match="changed after the forward pass"):
        z.backward()


def test_backward_frees_the_inputs():
    x = nd.ones(3)
    memory, y = weakref.ref(x._values()), recorded(nd.multiply, x, variable(1))
    del x
    assert memory() is not None
    y.backward()
    assert memory() is None


def test_one_tensor_given_twice():
    block = nn.Lambda(lambda a, b: a * b.exp())
    for function in lambda x: block(x, x), lambda x: block(x, x * 1):
        all_same(run(function, [0, 1]), run(lambda x: x * x.exp(), [0, 1]))
