"""The nets that can be raced, by name, and the flags that choose among them."""

import drawn
import nets
from kits import Net

PRETRAINED = (
    "resnet18.a1_in1k",
    "resnet50.a1_in1k",
    "mobilenetv2_100.ra_in1k",
    "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0.ra_in1k",
)
FAMILIES = {family.__name__: family for family in drawn.FAMILIES}
OPTIONS = {
    "--seeds": {"nargs": "+", "help": "the nets that these draw, in place of the six fixed ones"},
    "--pretrained": {"action": "store_true", "help": "the pretrained nets, beside timm's"},
}


def names(args):
    if args.seeds:
        return [f"{family}/{seed}" for seed in args.seeds for family in FAMILIES]
    return PRETRAINED if args.pretrained else list(nets.FIXED)


def find(name):
    if name in PRETRAINED:
        return Net((32, 3, 224, 224), lambda k: [k.pretrained(name, 10)], "adam")
    family, _, seed = name.partition("/")
    return drawn.net(FAMILIES[family], seed) if seed else nets.FIXED[name]
