import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from PIL import Image

from tinynet import autograd, explain, kernels, nd, nn
from tinynet.explain import windows
from tinynet.testing import strategies

colours = pytest.importorskip("matplotlib.colors")
GRID = np.arange(9).reshape(3, 3)


def conv(weight, **options):
    layer = nn.Conv2D(len(weight), np.shape(weight)[2:], **options)
    layer.weight.set_data(weight)
    layer.bias.initialize()
    return layer


def texts(figure):
    return [text.get_text() for axes in figure.axes for text in axes.texts]


def pictures(figure):
    assert figure._repr_png_().startswith(b"\x89PNG")
    return [np.asarray(image.get_array()) for axes in figure.axes for image in axes.images]


def cells_in(figure, colour):
    return sum(colours.same_color(p.get_facecolor(), colour) for p in figure.axes[0].patches)


@pytest.fixture
def net():
    net = nn.Sequential()
    net.add(nn.Conv2D(3, 3), nn.BatchNorm(), nn.MaxPool2D(), nn.Dense(4))
    net.initialize("xavier")
    return net


def test_the_window_shows_its_sum_the_padding_and_what_is_never_read():
    layer = conv([[[[0, 1], [2, 3]]]], strides=2, padding=(1, 0))
    figure = explain.sliding_window(layer, GRID, at=(1, 0))
    assert "3·0 + 4·1 + 6·2 + 7·3 = 37" in texts(figure)
    assert "size: (3 + 2*1 - 2)//2 + 1 = 2  by  (3 + 2*0 - 2)//2 + 1 = 1" in texts(figure)
    shades = windows.PADDING, windows.UNREAD, windows.LIT[windows.PLAIN]
    assert [cells_in(figure, shade) for shade in shades] == [6, 3, 4 + 1]


def test_groups_bias_and_activation():
    layer = conv([[[[1]]], [[[-2]]]], groups=2, activation="relu")
    layer.bias.set_data([0, 25])
    figure = explain.sliding_window(layer, np.stack([GRID, GRID + 10]), at=(0, 1), channel=1)
    assert "relu(11·-2 + 25) = 3" in texts(figure)


@pytest.mark.parametrize(
    ("layer", "caption"),
    [
        (nn.MaxPool2D(2, 2, 1), "max(0) = 0"),
        (nn.AvgPool2D(3, 2, 1), "(0 + 1 + 3 + 4) / 9 = 0.8889"),
        (nn.AvgPool2D(3, 2, 1, count_include_pad=False), "(0 + 1 + 3 + 4) / 4 = 2"),
    ],
)
def test_pooling_leaves_the_padding_out(layer, caption):
    assert caption in texts(explain.sliding_window(layer, GRID))


def test_the_gif_has_a_frame_for_each_position(tmp_path):
    explain.animate_window(nn.MaxPool2D(2, ceil_mode=True), GRID, tmp_path / "a.gif", seconds=0.5)
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (4, 500)


@given(strategies.conv_cases(batch=1, channels=1))
def test_coverage_is_the_gradient_of_a_kernel_of_ones(case):
    layer, x = case.build()[0], case.input()
    layer.weight.set_data(np.ones(layer.weight.shape))
    x.attach_grad()
    with autograd.record():
        layer(x).backward()
    assert windows.window_counts(layer.window, x.shape[2:]).tolist() == x.grad[0, 0].tolist()


def test_coverage_draws_each_layer():
    plain, padded = pictures(explain.coverage([nn.Conv2D(1, 3), nn.Conv2D(1, 3, padding=1)], 5))
    assert (plain[0, 0], padded[0, 0], plain[2, 2]) == (1, 4, 9)
    assert pictures(explain.coverage(nn.MaxPool2D(), (15, 4)))[0].sum(1).tolist() == [4] * 14 + [0]


@pytest.mark.parametrize(("channels", "count", "shape"), [(1, 2, ()), (2, 4, ()), (3, 2, (3,))])
def test_filters(channels, count, shape):
    weight = np.arange(3 * channels * 4.0).reshape(3, channels, 2, 2)
    found = pictures(explain.filters(conv(weight), most=2))
    assert len(found) == count and found[0].shape == (2, 2, *shape) and found[-1].max() == 1


def test_feature_maps_are_the_layers_outputs(net):
    x = nd.random.normal(shape=(1, 1, 8, 8))
    found = pictures(explain.feature_maps(net, x[0], most=2))
    assert len(found) == 1 + 3 * 2
    np.testing.assert_allclose(found[-1], net[:3](x)[0, 1], atol=1e-6)
    assert not any(block._hooks for block in net)


def test_saliency_is_the_size_of_the_gradient_and_leaves_the_net_alone(net):
    linear, x = nn.Dense(2), np.ones((2, 1, 2, 2))
    linear.weight.set_data([[1, -2, 3, 0], [0, 5, 0, -1]])
    linear.bias.initialize()
    figure = explain.saliency(linear, x, names=["$a", "$b_$"])
    assert pictures(figure)[2].tolist() == [[0, 5], [0, 1]] and figure.axes[0].get_title() == "$b_$"
    assert pictures(explain.saliency(linear, x, [1, 0]))[3].tolist() == [[1, 2], [3, 0]]
    explain.saliency(net, nd.random.normal(shape=(3, 8, 8)), label=2)
    assert not net[1].running_mean.data().norm() and not net[0].weight.grad().norm()


def test_curves():
    figure = explain.curves({"loss": [3, 2], "val_loss": [4, 1], "accuracy": [0.1, 0.5]})
    lines = [[list(line.get_ydata()) for line in axes.lines] for axes in figure.axes]
    assert lines == [[[3, 2], [4, 1]], [[0.1, 0.5]]]


def test_the_graph_names_parameters_and_keeps_names_as_text(net):
    x, name = nd.ones((1, 1, 8, 8)), 'a"] -> \\N &lt;'
    x.attach_grad()
    with kernels.force("reference"), autograd.record():
        y = net(x)
    text = explain.autograd_graph(y, net, {name: x})
    assert '"0.weight\\n(3, 1, 3, 3)"' in text and '"max_pool\\n(1, 3, 3, 3)"' in text
    assert r'"a\"] -> \\N &amp;lt;\n(1, 1, 8, 8)"' in text
    if shutil.which("dot"):
        svg = subprocess.run(["dot", "-Tsvg"], input=text, capture_output=True, text=True).stdout
        assert r"a&quot;] &#45;&gt; \N &amp;lt;" in svg
    y.backward()
    with pytest.raises(RuntimeError, match="already freed"):
        explain.autograd_graph(y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: explain.sliding_window(nn.Dense(1), GRID), "expected a Conv2D"),
        (lambda: explain.coverage(nn.Conv2DTranspose(1, 2), 4), "got Conv2DTranspose"),
        (lambda: explain.sliding_window(nn.MaxPool2D(), np.ones((28, 28))), "Crop it"),
        (lambda: explain.sliding_window(nn.MaxPool2D(), np.ones((2, 1, 4, 4))), "one image"),
        (lambda: explain.sliding_window(nn.MaxPool2D(), GRID, at=(0, 1)), "outside the output"),
        (lambda: explain.sliding_window(nn.MaxPool2D(), GRID, channel=1), "from 0 to 0"),
        (lambda: explain.sliding_window(conv(np.ones((1, 5, 1, 1))), np.ones((5, 2, 2))), "not 5"),
        (lambda: explain.animate_window(nn.MaxPool2D(1), np.ones((11, 10)), "a.gif"), "110 pos"),
        (lambda: explain.filters(nn.Dense(1)), "expected a Conv2D"),
        (lambda: explain.feature_maps(nn.MaxPool2D(), GRID), r"\(channels, height, width\)"),
        (lambda: explain.curves({}), "with a 'loss'"),
        (lambda: explain.autograd_graph(nd.ones(1)), "not recorded"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError, IndexError, RuntimeError), match=message):
        call()


def test_matplotlib_is_needed_only_to_draw():
    code = (
        "import sys, tinynet; assert not {'matplotlib', 'tqdm', 'PIL'} & set(sys.modules);"
        "sys.modules['matplotlib'] = None; tinynet.explain.curves({'loss': [1]})"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install matplotlib" in done.stderr
