"""timm's ImageNet weights (Ross Wightman, Apache-2.0), from Hugging Face or from a folder."""

import json
from collections.abc import Iterator
from pathlib import Path

from tinynet import formats, init
from tinynet.core import extras
from tinynet.formats.files import PathLike, reading
from tinynet.gluon import nn
from tinynet.gluon.model_zoo.vision.classifier import Classifier, Preprocessing
from tinynet.gluon.model_zoo.vision.mobile import SqueezeExcite
from tinynet.gluon.model_zoo.vision.resnet import ResNet
from tinynet.gluon.parameter import Parameter

REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenetv2_100": "timm/mobilenetv2_100.ra_in1k",
    "mobilenetv3_small_100": "timm/mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0": "timm/efficientnet_b0.ra_in1k",
}
FILES = "config.json", "model.safetensors"
INTERPOLATIONS = {"nearest": 0, "bilinear": 1, "bicubic": 2}
PYTORCH_NAMES = {"gamma": "weight", "beta": "bias"}


def _download(repository: str, file: str) -> Path:
    hub = extras.require("huggingface_hub", "Downloading from Hugging Face")
    return Path(hub.hf_hub_download(repository, file))


def imagenet_classes() -> list[str]:
    """The names of ImageNet's 1,000 classes, in the order of a pretrained net's scores."""
    names = json.loads(_download("microsoft/resnet-50", "config.json").read_bytes())["id2label"]
    return [names[str(label)] for label in range(len(names))]


def load_pretrained(net: Classifier, name: str, root: PathLike | None) -> None:
    """Give `net` the weights and preprocessing of `name`, with a new head if its classes differ."""
    config, weights = (_find(name, file, root) for file in FILES)
    net.preprocessing = _preprocessing(config, name)
    arrays = formats.load_arrays(weights)
    params = _params_by_timm_name(net)
    stored = {key for key in arrays if not str(key).endswith("num_batches_tracked")}
    if not isinstance(arrays, dict) or stored != params.keys():
        odd = min(map(str, stored ^ params.keys()))
        raise ValueError(f"{weights} is not timm's {name}: only one of the two has {odd}")
    *_, head_weight, head_bias = params
    classes, stored_classes = net.output.weight.shape[0], len(arrays[head_bias])
    if classes == 1000 != stored_classes:
        raise ValueError(f"{weights} has {stored_classes} classes. Pass classes={stored_classes}")
    if classes != stored_classes:
        del params[head_weight], params[head_bias]
        net.output.initialize(init.Normal(0.01))  # small, so that early steps spare the features
    for key, param in params.items():
        if not param.fits(arrays[key].shape):
            raise ValueError(
                f"{weights} is not timm's {name}: "
                f"its {key} has shape {arrays[key].shape}, not {param.shape}"
            )
        param.set_data(arrays[key])


def _find(name: str, file: str, root: PathLike | None) -> Path:
    if root is None:
        return _download(REPOSITORIES[name], file)
    path = formats.expand(root) / file
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no {path}. The folder must hold {' and '.join(FILES)}. "
            f"Fill it with: hf download {REPOSITORIES[name]} --local-dir {root}"
        )
    return path


def _preprocessing(path: Path, name: str) -> Preprocessing:
    with reading(path, "a timm model's settings", KeyError, TypeError) as file:
        config = json.load(file)
        settings, architecture = config["pretrained_cfg"], config["architecture"]
        found = Preprocessing(
            size=settings["input_size"][-1],
            crop=settings["crop_pct"],
            mean=tuple(settings["mean"]),
            std=tuple(settings["std"]),
            interpolation=INTERPOLATIONS[settings["interpolation"]],
        )
    if architecture != name:  # the tf_ nets have the same arrays, but other padding and epsilons
        raise ValueError(f"{path} describes {architecture}, not {name}")
    return found


def _params_by_timm_name(net: Classifier) -> dict[str, Parameter]:
    layers = [
        b for _, b in net._descendants() if isinstance(b, nn.Conv2D | nn.BatchNorm | nn.Dense)
    ]
    names = _resnet_names(net) if isinstance(net, ResNet) else _mobile_names(net)
    return {
        f"{name}.{PYTORCH_NAMES.get(key, key)}": param
        for name, layer in zip(names, layers, strict=True)
        for key, param in layer._members(Parameter)
    }


def _stages(net: Classifier) -> list[nn.Sequential]:
    return [block for block in net.features if isinstance(block, nn.Sequential)]


def _resnet_names(net: ResNet) -> Iterator[str]:
    """What timm calls each layer that has parameters, in the order of ours."""
    yield from ("conv1", "bn1")
    for number, stage in enumerate(_stages(net), 1):
        for position, unit in enumerate(stage):
            names = "conv1 bn1 conv2 bn2" + " conv3 bn3" * (net.depth >= 50)
            names += " downsample.0 downsample.1" if unit.downsample else ""
            yield from (f"layer{number}.{position}.{name}" for name in names.split())
    yield "fc"


def _mobile_names(net: Classifier) -> Iterator[str]:
    yield from ("conv_stem", "bn1")
    stages = _stages(net)
    for number, stage in enumerate(stages):
        for position, unit in enumerate(stage):
            excites = any(isinstance(block, SqueezeExcite) for block in unit.body)
            gate = "se.conv_reduce se.conv_expand" if excites else ""
            if unit.widens:
                names = f"conv_pw bn1 conv_dw bn2 {gate} conv_pwl bn3"
            else:
                names = f"conv_dw bn1 {gate} conv_pw bn2"
            yield from (f"blocks.{number}.{position}.{name}" for name in names.split())
    if isinstance(net.features[-2], nn.GlobalAvgPool2D):
        yield from ("conv_head", "bn2")
    else:  # its head is the layer after pooling
        yield from (f"blocks.{len(stages)}.0.conv", f"blocks.{len(stages)}.0.bn1", "conv_head")
    yield "classifier"
