import numpy as np
import pytest
from kernels.comparing import assert_close, layer

from tinynet import autograd, gluon, kernels, nd, optimizer
from tinynet.testing.strategies import Case

pytestmark = pytest.mark.usefixtures("guards")

PULL = 0.5


def trained(path, make_optimizer, before_step=lambda step: None):
    """The weights after three steps, and the kernels that the last step ran."""
    net = Case((layer("Dense", units=37, in_units=50),), (4, 50)).build()
    trainer = gluon.Trainer(net.collect_params(), make_optimizer())
    for step in range(3):
        with kernels.force("reference"):
            with autograd.record():
                y = net(nd.arange(200).reshape(4, 50).sin() + step)
            y.backward()
        before_step(step)
        with kernels.force(path) as ran:
            trainer.step(4)
    return [p.data().asnumpy() for p in net.collect_params().values()], ran


def check(*how):
    (got, ran), (wanted, _) = trained("kernels", *how), trained("reference", *how)
    assert_close(got, wanted, 1e-5)
    return ran


@pytest.mark.parametrize(
    ("name", "options"),
    [("sgd", {}), ("sgd", {"momentum": 0.9}), ("nag", {"momentum": 0.9}), ("adam", {}),
     ("adamw", {}), ("rmsprop", {}), ("rmsprop", {"centered": True}), ("adagrad", {}),
     ("adadelta", {})],
)  # fmt: skip
def test_optimizers(name, options):
    assert "map_cells" in check(lambda: optimizer.create(name, wd=0.1, clip_gradient=1, **options))


def with_formula(formula):
    return type("Own", (optimizer.Optimizer,), {"rule": lambda self, updates: (formula, 1, ())})


def by_sign(w, g, m, lr, wd, scale, bound):
    m = np.where(g * m > 0, 0.9 * m, 0) + g * scale
    return w - lr * np.sign(m) - PULL * w**2, m


def test_a_users_formula_gets_a_kernel():
    assert "map_cells" in check(with_formula(by_sign))


def test_a_users_formula_follows_a_global_that_changes(monkeypatch):
    def change(step):
        monkeypatch.setitem(globals(), "PULL", 0.1 * step)

    assert "map_cells" in check(with_formula(by_sign), change)


@pytest.mark.parametrize(
    "step",
    [
        lambda g: g / np.linalg.norm(g),
        lambda g: g - g.mean(),
        lambda g: g if g.max() > 0 else -g,
        lambda g: np.sin(g),
        lambda g: g * len(g),
        lambda g: g * np.linspace(0, 1, g.shape[-1]),
        lambda g: np.clip(g, None, 0.1),
        lambda g: np.where((g > 0) & (g < 1), g, 0),
    ],
)
def test_a_formula_beyond_the_kernels_is_left_to_numpy(step):
    assert not check(with_formula(lambda w, g, m, lr, *_: (w - lr * step(g), m + g)))
    assert "map_cells" in check(with_formula(by_sign))
