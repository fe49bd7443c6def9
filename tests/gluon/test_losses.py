"""Class weights, ignored labels, and the losses for masks, embeddings and counts, by hand."""

import math

import numpy as np
import pytest
from support import all_same, run, same

from tinynet import nd
from tinynet.gluon import loss as losses

SCORES = nd.array([[0, 0], [0, math.log(3)], [5, -5]])


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize(("dtype", "ignored"), [("float32", 255), ("uint8", 255), ("int64", -100)])
@pytest.mark.parametrize(("smoothing", "want"), [(0, [0.6931, 0.863]), (0.2, [0.8318, 0.9154])])
def test_weighted_and_ignored_labels(path, from_logits, dtype, ignored, smoothing, want):
    how = {"label_smoothing": smoothing, "class_weights": [1, 3], "ignore_index": ignored}
    loss = losses.SoftmaxCELoss(from_logits=from_logits, **how)
    labels = nd.array([0, 1, ignored], dtype=dtype)
    y, dx = run(lambda x: loss(x.log_softmax() if from_logits else x, labels), SCORES)
    same(y, [*want, 0], 1e-4)
    same(dx[2], [0, 0], 0)


def test_an_example_divides_by_all_its_cells():
    loss = losses.SoftmaxCELoss(class_weights=[1, 3], ignore_index=255)
    scores = nd.stack(SCORES, SCORES)
    same(loss(scores, nd.array([[0, 1, 255], [255] * 3])), [(0.6931 + 0.863) / 3, 0], 1e-4)


def test_other_labels_out_of_range_are_still_refused(path):
    for loss in losses.SoftmaxCELoss(1, ignore_index=255), losses.DiceLoss(ignore_index=255):
        with pytest.raises(IndexError, match="from 0 to 1, got 254"):
            loss(nd.zeros((1, 2, 2)), nd.array([[255, 254]])).asnumpy()


@pytest.mark.parametrize("smooth", [0, 1])
def test_dice_costs_nothing_for_ignored_cells_and_empty_masks(path, smooth):
    loss = losses.DiceLoss(from_probabilities=True, smooth=smooth, ignore_index=255)
    labels = nd.array([[1, 255], [0, 0], [255, 255]])
    y, dx = run(lambda p: loss(p, labels), [[[1, 1]], [[0, 0]], [[1, 1]]])
    same(y, [0, 0, 0])
    assert np.isfinite(dx.asnumpy()).all() and dx[0, 0, 1].item() == 0


def test_dice_of_overlapping_masks_averages_them():
    loss = losses.DiceLoss(sparse_label=False, smooth=0)
    same(loss(nd.zeros((1, 2, 2)), nd.array([[[1, 1], [1, 0]]])), [(1 / 3 + 1 / 2) / 2])


def test_a_zero_vector_has_a_finite_cosine_loss():
    y, da = run(lambda a: losses.CosineEmbeddingLoss()(a, [[0, 0]], [1]), [[3, 4]])
    all_same([y, da], [[1], [[0, 0]]])


def test_poisson_of_rates():
    rates, counts = nd.array([[2], [0]]), nd.array([3, 0])
    want = 2 - 3 * math.log(2)
    same(losses.PoissonNLLLoss(from_logits=False, per_example=True)(rates, counts), [want, 0])
    same(losses.PoissonNLLLoss(from_logits=False)(rates, counts), [want / 2])


def test_float16_is_worked_in_float32():
    pred = nd.array([[300]], dtype="float16")
    same(losses.L2Loss()(pred, nd.zeros(1)), [45000])
    same(losses.SoftmaxCELoss()(nd.array([[60000, -60000]], dtype="float16"), [1]), [120000])
    everywhere = nd.ones((1, 1, 300, 300), dtype="float16")
    same(losses.DiceLoss(from_probabilities=True)(everywhere, everywhere), [0])


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: losses.SoftmaxCELoss(weight=[1, 2]), "class_weights="),
        (lambda: losses.SoftmaxCELoss([1, 2]), "first argument is the classes' axis"),
        (lambda: losses.SoftmaxCELoss(class_weights={0: 1}), "a finite weight"),
        (lambda: losses.SoftmaxCELoss(class_weights=[1, -1]), "a finite weight"),
        (lambda: losses.SoftmaxCELoss(class_weights=[1] * 3)(SCORES, [0] * 3), "have 2 classes"),
        (lambda: losses.SoftmaxCELoss(ignore_index=[1, 2]), "one label"),
        (lambda: losses.SoftmaxCELoss(sparse_label=False, ignore_index=0), "class numbers"),
        (lambda: losses.DiceLoss()(nd.ones((2, 8, 8)), nd.ones((2, 8, 8))), "expand_dims"),
        (lambda: losses.DiceLoss()(nd.ones((2, 3, 4, 4)), nd.ones((2, 3, 4, 4))), "one-hot"),
        (lambda: losses.DiceLoss(from_probabilities=True)([[[5]]], [[1]]), "probabilities"),
        (lambda: losses.TripletLoss()(SCORES, SCORES, SCORES[:1]), "negatives of shape"),
        (lambda: losses.CosineEmbeddingLoss()(SCORES, SCORES, [1, 0, 1]), "-1 and 1"),
        (lambda: losses.PoissonNLLLoss()([1.0], [-1]), "counts of at least 0"),
    ],
)
def test_mistakes_get_advice(mistake, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        mistake()
