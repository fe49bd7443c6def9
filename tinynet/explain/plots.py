"""What a net has learnt: its filters, feature maps, heat maps and training curves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tinynet import autograd
from tinynet.explain.canvas import Axes, Figure, bare, class_names, new_figure, show
from tinynet.gluon import Block, Parameter, probe
from tinynet.tensor import Tensor
from tinynet.training.inference import TRAINED_ON
from tinynet.training.measures import SPEED

type Classes = ArrayLike | None


def _images(x: ArrayLike, most: int) -> Tensor:
    images = Tensor(x, np.uint8 if getattr(x, "dtype", None) == np.uint8 else None)
    images = images.expand_dims(0) if images.ndim == 3 else images
    if images.ndim != 4 or not 1 <= len(images) <= most:
        raise ValueError(
            f"expected (channels, height, width), or a batch of at most {most}, got {np.shape(x)}"
        )
    return images


def filters(layer: Block, most: int = 32) -> Figure:
    """A convolution's first `most` filters, with red for positive and blue for negative.

    Three input channels are shown as colours. Otherwise a filter is a column of its first few.
    """
    param = getattr(layer, "weight", None)
    if not isinstance(param, Parameter) or len(param.shape or ()) != 4:
        raise TypeError(f"expected a Conv2D, such as net[0], got {type(layer).__name__}")
    weight = param.data().asnumpy()[:most, :8]
    weight /= np.abs(weight).max() or 1
    if weight.shape[1] == 3:
        weight = weight.transpose(0, 2, 3, 1)[:, None] / 2 + 0.5
    count, depth = weight.shape[:2]
    across = min(count, 8) if depth == 1 else count
    down = math.ceil(count / across) * depth
    figure = new_figure(min(0.8 * across, 12), min(0.8, 12 / across) * down, None)
    for n, c in np.ndindex(count, depth):
        left, top = n % across + 0.06, n // across + c + 0.94
        axes = figure.add_axes((left / across, 1 - top / down, 0.88 / across, 0.88 / down))
        bare(axes).imshow(weight[n, c], "RdBu_r", vmin=-1, vmax=1)
    return figure


def feature_maps(net: Block, x: ArrayLike, most: int = 8) -> Figure:
    """One image, and under it the first `most` channels that each layer makes of it."""
    image, parts = _images(x, 1), probe.parts(net)
    with autograd.pause():
        calls = probe.watch(net, [image])
    rows = [("input", image.asnumpy()[0])] + [
        (parts[block].label, y.asnumpy()[0])
        for block, _, y in calls
        if parts[block].is_layer and _are_maps(y)
    ]
    across = max(min(len(maps), most) for _, maps in rows) + 2
    figure = new_figure(0.8 * across, 0.8 * len(rows), None)
    for i, (label, maps) in enumerate(rows):
        text, middle = f"{label}\n{'x'.join(map(str, maps.shape))}", 1 - (i + 0.5) / len(rows)
        figure.text(1.9 / across, middle, text, ha="right", va="center", size=9, parse_math=False)
        for j, values in enumerate(maps[:most]):
            box = (j + 2.03) / across, middle - 0.47 / len(rows), 0.94 / across, 0.94 / len(rows)
            bare(figure.add_axes(box)).imshow(values, "viridis" if i else "gray")
    return figure


def saliency(net: Block, x: ArrayLike, label: Classes = None, names: Sequence[str] = ()) -> Figure:
    """Up to 16 images, each over the size of the gradient of its class's score for each pixel.

    `label` is the class, or one per image; the default is the predicted one. `names` names them.
    """
    images = _images(x, 16)
    images.attach_grad()
    with autograd.record(train_mode=False):
        picked, titles = _picked(net, net(images), label, names)
    heat = np.abs(autograd.grad(picked, [images])[0].asnumpy()).max(1)
    figure, below = _under_images(images, titles)
    for axes, values in zip(below, heat):
        axes.imshow(values, "inferno")
    return figure


def grad_cam(
    net: Block,
    x: ArrayLike,
    label: Classes = None,
    names: Sequence[str] = (),
    layer: Block | None = None,
    per_cell: bool = False,
) -> Figure:
    """Up to 16 images, each over the regions that speak for its class (Selvaraju et al., 2017).

    The heat is a layer's feature maps, each weighted by the mean gradient of the class's score
    for it, summed, and cut off at 0. The default `layer` is the one that makes the last maps.
    `label` and `names` are as for `saliency`. The figure's `heat` is (images, rows, columns).

    The mean suits nets that end in global pooling. Where maps go straight into a Dense it may
    cancel out, so pass `per_cell` to weigh each cell by its own gradient.
    """
    images = _images(x, 16)
    images.attach_grad()  # so that frozen layers are recorded too
    with autograd.record(train_mode=False):
        calls = probe.watch(net, [images])
        picked, titles = _picked(net, calls[-1].output, label, names)
    found = [y for block, _, y in calls if layer in (None, block) and _are_maps(y)]
    if not found:
        raise ValueError(
            "Grad-CAM needs a layer of the net, such as net[0], whose output is feature maps of "
            f"more than one cell. Got {'a net with none' if layer is None else repr(layer)}"
        )
    maps = found[-1].asnumpy()
    slopes = autograd.grad(picked, [found[-1]])[0].asnumpy()
    slopes = slopes if per_cell else slopes.mean((2, 3), keepdims=True)
    figure, below = _under_images(images, titles)
    figure.heat = np.maximum((slopes * maps).sum(1), 0)
    for axes, image, heat in zip(below, images.asnumpy(), figure.heat):
        show(axes, image.mean(0, keepdims=True))
        whole = axes.images[0].get_extent()
        axes.imshow(heat, "inferno", vmin=0, alpha=0.6, extent=whole, interpolation="bilinear")
        bare(axes, "" if heat.any() or per_cell else "blank: try\nper_cell=True")
    return figure


def _are_maps(y: object) -> bool:
    return isinstance(y, Tensor) and y.ndim == 4 and y.shape[2] * y.shape[3] > 1


def _picked(
    net: Block, output: Tensor, label: Classes, names: Sequence[str]
) -> tuple[Tensor, list[str]]:
    """Each image's score for its class, and that class's name."""
    scores = output.reshape(len(output), -1)
    wanted = scores.asnumpy().argmax(1) if label is None else np.asarray(label).reshape(-1)
    count = scores.shape[1]
    if len(wanted) not in (1, len(scores)) or not np.isin(wanted, np.arange(count)).all():
        raise ValueError(
            f"label must be a class from 0 to {count - 1}, or one per image, got {label!r}"
        )
    classes = np.broadcast_to(wanted, len(scores)).astype(int)
    known = class_names(list(names) or TRAINED_ON.get(net) or (), classes.max() + 1)
    return scores.pick(Tensor(classes), 1), [known[index] for index in classes]


def _under_images(images: Tensor, titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """A row of the images, and a row of empty axes."""
    figure = new_figure(1.1 * len(images), 2.4)
    above, below = figure.subplots(2, len(images), squeeze=False)
    for axes, image, title in zip(above, images.asnumpy(), titles):
        show(bare(axes, title), image)
    return figure, list(map(bare, below))


def curves(history: Mapping[str, Sequence[float]]) -> Figure:
    """The loss and each metric by epoch, from what `tinynet.fit` returns."""
    measures = list(dict.fromkeys(name.removeprefix("val_") for name in history if name != SPEED))
    if not measures:
        raise ValueError(f"expected a history with a 'loss', but it has {list(history)}")
    figure = new_figure(3.6 * len(measures), 2.6)
    for axes, name in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures):
        for key, label in (name, "training"), (f"val_{name}", "validation"):
            if key in history:
                axes.plot(range(1, len(history[key]) + 1), history[key], ".-", label=label)
        axes.set_xlabel("epoch")
        axes.set_ylabel(name, parse_math=False)
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
