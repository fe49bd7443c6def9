import base64
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from PIL import Image

from tinynet import autograd, explain, kernels, nd, nn
from tinynet.explain import windows
from tinynet.gluon.data import ArrayDataset, DataLoader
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


def test_filters_of_any_block_with_a_weight_like_a_convolutions():
    block = nn.Block()
    block.weight = conv(np.ones((2, 1, 3, 3))).weight
    assert len(pictures(explain.filters(block))) == 2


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


def test_the_animation_and_the_graph_show_themselves_in_a_notebook():
    page = explain.animate_window(nn.MaxPool2D(2), GRID)._repr_html_()
    assert base64.b64decode(ElementTree.XML(page + "</img>").get("src").split(",")[1])[:3] == b"GIF"
    x, name = nd.ones(2), "<script>&\0"
    x.attach_grad()
    with autograd.record():
        y = x.exp() + x
    svg = ElementTree.XML(explain.autograd_graph(y, {name: x})._repr_svg_())
    words = [text.text for text in svg.findall("{*}text")]
    assert words[::2] == ["<script>& ", "exp", "add"] and len(svg.findall(".//{*}path")) == 3


@pytest.mark.parametrize("frozen", [False, True])
def test_grad_cam_of_a_pooled_linear_head_is_its_weighted_maps(path, frozen):
    head, x = nn.Dense(2, use_bias=False), nd.random.normal(shape=(2, 1, 6, 6))
    head.weight.set_data([[1, -2, 0], [0, 1, 3]])
    net = nn.Sequential()
    net.add(conv(nd.random.normal(shape=(3, 1, 3, 3))), nn.ReLU(), nn.GlobalAvgPool2D(), head)
    net.collect_params().setattr("grad_req", "null" if frozen else "write")
    figure = explain.grad_cam(net, x, [1, 0], ["a", "b"])
    want = np.einsum("nc,nchw->nhw", head.weight.data().asnumpy()[::-1], net[:2](x).asnumpy()) / 16
    np.testing.assert_allclose(figure.heat, want.clip(0), atol=1e-6)
    assert [axes.get_title() for axes in figure.axes[:2]] == ["b", "a"] and pictures(figure)
    assert not np.allclose(explain.grad_cam(net, x, [1, 0], layer=net[0]).heat, figure.heat)


def test_grad_cam_can_weigh_each_cell_by_its_own_gradient():
    net, x = nn.Sequential(nn.ReLU(), nn.Dense(1, use_bias=False)), np.ones((1, 2, 2))
    net[1].weight.set_data([[3, -3, 1, -1]])
    assert "per_cell" in explain.grad_cam(net, x).axes[1].get_title()
    assert explain.grad_cam(net, x, per_cell=True).heat.tolist() == [[[3, 0], [1, 0]]]


SCORES = np.array([[1, 0, 0], [0, 2, 0], [0, 1, 0], [9, 0, 0], [0, 0, 1]], "float32")
LABELS = np.array([0, 0, 1, 2, 2])


def test_the_confusion_matrix_has_a_row_for_each_true_class():
    names = ["$ant", "b_$ee", "cat"]
    for source in (SCORES, LABELS), (nn.Identity(), (SCORES, LABELS)), (SCORES, np.eye(3)[LABELS]):
        figure = explain.confusion_matrix(*source, names)
        assert figure.counts.tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 1]]
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == names
    assert pictures(figure)[0][2].tolist() == [0.5, 0, 0.5]
    masks = explain.confusion_matrix(SCORES.T[None, :, None], np.array([[[0, 255, 1, 2, 2]]]))
    assert masks.counts.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 1]]


def test_class_names_come_from_the_data_and_are_matched_to_the_nets():
    data = ArrayDataset(SCORES[[0, 4]], np.arange(2))
    data.synsets = ["ant", "cat"]
    figure = explain.confusion_matrix(nn.Identity(), data, ["ant", "bee", "cat"])
    assert figure.counts.diagonal().tolist() == [1, 0, 1]
    figure = explain.confusion_matrix(SCORES[:2, :2], DataLoader(data, 1, shuffle=True))
    assert figure.axes[0].get_xticklabels()[1].get_text() == "cat"
    with pytest.raises(ValueError, match="scores 3 classes"):
        explain.confusion_matrix(nn.Identity(), data)


def test_the_worst_mistakes_come_first():
    photos = np.arange(5, dtype="uint8")[:, None, None, None] * np.ones((4, 6, 3), "uint8") * 51
    figure = explain.worst_mistakes(SCORES, (photos, LABELS), ["ant", "bee", "cat"])
    assert figure.indices == [3, 1] and figure.axes[0].get_title() == "cat\ntaken for ant"
    np.testing.assert_allclose(pictures(figure)[0], np.full((4, 6, 3), 0.6))
    lone = explain.worst_mistakes(SCORES[:, :1] - 0.5, (photos, LABELS * 0), threshold=0, most=1)
    assert lone.indices == [3]
    assert not pictures(explain.worst_mistakes(SCORES, (photos, SCORES.argmax(1))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: explain.confusion_matrix((SCORES, LABELS), nn.Identity()), "comes first"),
        (lambda: explain.confusion_matrix(LABELS, SCORES), "scores, comes first"),
        (lambda: explain.confusion_matrix(LABELS, LABELS), "a score for each class"),
        (lambda: explain.confusion_matrix(nn.Identity(), SCORES), "needs data with labels"),
        (lambda: explain.confusion_matrix(SCORES[:2], LABELS), "5 labels, but 2"),
        (lambda: explain.confusion_matrix(SCORES, LABELS, ["a"]), "3 classes, but only 1"),
        (lambda: explain.confusion_matrix(SCORES * np.nan, LABELS), "hold a NaN"),
        (lambda: explain.confusion_matrix(SCORES, [(SCORES, LABELS)]), "ready-made"),
        (lambda: explain.worst_mistakes(SCORES, LABELS), "needs pictures"),
        (lambda: explain.worst_mistakes(SCORES, (SCORES, LABELS)), "draws pictures"),
        (lambda: explain.grad_cam(nn.Flatten(), GRID[None]), "feature maps"),
        (lambda: explain.grad_cam(nn.Flatten(), GRID[None], "cat"), "class from 0 to 8"),
    ],
)
def test_mistakes_in_judging_a_classifier_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
