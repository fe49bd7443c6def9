"""Blocks, their names and parameters, and what the built-in layers and losses add to the ops."""

import copy
import math
import pickle
from functools import partial

import numpy as np
import pytest
from support import all_same, chain, grads, noise, ready, run, same, values

import tinynet
from tinynet import MXNetError, autograd, gluon, init, nd, nn
from tinynet.core.errors import DeferredInitializationError
from tinynet.gluon import loss as losses
from tinynet.testing import check_grad


class Branches(nn.Block):
    def __init__(self, **block):
        super().__init__(**block)
        with self.name_scope():
            self.stem = nn.Dense(2)
            self.heads = [nn.Dense(2), {"norm": nn.BatchNorm()}]
            self.gain = self.params.get("gain", shape=2)
            self.params.get_constant("shift", [1, 2])

    def forward(self, x):
        y = self.heads[1]["norm"](self.heads[0](self.stem(x)))
        return y * self.gain.data() + self.params.get_constant("shift").data()


def test_names():
    first, second = nn.Conv2D(1, 1), nn.Conv1D(1, 1)
    assert second.name == f"conv{int(first.name.removeprefix('conv')) + 1}"
    assert first.weight.name == f"{first.name}_weight"
    layers = nn.GlobalAvgPool2D(), nn.Activation("relu"), nn.BatchNorm(), Branches()
    assert [x.name.rstrip("0123456789") for x in layers] == [
        "pool",
        "relu",
        "batchnorm",
        "branches",
    ]
    net = Branches(prefix="net_")
    assert list(net.params) == ["net_gain", "net_shift"]
    assert list(net.collect_params(".*weight")) == ["net_dense0_weight", "net_dense1_weight"]
    assert not net.collect_params("weight")


def test_blocks_in_lists_and_dicts_are_trained_and_saved(tmp_path):
    net, x = ready(Branches()), noise(4, 3)
    run(net, x)
    assert len(grads(net)) == 7
    net.save_parameters(tmp_path / "net")
    assert {"gain", "shift", "heads.0.bias", "heads.1.norm.gamma"} < set(nd.load(tmp_path / "net"))
    other = Branches()
    other.load_parameters(tmp_path / "net")
    same(other(x), net(x), 0)


def test_a_load_that_does_not_fit_changes_nothing(tmp_path):
    layer, file = ready(nn.Dense(1, in_units=1)), tmp_path / "net"
    net, one, before = chain(layer, layer), nd.ones((1, 1)), values(layer)
    for content, message in (
        ([one], "a list of arrays"),
        ({"0.weight": one}, "lacks 0.bias"),
        ({"0.weight": one, "0.bias": one}, "0.bias has shape"),
        ({"0.weight": one, "0.bias": one[0], "1.bias": 2 * one[0]}, "shared in the net"),
    ):
        nd.save(file, content)
        with pytest.raises(ValueError, match=message):
            net.load_parameters(file)
        all_same(values(layer), before, 0)


def test_parameters_with_one_name_are_all_collected():
    net = chain(nn.Dense(2, prefix="a_"), nn.Dense(2, prefix="a_"))
    assert len(net.collect_params()) == 4
    with pytest.raises(ValueError, match="both called a_weight"):
        net[0].params.update(net[1].params)


@pytest.mark.parametrize("tie", ["params", "assignment", "same block"])
def test_shared_parameters_are_collected_once_and_saved_under_each_path(tie, tmp_path):
    first = nn.Dense(2, use_bias=False)
    second = nn.Dense(2, use_bias=False, params=first.params if tie == "params" else None)
    second.weight = first.weight
    net = ready(chain(first, first if tie == "same block" else second))
    assert list(net.collect_params().values()) == [first.weight]
    net(noise(3, 2))
    check_grad(net, noise(3, 2))
    net.save_parameters(tmp_path / "net")
    saved = nd.load(tmp_path / "net")
    same(saved["0.weight"], saved["1.weight"])


def test_a_parameter_is_not_hidden_by_an_attribute_of_its_name():
    block = nn.Block()
    block.params.get("a", shape=1)
    block.a = block.params.get("b", shape=1)
    assert len(block.collect_params()) == 2


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_equal_and_independent(clone, path):
    net, x = ready(chain(Branches(), nn.Dense(2))), noise(4, 3)
    net.hybridize()
    assert clone(net)(x).shape == (4, 2)  # while the shapes are still deferred
    run(net, x)
    twin, before = clone(net), [net(x), *values(net), *grads(net)]
    all_same([twin(x), *values(twin), *grads(twin)], before, 0)
    run(twin, noise(4, 3))
    gluon.Trainer(twin.collect_params(), "sgd").step(1)
    assert (twin(x) != net(x)).any()
    all_same([net(x), *values(net), *grads(net)], before, 0)


def test_sequential_acts_like_a_list():
    layers = [nn.Lambda("exp"), nn.HybridLambda(lambda F, x: F.negative(x)), nn.HybridLambda("abs")]
    net = nn.HybridSequential()
    assert net and len(net) == 0
    net.add(*layers)
    assert list(net) == layers and net[-1] is layers[2] and type(net[:2]) is nn.HybridSequential
    assert net[:2](nd.zeros(1)).item() == -1
    del net._children["0"]
    net.add(layers[0])
    assert list(net) == layers[1:] + layers[:1]
    net.last = nn.Identity()
    net[-1] = layers[1]
    assert net.last is layers[1]
    del net.last
    assert len(net) == 3


def test_repr_shows_the_tree():
    inner = chain(nn.Conv1D(2, 3, padding="same", dilation=2), nn.MaxPool2D(ceil_mode=True))
    net = chain(inner, nn.Dense(3), nn.Dropout(0.5), nn.Embedding(4, 2), nn.Activation("relu"))
    assert repr(net).splitlines() == [
        "Sequential(",
        "  (0): Sequential(",
        "    (0): Conv1D(2, size=(3,), strides=(1,), padding=same, dilation=(2,), linear)",
        "    (1): MaxPool2D(size=(2, 2), strides=(2, 2), padding=(0, 0), ceil_mode=True)",
        "  )",
        "  (1): Dense(None -> 3, linear)",
        "  (2): Dropout(p = 0.5)",
        "  (3): Embedding(4 -> 2)",
        "  (4): Activation(relu)",
        ")",
    ]
    assert f"Parameter {net[1].name}_weight (shape=(3, 0), dtype=float32)" in repr(net[1].params)


@pytest.mark.parametrize("hybridize", [False, True])
def test_hooks_see_real_values_on_every_call(hybridize):
    net, x, seen = chain(nn.Activation("relu"), nn.LeakyReLU(0), nn.Flatten()), nd.ones((1, 1)), []
    net.hybridize(hybridize)
    net(x)
    hook = net[1].register_forward_hook(lambda block, xs, y: seen.append((block, y.item())))
    net(x), net(2 * x)
    hook.detach(), hook.detach()
    net(x)
    assert seen == [(net[1], 1), (net[1], 2)]


def test_hybrid_forward_gets_its_parameters_and_may_infer_their_shape():
    class Scale(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.factor = self.params.get("factor", init=init.Constant(3), allow_deferred_init=True)

        def infer_shape(self, x):
            self.factor.shape = x.shape[1:]

        def hybrid_forward(self, F, x, factor):
            return F.broadcast_mul(x, factor)

    layer = ready(Scale())
    layer.hybridize()
    for _ in range(2):
        same(layer(nd.ones((1, 2))), [[3, 3]])


def test_hybrid_forward_is_called_on_subclasses_mixins_and_instances():
    class Doubling:
        def hybrid_forward(self, F, *inputs, **params):
            return 2 * super().hybrid_forward(F, *inputs, **params)

    x = noise(4, 3)
    for base, settings, inputs in (
        (nn.Dense, [2], [x]),
        (nn.BatchNorm, [], [x]),
        (nn.LayerNorm, [], [x]),
        (nn.HybridSequential, [nn.ReLU()], [x]),
        (losses.L2Loss, [], [x, -x]),
    ):
        block = ready(type("Mine", (Doubling, base), {})(*settings))
        doubled = block(*inputs)
        block.hybrid_forward = partial(base.hybrid_forward, block)
        assert doubled.any()
        same(doubled, 2 * block(*inputs))


def test_deferred_shapes_and_second_initialization():
    layer = ready(nn.Dense(2))
    with pytest.raises(DeferredInitializationError):
        layer.weight.data()
    layer(noise(1, 3, 2))
    before, tensor = values(layer), layer.weight.data()
    with pytest.warns(UserWarning, match="force_reinit"):
        layer.initialize("ones")
    all_same(values(layer), before, 0)
    layer.initialize("ones", force_reinit=True)
    all_same([tensor, layer.bias.data()], [np.ones((2, 6)), [0, 0]])


def test_gradient_requests():
    layer = ready(nn.Dense(1, in_units=1))
    layer.collect_params().setattr("grad_req", "add")
    for _ in range(2):
        run(layer, [[3]])
    same(layer.weight.list_grad()[0], [[6]])
    layer.bias.grad_req = "null"
    layer.zero_grad()
    same(layer.weight.grad(), [[0]])
    with pytest.raises(MXNetError, match="grad_req is 'null'"):
        layer.bias.grad()
    assert layer.bias.list_data()[0].context in layer.bias.list_ctx()


def test_inputs_take_the_dtype_of_the_net():
    net, x = ready(chain(nn.Flatten(), nn.Dense(1, use_bias=False)), "ones"), np.array([[1 / 3]])
    for given in x, x.tolist(), nd.array(x, dtype="float64"), np.array([[1]]):
        assert net(given).dtype == np.float32
    net.cast("float64")
    assert net(x).item() == 1 / 3 and net[1].weight.grad().dtype == np.float64
    with pytest.raises(TypeError, match="int32"):
        net.cast("int32")
    assert net(x).item() == 1 / 3


@pytest.mark.parametrize(
    "initializer, deviation",
    [
        (None, 0.07 / 3**0.5),
        (init.Normal(), 0.01),
        (init.Xavier(), (1 / 450) ** 0.5),
        (init.Xavier("gaussian", "in", 2), (2 / 180) ** 0.5),
        (init.Xavier(factor_type="out"), (1 / 720) ** 0.5),
        ("msraprelu", (2 / 1.0625 / 450) ** 0.5),
    ],
)
def test_initializers(initializer, deviation):
    layer = nn.Conv2D(80, 3, in_channels=20)
    layer.initialize(initializer)
    same(layer.weight.data().std() / deviation, [1], 0.015)
    assert not layer.bias.data().any()


def test_a_custom_initializer_fills_zeros_in_place():
    class Count(init.Initializer):
        def _init_weight(self, name, data):
            data += nd.arange(data.size).reshape(data.shape)

    layer = ready(nn.Dense(1), Count())
    layer.hybridize()
    same(run(layer, [[5, 7]])[1], [[0, 1]])


@pytest.mark.parametrize(
    "layer",
    [
        nn.Dense(2, "softsign", flatten=False),
        nn.Conv1DTranspose(2, 3, 2, 1, 1, activation="softrelu"),
        nn.AvgPool1D(3, 2, 1),
        nn.GlobalMaxPool1D(),
        nn.BatchNorm(axis=-1, scale=False),
        nn.BatchNorm(use_global_stats=True),
        nn.LayerNorm(axis=1),
        nn.PReLU(in_channels=3),
        nn.ELU(0.5),
        nn.SELU(),
        nn.GELU(),
        nn.Swish(2),
        nn.Dropout(0.5, axes=(2,)),
    ],
    ids=repr,
)
def test_layers_have_right_second_derivatives(layer):
    check_grad(layer, noise(2, 3, 4), order=2)


@pytest.mark.parametrize(
    "loss",
    [
        losses.L2Loss(weight=3, batch_axis=1),
        losses.HuberLoss(0.5),
        losses.SquaredHingeLoss(),
        losses.SigmoidBCELoss(),
        losses.SigmoidBCELoss(from_sigmoid=True),
        losses.KLDivLoss(from_logits=False),
        losses.SoftmaxCELoss(sparse_label=False, label_smoothing=0.1),
    ],
    ids=repr,
)
def test_losses_have_right_second_derivatives(loss):
    check_grad(loss, noise(2, 3).sigmoid(), noise(2, 3).softmax(), order=2)


def test_every_form_of_label_smoothing_agrees(path):
    scores, labels = noise(2, 3, 4), nd.array([[0, 1, 2, 0], [2, 2, 1, 0]])
    hot = labels.one_hot(3).swapaxes(1, 2)

    def result(label, smoothing=0.3, prepare=lambda x: x, **options):
        loss = losses.SoftmaxCELoss(axis=1, label_smoothing=smoothing, **options)
        return run(lambda x: loss(prepare(x), label), scores)

    want = result(0.7 * hot + 0.1, 0, sparse_label=False)
    all_same(result(labels), want)
    all_same(result(hot, sparse_label=False), want)
    all_same(result(labels, prepare=lambda x: x.log_softmax(1), from_logits=True), want)


def test_pos_weight_scales_the_positive_labels():
    found = losses.SigmoidBCELoss()(nd.zeros((2, 1)), nd.array([1, 0]), None, nd.array([3]))
    same(found, [3 * math.log(2), math.log(2)])


def test_dropout(path):
    x = nd.ones((50, 4, 10, 10))
    y, dx = run(nn.Dropout(0.2), x)
    assert set(np.unique(y)) == {0, 1.25} and abs(y.mean() - 1) < 0.02
    all_same([dx, nn.Dropout(0.2)(x)], [y, x])
    with autograd.train_mode():
        whole_maps = nn.Dropout(0.5, axes=(2, -1))(x)
    assert not whole_maps.std((2, 3)).any() and whole_maps.std() > 0.9


def test_split_and_load():
    parts = gluon.utils.split_and_load(np.arange(10), [tinynet.cpu()] * 4, even_split=False)
    assert [len(part) for part in parts] == [3, 3, 2, 2]
    same(nd.concat(*parts, dim=0), range(10))


def test_clip_global_norm():
    arrays = [nd.array([3]), nd.array([[4]])]
    assert [gluon.utils.clip_global_norm(iter(arrays), bound) for bound in (9, 2.5)] == [5, 5]
    arrays.append(nd.array([math.nan]))
    with pytest.warns(UserWarning, match="not scaled"):
        gluon.utils.clip_global_norm(arrays, 1)
    gluon.utils.clip_global_norm(arrays, 1, check_isfinite=False)
    all_same(arrays[:2], [[1.5], [[2]]])


def test_accuracy():
    accuracy = tinynet.metric.Accuracy()
    assert math.isnan(accuracy.get()[1])
    accuracy.update([nd.array([[0], [1]])], [nd.array([[2, 1], [2, 1]])])
    accuracy.update([1, 1], [1, 1])
    assert accuracy.get() == ("accuracy", 0.75)


def parameter(**options):
    return gluon.Parameter("p", **options)


REFUSED = [
    (lambda: parameter(grad_req="yes"), "yes"),
    (lambda: parameter(shape=(2, 0)).initialize(), "allow_deferred_init"),
    (lambda: parameter(shape=2).set_data([1, 2, 3]), r"\(3,\) does not match"),
    (lambda: parameter(shape=2).set_data([]), "empty"),
    (lambda: parameter(shape=2).initialize(init.Xavier()), "at least 2 axes"),
    (lambda: parameter(shape=2).initialize(init.Initializer()), "_init_weight"),
    (lambda: parameter().reset_ctx(tinynet.gpu()), "CPU only"),
    (lambda: nn.Dense(1).params.reset_ctx([tinynet.gpu()]), "CPU only"),
    (lambda: nn.Dense(1).params.setattr("lr_mul", 2), "lr_mul"),
    (lambda: nn.Dense(1).params.get_constant("c"), "no constant"),
    (lambda: nn.HybridBlock()(noise(1)), "hybrid_forward"),
    (lambda: nn.Dense(0), "units"),
    (lambda: nn.Dense(1).export("net"), "export_onnx"),
    (lambda: nn.BatchNorm(momentum=2), "momentum"),
    (lambda: ready(nn.BatchNorm(in_channels=1))(noise(2, 3)), "expected 1 channels"),
    (lambda: ready(nn.PReLU(in_channels=3))(noise(2, 1)), "expected 3 channels"),
    (lambda: init.Xavier("normal"), "normal"),
    (lambda: losses.HuberLoss(0), "rho"),
    (lambda: losses.LogisticLoss(label_format="01"), "01"),
    (lambda: losses.SoftmaxCELoss(label_smoothing=1), "label_smoothing"),
    (lambda: gluon.utils.split_data(noise(3), 2), "even_split"),
    (lambda: gluon.utils.split_data(noise(3), 0), "num_slice"),
    (lambda: gluon.utils.clip_global_norm([noise(3)], -1), "max_norm"),
]


@pytest.mark.parametrize("call, message", REFUSED)
def test_bad_input_is_refused(call, message):
    with pytest.raises(
        (ValueError, TypeError, KeyError, AttributeError, RuntimeError), match=message
    ):
        call()


@pytest.mark.parametrize("base", [nn.Sequential, nn.HybridSequential])
def test_a_slice_keeps_its_class_and_settings(base):
    class Scaled(base):
        def __init__(self, factor):
            super().__init__(nn.Lambda("negative"), nn.ReLU())
            self.factor, self.last = factor, nn.Lambda("square")

        def forward(self, x):
            return self.factor * super().forward(x)

    net, x = Scaled(10), nd.array([-2, 3])
    all_same([net[1:](x), net[:2](x), net[::-1](x)], [[0, 90], [20, 0], [-40, -90]])
    assert type(net[1:]) is Scaled and net[1:][1] is net.last and len(net[:2]._child_blocks()) == 2
    same(net(x), [40, 0])


def test_sequential_takes_blocks_or_a_prefix():
    assert [type(block) for block in nn.Sequential(nn.ReLU(), nn.Flatten())] == [
        nn.ReLU,
        nn.Flatten,
    ]
    assert nn.Sequential("a_").name == nn.Sequential(nn.ReLU(), prefix="a_").name == "a"
    with pytest.raises(TypeError, match="holds blocks"):
        nn.Sequential([nn.ReLU()])


def test_hooks_run_before_and_after_until_they_are_detached():
    block, seen = nn.Lambda(lambda x: seen.append("forward") or x + 1), []
    before = block.register_forward_pre_hook(lambda block, inputs: seen.append(inputs[0].item()))
    with block.register_forward_hook(lambda block, inputs, y: seen.append(y.item())):
        block(nd.ones(1))
    before.detach()
    block(nd.ones(1))
    assert seen == [1, "forward", 2, "forward"]


def test_all_that_dir_lists_can_be_read():
    for thing in nn.Dense(2), nn.Sequential(), losses.L2Loss(), nd.ones((2, 2)):
        assert len([getattr(thing, name) for name in dir(thing)]) > 40


def test_a_built_in_layer_takes_no_options_in_a_call():
    for layer in nn.ReLU(), ready(nn.BatchNorm()), nn.Sequential():
        with pytest.raises(TypeError, match="training"):
            layer(noise(2, 2), training=True)
