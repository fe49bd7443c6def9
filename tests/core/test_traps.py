"""Where MXNet is silently wrong, beyond the hazards; and the mistakes that beginners make."""

import numpy as np
import pytest
from support import all_same, chain, image, noise, ones_conv, ready, run, same

from tinynet import MXNetError, Tensor, autograd, fit, gluon, init, lr_scheduler, metric, nd, nn
from tinynet.gluon import loss as losses
from tinynet.gluon.data import ArrayDataset, DataLoader
from tinynet.gluon.data.vision.transforms import ToTensor


def test_a_mask_selects_and_is_never_read_as_positions():
    x = nd.array([5, -6, 7])
    positive = x > 0
    for mask in (
        positive,
        np.array([True, False, True]),
        nd.array(np.array([True, False, True])),
        [True, False, True],
        nd.array([True, False, True]),
        ~nd.array([0, 1, 0]).astype(bool),
        positive.broadcast_to((2, 3)).max(0),
        ~(x < 0),
        positive & (x < 9),
        positive | (x > 9),
        positive ^ (x > 9),
        positive * (x < 9),
        1 - (x < 0),
        positive.reshape(3, 1).T[0].copy().astype("float64"),
    ):
        same(x[mask], [5, 7])
    same(x[positive.astype("int32")], [-6, 5, -6])
    same(x[nd.where(positive, 1, 0)], [-6, 5, -6])
    same(run(lambda x: x[x > 0], x)[1], [1, 0, 1])
    with pytest.raises(IndexError, match="not all 0 and 1"):
        x[positive + positive]
    with pytest.raises(TypeError, match="comparisons"):
        x & x
    x[positive] = 0
    same(x, [0, -6, 0])


def test_integers_are_not_truncated_or_wrapped():
    pixels = nd.array([200, 101], dtype="uint8")
    same(pixels * 0.5, [100, 50.5])
    same(pixels / 255, [200 / 255, 101 / 255])
    same(pixels + 300, [500, 401])
    same(pixels**-1, [1 / 200, 1 / 101])
    all_same([pixels.mean(), pixels.sum(), pixels.log()], [[150.5], [301], np.log([200, 101])])
    same(nd.corr2d(pixels[None], pixels[None]), [[200**2 + 101**2]])
    with pytest.raises(TypeError, match="truncate"):
        pixels /= 2


def test_sample_weight_is_per_example():
    pred, weight = nd.array([[2], [4]]), nd.array([1, 0.5])
    for shaped in weight, weight.reshape(2, 1), weight.reshape(2, 1, 1):
        same(losses.L1Loss()(pred, nd.zeros(2), shaped), [2, 2])
    same(losses.L1Loss()(nd.ones((2, 2)), nd.zeros((2, 2)), sample_weight=weight), [1, 0.5])
    with pytest.raises(ValueError, match="sample_weight of shape"):
        losses.L1Loss()(pred, nd.zeros(2), nd.ones((2, 3)))


def test_running_statistics_move_in_the_forward_pass(path):
    layer, x = ready(nn.BatchNorm()), nd.array([[1], [5]])
    with autograd.train_mode():
        layer(x)
    layer(x)
    all_same([layer.running_mean.data(), layer.running_var.data()], [[0.3], [1.3]])


def test_transposed_convolution_with_stride_and_dilation(path):
    layer = ones_conv(1, (1, 2), (1, 2), dilation=(1, 3), kind=nn.Conv2DTranspose)
    same(layer(image([[1, 10]])), image([[1, 0, 10, 1, 0, 10]]))


def test_selu_gradient_for_negative_inputs(path):
    same(run(nn.SELU(), [-2, 200])[1], [0.23793, 1.0507], 1e-4)


def test_nag_decays_the_weight_from_before_the_step(path):
    weight = gluon.Parameter(shape=1)
    weight.set_data([1])
    trainer = gluon.Trainer([weight], "nag", {"learning_rate": 0.1, "momentum": 0.5, "wd": 1})
    for want in 0.85, 0.6975:
        run(lambda x: x * 0 * weight.data(), [1])
        trainer.step(1)
        same(weight.data(), [want])


def test_reshape_drops_nothing():
    with pytest.raises(ValueError, match="6 elements"):
        nd.reshape(nd.ones(6), (2, 2))


def test_dropout_of_everything_gives_zeros(path):
    all_same(run(nn.Dropout(1), nd.ones((2, 3))), [np.zeros((2, 3))] * 2)


def test_adam_keeps_the_rate_of_its_scheduler():
    schedule = lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.4)
    trainer = gluon.Trainer([gluon.Parameter()], "adam", {"lr_scheduler": schedule})
    assert trainer.learning_rate == 0.4


def test_schedulers_keep_no_state():
    for schedule in (
        lr_scheduler.FactorScheduler(2, 0.5),
        lr_scheduler.MultiFactorScheduler([2], 0.5),
    ):
        assert [schedule(n) for n in (3, 2, 3)] == [0.005, 0.01, 0.005]


def test_numpy_functions_never_lose_the_gradient():
    x = Tensor([1, 2], requires_grad=True)
    same(run(lambda x: (np.exp(x) * x).sum(), x)[1], np.exp([1, 2]) * [2, 3])
    with autograd.record():
        for leave in np.asarray, lambda x: nd.array([x[0], x[1]]):
            with pytest.raises(RuntimeError, match="would cut its gradient"):
                leave(x)
        assert (np.ones(2) * x).requires_grad and np.sum(x).requires_grad


def cnn(**first):
    net = chain(nn.Conv2D(4, 3, padding=1, **first), nn.MaxPool2D(), nn.Dense(10))
    net.initialize()
    return net


def step_without_backward():
    net = cnn()
    with autograd.record():
        net(noise(2, 1, 8, 8))
    gluon.Trainer(net.collect_params(), "sgd").step(2)


def set_weight_by_assignment():
    nn.Dense(2).weight = nd.ones((2, 2))


def train_on(label, scores=(4, 10)):
    losses.SoftmaxCrossEntropyLoss()(nd.zeros(scores), label)


def trainer(*args, **options):
    return gluon.Trainer(cnn().collect_params(), *args, **options)


class Forgetful(nn.Block):
    def __init__(self, layer=None):
        self.layer = layer


PAIR = np.ones((4, 1, 8, 8), "f"), np.arange(4)
MISTAKES = {
    "NHWC colour": (lambda: cnn()(noise(2, 32, 32, 3)), r"transpose\(\(0, 3, 1, 2\)\)"),
    "NHWC grey": (lambda: cnn()(np.zeros((2, 28, 28, 1))), r"conv\d+ .*channels-last"),
    "NHWC, known channels": (lambda: cnn(in_channels=3)(noise(2, 8, 8, 3)), "transpose"),
    "uint8": (lambda: cnn()(np.zeros((2, 1, 8, 8), "uint8")), "ToTensor"),
    "uint8, dense": (lambda: ready(nn.Dense(2))(nd.ones((2, 4), dtype="uint8")), "/ 255"),
    "no batch axis": (lambda: cnn()(noise(1, 8, 8)), r"expand_dims\(0\)"),
    "no batch axis, pooling": (lambda: nn.MaxPool2D()(noise(1, 8, 8)), r"expand_dims\(0\)"),
    "no batch axis, dense": (lambda: ready(nn.Dense(2, in_units=4))(noise(4)), "batch axis"),
    "no channel axis": (lambda: cnn()(noise(8, 8)), r"expected \(batch, channels, height"),
    "images to Conv1D": (lambda: ready(nn.Conv1D(1, 1))(noise(1, 1, 2, 2)), "channels, width"),
    "no initialize": (lambda: nn.Conv2D(1, 1)(noise(1, 1, 2, 2)), r"Call net.initialize\(\)"),
    "weight read too early": (lambda: cnn()[0].weight.data(), "Run the net on one batch"),
    "no record": (lambda: cnn()(noise(2, 1, 8, 8)).backward(), r"with autograd.record\(\)"),
    "no attach_grad": (lambda: autograd.grad(noise(1), [noise(1)]), r"attach_grad\(\)"),
    "loss not made": (lambda: losses.L2Loss(noise(2), noise(2)), r"loss = L2Loss\(\)"),
    "Dense(in, out)": (lambda: nn.Dense(784, 10), r"Dense\(10\)"),
    "BatchNorm(channels)": (lambda: ready(nn.BatchNorm(16))(noise(2, 16)), "in_channels"),
    "no backward": (step_without_backward, r"loss.backward\(\)"),
    "one-hot labels": (lambda: train_on(nd.eye(4, 10)), "sparse_label=False"),
    "labels from 1": (lambda: train_on(nd.array([1, 2, 3, 10])), "from 0 to 9, got 10"),
    "one score": (lambda: train_on(nd.zeros(4), (4, 1)), "SigmoidBinaryCrossEntropyLoss"),
    "unflattened scores": (lambda: train_on(nd.zeros(4), (4, 10, 1, 1)), "Flatten"),
    "lr": (lambda: trainer("sgd", {"lr": 0.1}), "Use 'learning_rate'"),
    "weight_decay": (lambda: trainer("adam", {"weight_decay": 0.1}), "Use 'wd'"),
    "options as keywords": (lambda: trainer("sgd", lr=0.1), "'learning_rate': 0.1"),
    "pair from a loader": (lambda: cnn()((noise(2, 1, 8, 8), noise(2))), "for x, y in loader"),
    "layer class": (lambda: chain(nn.Flatten), r"such as nn.Dense\(10\)"),
    "initializer class": (lambda: cnn().initialize(init.Xavier), r"init.Xavier\(\)"),
    "no super, with a layer": (lambda: Forgetful(nn.Dense(2)), r"super\(\).__init__\(\)"),
    "no super": (lambda: Forgetful()(noise(2)), r"super\(\).__init__\(\)"),
    "no forward": (lambda: nn.Block()(noise(2)), "must define forward"),
    "weight assigned": (set_weight_by_assignment, "set_data"),
    "shape spread out": (lambda: nd.zeros(2, 3), "one tuple"),
    "shape first": (lambda: nd.random.uniform((2, 3)), "shape="),
    "loss not reduced": (lambda: noise(4).asscalar(), r"mean\(\)"),
    "grey batch": (lambda: cnn()(noise(5, 8, 8)), r"channel axis: x.expand_dims\(1\)"),
    "NHWC after a good batch": (
        lambda: ready(nn.Conv2D(1, 3, in_channels=1))(noise(2, 8, 8, 1)),
        "transpose",
    ),
    "per-pixel labels": (lambda: train_on(nd.zeros((2, 5, 5)), (2, 3, 5, 5)), "axis=1"),
    "layer made in forward": (lambda: nn.Lambda(lambda x: nn.Dense(2)(x))(noise(1, 2)), "__init__"),
    "stride": (lambda: nn.Conv2D(8, 3, stride=2), "Conv2D has no option 'stride'. Use 'strides'"),
    "kernel_size": (lambda: nn.MaxPool2D(kernel_size=2), "Use 'pool_size'"),
    "bias": (lambda: nn.Dense(2, bias=False), "Use 'use_bias'"),
    "Conv2d": (lambda: nn.Conv2d, "Use 'Conv2D'"),
    "Linear": (lambda: nn.Linear, "Use Dense"),
    "view": (lambda: noise(2).view(-1), "Use 'reshape'"),
    "eval": (lambda: cnn().eval(), r"autograd.record\(\)"),
    "freezing a layer": (
        lambda: setattr(cnn()[0], "grad_req", "null"),
        r"collect_params\(\).setattr",
    ),
    "data assigned": (lambda: setattr(cnn()[0].bias, "data", noise(4)), r"data\(\)\[:\] = "),
    "rate assigned": (lambda: setattr(trainer("sgd"), "lr", 0.5), r"set_learning_rate\(0.5\)"),
    "zero_grad": (lambda: trainer("sgd").zero_grad(), "backward overwrites"),
    "bare rate": (lambda: trainer("sgd", 0.1), "go in a dict"),
    "lr to fit": (lambda: fit(cnn(), PAIR, lr=0.1), "optimizer_params=.'learning_rate'"),
    "epoch to fit": (lambda: fit(cnn(), PAIR, epoch=2), "Use 'epochs'"),
    "Keras's from_logits": (
        lambda: fit(cnn(), PAIR, losses.SoftmaxCELoss(from_logits=True)),
        "log_softmax",
    ),
    "broadcast loss": (lambda: fit(ready(nn.Dense(1)), PAIR, lambda y, t: y - t), "reshape_like"),
    "pair to DataLoader": (lambda: DataLoader(PAIR, 2), r"ArrayDataset\(x, y\)"),
    "drop_last": (lambda: DataLoader([1], 2, drop_last=True), "last_batch='discard'"),
    "transform of both": (lambda: ArrayDataset(*PAIR).transform(ToTensor())[0], "transform_first"),
    "transform class": (lambda: ArrayDataset(*PAIR).transform_first(ToTensor), r"ToTensor\(\)"),
    "grey batch to ToTensor": (lambda: ToTensor()(np.zeros((4, 28, 28))), "channel axis"),
    "accuracy swapped": (lambda: metric.Accuracy().update(noise(4, 3), noise(4)), "labels first"),
    "+= while recording": (lambda: run(lambda x: x.__iadd__(1), [1]), r"y = y \+ x"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_beginner_is_told_what_to_change(name):
    mistake, advice = MISTAKES[name]
    kinds = ValueError, TypeError, IndexError, AttributeError, MXNetError, RuntimeError, UserWarning
    with pytest.raises(kinds, match=advice):
        mistake()


def test_narrow_feature_maps_are_not_taken_for_channels_last():
    assert ready(nn.Conv2D(2, (3, 1)))(noise(1, 64, 10, 1)).shape == (1, 2, 8, 1)
    net = ready(chain(nn.Conv2D(16, (1, 4)), nn.Conv2D(2, (3, 1))))
    assert net(noise(1, 1, 16, 4)).shape == (1, 2, 14, 1)


def test_a_refused_first_input_settles_no_shape():
    net = cnn()
    with pytest.raises(ValueError):
        net(noise(2, 28, 28, 1))
    assert net(noise(2, 1, 28, 28)).shape == (2, 10)


def test_requires_grad_freezes_and_thaws_a_parameter():
    bias = cnn()[0].bias
    bias.requires_grad = False
    assert (bias.grad_req, bias.data().grad) == ("null", None)
    bias.requires_grad = True
    assert bias.grad_req == "write" and bias.requires_grad


def test_the_short_module_names_can_be_imported_from():
    from tinynet.nn import Dense
    from tinynet.random import normal

    assert (Dense, normal) == (nn.Dense, nd.random.normal)
