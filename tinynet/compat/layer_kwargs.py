"""A layer's `_kwargs`, in which MXNet keeps its operator's arguments. Models read and edit them."""

from collections import UserDict
from typing import Any

from tinynet.core.window import Window
from tinynet.gluon.nn import BatchNorm, Conv2D, Conv2DTranspose
from tinynet.gluon.nn.pool import WindowPooling

GPU_HINTS = ("cudnn_off", "cudnn_tune", "workspace")
WINDOW = ("kernel", "stride", "pad", "dilate", "pooling_convention")
ATTRIBUTES = {
    BatchNorm: {
        "axis": "axis",
        "eps": "epsilon",
        "momentum": "momentum",
        "use_global_stats": "use_global_stats",
    },
    Conv2D: {"num_filter": "channels", "num_group": "groups"},
    Conv2DTranspose: {"adj": "output_padding"},
}


class LayerKwargs(UserDict[str, Any]):
    """The layer's settings by MXNet's names. Setting one changes the layer, or raises."""

    def __init__(self, layer: Any) -> None:
        kinds = [names for kind, names in ATTRIBUTES.items() if isinstance(layer, kind)]
        self.layer, self.attributes = layer, dict(pair for names in kinds for pair in names.items())
        self.data = {key: getattr(layer, name) for key, name in self.attributes.items()}
        if isinstance(layer, BatchNorm):
            self.data["fix_gamma"] = not layer.scale
        else:
            window = layer.window
            self.data.update(kernel=window.kernel, stride=window.strides)
            self.data.update(pad=window.padding_argument)
        if isinstance(layer, Conv2D):
            layout = "NC" + "DHW"[-layer.axes :]
            self.data.update(dilate=window.dilation, no_bias=layer.bias is None, layout=layout)
        elif isinstance(layer, WindowPooling):
            self.data["pooling_convention"] = "full" if window.ceil_mode else "valid"

    def __setitem__(self, key: str, value: Any) -> None:
        layer, now = self.layer, self.data | {key: value}
        if key in self.attributes:
            setattr(layer, self.attributes[key], value)
        elif key == "fix_gamma" and key in self.data:
            layer.scale = not value
        elif key in WINDOW and key in self.data:
            sizes = now["kernel"], now["stride"], now["pad"], now.get("dilate", 1)
            layer.window = Window.of(*sizes, now.get("pooling_convention") == "full", layer.axes)
        elif key not in GPU_HINTS and now != self.data:
            raise NotImplementedError(f"cannot set {key} in the _kwargs of {layer.name}")
        self.data = now

    def __delitem__(self, key: str) -> None:
        raise NotImplementedError(f"cannot remove {key} from the _kwargs of {self.layer.name}")

    def copy(self) -> dict[str, Any]:  # type: ignore[override]
        """A plain dict, which no longer changes the layer."""
        return dict(self.data)

    __copy__ = copy  # type: ignore[assignment]
