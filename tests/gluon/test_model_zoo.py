"""The zoo's nets. Parameter counts, names and logits were recorded from timm and MXNet 1.9.1."""

import json
import sys
from collections import Counter

import numpy as np
import pytest
from support import noise, same

from tinynet import autograd, formats, gluon, init, kernels, nd
from tinynet.core import ops
from tinynet.core.op import Op
from tinynet.gluon.model_zoo import vision
from tinynet.gluon.model_zoo.vision.weights import _params_by_timm_name

SMALL = "mobilenetv3_small_100"


@pytest.fixture(autouse=True)
def on_numpy():
    with kernels.force("reference"):
        yield


@pytest.mark.parametrize(
    ("name", "trained"),
    [
        ("resnet18", 11_689_512),
        ("resnet50", 25_557_032),
        ("mobilenetv2_100", 3_504_872),
        (SMALL, 2_542_856),
        ("efficientnet_b0", 5_288_548),
        ("resnet34_v1", 21_797_672),
        ("resnet50_v1", 25_575_912),
        ("resnet18_v2", 11_687_848),
        ("resnet50_v2", 25_549_480),
        ("vgg16", 138_357_544),
        ("vgg11_bn", 132_868_840),
    ],
)
def test_sizes_are_the_published_ones(name, trained):
    summary = vision.get_model(name).summary((1, 3, 224, 224))
    assert summary.trainable == trained


@pytest.mark.parametrize(
    ("name", "path", "flat"),
    [
        ("resnet18_v1", "features.5.0.downsample.0.weight", "stage2_conv2_weight"),
        ("resnet50_v1", "features.4.1.body.6.bias", "stage1_conv6_bias"),
        ("resnet18_v2", "features.6.0.bn2.gamma", "stage2_batchnorm1_gamma"),
        ("resnet18_v2", "features.9.running_var", "batchnorm2_running_var"),
        ("vgg11_bn", "features.31.weight", "dense1_weight"),
    ],
)
def test_parameters_have_both_of_gluons_names(name, path, flat):
    net = getattr(vision, name)()
    assert net._params_by_path()[path].name == net.prefix + flat


def test_a_params_file_loads_into_a_fresh_net(tmp_path):
    net, twin = (vision.resnet18_v2(classes=3, thumbnail=True) for _ in range(2))
    net.initialize()
    x = noise(1, 3, 8, 8)
    scores = net(x)
    net.save_parameters(tmp_path / "net.params")
    twin.load_parameters(tmp_path / "net.params")
    same(twin(x), scores)


@pytest.fixture(scope="module")
def source():
    net = vision.get_model(SMALL)
    net.initialize(init.Xavier())
    with kernels.force("reference"), autograd.train_mode():
        net(noise(2, 3, 32, 32))
    return net


def save_as_timm(net, folder, architecture=SMALL, **changes):
    arrays = {name: param.data().asnumpy() for name, param in _params_by_timm_name(net).items()}
    arrays |= {"bn1.num_batches_tracked": np.array(5), **changes}
    formats.save_arrays(folder / "model.safetensors", arrays)
    settings = {"input_size": [3, 32, 32], "crop_pct": 0.5, "interpolation": "bicubic"}
    settings |= {"mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": architecture, "pretrained_cfg": settings}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_a_folder_gives_the_weights_and_the_preprocessing(source, tmp_path):
    net, x = vision.get_model(SMALL, True, root=save_as_timm(source, tmp_path)), noise(2, 3, 32, 32)
    same(net(x), source(x))
    picture = np.zeros((64, 96, 3), np.uint8)
    picture[16:48, 32:64] = 255  # just what a crop of a half keeps
    same(net.preprocessing(picture), np.full((3, 32, 32), 2))
    assert net.preprocessing.transform(augment=True)(picture).shape == (3, 32, 32)


def test_other_classes_get_a_new_head(source, tmp_path):
    net = vision.get_model(SMALL, True, classes=4, root=save_as_timm(source, tmp_path))
    x = noise(2, 3, 32, 32)
    same(net.features(x), source.features(x))
    assert net(x).shape == (2, 4)


def test_a_frozen_part_stays_as_it_was_and_does_no_gradient_work(source, tmp_path, monkeypatch):
    net = vision.get_model(SMALL, True, classes=4, root=save_as_timm(source, tmp_path))
    net.features.freeze_parameters()
    net.features[8:].freeze_parameters(False)
    calls, call = Counter(), Op.__call__
    monkeypatch.setattr(Op, "__call__", lambda op, *a, **k: calls.update([op]) or call(op, *a, **k))
    before = {name: param.data().asnumpy() for name, param in net._params_by_path().items()}
    with autograd.record():
        loss = net(noise(2, 3, 64, 64)).square()
    loss.backward()
    gluon.Trainer(net.collect_params(), "adam").step(2)
    assert (calls[ops.conv_dw], calls[ops.conv_dx]) == (2, 1)
    for name, param in net._params_by_path().items():
        frozen = name.startswith("features") and int(name.split(".")[1]) < 8
        assert np.array_equal(param.data().asnumpy(), before[name]) == frozen, name


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "tf_" + SMALL}, f"config.json describes tf_{SMALL}, not {SMALL}"),
        ({"head.weight": np.ones(1)}, "only one of the two has head.weight"),
        ({"conv_stem.weight": np.ones((8, 3, 3, 3))}, r"conv_stem.weight has shape \(8, 3, 3, 3\)"),
        ({"classifier.bias": np.ones(7)}, "has 7 classes. Pass classes=7"),
    ],
)
def test_another_nets_folder_is_refused(source, tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        vision.get_model(SMALL, True, root=save_as_timm(source, tmp_path, **changes))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mobilenet_v3_small", {}, f"Did you mean '{SMALL}'"),
        ("resnet18_v2", {"pretrained": True}, "nearest net that has some is get_model.'resnet18'"),
        ("resnet101_v1", {"pretrained": True}, "get_model.'resnet50'"),
        ("resnet18", {"pretrained": "folder"}, "pretrained=True and root=folder"),
        ("resnet18", {"root": "folder"}, "pretrained=True and root=folder"),
        ("resnet18", {"pretrained": True, "root": "nowhere"}, "hf download timm/resnet18.a1_in1k"),
        ("resnet18", {"pretrained": True, "thumbnail": True}, "no thumbnail form"),
        ("resnet18", {"classes": ["cat", "dog"]}, "classes must be an int"),
        ("resnet18", {"num_classes": 2}, "no option num_classes. It takes pretrained, classes"),
    ],
)
def test_mistakes_say_what_to_change(name, options, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        vision.get_model(name, **options)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match="pip install huggingface_hub"):
        vision.resnet18(pretrained=True)


TIMM_LOGITS = {
    "resnet18": [-6.1696, -5.8848, -6.2784, -5.2875],
    "resnet50": [-9.6739, -6.8001, -6.3904, -6.9198],
    "mobilenetv2_100": [-0.9798, 1.4805, -10.2565, -13.1146],
    SMALL: [-6.3517, -5.1323, -2.7102, -6.1088],
    "efficientnet_b0": [-0.6348, -0.2529, -1.5511, 0.3678],
}


@pytest.mark.download
@pytest.mark.parametrize("name", TIMM_LOGITS)
def test_downloaded_weights_give_timms_logits(name):
    waves = (nd.arange(3 * 64 * 64) / 7).sin().reshape(1, 3, 64, 64)
    same(vision.get_model(name, pretrained=True)(waves)[0, :4], TIMM_LOGITS[name], 1e-3)


@pytest.mark.download
def test_imagenets_class_names():
    names = vision.imagenet_classes()
    assert (len(names), names[1]) == (1000, "goldfish, Carassius auratus")
