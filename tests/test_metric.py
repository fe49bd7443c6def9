import math

import numpy as np
import pytest

from tinynet import metric, nd

SOURCE = np.random.default_rng(0)
SCORES, LABELS = SOURCE.normal(size=(50, 4)), SOURCE.integers(0, 4, 50)
CHANCES = np.exp(SCORES) / np.exp(SCORES).sum(1, keepdims=True)
TRUE, GUESSED = [0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 2, 2]


def figure(each, labels, preds):
    each = metric.create(each)
    each.update(np.asarray(labels), np.asarray(preds))
    return each.get()[1]


@pytest.mark.parametrize(
    ("each", "labels", "preds", "want"),
    [
        ("acc", TRUE, GUESSED, 4 / 6),
        ("precision", TRUE, GUESSED, (1 + 1 / 2 + 1 / 2) / 3),
        ("recall", TRUE, GUESSED, (2 / 3 + 1 / 2 + 1) / 3),
        ("f1", TRUE, GUESSED, (4 / 5 + 1 / 2 + 2 / 3) / 3),
        ("iou", TRUE, GUESSED, (2 / 3 + 1 / 3 + 1 / 2) / 3),
        ("iou", TRUE, np.eye(9)[GUESSED], (2 / 3 + 1 / 3 + 1 / 2) / 3),  # six classes never occur
        (metric.IoU(classes=[1, 2]), TRUE, GUESSED, (1 / 3 + 1 / 2) / 2),
        (metric.IoU(ignore_index=255), [0, 1, 255], [0, 1, 0], 1),
        ("precision", [1, 1, 0, 0, 0], [1, 0, 1, 1, 0], 1 / 3),  # of two classes, class 1's
        ("precision", [1, 0], [0, 0], 0),
        ("mcc", [1, 1, 1, 0, 0], [1, 1, 0, 0, 0], 4 / 6),
        ("top2", [0, 1, 2], [[3, 2, 1]] * 3, 2 / 3),
        ("top2", [0, 1, 2, 3], np.zeros((4, 4)), 1 / 2),  # a tie is not a win for all
        ("top2", [0], [[math.nan, 0]], 0),
        ("recall", [1, 1], [[0, math.nan], [0, 1]], 1 / 2),
        (metric.Accuracy(threshold=0), [1, 0, 0], [[2.5], [-1.5], [0.5]], 2 / 3),
        ("mae", [1, 2], [[2], [5]], 2),
        ("mse", np.uint8([1, 200]), np.uint8([2, 100]), 5000.5),
        ("rmse", [0, 0], [1, 7], 5),
        ("pearsonr", np.add([1, 2, 3], 1e9), [1, 3, 2], 0.5),
        ("ce", [1, 0], [[0.5, 0.5], [0.125, 0.875]], math.log(4)),
        (metric.Perplexity(9), [[1, 9]], [[[0.75, 0.25], [0.5, 0.5]]], 4),
        ("loss", [], [1, 2, 6], 3),
        (lambda label, pred: (pred.sum(), 4), [0, 0], [1, 2], 0.75),
    ],
)
def test_cases_worked_by_hand(each, labels, preds, want):
    assert figure(each, labels, preds) == pytest.approx(want)


@pytest.mark.parametrize(
    "name", [*sorted(metric.base.BY_NAME), lambda label, pred: pred.max(1).mean()]
)
def test_batches_do_not_matter_and_reset_forgets(name):
    each = metric.create(name)
    preds = CHANCES[:, 0] if isinstance(each, metric.MAE | metric.PearsonCorrelation) else CHANCES
    whole = figure(each, LABELS, preds)
    each.reset()
    assert math.isnan(each.get()[1])
    each.update(nd.array(LABELS[:3]), nd.array(preds[:3]))
    each.update([LABELS[3:3], LABELS[3:]], [preds[3:3], preds[3:]])
    assert each.get()[1] == pytest.approx(whole)


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_one_hot_labels_give_the_true_accuracy(smoothing):
    labels = (1 - smoothing) * np.eye(4)[LABELS] + smoothing / 4
    for preds in SCORES, np.eye(4)[SCORES.argmax(1)], np.round(1000 * SCORES):
        assert figure("acc", labels, preds) == (SCORES.argmax(1) == LABELS).mean()


@pytest.mark.parametrize("side", [3, 40])
def test_each_pixel_counts(side):
    scores = SOURCE.integers(0, 3, (2, 3, side, side)).astype(float)  # with many ties
    labels = SOURCE.integers(0, 3, (2, side, side))
    right = scores.argmax(1) == labels
    scores[0, 1, 0], right[0, 0] = math.nan, False
    assert figure("acc", labels, scores) == figure("acc", labels[:, None], scores) == right.mean()
    assert figure(metric.Accuracy(-1), labels, np.moveaxis(scores, 1, -1)) == right.mean()


def test_composites_and_subclasses():
    @metric.register
    class Ones(metric.EvalMetric):
        def __init__(self):
            super().__init__("ones")

        def update(self, labels, preds):
            self.sum_metric += sum(label.sum().item() for label in labels)
            self.num_inst += 1

    both = metric.create(["acc", "ones"])
    del metric.base.BY_NAME["ones"]
    both.add(metric.TopKAccuracy(2))
    both.update([nd.array([0, 1])], [nd.array([[1, 0], [1, 0]])])
    assert both.get() == (["accuracy", "ones", "top_k_accuracy_2"], [0.5, 1, 1])
    assert "'ones': 1" in repr(both.get_metric(1))


@pytest.mark.parametrize(
    ("each", "labels", "preds", "message"),
    [
        ("acc", SCORES, LABELS, "labels first"),
        ("acc", [0, 1], [0.2, 0.9], "give a threshold"),
        ("acc", [[1, 1], [0, 0]], [[0.2, 0.9]] * 2, "give a threshold"),
        ("acc", [0.5, 1], [0, 1], "have fractions"),
        ("acc", [0, 255], SCORES[:2], "ignore_index=255"),
        ("acc", np.zeros((2, 3, 5)), np.zeros((2, 3, 5, 3)), "along axis 1"),
        ("acc", np.zeros((2, 3)), np.zeros((3, 2)), "a prediction for each label"),
        ("top2", [0, 1], [0, 1], "a score for each class"),
        ("iou", [0, 10**12], [0, 1], "counts up to"),
        ("ce", LABELS, SCORES, "Apply softmax"),
        ("mse", LABELS, SCORES, "a prediction for each label"),
        (metric.F1(average="macro"), [0, 1], [0, 1], r"classes=\[0, 1\]"),
        (metric.F1(average="micro"), TRUE, GUESSED, "for 3 classes"),
        ("auc", [], [], "no metric 'auc'.* f1"),
        ("top0", [], [], "from 1"),
        (metric.F1, [], [], r"write F1\(\)"),
        (lambda label, pred: None, [1], [1], "must return a number"),
    ],
)
def test_mistakes_are_explained(each, labels, preds, message):
    with pytest.raises((TypeError, ValueError), match=message):
        figure(each, labels, preds)
