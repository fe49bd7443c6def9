"""Trainers that share things, state that finds its weight, and float16."""

import numpy as np
import pytest
from support import same

from tinynet import autograd, gluon, lr_scheduler, nd, nn, optimizer


def weight(name="w", values=(1.0,), **options):
    param = gluon.Parameter(name, **options)
    param.set_data(values)
    return param


def step(trainer, *slopes):
    """One step, in which the parameters have these gradients."""
    with autograd.record():
        total = sum((p.data() * slope).sum() for p, slope in zip(trainer._params, slopes or [1]))
    total.backward()
    trainer.step(1)


def halving():
    return lr_scheduler.FactorScheduler(1, 0.5, base_lr=1)


def test_trainers_that_share_an_optimizer_count_their_own_steps():
    shared, params = optimizer.SGD(lr_scheduler=halving()), [weight(), weight()]
    first, second = (gluon.Trainer([param], shared) for param in params)
    for trainer in first, second, first, second, first:
        step(trainer)
    assert [param.data().item() for param in params] == [-0.75, -0.5]
    assert (first.learning_rate, second.learning_rate, shared.num_update) == (0.25, 0.5, 3)


def test_a_shared_optimizers_options_reach_all_and_a_trainers_own_do_not(tmp_path):
    shared = optimizer.SGD()
    trainers = [gluon.Trainer([weight()], shared) for _ in range(3)]
    shared.learning_rate = 0.5
    trainers[0].set_learning_rate(0.25)
    trainers[0].save_states(tmp_path / "states")
    trainers[1].load_states(tmp_path / "states")
    assert [trainer.learning_rate for trainer in trainers] == [0.25, 0.25, 0.5]


def test_trainers_that_share_a_schedule_keep_their_own_rates():
    schedule, rates = halving(), [{"learning_rate": 0.001}, {}, {"learning_rate": 0.1}]
    trainers = [gluon.Trainer([weight()], "sgd", {"lr_scheduler": schedule, **r}) for r in rates]
    assert [trainer.learning_rate for trainer in trainers] == [0.001, 1, 0.1]


@pytest.mark.parametrize(("schedule", "rate"), [(lambda t: 1 / t, 1), (lambda t: t / 8, 0.125)])
def test_before_any_step_the_rate_is_the_first_steps(schedule, rate):
    assert gluon.Trainer([weight()], "sgd", {"lr_scheduler": schedule}).learning_rate == rate


@pytest.mark.parametrize("later", [{"learning_rate": 8}, {}])
def test_the_saved_rate_wins_under_a_schedule(tmp_path, later):
    trainer = gluon.Trainer([weight()], "sgd", {"lr_scheduler": halving(), "learning_rate": 0.5})
    step(trainer)
    trainer.save_states(tmp_path / "states")
    trainer = gluon.Trainer([weight()], "sgd", {"lr_scheduler": halving(), **later})
    trainer.load_states(tmp_path / "states")
    step(trainer)
    assert trainer.learning_rate == 0.25


@pytest.mark.parametrize("name", optimizer.BY_NAME)
def test_a_rate_multiplier_of_zero_holds_a_weight_still(name):
    param = weight()
    momentum = {"momentum": 0.9} if name in ("sgd", "nag") else {}
    trainer = gluon.Trainer([param], name, {"wd": 0.1, **momentum})
    step(trainer)
    param.lr_mult, before = 0, param.data().item()
    step(trainer)
    assert param.data().item() == before != 1


def test_a_rate_multiplier_scales_adadelta():
    params = [weight(values=[0]), weight(values=[0], lr_mult=0.5)]
    step(gluon.Trainer(params, "adadelta"), 1, 1)
    assert params[0].data().item() == 2 * params[1].data().item() < 0


class Pair(nn.Block):
    def __init__(self, order):
        super().__init__()
        for name in order:
            setattr(self, name, nn.Dense(1, in_units=1, use_bias=False))
        self.initialize("zeros")


def by_attribute(order):
    net = Pair(order)
    return net.collect_params(), [getattr(net, name).weight for name in sorted(order)]


def by_name(order):
    params = {name: weight(name, [0]) for name in order}
    return list(params.values()), [params[name] for name in sorted(order)]


def by_counter(order):
    net = Pair(sorted(order))
    return [getattr(net, name).weight for name in order], list(net.collect_params().values())


@pytest.mark.parametrize("build", [by_attribute, by_name, by_counter])
def test_state_finds_its_weight_after_they_change_places(tmp_path, build):
    options = {"momentum": 0.5, "learning_rate": 1}
    trainer = gluon.Trainer(build("ab")[0], "sgd", options)
    step(trainer, 2, 200)
    trainer.save_states(tmp_path / "states")
    given, (a, b) = build("ba")
    trainer = gluon.Trainer(given, "sgd", options)
    trainer.load_states(tmp_path / "states")
    step(trainer, 0, 0)
    assert (a.data().item(), b.data().item()) == (-1, -100)


@pytest.mark.parametrize("build", [by_attribute, by_name])
def test_state_for_other_names_is_refused(tmp_path, build):
    gluon.Trainer(build("ab")[0], "sgd").save_states(tmp_path / "states")
    with pytest.raises(ValueError, match=r"state for b.*, and none for c"):
        gluon.Trainer(build("ac")[0], "sgd").load_states(tmp_path / "states")


@pytest.mark.parametrize("name", optimizer.BY_NAME)
def test_float16_follows_float32(name, tmp_path):
    """The squares of these gradients, and epsilon, are 0 or infinite in float16."""
    slopes, found = np.array([0, 2**-14, 512]), []
    for dtype in "float16", "float32":
        param = weight(values=[1, 1, 1], dtype=dtype)
        for turn in range(10):
            trainer = gluon.Trainer([param], name, {"learning_rate": 1e-4})
            if turn:
                trainer.load_states(tmp_path / "states")
            step(trainer, nd.array(slopes, dtype=dtype))
            trainer.save_states(tmp_path / "states")
        found.append(param.data().asnumpy())
    assert found[0].tolist() == found[1].astype("float16").tolist() and found[0][2] < 1


def test_a_write_to_a_float16_weight_counts():
    param = weight(dtype="float16")
    trainer = gluon.Trainer([param], "sgd", {"learning_rate": 1, "multi_precision": True})
    step(trainer)
    param.set_data([5])
    step(trainer)
    same(param.data(), [4])


def test_an_interrupted_step_leaves_no_stale_weights_behind(monkeypatch, path):
    layer, x, update = (
        nn.Conv2D(32, 3, in_channels=32),
        nd.ones((1, 32, 8, 8)),
        optimizer.apply_update,
    )
    layer.initialize("zeros")
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 1})

    def interrupted(formula, groups):
        layer(x).asnumpy()  # as another thread may, which keeps a packed copy of the weights
        update(formula, groups)
        raise KeyboardInterrupt

    monkeypatch.setattr(optimizer, "apply_update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        step(trainer, 1, 1)
    same(layer(x), np.full((1, 32, 6, 6), -(32 * 9 + 1)))
