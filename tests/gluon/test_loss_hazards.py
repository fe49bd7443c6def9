"""Faults that other frameworks are known for in losses, labels and normalisation."""

import math

import numpy as np
import pytest
from support import all_same, ready, run, same

from tinynet import nd, nn
from tinynet.gluon import loss as losses

INF, NAN = math.inf, math.nan
both_paths = pytest.mark.usefixtures("path")
cross_entropy = losses.SoftmaxCrossEntropyLoss()


@both_paths
@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize(
    "logits, want, want_grad",
    [
        ([[1000, 0]], [1000], [[1, -1]]),
        ([[-INF, 0, 0]], [math.log(2)], [[0, -0.5, 0.5]]),
        ([[1e30, 1e30], [-1e30, -1e30]], [math.log(2)] * 2, [[0.5, -0.5]] * 2),
    ],
)
def test_softmax_cross_entropy(sparse, logits, want, want_grad):
    labels, loss = nd.ones(len(logits)), losses.SoftmaxCrossEntropyLoss(sparse_label=sparse)
    labels = labels if sparse else labels.one_hot(len(logits[0]))
    all_same(run(lambda x: loss(x, labels), logits), [want, want_grad])


@both_paths
def test_sigmoid_cross_entropy():
    logits, labels = [100, 0, 0, -100, INF, -INF], nd.array([0, 0, 1, 1, 1, 0])
    want = [100, math.log(2), math.log(2), 100, 0, 0], [1, 0.5, -0.5, -1, 0, 0]
    all_same(run(lambda x: losses.SigmoidBCELoss()(x, labels), logits), want)
    all_same(run(lambda x: losses.LogisticLoss()(x, 2 * labels - 1), logits), want)


@both_paths
@pytest.mark.parametrize("shape", [(3, 1), (1, 1, 1, 3), (3, 1, 1, 1)])
@pytest.mark.parametrize("offset", [1e4, -1e6])
def test_variance_far_from_zero(shape, offset):
    x = (nd.arange(3) + offset).reshape(shape)
    for layer in nn.BatchNorm(), nn.LayerNorm(shape.index(3)):
        same(run(ready(layer), x)[0].reshape(-1), [-1.2247, 0, 1.2247], 1e-3)


@both_paths
@pytest.mark.parametrize("shape", [(1, 2), (1, 2, 1, 1)])
def test_one_value_per_channel(shape):
    layer = ready(nn.BatchNorm(beta_initializer="ones"))
    all_same(run(layer, nd.full(shape, 5)), [np.ones(shape), np.zeros(shape)])
    all_same([layer.running_mean.data(), layer.running_var.data()], [[0.5, 0.5], [0.9, 0.9]])


@pytest.mark.parametrize(
    "kind",
    [losses.L2Loss, losses.L1Loss, losses.HuberLoss, losses.HingeLoss, losses.SigmoidBCELoss],
)
def test_labels_are_reshaped_and_never_broadcast(kind):
    column, row = nd.array([[1], [2]]), nd.array([1, 4])
    same(losses.L2Loss()(column, row), [0, 2])
    same(losses.L2Loss()(row, column), [0, 2])
    same(kind()(column, row / 4), kind()(column.reshape(-1), row / 4))
    for pred, label in [((2, 1), (1,)), ((2, 2), (2,)), ((2, 3), (3, 2))]:
        with pytest.raises(ValueError, match="expected labels of shape"):
            kind()(nd.ones(pred), nd.ones(label))


@both_paths
@pytest.mark.parametrize("label", [3, -1, 1.5, NAN, INF, 2**32])
def test_bad_class_labels(label):
    scores, labels = nd.zeros((2, 3)), nd.array([0, label])
    for use in (
        lambda: cross_entropy(scores, labels),
        lambda: run(lambda x: cross_entropy(x, labels), scores),
        lambda: losses.SoftmaxCrossEntropyLoss(from_logits=True)(scores, labels),
        lambda: scores.pick(labels),
        lambda: scores.take(labels, axis=1),
        lambda: labels.one_hot(3),
        lambda: ready(nn.Embedding(3, 2))(labels),
    ):
        with pytest.raises(IndexError, match="from 0 to 2") as error:
            use()
        assert f"{label:g}" in str(error.value)


@both_paths
@pytest.mark.parametrize("dtype, label", [("int32", -1), ("uint8", 255), ("int64", 2**32 + 1)])
def test_bad_integer_labels(dtype, label):
    with pytest.raises(IndexError, match="from 0 to 2"):
        cross_entropy(nd.zeros((2, 3)), np.array([0, label], dtype))


@both_paths
@pytest.mark.parametrize(
    ("loss", "good", "bad", "message"),
    [
        (losses.SigmoidBCELoss(), [0, 0.3, 1.05], [0, 1, 2], "from 0 to 1, got 2"),
        (losses.SigmoidBCELoss(True), [0, 1, 1], [0, 255, 0], "from 0 to 1, got 255"),
        (losses.LogisticLoss(label_format="binary"), [0, 1, 1], [1, -1, 1], "from 0 to 1, got -1"),
        (losses.LogisticLoss(), [1, -1, 1], [1, 0, 1], "-1 and 1 .* got 0"),
        (losses.HingeLoss(), [1, -1, 1], [1, 1, 0], "-1 and 1 .* got 0"),
        (losses.SquaredHingeLoss(), [1, -1, 1], [0, 1, 1], "-1 and 1 .* got 0"),
    ],
)
def test_labels_in_another_coding_are_refused(loss, good, bad, message):
    pred = nd.array([0.2, 0.5, 0.7])
    assert (loss(pred, nd.array(good)) > 0).all()
    with pytest.raises(ValueError, match=message):
        loss(pred, nd.array(bad))
