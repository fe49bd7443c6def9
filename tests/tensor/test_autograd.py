import numpy as np
import pytest
from support import all_same, run, same

from tinynet import MXNetError, Tensor, autograd, nd
from tinynet.testing import check_grad


def variable(*values):
    return Tensor(values, requires_grad=True)


def test_modes_nest():
    def modes():
        return autograd.is_recording(), autograd.is_training()

    with autograd.record():
        for mode, want in (
            (autograd.pause(), (False, False)),
            (autograd.pause(train_mode=True), (False, True)),
            (autograd.predict_mode(), (True, False)),
        ):
            with mode, mode:
                assert modes() == want
            assert modes() == (True, True)
    with autograd.train_mode():
        assert modes() == (False, True)


def test_an_array_that_the_pass_misses_keeps_its_gradient():
    a, b = variable(1), variable(2)
    for function in lambda: a * b, lambda: a * 5:
        with autograd.record():
            y = function()
        y.backward()
    assert (a.grad.item(), b.grad.item()) == (5, 1)


def test_attach_grad_inside_record_keeps_the_tape():
    x = variable(1, 2)
    with autograd.record():
        h = 3 * x
        h.attach_grad()
        y = (h * h).sum() + x.sum()
    y.backward()
    same(x.grad, [19, 37])
    same(h.grad, [6, 12])


def test_attach_grad_inside_record_counts_earlier_uses():
    x = variable(3)
    with autograd.record():
        middle = x * x
        y = middle * x
        middle.attach_grad("add")
    for _ in range(2):
        y.backward(retain_graph=True)
    assert (x.grad.item(), middle.grad.item()) == (27, 6)


def test_attach_grad_outside_record_starts_the_graph_anew():
    x = variable(3)
    with autograd.record():
        middle = x * x
    middle.attach_grad()
    with autograd.record():
        y = middle * x
    y.backward()
    assert (x.grad.item(), middle.grad.item()) == (9, 3)


def test_mark_variables():
    a, b, grads = nd.array([2]), nd.array([5]), nd.ones((2, 1))
    autograd.mark_variables([a, b], [grads[0], grads[1]], ["write", "add"])
    with autograd.record():
        y = a * b
    y.backward()
    same(grads, [[5], [3]])
    with pytest.raises(ValueError, match="a gradient for each"):
        autograd.mark_variables(a, grads)


def test_a_view_of_a_gradient_follows_it():
    x = variable(1, 2)
    view = x.grad[1:]
    with autograd.record():
        y = x * x
    y.backward()
    same(view, [4])


def test_control_flow_is_differentiated_as_it_ran():
    def doubled(x):
        while x.norm() < 10:
            x = 2 * x
        return x if x.sum() > 0 else 100 * x

    assert [run(doubled, [x])[1].item() for x in (3, -6)] == [4, 200]


def test_grad_reaches_intermediates_and_touches_no_grad():
    x, unused = variable(3), variable(1, 1)
    with autograd.record():
        middle = x * x
        y, z = middle * middle, 2 * x
    found = autograd.grad([y, z], [middle, x, unused], [None, nd.array([10])])
    all_same([*found, x.grad], [[18], [128], [0, 0], [0]])


def test_derivatives_of_any_order():
    x, found = variable(2), []
    with autograd.record():
        y = x * x * x
    for _ in range(5):
        (y,) = autograd.grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [12, 12, 6, 0, 0]


def test_writes_into_the_graph_are_refused_while_recording():
    x = variable(1, 2)
    with autograd.record():
        for write in lambda: nd.zeros(2).__setitem__(0, x[0]), lambda: (x * 2).__setitem__(0, 1):
            with pytest.raises(MXNetError, match="in-place"):
                write()
        with autograd.pause():
            x[0] = 5
    same(x, [5, 2])


class SinCos(autograd.Function):
    def forward(self, x):
        self.outputs = x.sin(), x.cos()
        return self.outputs

    def backward(self, d_sin, d_cos):
        return d_sin * self.outputs[1] - d_cos * self.outputs[0]


class Exp(autograd.Function):
    def forward(self, x):
        self.save_for_backward(x)
        return np.exp(x.asnumpy())

    def backward(self, dy):
        return dy.asnumpy() * np.exp(self.saved_tensors[0].asnumpy())


def test_a_function_with_several_outputs_that_it_keeps():
    check_grad(SinCos(), np.array([0.3, 1.0]), order=3)
    same(run(lambda x: SinCos()(x)[0], [0])[1], [1])
    assert not SinCos()(variable(0))[0].requires_grad


def test_a_function_may_use_numpy_and_be_called_twice():
    exp = Exp()
    check_grad(lambda x: exp(x) * exp(2 * x), np.array([0.3, 1.0]))


def test_a_function_may_write_to_its_incoming_gradient():
    class Triple(autograd.Function):
        def forward(self, x):
            return 3 * x

        def backward(self, dy):
            dy *= 3
            return dy

    head = nd.ones(1)
    all_same([run(lambda x: Triple()(x) + x, [1], head=head)[1], head], [[4], [1]])


def test_a_function_notices_changed_data():
    x = variable(1)
    with autograd.record():
        y = Exp()(x)
    x[:] = 2
    with pytest.raises(MXNetError, match="Exp needs for its gradient was changed"):
        y.backward()


@pytest.mark.parametrize("keep", [lambda x: 2 * x, lambda x: 2 * x.asnumpy(), None])
def test_a_second_derivative_that_would_be_wrong_is_refused(keep):
    class Square(autograd.Function):
        def forward(self, x):
            self.slope = keep(x)
            return x * x

        def backward(self, dy):
            return dy * self.slope

    x = variable(3)
    with autograd.record():
        y = (Square if keep else Exp)()(x)
    with pytest.raises(MXNetError, match="second derivative would be wrong"):
        autograd.grad(y, x, create_graph=True)


def test_an_unfinished_function_is_named():
    class Forward(autograd.Function):
        def forward(self, x):
            return x

    class Summed(Forward):
        def backward(self, dy):
            return dy.sum()

    for kind, message in (
        (autograd.Function, "define forward"),
        (Forward, "define backward"),
        (Summed, r"Summed.backward must return .*\(2,\)"),
    ):
        with pytest.raises((NotImplementedError, ValueError), match=message):
            run(kind(), [1, 2])
