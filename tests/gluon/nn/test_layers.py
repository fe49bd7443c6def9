"""Values worked by hand, for the mistakes that are easy to make in each layer."""

import math
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import all_same, chain, grid, image, noise, ones_conv, ready, run, same

from tinynet import autograd, init, kernels, nd, nn
from tinynet.testing import check_grad, strategies


@pytest.mark.parametrize(
    ("how", "row", "want"),
    [
        ({"size": 4, "mode": "linear"}, [0, 4], [0, 1, 3, 4]),
        ({"size": 4, "mode": "linear", "align_corners": True}, [0, 4], [0, 4 / 3, 8 / 3, 4]),
        ({"scale": 1.5, "mode": "linear"}, [0, 3, 6], [0, 1.5, 3.5, 5.5]),
        ({"size": 4, "mode": "linear"}, [0, 3, 6], [0, 1.875, 4.125, 6]),
        ({"size": 4}, [0, 1, 2], [0, 0, 1, 2]),
        ({"size": 4, "mode": "nearest-exact"}, [0, 1, 2], [0, 1, 1, 2]),
        ({"scale": 49}, [0, 1], [0] * 49 + [1] * 49),
        ({"size": 1, "mode": "linear", "align_corners": True}, [5, 7], [5]),
    ],
)
def test_upsampling(how, row, want):
    same(nn.Upsample(**how)(nd.array([[row]])), [[want]])


def test_copying_keeps_integers_exact():
    mask = nd.array([[[[0, 2**24 + 1]]]], dtype="int64")
    assert nn.Upsample((1, 2))(mask).tolist() == [[[[0, 0, 2**24 + 1, 2**24 + 1]]]]
    assert nn.ReflectionPad2D((1, 0, 0, 0))(mask).tolist() == [[[[2**24 + 1, 0, 2**24 + 1]]]]
    same(
        nn.Upsample((1, 2), "bilinear")(nd.array([[[[0, 2]]]], dtype="uint8")),
        image([[0, 0.5, 1.5, 2]]),
    )


def test_a_nan_reaches_only_the_outputs_that_read_it(path):
    x = image([[math.nan, 1, 2, 3]])
    same(nn.Upsample(None, "bilinear", True, (1, 7))(x)[0, 0, 0, 2:], [1, 1.5, 2, 2.5, 3])
    same(nn.AvgPool2D((1, 3), 1, (0, 1))(x)[0, 0, 0, 2:], [2, 5 / 3])


def test_adaptive_windows_overlap_and_differ_in_size():
    want = image([[1.5, 3, 4.5]]), image([[1 / 2, 5 / 6, 1 / 3, 5 / 6, 1 / 2]])
    all_same(run(nn.AdaptiveAvgPool2D((1, 3)), image([[1, 2, 3, 4, 5]])), want)
    same(nn.AdaptiveAvgPool2D((None, 3))(image([[1, 2], [3, 3]])), image([[1, 1.5, 2], [3, 3, 3]]))
    same(nn.AdaptiveAvgPool2D(2)(grid(4)), image([[2.5, 4.5], [10.5, 12.5]]))


def test_triples_are_depth_height_width():
    y = ones_conv(1, (3, 1, 2), (1, 2, 3), (1, 0, 0), kind=nn.Conv3D)(nd.ones((1, 1, 4, 6, 8)))
    same(y[0, 0], np.broadcast_to(np.reshape([4, 6, 6, 4], (4, 1, 1)), (4, 3, 3)))


def test_padding_may_differ_at_the_two_ends():
    x = nd.array([[[1, 2, 3]]])
    same(ones_conv(1, 3, padding=[(2, 0)], kind=nn.Conv1D)(x), [[[1, 3, 6]]])
    same(nn.MaxPool1D(2, 1, [(0, 1)])(-x), [[[-1, -2, -3]]])


def test_reflection_takes_mxnets_order_too():
    x = noise(1, 2, 4, 5)
    want = np.pad(x.asnumpy(), [(0, 0), (0, 0), (1, 2), (3, 4)], "reflect")
    same(nn.ReflectionPad2D((0, 0, 0, 0, 1, 2, 3, 4))(x), want)


def test_pixel_shuffle_by_unequal_factors():
    y = nn.PixelShuffle2D((2, 3))(nd.arange(12).reshape(1, 12, 1, 1))
    same(y, np.arange(12).reshape(1, 2, 2, 3))


@pytest.mark.parametrize("offset", [0, 1e4])
def test_group_norms_centre_first_and_predict_as_they_train(path, offset):
    for layer, shape in [
        (nn.GroupNorm(2), (1, 4, 1, 1)),
        (nn.GroupNorm(2), (1, 2, 2)),
        (nn.InstanceNorm(), (1, 2, 2)),
    ]:
        x, want = (nd.array([0, 2, 10, 30]) + offset).reshape(shape), np.resize([-1, 1], shape)
        all_same([ready(layer)(x), run(layer, x)[0]], [want, want], 1e-4)


def test_instance_norm_with_channels_last():
    x = noise(2, 3, 4, 5)
    y = ready(nn.InstanceNorm(-1))(x.transpose((0, 2, 3, 1)))
    same(y.transpose((0, 3, 1, 2)), ready(nn.InstanceNorm())(x))


def averaging_attention(**options):
    """Its scores are all equal, and its other weights 1."""
    layer = ready(nn.MultiHeadAttention(1, 1, **options), init.One())
    layer.query.weight.set_data([[0]])
    return layer


def test_masks_keep_with_ones_and_a_query_with_no_keys_gives_zero(path):
    layer, values = averaging_attention(), nd.array([[[1], [2], [6]]])
    mask = nd.array([[[1, 1, 0], [0, 0, 0], [1, 1, 1]]])
    y, dx = run(lambda x: layer(x, mask=mask), values)
    same(y, [[[1.5], [0], [3]]])
    same(dx, [[[5 / 6], [5 / 6], [1 / 3]]])
    same(layer(values, mask=np.array([[False, True, True]])), np.full((1, 3, 1), 4))


def test_causal_queries_count_from_the_start():
    layer, values = averaging_attention(causal=True), nd.array([[[1], [2], [6]]])
    same(layer(values[:, :2], values), [[[1], [1.5]]])
    same(layer(values, mask=nd.array([[0, 1, 1]])), [[[0], [2], [4]]])


def test_attention_drops_weights_only_in_training():
    layer, values = averaging_attention(dropout=0.5), nd.ones((50, 1, 1))
    same(layer(values), values)
    assert set(run(layer, values)[0].reshape(-1).tolist()) == {0, 2}


def test_stochastic_depth_drops_whole_examples(path):
    layer, x = nn.StochasticDepth(0.25), nd.ones((400, 2, 3))
    y, dx = (a.asnumpy().reshape(400, 6) for a in run(layer, x))
    assert (y == y[:, :1]).all() and 70 < (y[:, 0] == 0).sum() < 130
    all_same([np.unique(y), dx, layer(x)], [[0, 4 / 3], y, x])


def test_concatenate_names_its_branches_by_position():
    net = nn.Concatenate(1, nn.Identity())
    net.add(nn.Conv2D(2, 1))
    x = noise(2, 3, 4, 4)
    same(ready(net)(x), np.concatenate([x.asnumpy(), net[1](x).asnumpy()], 1))
    assert list(net._params_by_path()) == ["1.weight", "1.bias"]


@pytest.mark.parametrize(
    ("layer", "kinks", "slopes"),
    [
        (nn.ReLU6(), [0, 6], [0, 0]),
        (nn.HardSigmoid(), [-3, 3], [0, 0]),
        (nn.HardSwish(), [-3, 3], [0, 1]),
        (nn.LeakyReLU(0.1), [0], [0.1]),
        (nn.ELU(0.5), [0, -1e4, 1e4], [0.5, 0, 1]),
        (nn.SiLU(), [-1e4, 1e4], [0, 1]),
        (nn.GELU(), [-1e20, 1e20], [0, 1]),
    ],
)
def test_slopes_at_kinks_and_far_out(path, layer, kinks, slopes):
    y, dx = run(layer, kinks)
    same(dx, slopes)
    assert np.isnan(layer(nd.array([math.nan])).item()) and np.isfinite(y.asnumpy()).all()


@given(
    x=strategies.tensors(st.tuples(st.just(2), st.just(4), *[st.integers(2, 4)] * 2), "float64"),
    layer=st.one_of(
        st.builds(nn.Upsample, st.floats(0.5, 2), st.sampled_from(["nearest", "bilinear"])),
        st.builds(nn.AdaptiveAvgPool2D, st.integers(1, 5)),
        st.builds(nn.ReflectionPad2D, st.tuples(*[st.integers(0, 1)] * 4)),
        st.builds(nn.PixelShuffle2D, st.tuples(*[st.integers(1, 2)] * 2)),
        st.builds(nn.GroupNorm, st.sampled_from([1, 2, 4])),
        st.builds(nn.InstanceNorm, st.sampled_from([1, -1])),
        st.builds(lambda: nn.Concatenate(2, nn.SiLU(), nn.GroupNorm(2))),
    ),
)
def test_second_derivatives_at_any_size(x, layer):
    net = ready(chain(layer, nn.Activation("tanh")))
    net.cast("float64")
    check_grad(net, x, order=2)


def test_float16_is_summed_in_wider_floats():
    x = nd.full((1, 2, 56, 56), 30, dtype="float16")
    for layer in nn.GlobalAvgPool2D(), nn.AvgPool2D(50), nn.AdaptiveAvgPool2D(1):
        assert layer(x).dtype == np.float16 and layer(x).reshape(-1).tolist() == [30, 30]
    norm = ready(nn.GroupNorm())
    norm.cast("float16")
    y = norm(nd.array([[[-1000, 1000]]], dtype="float16"))
    assert y.dtype == np.float16 and y.tolist() == [[[-1, 1]]]
    terms = nd.array([[[2048, 1, 1, -2048]]], dtype="float16")  # in float16, 2048 + 1 is 2048
    assert nd.Deconvolution(terms.ones_like(), terms)[0, 0, 3].item() == 2
    peak = nd.array([[[0, 0, 0, 1, 0, 0, 0]]], dtype="float16")
    assert run(nn.MaxPool1D(4, 1), peak, head=terms)[1][0, 0, 3].item() == 2


def test_a_long_average_does_not_drift(path):
    x = nd.full((1, 1, 1024, 1024), 200 / 255)
    for layer in nn.GlobalAvgPool2D(), nn.AdaptiveAvgPool2D(1):
        same(layer(x), image([[200 / 255]]), 1e-6)


@pytest.mark.parametrize("kind", [nn.AvgPool2D, nn.MaxPool2D])
def test_a_wide_window_takes_memory_in_step_with_the_image(kind):
    x = noise(1, 1, 512, 512)
    tracemalloc.start()
    with kernels.force("reference"):
        run(kind(31, 1, 15), x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 4 * x.size


def halved(F, x):
    return F.relu(x) / 2


def test_lambdas_pickle():
    for layer, want in (
        (nn.Lambda("relu"), 2),
        (nn.HybridLambda("abs"), 2),
        (nn.HybridLambda(halved), 1),
    ):
        same(pickle.loads(pickle.dumps(layer))(nd.array([2])), [want])


@pytest.mark.parametrize(("kind", "arguments"), [(nn.Dense, [2]), (nn.Conv2D, [2, 2])])
def test_a_subclass_may_change_the_weight(kind, arguments):
    class Binary(kind):
        def hybrid_forward(self, F, x, weight, bias):
            return super().hybrid_forward(F, x, F.sign(weight), bias)

    layer = ready(Binary(*arguments), init.Constant(0.1))
    same(layer(nd.ones((1, 3, 2, 2))).reshape(-1), [12, 12])


def test_functions_with_mxnets_options():
    x = grid(3) - 4
    same(nd.Pooling(x, 2, "sum", False, "full", 2), image([[-8, -1], [5, 4]]))
    same(nd.LeakyReLU([[-1.0, -1.0]], act_type="prelu", gamma=[2, 3]), [[-2, -3]])
    same(nd.LeakyReLU([-1.0], act_type="elu"), [0.25 * math.expm1(-1)])
    assert not autograd.is_training() and nd.Dropout(nd.ones(99), mode="always").max().item() == 2
    layer = ready(nn.Conv2DTranspose(2, 3, 2, 1, 1, bias_initializer="ones"))
    y = layer(x)
    same(nd.Deconvolution(x, layer.weight.data(), layer.bias.data(), stride=2, pad=1, adj=1), y)


def test_receptive_fields_are_followed_through_the_new_layers():
    net = chain(nn.Conv2D(4, 3), nn.Upsample(2, "bilinear"), nn.GroupNorm(2))
    assert [row.field for row in net.summary((1, 1, 8, 9)).rows] == [(3, 3), (4, 4), (8, 9)]
    assert nn.Conv3D(1, (3, 1, 2)).summary((1, 1, 4, 4, 4)).rows[0].field == (3, 1, 2)


def call(layer, *shapes, **options):
    return ready(layer)(*map(nd.ones, shapes), **options)


IMAGES, ATTENTION = (2, 4, 8, 8), (8, 2)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: nn.Upsample(), "either a scale or a size"),
        (lambda: nn.Upsample(scale_factor=2), "Use 'scale'"),
        (lambda: nn.Upsample(2, align_corners=True), "needs a mode such as 'bilinear'"),
        (lambda: call(nn.Upsample(2, "linear"), IMAGES), "use 'bilinear'"),
        (lambda: call(nn.Upsample(2, "bilinear"), IMAGES[1:]), "add a batch axis"),
        (lambda: call(nn.Upsample(size=IMAGES), IMAGES), "does not fit the 2 sides"),
        (lambda: call(nn.Upsample(0.1), IMAGES), "leaves nothing"),
        (lambda: nn.GroupNorm(2, 32), "given as in_channels"),
        (lambda: call(nn.GroupNorm(32), IMAGES), "first argument is the number of groups"),
        (lambda: call(nn.GroupNorm(4), (2, 4, 1, 1)), "one value each"),
        (lambda: call(nn.GroupNorm(2, in_channels=6), IMAGES), "expected 6 channels"),
        (lambda: call(nn.InstanceNorm(64), IMAGES), "first argument is the axis"),
        (lambda: call(nn.InstanceNorm(3), (2, 3, 8, 8)), "first argument is the axis"),
        (lambda: call(nn.InstanceNorm(), (2, 4, 1, 1)), "holds one value"),
        (lambda: call(nn.PixelShuffle2D(3), IMAGES), "9 for each output channel"),
        (lambda: call(nn.ReflectionPad2D(8), IMAGES), "smaller than the input"),
        (lambda: nn.Concatenate(nn.ReLU(), nn.ReLU()), r"Concatenate\(1, a, b\)"),
        (lambda: call(nn.Conv3D(2, 3), IMAGES), "add a channel axis"),
        (lambda: call(nn.Conv3D(2, 1), (1, 9, 30, 30, 1)), r"transpose\(\(0, 4, 1, 2, 3\)\)"),
        (lambda: call(nn.MaxPool2D(), (*IMAGES, 8)), "for the 3D layers"),
        (lambda: nn.AvgPool1D(2, 2, 0, "NCW"), "layout='NCW'"),
        (lambda: nn.MultiHeadAttention(2, 8), "must divide units"),
        (lambda: call(nn.MultiHeadAttention(*ATTENTION), IMAGES), "attend over the pixels"),
        (lambda: call(nn.MultiHeadAttention(*ATTENTION), (2, 3, 8), (2, 3)), "passed as mask="),
        (lambda: call(averaging_attention(), (2, 3, 1), mask=nd.ones((3, 3))), r"mask\[None\]"),
        (lambda: call(averaging_attention(), (1, 2, 1), mask=[[0, -1e9]]), "1 to keep a key"),
        (lambda: call(nn.Dropout(0.5), IMAGES, training=True), "training"),
        (lambda: nn.StochasticDepth(nn.ReLU()), "rate must be between 0 and 1"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*already initialized")
def test_mistakes_get_advice(mistake, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        mistake()
