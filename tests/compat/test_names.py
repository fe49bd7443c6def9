"""The names that only MXNet's programs use. tests/core/recorded/operators has their values."""

import importlib
import pickle
import subprocess
import sys

import cloudpickle
import pytest
from support import noise, ready, same

import tinynet as mx
from tinynet import autograd, gluon, nd, nn
from tinynet.compat import left_out

contrib = gluon.contrib.nn


def test_what_a_published_package_does_on_import():
    program = """if True:
        import os, tinynet.as_mxnet, mxnet as mx
        from mxnet.base import data_dir, numeric_types, string_types
        from mxnet.gluon import SymbolBlock, contrib
        from mxnet.gluon.contrib.nn import PixelShuffle2D
        from mxnet.gluon.data.dataloader import _MultiWorkerIter, default_mp_batchify_fn
        from mxnet.ndarray.contrib import BilinearResize2D
        from mxnet.symbol.contrib import SyncBatchNorm
        from mxnet.util import is_np_array
        assert mx.__version__ == "1.9.1" and contrib.nn.PixelShuffle2D is PixelShuffle2D
        assert isinstance("", string_types) and isinstance(1.5, numeric_types)
        assert not is_np_array() and not mx.test_utils.list_gpus() and mx.cpu_pinned() == mx.cpu()
        os.environ["MXNET_HOME"] = "elsewhere"
        assert data_dir() == "elsewhere"
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("path", left_out.MODULES)
def test_a_left_out_module_imports_and_names_the_alternative(path):
    module = importlib.import_module(f"tinynet.{path}")
    with pytest.raises(NotImplementedError, match=f"leaves out MXNet's `{path}`"):
        module.inner.anything()


def test_left_out_classes_raise_only_when_they_are_made():
    @mx.operator.register("mine")
    class Mine(mx.operator.CustomOpProp):
        pass

    class Features(gluon.SymbolBlock):
        pass

    assert not isinstance(nd.ones(1), mx.sym.Symbol)
    for use, alternative in (Mine, "Function"), (nd.Custom, "Function"), (Features, "hybridize"):
        with pytest.raises(NotImplementedError, match=alternative):
            use()


def test_cloudpickle_sends_a_function_that_names_tinynet():
    def job(x):
        if x is None:
            return mx.io, mx.sym.contrib, mx.gluon.contrib.nn, mx.module, mx.operator
        return mx.nd.contrib.isnan(mx.ndarray.exp(x)).sum().item() + mx.np.ones(2).size

    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([1.0]))"
    sent = cloudpickle.dumps(job)
    done = subprocess.run([sys.executable, "-c", program], input=sent, capture_output=True)
    assert done.stdout.strip() == b"2.0", done.stderr


@pytest.mark.parametrize("function", [nd.sum, nd.broadcast_mul, nd.elemwise_add, nd.tan, nd.LRN])
def test_functions_pickle_by_name(function):
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("kind", [contrib.Concurrent, contrib.HybridConcurrent])
def test_concurrent_joins_its_branches(kind):
    block, x = kind(prefix=""), noise(2, 1, 3)
    block.add(contrib.Identity(), nn.Activation("relu"))
    same(block(x), nd.concat(x, x.relu(), dim=2))


def test_sync_batch_norm_is_batch_norm():
    x = noise(4, 3, 2, 2)
    layers = (
        ready(contrib.SyncBatchNorm(3, 1, 0.5, 0.1)),
        ready(nn.BatchNorm(momentum=0.5, epsilon=0.1)),
    )
    with autograd.train_mode():
        same(*[layer(x) for layer in layers])
    same(*[layer.running_var.data() for layer in layers])


def test_editing_kwargs_changes_batch_norm():
    layer, x = ready(nn.BatchNorm(epsilon=3)), noise(4, 2)
    layer(x)
    layer._kwargs["cudnn_off"] = True
    layer._kwargs.update(use_global_stats=True)
    assert layer._kwargs["eps"] == 3 and layer._kwargs["use_global_stats"]
    with autograd.train_mode():
        same(layer(x), x / 2)


@pytest.mark.parametrize("make", [lambda: nn.Conv2D(2, 3, 2, 1), lambda: nn.MaxPool2D(3, 2, 1)])
def test_editing_kwargs_changes_a_window(make):
    layer, x = ready(make()), noise(1, 2, 6, 6)
    assert layer(x).shape == (1, 2, 3, 3) and layer._kwargs["pad"] == (1, 1)
    layer._kwargs.copy()["stride"] = (3, 3)
    assert layer._kwargs["stride"] == (2, 2)
    layer._kwargs["stride"] = (1, 1)
    assert layer(x).shape == (1, 2, 6, 6)
    with pytest.raises(NotImplementedError, match="cannot set layout"):
        layer._kwargs["layout"] = "NHWC"


def test_kwargs_are_the_arguments_of_the_operator():
    layer, x = ready(nn.Conv2D(4, (3, 1), (1, 2), 1, 2, 2, activation="tanh")), noise(1, 2, 6, 6)
    y = layer(x)
    same(layer.act(nd.Convolution(x, layer.weight.data(), layer.bias.data(), **layer._kwargs)), y)
    assert nn.Dense(1).act is None


def test_a_subclass_may_keep_kwargs_of_its_own():
    layer = nn.BatchNorm()
    layer._kwargs = {"mine": 1}
    assert layer._kwargs == {"mine": 1}


def test_private_helpers_that_models_and_losses_import():
    layer = nn.Dense(1, use_bias=False)
    layer._collect_params_with_prefix()["weight"]._load_init(nd.array([[2, 3]]), mx.cpu())
    same(layer(nd.ones((1, 2))), [[5]])
    same(gluon.loss._apply_weighting(nd, nd.ones(2), 2, nd.array([1, 3])), [2, 6])
    assert gluon.loss._reshape_like(nd, nd.ones(2), nd.ones((2, 1))).shape == (2, 1)


def test_a_custom_metric_can_check_its_arguments():
    check, labels, preds = mx.metric.check_label_shapes, nd.ones(2), nd.ones((2, 3))
    (same_labels,), (same_preds,) = check(labels, preds, wrap=True)
    assert same_labels is labels and same_preds is preds
    for mistake in lambda: check(labels, preds, shape=True), lambda: check([labels], [preds] * 2):
        with pytest.raises(ValueError, match="do not match"):
            mistake()


def test_a_block_written_in_np_finds_it_on_f():
    @mx.util.use_np
    class Total(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.np.sum(F.npx.relu(x))

    same(Total()(mx.np.array([-1, 2, 3])), 5)


X = nd.ones((1, 2, 3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.elemwise_sub(X, X[0]), "equal shapes"),
        (lambda: nd.slice(X, (0, 0), (1,)), "one entry for each"),
        (lambda: nd.slice_like(X, nd.ones((1, 2, 4, 3))), "to the larger"),
        (lambda: nd.slice_like(X, X[0]), "which axes"),
        (lambda: nd.broadcast_axis(X, (0, 1), 2), "a size for each"),
        (lambda: nd.broadcast_like(X, X, lhs_axes=0), "go together"),
        (lambda: nd.LRN(X, nsize=4), "odd"),
        (lambda: nd.L2Normalization(X, mode="row"), "instance, channel, spatial"),
        (lambda: nd.Embedding(nd.zeros(1), nd.ones((2, 2)), 3, 2), "weight of shape"),
        (lambda: nd.UpSampling(X, scale=2, sample_type="bilinear"), "with a weight"),
        (lambda: nd.contrib.BilinearResize2D(X, height=4), "width"),
        (lambda: nd.contrib.BilinearResize2D(X, height=4, width=4, mode="odd_scale"), "'like'"),
        (lambda: nd.softmax(X, temperature=0), "above 0"),
    ],
)
def test_an_option_that_cannot_be_honoured_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()
