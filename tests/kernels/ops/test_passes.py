"""Each rewrite alone: it finds its pattern, and the results stay those of the reference."""

import pytest
from kernels.comparing import check_function, check_net, conv, layer

from tinynet import nd
from tinynet.kernels.ops import passes

pytestmark = pytest.mark.usefixtures("guards")

POOL, NORM, TANH = layer("MaxPool2D"), layer("BatchNorm"), layer("Activation", activation="tanh")
LAST = layer("Conv2D", channels=4, kernel_size=1)


def halves(x):
    first, second = nd.split(x.tanh(), num_outputs=2, axis=1)
    return first * second


CHECKS = {
    "winners_with_maxima": lambda: check_net(conv((8, 3, 9, 8), 6, 3, POOL)),
    "gradients_through_pooling": lambda: check_net(conv((8, 1, 14, 13), 6, 5, POOL)),
    "zero_bias_gradients": lambda: check_net(conv((8, 3, 9, 8), 6, 3, NORM)),
    "slices_as_concat": lambda: check_function(halves, (8, 6, 5, 4)),
    "recompute_cheap_values": lambda: check_net(conv((8, 3, 12, 12), 17, 3, NORM, TANH, LAST)),
}
REWRITES = [*passes.BACKWARD_PASSES, passes.recompute_cheap_values]


def keep_only(monkeypatch, *rewrites):
    monkeypatch.setattr(passes, "BACKWARD_PASSES", rewrites)
    monkeypatch.setattr(passes, "recompute_cheap_values", lambda forward, backward: None)


@pytest.mark.parametrize("rewrite", REWRITES, ids=lambda rewrite: rewrite.__name__)
def test_one_rewrite_alone(rewrite, monkeypatch):
    changes = []

    def watched(forward, backward):
        before = list(backward.steps)
        rewrite(forward, backward)
        changes.append(backward.steps != before)

    keep_only(monkeypatch, watched)
    CHECKS[rewrite.__name__]()
    assert any(changes)


@pytest.mark.parametrize("name", CHECKS)
def test_no_rewrite_is_needed(name, monkeypatch):
    keep_only(monkeypatch)
    CHECKS[name]()
