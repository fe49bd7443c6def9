"""Each pass makes the change that it is named for, and keeps the results."""

import pytest
from support import noise, ready, run, same

from tinynet import Tensor, nd, nn
from tinynet.plans import batch, rewrite
from tinynet.plans.tracing import replay


def ops_after(passes, function, x):
    graph = batch.trace_prediction(function, [x]).graph
    for change in passes:
        graph = change(graph)
    tensors = {value: Tensor(array) for value, array in graph.constants.items()}
    tensors[graph.inputs[0]] = x
    replay(graph.steps, tensors, graph.outputs)
    same(tensors[graph.outputs[0]], function(x), 1e-4)
    return " ".join(step.op.name for step in graph.steps)


@pytest.mark.parametrize(
    ("function", "want"),
    [
        (lambda x: nd.Pooling(x.tanh(), 2), "max_pool tanh"),
        (lambda x: nd.Pooling(x.sin(), 2), "sin max_pool"),
        (lambda x: nd.Pooling(x.relu(), 2, "avg"), "relu avg_pool"),
        (lambda x: nd.Pooling(y := x.relu(), 1) + y, "relu max_pool add"),
    ],
)
def test_pool_before_activation(function, want):
    assert ops_after([rewrite.pool_before_activation], function, noise(2, 2, 4, 4)) == want


def test_fold_constants():
    table = noise(3)
    assert ops_after([rewrite.fold_constants], lambda x: x * (table.exp() + 1), table) == "multiply"


FOLDS = rewrite.fold_constants, rewrite.fold_into_weights


@pytest.mark.parametrize(
    ("layer", "shape", "want"),
    [
        (nn.Conv2D(4, 3, padding=1), (2, 2, 4, 4), "conv"),
        (nn.Conv1D(4, 3, groups=2, use_bias=False), (2, 2, 6), "conv"),
        (nn.Conv2DTranspose(6, 2, 2, groups=2), (2, 4, 3, 3), "conv_dx add"),
        (nn.Dense(4), (5, 4), "matmul"),
        (nn.Dense(4, "relu"), (5, 4), "matmul relu subtract multiply add"),
    ],
)
def test_batch_norm_folds_into_the_layer_before(layer, shape, want):
    net = ready(nn.Sequential(layer, nn.BatchNorm(gamma_initializer="normal")))
    run(net, 3 * noise(*shape) + 1)
    assert ops_after(FOLDS, net, noise(*shape)) == want


def test_only_what_is_per_channel_and_read_once_folds():
    w, row, column = noise(3, 3), noise(3), noise(3, 1)
    for function, want in (
        (lambda x: (x @ w - row) / 2, "matmul"),
        (lambda x: (x @ w) * column, "matmul multiply"),
        (lambda x: row - x @ w, "matmul subtract"),
        (lambda x: (y := x @ w) * row + y, "matmul multiply add"),
        (lambda x: (x @ w) / 0, "matmul divide"),
    ):
        assert ops_after(FOLDS, function, noise(3, 3)) == want
