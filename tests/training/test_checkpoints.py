"""Saving and resuming nets and Trainers, and the files in saved/ that every release must open."""

from pathlib import Path

import numpy as np
import pytest

import tinynet
from tinynet import autograd, gluon, lr_scheduler, nd, nn

SAVED = Path(__file__).parents[1] / "saved"
X = np.sin(np.arange(100, dtype=np.float32)).reshape(4, 1, 5, 5)
both_formats = pytest.mark.parametrize("name", ["net.params", "net.safetensors"])


def build(units=3, optimizer="adam"):
    net = nn.Sequential()
    net.add(nn.Conv2D(2, 3, use_bias=False), nn.BatchNorm(), nn.Activation("tanh"), nn.Dense(units))
    net.initialize()
    schedule = lr_scheduler.FactorScheduler(step=2, factor=0.5, base_lr=0.05)
    return net, gluon.Trainer(net.collect_params(), optimizer, {"lr_scheduler": schedule})


def train(net, trainer, steps):
    for _ in range(steps):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(nd.array(X)), nd.array([0, 1, 2, 1]))
        loss.backward()
        trainer.step(4)
    return [parameter.data().tolist() for parameter in net.collect_params().values()]


@both_formats
@pytest.mark.parametrize("optimizer", ["adam", "sgd", "rmsprop", "adadelta"])
def test_resuming_equals_not_stopping(tmp_path, name, optimizer):
    tinynet.random.seed(0)
    net, trainer = build(optimizer=optimizer)
    train(net, trainer, 3)
    net.save_parameters(tmp_path / name)
    trainer.save_states(tmp_path / "states")
    unbroken = train(net, trainer, 3)
    net, trainer = build(optimizer=optimizer)
    net.load_parameters(tmp_path / name)
    trainer.load_states(tmp_path / "states")
    assert train(net, trainer, 3) == unbroken


@both_formats
@pytest.mark.parametrize("fault", ["cut", "shape", "missing", "extra", "list"])
def test_a_failed_load_leaves_the_net_unchanged(tmp_path, name, fault):
    arrays, path = nd.load(SAVED / name), tmp_path / name
    faulty = {
        "cut": arrays,
        "shape": {**arrays, "3.bias": nd.ones(4)},
        "missing": {key: array for key, array in arrays.items() if key != "3.bias"},
        "extra": {**arrays, "4.bias": nd.ones(4)},
        "list": list(arrays.values()),
    }
    nd.save(path, faulty[fault])
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:-1])
    net, trainer = build()
    before = train(net, trainer, 1)
    with pytest.raises(ValueError, match=name):
        net.load_parameters(path)
    assert train(net, trainer, 0) == before


@pytest.mark.parametrize("options", [{"units": 4}, {"optimizer": "rmsprop"}])
def test_another_trainers_state_is_refused_and_changes_nothing(options):
    def run(interrupt):
        tinynet.random.seed(0)
        net, trainer = build(**options)
        train(net, trainer, 1)
        if interrupt:
            with pytest.raises(ValueError, match=r"adam\.states"):
                trainer.load_states(SAVED / "adam.states")
        return train(net, trainer, 2)

    assert run(interrupt=True) == run(interrupt=False)


@both_formats
def test_a_weight_set_from_a_transpose_comes_back_as_one(tmp_path, name):
    w, layer = np.arange(6.0).reshape(2, 3), nn.Dense(3, in_units=2)
    layer.initialize()
    layer.weight.set_data(w.T)
    layer.save_parameters(tmp_path / name)
    layer = nn.Dense(3)
    layer.load_parameters(tmp_path / name)
    assert layer.weight.data().tolist() == w.T.tolist()


@both_formats
def test_a_net_without_parameters_round_trips(tmp_path, name):
    nn.Flatten().save_parameters(tmp_path / name)
    nn.Flatten().load_parameters(tmp_path / name)
    assert not nd.load(tmp_path / name)


@both_formats
def test_the_kept_files_still_resume(name):
    """They hold `build()` after three steps. Never write them again: add new ones beside them."""
    net, trainer = build()
    net.load_parameters(SAVED / name)
    np.testing.assert_allclose(net(nd.array(X))[0], [-0.20005, 0.32174, -0.39644], rtol=1e-4)
    trainer.load_states(SAVED / "adam.states")
    train(net, trainer, 3)
    np.testing.assert_allclose(net(nd.array(X))[0], [-0.0076, 0.10405, -0.27669], rtol=1e-4)


def test_metadata_is_kept_with_the_weights(tmp_path):
    net, notes = (
        nn.Dense(1, in_units=1),
        {"classes": ["ant", "b\N{LATIN SMALL LETTER E WITH ACUTE}e"]},
    )
    net.initialize()
    net.save_parameters(tmp_path / "net.safetensors", metadata=notes)
    assert tinynet.formats.load_metadata(tmp_path / "net.safetensors") == notes
    assert tinynet.formats.load_metadata(SAVED / "net.safetensors") == {}
    nn.Dense(1).load_parameters(tmp_path / "net.safetensors")
    with pytest.raises(ValueError, match=r"ends in \.safetensors"):
        net.save_parameters(tmp_path / "net.params", metadata=notes)
