"""Put MXNet's names where its programs look for them, so that tinynet's own code need not."""

import sys
from collections.abc import Callable
from functools import reduce, wraps
from types import ModuleType
from typing import Any

from tinynet import context, gluon, image, nd, np, npx
from tinynet.compat import contrib_nn, internals, left_out, nd_image, util
from tinynet.compat.layer_kwargs import LayerKwargs
from tinynet.nd.options import gluon_options
from tinynet.tensor import Tensor

# Functions of nd that are also methods in MXNet, and only there.
METHODS = (
    "argsort", "broadcast_axes", "broadcast_like", "log10", "log2", "pad", "reciprocal", "rsqrt",
    "shape_array", "slice", "slice_like", "sort", "topk",
)  # fmt: skip


class Computed:
    """An attribute that is a function of its object. Unlike a property, it can be replaced."""

    def __init__(self, function: Callable[[Any], object]) -> None:
        self.function = function

    def __get__(self, instance: object, owner: type) -> object:
        return self if instance is None else self.function(instance)


def _for_nd(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """A function of `npx`, with a result under `nd`'s conventions."""
    return gluon_options(wraps(function)(lambda *a, **k: function(*a, **k).as_nd_ndarray()))


def _names() -> dict[str, object]:
    """Each name's value, by its path from the package. A module comes before the names in it."""
    return {
        **{path: left_out.module(path, hint) for path, hint in left_out.MODULES.items()},
        **{path: left_out.missing(path, hint) for path, hint in left_out.NAMES.items()},
        **{f"Tensor.{name}": getattr(nd, name) for name in METHODS},
        "Tensor.stype": "default",
        "cpu_pinned": context.cpu,
        "img": image,
        "metric.check_label_shapes": internals.check_label_shapes,
        "numpy": np,
        "numpy.random": np.random,
        "numpy_extension": npx,
        "nd.image": nd_image,
        "nd.np": np,  # as in F.np.sum(x)
        "nd.npx": npx,
        "nd.contrib": nd.contrib,
        "nd.ROIPooling": _for_nd(npx.roi_pooling),
        "nd.SequenceMask": _for_nd(npx.sequence_mask),
        "nd.smooth_l1": _for_nd(npx.smooth_l1),
        "nd.contrib.MultiBoxPrior": _for_nd(npx.multibox_prior),
        "ndarray.contrib": nd.contrib,
        "ndarray.image": nd_image,
        "ndarray.random": nd.random,
        "operator.register": lambda name: lambda kind: kind,  # the error waits for nd.Custom
        "test_utils": util,
        "util": util,
        "npx.use_np": util.use_np,
        "gluon.contrib.nn": contrib_nn,
        "gluon.Block._collect_params_with_prefix": gluon.Block._params_by_path,
        "gluon.Parameter._load_init": internals.load_init,
        "gluon.data.dataloader.default_mp_batchify_fn": gluon.data.default_batchify_fn,
        "gluon.loss._apply_weighting": internals.apply_weighting,
        "gluon.loss._reshape_like": internals.reshape_like,
        "gluon.nn.BatchNorm._kwargs": Computed(LayerKwargs),
        "gluon.nn.Conv2D._kwargs": Computed(LayerKwargs),
        "gluon.nn.pool.WindowPooling._kwargs": Computed(LayerKwargs),
        "gluon.nn.layer.Weighted.act": Computed(internals.activation_block),
    }


def mount(package: ModuleType) -> None:
    """Add the names to tinynet. Those of modules can then be imported too."""
    for path, value in _names().items():
        *parents, name = path.split(".")
        setattr(reduce(getattr, parents, package), name, value)
        if isinstance(value, ModuleType):
            sys.modules[f"{package.__name__}.{path}"] = value
