"""The nets by name."""

import difflib
from collections.abc import Callable
from functools import partial

from tinynet.context import Context, require_cpu
from tinynet.core.window import whole_numbers
from tinynet.formats import PathLike
from tinynet.gluon.model_zoo.vision import mobile, resnet, vgg
from tinynet.gluon.model_zoo.vision.classifier import Classifier
from tinynet.gluon.model_zoo.vision.weights import REPOSITORIES, load_pretrained

MODELS: dict[str, Callable[..., Classifier]] = {
    "mobilenetv2_100": partial(mobile.MobileNet, mobile.MOBILENET_V2),
    "mobilenetv3_small_100": partial(mobile.MobileNet, mobile.MOBILENET_V3_SMALL),
    "efficientnet_b0": partial(mobile.MobileNet, mobile.EFFICIENTNET_B0),
    **{
        f"resnet{depth}{suffix}": partial(resnet.ResNet, depth, version)
        for suffix, version in {"": 1.5, "_v1": 1, "_v2": 2}.items()
        for depth in resnet.UNITS
    },
    **{f"vgg{depth}": partial(vgg.VGG, depth) for depth in vgg.CONVS},
    **{f"vgg{depth}_bn": partial(vgg.VGG, depth, batch_norm=True) for depth in vgg.CONVS},
}


def get_model(
    name: str,
    pretrained: bool = False,
    classes: int = 1000,
    root: PathLike | None = None,
    ctx: Context | None = None,
    **options: str | bool,
) -> Classifier:
    """The net called `name`, with `features`, `output` and `preprocessing`.

    With `pretrained`, it has ImageNet weights, from Hugging Face or else from the folder `root`,
    and a new `output` unless `classes` is 1000. Without, call `initialize` or `load_parameters`.
    `options` are `prefix`, and for a ResNet `thumbnail`. docs/pretrained.md lists the names.

    >>> get_model("mobilenetv3_small_100", classes=5).output
    Dense(1024 -> 5, linear)
    """
    require_cpu(ctx)
    whole_numbers("classes", classes)
    name = name.lower().removeprefix("timm/")
    if f"timm/{name}" in REPOSITORIES.values():
        name = name.partition(".")[0]
    if name not in MODELS:
        close = "".join(f" Did you mean {n!r}?" for n in difflib.get_close_matches(name, MODELS, 1))
        raise ValueError(f"there is no net called {name!r}.{close} There are {', '.join(MODELS)}")
    known = ["prefix", "thumbnail"] if name.startswith("resnet") else ["prefix"]
    if unknown := options.keys() - known:
        raise TypeError(
            f"{name} has no option {min(unknown)}. "
            f"It takes pretrained, classes, root, {', '.join(known)}"
        )
    if pretrained not in (True, False) or (root is not None and not pretrained):
        raise ValueError(
            f"got pretrained={pretrained!r} and root={root!r}. Give the number of classes as "
            "classes=n. To read the weights from a folder, pass pretrained=True and root=folder"
        )
    if pretrained and name not in REPOSITORIES:
        nearest = "resnet18" if name.startswith(("resnet18", "resnet34", "vgg")) else "resnet50"
        raise ValueError(
            f"tinynet has no pretrained weights for {name}. The nearest net that has some is "
            f"get_model({nearest!r}, pretrained=True). If you have a .params file for {name}, "
            "leave out pretrained and call load_parameters(file)"
        )
    if pretrained and options.get("thumbnail"):
        raise ValueError(f"the pretrained {name} has no thumbnail form. Leave out one of the two")
    net = MODELS[name](classes=classes, **options)
    if pretrained:
        load_pretrained(net, name, root)
    return net
