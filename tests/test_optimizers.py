"""The recorded cases hold each rule's trajectories. This is what they leave out."""

import numpy as np
import pytest
from support import run, same

from tinynet import gluon, lr_scheduler, optimizer


def descend(name, options, steps, dtype="float32"):
    """Where the optimizer takes w from (1, -2), on the bowl w**2 / 2."""
    weight = gluon.Parameter(dtype=dtype)
    weight.set_data([1, -2])
    trainer = gluon.Trainer([weight], name, options)
    for _ in range(steps):
        run(lambda x: x * weight.data().square(), [0.5])
        trainer.step(1)
    return weight.data()


@pytest.mark.parametrize("name", optimizer.BY_NAME)
def test_each_optimizer_descends_alike_in_both_precisions(name, path):
    options = {"learning_rate": 0.05, "wd": 0.01, "clip_gradient": 1.5}
    narrow, wide = (descend(name, options, 10, dtype) for dtype in ("float32", "float64"))
    assert wide.dtype == np.float64 and (wide.abs() < [0.9, 1.8]).all()
    same(narrow, wide)


def test_adamw_decays_the_weights_apart_from_the_gradient(path):
    # Adam's first step is lr * sign(g), whatever the decay adds to g.
    options = {"learning_rate": 0.1, "wd": 0.5}
    same(descend("adam", options, 1), [0.9, -1.9])
    same(descend("adamw", options, 1), [0.85, -1.8])


def test_a_given_rate_becomes_the_base_of_the_schedule():
    schedule = lr_scheduler.FactorScheduler(1, 0.5)
    same(descend("sgd", {"learning_rate": 0.5, "lr_scheduler": schedule}, 2), [0.375, -0.75])


def test_warm_up():
    for mode, want in ("linear", [0.2, 0.6, 1, 0.5, 0, 0]), ("constant", [0.2, 0.2, 1, 0.5, 0, 0]):
        schedule = lr_scheduler.CosineScheduler(4, 1, 0, 2, 0.2, mode)
        same(list(map(schedule, range(6))), want)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: optimizer.create("lion"), "lion"),
        (lambda: optimizer.SGD(0.1), "learning_rate=0.1"),
        (lambda: optimizer.SGD(nesterov=True), "It takes .*momentum"),
        (lambda: optimizer.AdaGrad(epsilon=1), "Use 'eps'"),
        (lambda: optimizer.SGD(learning_rate=-1), "-1"),
        (lambda: optimizer.SGD(learning_rate=float("nan")), "nan"),
        (lambda: optimizer.SGD(wd="0.1"), "'0.1'"),
        (lambda: optimizer.Adam(beta2=1), "beta2"),
        (lambda: optimizer.Optimizer().rule(1), "must define rule"),
        (lambda: lr_scheduler.LRScheduler()(1), "must define"),
        (lambda: lr_scheduler.LRScheduler(warmup_mode="cosine"), "cosine"),
        (lambda: lr_scheduler.FactorScheduler(0), "step"),
        (lambda: lr_scheduler.MultiFactorScheduler([3, 2]), "must rise"),
        (lambda: lr_scheduler.PolyScheduler(5, warmup_steps=5), "must exceed"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        call()
