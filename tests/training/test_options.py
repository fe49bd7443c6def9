"""fit's metrics, early stopping, average, clipping and schedule, and resuming with them all."""

import math
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import tinynet
from tinynet import evaluate, gluon, metric, nd, nn
from tinynet.training import EarlyStopping

SOURCE = np.random.default_rng(0)
X = SOURCE.normal(size=(41, 1, 6, 6)).astype("float32")
Y = (X.mean((1, 2, 3)) > 0).astype("int32")
SAVED = Path(__file__).parents[1] / "saved"
EVERYTHING = {
    "epochs": 5,
    "validation": 0.2,
    "metrics": ["f1", "top2"],
    "schedule": "cosine",
    "clip_norm": 0.5,
    "ema": 0.9,
    "early_stopping": 2,
    "optimizer_params": {"learning_rate": 0.05},
}


def make_net(*layers, seed=1):
    tinynet.random.seed(seed)
    net = nn.Sequential()
    net.add(*layers or (nn.Conv2D(2, 3), nn.BatchNorm(), nn.Dropout(0.2), nn.Dense(2)))
    net.initialize("xavier")
    return net


def weights(net):
    return np.concatenate([p.data().asnumpy().ravel() for p in net.collect_params().values()])


def fit(net, data=(X, Y), *args, **options):
    history = tinynet.fit(net, data, *args, **{"progress": False, "batch_size": 8, **options})
    history.pop("images_per_second", None)
    return history


def wide_error(label, pred):
    return np.abs(pred.argmax(1) - label)


def test_metrics_are_those_of_all_the_predictions():
    net, wanted = make_net(), ["precision", "recall", metric.F1(), "iou", "top1", wide_error]
    history = fit(net, validation=(X, Y), metrics=wanted)
    whole = metric.create(wanted)
    whole.update(Y, tinynet.predict(net, X))
    for name, value in whole.get_name_value():
        assert history[f"val_{name}"] == [pytest.approx(value)]
    assert history["top1"] == history["accuracy"] == [pytest.approx(1 - history["wide_error"][0])]


def test_metrics_read_labels_as_the_loss_does():
    scores = nd.array([[[[2, 2], [0, 0]], [[0, 0], [2, 2]]]])  # class 0 above, class 1 below
    labels, lone = np.array([[[0, 1], [1, 255]]]), scores[:, 1:] - 1
    softmax = gluon.loss.SoftmaxCELoss(axis=1, ignore_index=255)
    dice = gluon.loss.DiceLoss(ignore_index=255)
    for output, loss, axis in (
        (scores, softmax, None),
        (scores, dice, None),
        (lone, dice, None),
        (scores, lambda out, y: softmax(out, y) + dice(out, y), 1),
        (scores.transpose(0, 2, 3, 1), lambda out, y: out.sum((1, 2, 3)), -1),
    ):
        found = evaluate(nn.Identity(), (output, labels), loss, metrics=metric.IoU(axis=axis))
        assert (found["accuracy"], found["iou"]) == (2 / 3, 1 / 2)


def test_pixels_under_a_loss_of_ones_own_give_the_true_accuracy_or_an_error():
    def accuracy(*shape):
        scores = SOURCE.normal(size=shape)
        data = scores, scores.argmax(1)
        return evaluate(nn.Identity(), data, lambda out, y: out.sum((1, 2, 3)))["accuracy"]

    assert accuracy(2, 3, 4, 4) == accuracy(2, 3, 3, 5) == 1
    with pytest.raises(ValueError, match=r"Accuracy\(axis=1\)"):
        accuracy(2, 3, 3, 3)


class Scripted(metric.EvalMetric):
    """Gives each epoch the next of these figures."""

    def __init__(self, figures):
        super().__init__("score")
        self.figures = iter(figures)

    def update(self, labels, preds):
        pass

    def get(self):
        return self.name, next(self.figures)


@pytest.mark.parametrize(
    ("figures", "options", "best", "run"),
    [
        ([3, 1, 2], {}, 2, 3),
        ([2, math.nan, 3], {}, 1, 3),
        ([math.nan, 5, 6], {}, 2, 3),
        ([2, 2, 2, 1], {}, 1, 3),
        ([3, 4, 2, 4, 4, 0], {}, 3, 5),
        ([3, 4, 2, 4, 9], {"higher_is_better": True}, 2, 4),
        ([3, 2.9, 2.8, 0], {"min_delta": 0.5}, 3, 3),
    ],
)
def test_early_stopping_ends_on_the_best_weights(figures, options, best, run, tmp_path):
    rule, seen = EarlyStopping(2, "score", **{"higher_is_better": False, **options}), []
    script = Scripted(figures)

    def until(stop):
        net = make_net()

        def note(epoch, _):
            seen.append(weights(net))
            return epoch == stop

        given = {"metrics": script, "early_stopping": rule, "checkpoint": tmp_path / "run"}
        return net, fit(net, epochs=len(figures), on_epoch=note, **given)

    until(2)
    net, history = until(None)  # which resumes
    assert len(history["loss"]) == len(seen) == run
    assert weights(net).tolist() == seen[best - 1].tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_average_covers_statistics_and_forgets_the_start(path, dtype):
    net, steps = make_net(), []
    net.cast(dtype)
    options = {"ema": 0.3, "epochs": 8, "batch_size": 41, "validation": (X, Y)}
    history = fit(net, on_epoch=lambda *_: steps.append(weights(net)), **options)
    mean = steps[0]
    for count, values in enumerate(steps[1:], 1):
        decay = min(0.3, count / (count + 9))
        mean = decay * mean + (1 - decay) * values
    np.testing.assert_allclose(weights(net), mean, atol=1e-6)
    assert evaluate(net, (X, Y), batch_size=41)["loss"] == history["val_loss"][-1]


def test_averaging_and_validating_leave_the_training_alone():
    options = {"epochs": 3, "validation": (X, Y)}
    assert fit(make_net(), ema=0.9, **options)["loss"] == fit(make_net(), epochs=3)["loss"]


def test_clipping_bounds_the_norm_of_the_mean_gradient():
    def moved(bound):
        net = make_net(nn.Dense(2, in_units=36))
        before = weights(net)
        fit(net, (X, Y), None, "sgd", {"learning_rate": 1}, batch_size=41, clip_norm=bound)
        return weights(net) - before

    free = moved(None)
    np.testing.assert_allclose(moved(0.1), 0.1 * free / np.linalg.norm(free), atol=1e-6)
    assert moved(1.01 * np.linalg.norm(free)).tolist() == free.tolist()


@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1e25), ("float16", 500)])
def test_clipping_holds_where_the_squares_overflow(dtype, scale):
    net = nn.Dense(1, use_bias=False, in_units=4, dtype=dtype)
    net.initialize("zeros")
    data = np.full((1, 4), scale, dtype), np.zeros(1)
    fit(net, data, lambda out, y: out, "sgd", {"learning_rate": 1}, clip_norm=1)
    np.testing.assert_allclose(weights(net), [-0.5] * 4, rtol=1e-3)


def test_the_cosine_spans_all_the_steps():
    by_hand = {"lr_scheduler": tinynet.lr_scheduler.CosineScheduler(3 * 6, 0.05)}
    named = {"optimizer_params": {"learning_rate": 0.05}, "schedule": "cosine"}
    assert fit(make_net(), epochs=3, **named) == fit(make_net(), optimizer_params=by_hand, epochs=3)


def test_gradients_that_add_up_train_as_those_that_are_written():
    net = make_net()
    net.collect_params().setattr("grad_req", "add")
    assert fit(net, epochs=2) == fit(make_net(), epochs=2)
    assert net[0].weight.grad_req == "add"


def unbroken_and_resumed(file):
    def killed(epoch, figures):
        if epoch == 2:
            raise KeyboardInterrupt

    whole, parts = make_net(), make_net(seed=2)
    with pytest.raises(KeyboardInterrupt):
        fit(make_net(), checkpoint=file, on_epoch=killed, **EVERYTHING)
    resumed = fit(parts, checkpoint=file, **EVERYTHING)
    tinynet.random.seed(1)
    return (fit(whole, **EVERYTHING), weights(whole).tolist()), (resumed, weights(parts).tolist())


def test_all_of_it_resumes_bit_for_bit(tmp_path, path):
    unbroken, resumed = unbroken_and_resumed(tmp_path / "run")
    assert unbroken == resumed and len(unbroken[0]["loss"]) > 2
    fit(net := make_net(), checkpoint=tmp_path / "run", **EVERYTHING)  # nothing is left to do
    assert weights(net).tolist() == unbroken[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"validation": 0.3}, "held out other examples"),
        ({"ema": None}, "Pass ema again"),
        ({"early_stopping": None}, "by val_loss"),
        ({"early_stopping": EarlyStopping(2, "val_f1")}, "by val_loss"),
    ],
)
def test_a_run_does_not_resume_as_another(change, message):
    with pytest.raises(ValueError, match=message):
        fit(
            make_net(), checkpoint=SAVED / "fit-2.checkpoint", **EVERYTHING | change | {"epochs": 0}
        )


def test_the_kept_checkpoint_of_version_2_still_resumes(tmp_path):
    """It holds `make_net()` after two epochs of EVERYTHING. Never write it again."""
    net, file = make_net(seed=2), shutil.copy(SAVED / "fit-2.checkpoint", tmp_path)
    history = fit(net, checkpoint=file, **EVERYTHING)
    np.testing.assert_allclose(
        history["val_loss"], [0.76884, 0.5798, 0.47508, 0.46357, 0.46407], rtol=1e-3
    )
    assert evaluate(net, tinynet.training.split((X, Y), 0.2)[1])["loss"] == min(history["val_loss"])


class Pair(nn.Block):
    def __init__(self, order):
        super().__init__()
        for name in order:
            setattr(self, name, nn.Dense(2, in_units=36))
        self.initialize("zeros")

    def forward(self, x):
        return self.a(x) + 5 * self.b(x)


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_resumes_after_two_layers_change_places(tmp_path, version):
    """The kept file holds `Pair("ab")` after one epoch."""
    file = tmp_path / "run"
    tinynet.random.seed(0)
    unbroken = fit(Pair("ab"), epochs=2, checkpoint=file, on_epoch=lambda *_: version == 2)
    if version == 1:
        shutil.copy(SAVED / "pair.checkpoint", file)
    else:
        tinynet.random.seed(0)
        unbroken = fit(Pair("ab"), epochs=2)
    resumed = fit(Pair("ba"), epochs=2, checkpoint=file)
    np.testing.assert_allclose(resumed["loss"], unbroken["loss"], rtol=1e-6)


def test_version_1_resumes_at_its_own_rate(tmp_path):
    """The kept file holds `Pair("ab")` after one epoch, at a rate of 0.5 that halves each step."""
    file = shutil.copy(SAVED / "scheduled.checkpoint", tmp_path)
    net, schedule = Pair("ab"), tinynet.lr_scheduler.FactorScheduler(1, 0.5)
    options = {"lr_scheduler": schedule, "learning_rate": 9}
    trainer = gluon.Trainer(net.collect_params(), "sgd", options)
    fit(net, optimizer=trainer, epochs=0, checkpoint=file)
    assert trainer.learning_rate == 0.5**6


@pytest.mark.parametrize(
    ("last", "loss", "message"),
    [
        (lambda: [nn.Dense(2), nn.Lambda("softmax")], None, "ends in softmax"),
        (lambda: [nn.Dense(2, "sigmoid")], None, "ends in sigmoid"),
        (lambda: [nn.Dense(1, "sigmoid"), nn.Flatten()], gluon.loss.SigmoidBCELoss(), "from_sigm"),
        (lambda: [nn.Dense(1, "sigmoid")], gluon.loss.SigmoidBCELoss(from_sigmoid=True), None),
        (lambda: [nn.Dense(1, "sigmoid")], gluon.loss.L2Loss(), None),
        (lambda: [nn.Dense(2), nn.Lambda(lambda x: x / 99 + 0.5)], None, None),
    ],
)
def test_a_squashed_output_under_a_loss_for_scores_is_pointed_out(last, loss, message, path):
    with warnings.catch_warnings(record=True, action="always") as found:
        fit(make_net(nn.Conv2D(2, 3), *last()), (X, Y), loss, epochs=2)
    assert [(message in str(w.message), w.filename) for w in found] == [(True, __file__)] * bool(
        message
    )


def test_without_standard_error_it_is_silent(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(sys, "stderr", None)
    for epochs in 1, 2:
        options = EVERYTHING | {"epochs": epochs, "progress": True}
        assert len(fit(make_net(), checkpoint=tmp_path / "run", **options)["loss"]) == epochs
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"early_stopping": 3}, "needs validation, as in validation=0.2"),
        ({"early_stopping": True, "validation": 0.2}, "number of epochs to wait"),
        ({"early_stopping": 0, "validation": 0.2}, "patience must be"),
        ({"early_stopping": EarlyStopping(1, "f1")}, "Name any other measure in metrics"),
        ({"early_stopping": EarlyStopping(1, "wide_error"), "metrics": wide_error}, "which way"),
        ({"ema": True}, "such as 0.999"),
        ({"clip_norm": 0}, "above 0"),
        ({"schedule": "step"}, "must be 'cosine'"),
        ({"schedule": "cosine", "optimizer": "adadelta"}, "no learning rate"),
        ({"schedule": "cosine", "data": iter([])}, "data with a length"),
        ({"schedule": "cosine", "optimizer_params": {"lr_scheduler": abs}}, "Drop one"),
        ({"optimizer_params": {"lr_scheduler": "cosine"}}, "schedule='cosine'"),
        ({"on_epoch": lambda epoch: None}, r"\(epoch, figures\)"),
        ({"metrics": [lambda a, b: 0, lambda a, b: 1]}, "two measures are called 'custom'"),
        ({"metrics": lambda label, pred: label == pred}, r"the net's outputs \(8, 2\)"),
        ({"metrics": "loss"}, "always measured"),
        ({"validation_split": 0.2}, "Use validation="),
        ({"callbacks": []}, "Use on_epoch="),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(make_net(), **options)


def test_a_run_that_could_change_nothing_is_refused():
    with pytest.raises(ValueError, match="make a new Trainer"):
        fit(make_net(), optimizer=gluon.Trainer(make_net().collect_params(), "sgd"))
    net = make_net()
    net.freeze_parameters()
    with pytest.raises(ValueError, match="every parameter is frozen"):
        fit(net)


def plain_run():
    """With no BatchNorm or Dropout, the number of ranks does not matter."""
    net, options = make_net(nn.Conv2D(2, 3), nn.Dense(2)), {"metrics": ["f1", "mcc", wide_error]}
    history = fit(net, **EVERYTHING | options | {"optimizer": "sgd"})
    return np.concatenate([weights(net), *history.values()])


def on_each_rank(folder):
    """What the test below runs under mpiexec."""
    np.save(folder / f"{tinynet.distributed.rank()}.npy", plain_run())
    unbroken, resumed = unbroken_and_resumed(folder / "run")
    assert unbroken == resumed
    stopped = fit(make_net(), epochs=3, on_epoch=lambda *_: tinynet.distributed.rank() == 1)
    assert len(stopped["loss"]) == 1


def test_three_ranks_do_all_of_it_as_one(tmp_path):
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not mpiexec:
        pytest.skip("there is no mpiexec")
    command = [mpiexec, "-n", "3", sys.executable, __file__, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    for rank in range(3):
        np.testing.assert_allclose(np.load(tmp_path / f"{rank}.npy"), plain_run(), atol=1e-5)


if __name__ == "__main__":
    on_each_rank(Path(sys.argv[1]))
