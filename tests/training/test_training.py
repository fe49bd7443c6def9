import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinynet
from tinynet import autograd, evaluate, fit, gluon, nd, nn, predict
from tinynet.gluon.data import ArrayDataset, DataLoader

SOURCE = np.random.default_rng(0)
X = SOURCE.normal(size=(41, 1, 6, 6)).astype("float32")
Y = (X.mean((1, 2, 3)) > 0).astype("int32")


def make_net(*layers, seed=1):
    tinynet.random.seed(seed)
    net = nn.Sequential()
    net.add(*layers or (nn.Conv2D(2, 3), nn.BatchNorm(), nn.Dropout(0.2), nn.Dense(2)))
    net.initialize("xavier")
    return net


def weights(net):
    return [param.data().tolist() for param in net.collect_params().values()]


def quiet_fit(*args, **options):
    history = fit(*args, **{"progress": False, "batch_size": 8, **options})
    assert all(speed > 0 for speed in history.pop("images_per_second"))
    return history


def test_it_is_the_loop_written_by_hand():
    net, loss, options = make_net(), gluon.loss.SoftmaxCELoss(), {"learning_rate": 0.1}
    trainer, total, right = gluon.Trainer(net.collect_params(), "sgd", options), 0, 0
    for x, y in DataLoader(ArrayDataset(X, Y), 8, shuffle=True):
        with autograd.record():
            scores = net(x)
            losses = loss(scores, y)
        losses.backward()
        trainer.step(len(x))
        total, right = total + losses.sum().item(), right + (scores.argmax(1) == y).sum().item()
    other = make_net()
    history = quiet_fit(other, (X, Y), None, "sgd", options)
    assert weights(other) == weights(net)
    assert history == {"loss": [pytest.approx(total / 41)], "accuracy": [right / 41]}


@pytest.mark.parametrize(
    "data",
    [
        (X.astype("float64"), Y.tolist()),
        [nd.array(X), nd.array(Y)],
        (list(X), Y),
        ArrayDataset(X, Y),
        DataLoader(ArrayDataset(X, Y), 8, shuffle=True),
    ],
)
def test_each_form_of_data_trains_alike(data):
    assert quiet_fit(make_net(), data, epochs=2) == quiet_fit(make_net(), (X, Y), epochs=2)


def test_validating_does_not_change_the_training():
    history = quiet_fit(make_net(), (X, Y), epochs=2, validation=(X, Y))
    assert history["loss"] == quiet_fit(make_net(), (X, Y), epochs=2)["loss"]


def test_it_learns_validates_and_shows_progress(capsys):
    net = make_net(nn.Dense(2))
    options = {"learning_rate": 0.1}
    history = fit(net, [(X, Y)], None, "adam", options, epochs=15, validation=(X[:9], Y[:9]))
    assert history["loss"][-1] < history["loss"][0] / 2
    assert {f"val_{k}": v for k, v in evaluate(net, (X[:9], Y[:9])).items()} == {
        name: history[name][-1] for name in ("val_loss", "val_accuracy")
    }
    out, err = capsys.readouterr()
    last = err.split("\r")[-1]
    assert not out and last.startswith("epoch 15/15 |") and "images/s" in last
    assert f"val_accuracy {history['val_accuracy'][-1]:.3f}" in last


def test_evaluate_weighs_a_short_batch_and_predict_keeps_the_order():
    net = make_net()
    scores = net(X)
    before = weights(net)
    with autograd.record():
        found = evaluate(net, (X, Y), batch_size=40)
        for data in X, (X, Y), ArrayDataset(X), DataLoader(ArrayDataset(X, Y), 7):
            np.testing.assert_allclose(predict(net, data, 16), scores, atol=1e-5)
    assert found["loss"] == pytest.approx(gluon.loss.SoftmaxCELoss()(scores, Y).mean().item())
    assert found["accuracy"] == (scores.asnumpy().argmax(1) == Y).mean()
    assert weights(net) == before


def test_several_inputs_and_outputs():
    both = nn.Lambda(lambda a, b: (a + b, a - b))
    data = np.ones((3, 1)), np.full((3, 1), 2.0), np.zeros(3)
    assert [y.tolist() for y in predict(both, data, 2)] == [[[3]] * 3, [[-1]] * 3]
    assert evaluate(both, data, lambda out, y: out[0] * out[1]) == {"loss": -3}


@pytest.mark.parametrize(
    ("loss", "scores", "labels", "accuracy"),
    [
        (gluon.loss.SoftmaxCELoss(sparse_label=False), [[0, 1], [0, 1]], [[0.2, 0.8], [1, 0]], 0.5),
        (gluon.loss.SoftmaxCELoss(axis=1), [[[1, 1, 0], [0, 0, 1]]], [[0, 1, 1]], 2 / 3),
        (gluon.loss.SigmoidBCELoss(), [[0.2], [-1]], [1, 1], 0.5),
        (gluon.loss.SigmoidBCELoss(from_sigmoid=True), [[0.2], [0.9]], [1, 1], 0.5),
        (lambda out, y: out.sum(1), [[0, 1], [1, 0]], [1, 1], 0.5),
        (gluon.loss.L2Loss(), [[0], [1]], [0, 1], None),
        (None, [[math.nan, math.nan], [1, 0]], [0, 0], 0.5),
        (gluon.loss.SigmoidBCELoss(), [[math.nan], [-1]], [0, 0], 0.5),
    ],
)
def test_accuracy_is_given_for_classifiers_only(loss, scores, labels, accuracy):
    found = evaluate(nn.Identity(), (nd.array(scores), labels), loss)
    assert found.get("accuracy") == accuracy


@pytest.mark.parametrize("last_batch", ["keep", "rollover"])
def test_resuming_equals_not_stopping(tmp_path, path, last_batch):
    def run(seed, **options):
        net, schedule = make_net(seed=seed), tinynet.lr_scheduler.CosineScheduler(24, 0.05)
        loader = DataLoader(ArrayDataset(X, Y), 8, shuffle=True, last_batch=last_batch)
        settings = {"lr_scheduler": schedule}
        history = quiet_fit(net, loader, None, "adam", settings, validation=(X, Y), **options)
        return history, weights(net)

    unbroken, file = run(1, epochs=4), tmp_path / "run.checkpoint"
    assert run(1, epochs=2, checkpoint=file) != unbroken
    assert run(2, epochs=4, checkpoint=file) == unbroken
    assert run(3, epochs=4, checkpoint=file) == unbroken  # with nothing left to do
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("failing", ["net.params", "trainer.states", "run"])
def test_a_failure_at_any_write_leaves_the_last_checkpoint(tmp_path, monkeypatch, failing):
    file, replace = tmp_path / "run", os.replace
    quiet_fit(make_net(), (X, Y), checkpoint=file)

    def sometimes(source, target):
        if str(target).endswith(failing):
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", sometimes)
        quiet_fit(make_net(), (X, Y), epochs=2, checkpoint=file)
    resumed = quiet_fit(make_net(), (X, Y), epochs=2, checkpoint=file)
    assert resumed == quiet_fit(make_net(), (X, Y), epochs=2)


def test_validation_may_begin_on_resuming(tmp_path, capsys):
    quiet_fit(make_net(), (X, Y), checkpoint=tmp_path / "run")
    history = fit(make_net(), (X, Y), epochs=2, checkpoint=tmp_path / "run", validation=(X, Y))
    assert [math.isnan(x) for x in history["val_loss"]] == [True, False]
    assert "after epoch 1" in capsys.readouterr().err


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    file = tmp_path / "run"
    quiet_fit(make_net(nn.Dense(2)), (X, Y), None, "sgd", checkpoint=file)
    content, net = file.read_bytes(), make_net(nn.Dense(3, in_units=36))
    trainer, before = gluon.Trainer(net.collect_params(), "sgd"), weights(net)
    with pytest.raises(ValueError, match=r"resume from .*run: its net.params does not match"):
        fit(net, (X, Y), None, trainer, checkpoint=file)
    with pytest.raises(ValueError, match=r"its trainer\.states .* for SGD"):
        fit(net, (X, Y), checkpoint=file)
    assert (weights(net), trainer.optimizer.num_update, file.read_bytes()) == (before, 0, content)
    file.write_bytes(content[:-9])
    with pytest.raises(ValueError, match="cut short"):
        fit(net, (X, Y), checkpoint=file)
    trainer.save_states(file)
    with pytest.raises(ValueError, match="not a checkpoint that fit wrote"):
        fit(net, (X, Y), checkpoint=file)
    with pytest.raises(FileNotFoundError, match="no folder"):
        fit(net, (X, Y), checkpoint=tmp_path / "missing" / "run")
    assert weights(net) == before


class Logarithm(nn.Block):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(2)

    def forward(self, x):
        return self.dense(x.log())


@pytest.mark.parametrize(
    ("middle", "loss", "message"),
    [
        (lambda: nn.Lambda("sqrt"), None, "nan at step 1: the first layer to produce NaN is 1 Lam"),
        (Logarithm, None, "NaN first appeared in the code that feeds layer 1.dense Dense"),
        (lambda: nn.Lambda(lambda x: 1 / (0 * x)), lambda out, y: out.abs(), "an infinity is 1"),
        (nn.Identity, lambda out, y: out.log(), "the loss function produced it"),
    ],
)
def test_a_nan_names_its_source(middle, loss, message):
    net = make_net(nn.Dense(2), middle(), nn.Flatten())
    net.hybridize()
    with pytest.raises(FloatingPointError, match=message):
        quiet_fit(net, (X, Y), loss)


@pytest.mark.parametrize("good", [0, 2])
def test_a_nan_batch_leaves_the_net_as_it_was(good, path):
    spoilt = X[:8].copy()
    spoilt[3, 0, 2, 2] = np.nan
    batches, net = [(X[:8], Y[:8])] * good, make_net()
    with pytest.raises(FloatingPointError, match=f"step {good + 1}: the batch's inputs already"):
        quiet_fit(net, [*batches, (spoilt, Y[:8])])
    twin = make_net()
    quiet_fit(twin, batches) if good else twin(X)
    assert weights(net)[2:6] == weights(twin)[2:6]  # BatchNorm's, the running statistics included
    assert evaluate(net, (X, Y))["loss"] < 5


@pytest.mark.parametrize(("size", "start"), [(8, "loss is nan at step 2"), (64, "step 1 spoilt")])
def test_an_update_that_overflows_is_named_and_never_saved(tmp_path, size, start):
    net, options = make_net(nn.Dense(2)), {"learning_rate": 1e38}
    with pytest.raises(FloatingPointError, match=f"{start}.* 0 Dense .*Lower the learning rate"):
        data = X * 1e4, Y
        quiet_fit(net, data, None, "sgd", options, batch_size=size, checkpoint=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: fit(net, X, Y), r"one pair, \(x, y\)"),
        (lambda net: fit(net, X), "needs labels"),
        (lambda net: fit(net, ArrayDataset(X)), "must be a pair"),
        (lambda net: fit(net, (X, Y[:5])), "one length"),
        (lambda net: fit(net, (X[:0], Y[:0])), "no examples"),
        (lambda net: predict(net, X[:0]), "no examples"),
        (lambda net: fit(net, iter([(X, Y)]), epochs=2), "generator"),
        (lambda net: fit(net, (X, Y), gluon.loss.L2Loss), r"like gluon.loss.L2Loss\(\)"),
        (lambda net: fit(net, (X, Y), lambda out, y: out.mean()), "each of the 41 examples"),
        (lambda net: fit(net, (X, Y), epochs=1.5), "epochs must be"),
        (lambda net: fit(net, (X, Y), None, "sgd", {"lr": 1}), "learning_rate"),
        (
            lambda net: fit(
                net, (X, Y), None, gluon.Trainer(net.collect_params(), "sgd"), {"wd": 1}
            ),
            "not with a Trainer",
        ),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(make_net())


def on_each_rank(folder):
    """What the test below runs under mpiexec."""
    rank = tinynet.distributed.rank()
    plain = make_net(nn.Conv2D(2, 3), nn.Dense(2))
    history = fit(plain, (X, Y), epochs=2, batch_size=8, validation=(X, Y))  # ends on a batch of 1
    np.save(folder / f"{rank}.npy", [*history["loss"], *history["val_accuracy"]])
    unbroken = quiet_fit(whole := make_net(), (X, Y), epochs=3)
    quiet_fit(make_net(), (X, Y), checkpoint=folder / "run")
    resumed = quiet_fit(parts := make_net(seed=7), (X, Y), epochs=3, checkpoint=folder / "run")
    assert resumed == unbroken and weights(parts) == weights(whole)
    with pytest.raises(FloatingPointError, match=["on another rank", "inputs already"][rank]):
        quiet_fit(plain, [(X * [1, np.nan][rank], Y)])


def test_two_ranks_train_as_one(tmp_path):
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not mpiexec:
        pytest.skip("there is no mpiexec")
    command = [mpiexec, "-n", "2", sys.executable, __file__, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("val_loss") == 2
    history = quiet_fit(make_net(nn.Conv2D(2, 3), nn.Dense(2)), (X, Y), epochs=2, validation=(X, Y))
    for rank in 0, 1:
        found = np.load(tmp_path / f"{rank}.npy")
        np.testing.assert_allclose(found, history["loss"] + history["val_accuracy"], rtol=1e-5)


if __name__ == "__main__":
    on_each_rank(Path(sys.argv[1]))


def test_an_optimizer_starts_its_schedule_afresh_in_each_run():
    optimizer = tinynet.optimizer.SGD(lr_scheduler=tinynet.lr_scheduler.CosineScheduler(6, 0.1))
    first, second = (quiet_fit(make_net(), (X, Y), None, optimizer, epochs=2) for _ in range(2))
    assert first == second


def test_nested_lists_train_as_arrays_do():
    assert quiet_fit(make_net(), (X.tolist(), Y.tolist())) == quiet_fit(make_net(), (X, Y))


@pytest.mark.parametrize(
    ("activation", "pool", "message"),
    [("tanh", nn.MaxPool2D, "Conv2D relu .* Conv2D tanh"), ("relu", nn.AvgPool2D, "has AvgPool2D")],
)
def test_a_checkpoint_of_other_layers_with_like_weights_is_refused(
    tmp_path, activation, pool, message
):
    def run(activation, pool):
        net = make_net(nn.Conv2D(2, 3, activation=activation), pool(), nn.Dense(2))
        quiet_fit(net, (X, Y), checkpoint=tmp_path / "run")

    run("relu", nn.MaxPool2D)
    with pytest.raises(ValueError, match=message):
        run(activation, pool)


def test_the_kept_checkpoint_still_resumes(tmp_path):
    """It holds `make_net()` after one epoch. Never write it again: add a new one beside it."""
    file = shutil.copy(Path(__file__).parents[1] / "saved/fit.checkpoint", tmp_path)
    history = quiet_fit(make_net(seed=2), (X, Y), epochs=2, checkpoint=file)
    np.testing.assert_allclose(history["loss"], [0.85542, 0.94387], rtol=1e-3)
