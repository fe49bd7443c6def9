"""Layers and losses beside what PyTorch computes for them, in float64.

The tests replay pytorch_cases.npz, and need no PyTorch. Where it is installed, running this file
compares each case at a small and a large size, and with `--record` writes that file again.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinynet import Tensor, autograd, nn
from tinynet.gluon import loss

RECORDED = Path(__file__).with_suffix(".npz")


class Case(NamedTuple):
    ours: Callable  # makes the block
    theirs: Callable  # of torch.nn.functional, the inputs and the block's parameters
    inputs: tuple  # each is a shape, or a function of a Source


class Source:
    """Inputs whose sides, all but the second, grow with `times`."""

    def __init__(self, times):
        self.times, self.random = times, np.random.RandomState(0)  # whose stream never changes

    def normal(self, *shape):
        sides = [n if axis == 1 else n * self.times for axis, n in enumerate(shape)]
        return 3 * self.random.normal(size=sides)

    def choice(self, values, *shape):
        return self.random.choice(values, [n * self.times for n in shape])


def drawn(values, *shape):
    return lambda source: source.choice(values, *shape)


def sequence(length, features):
    return lambda source: source.normal(2, features, length).swapaxes(1, 2)


def attention(F, q, k, v, mask, *params, causal=False):
    heads = [
        F.linear(x, w, b).unflatten(2, (2, -1)).transpose(1, 2)
        for x, w, b in zip((q, k, v), params[::2], params[1::2])
    ]
    mask = None if mask is None else mask.bool().reshape(len(q), 1, -1, k.shape[1])
    mixed = F.scaled_dot_product_attention(*heads, attn_mask=mask, is_causal=causal)
    return F.linear(mixed.transpose(1, 2).flatten(2), *params[6:])


def cross_entropy(F, x, y, weight, **how):
    y = y.long() if y.ndim < x.ndim else y.to(x.dtype)
    cells = F.cross_entropy(x, y, x.new_tensor(weight), reduction="none", **how)
    return cells.reshape(len(x), -1).mean(1)


def dice(F, x, y):
    kept, classes = (y != 255)[:, None], x.shape[1]
    p = (x.softmax(1) if classes > 1 else x.sigmoid()) * kept
    truth = F.one_hot(y.long() % 255, 3).movedim(-1, 1) if classes > 1 else y[:, None]
    sums = [(a * kept).flatten(2).sum(2) for a in (p * truth, p, truth)]
    return (1 - (2 * sums[0] + 1) / (sums[1] + sums[2] + 1)).mean(1)


def triplet(F, *three):
    def squared(a, b):
        return (a - b).square().sum(1)

    how = {"distance_function": squared, "margin": 2, "reduction": "none"}
    return F.triplet_margin_with_distance_loss(*three, **how)


def layer(kind, arguments, theirs, shape):
    return Case(partial(kind, *arguments), theirs, (shape,))


def resizing(shape, scale=None, mode="nearest", align_corners=False, size=None):
    def theirs(F, x):
        return F.interpolate(x, size, scale, mode, align_corners or None)

    return layer(nn.Upsample, (scale, mode, align_corners, size), theirs, shape)


def classifying(shape, labels, smoothing=0.0, **ours):
    weights, ignored = [1, 3, 0.5], ours.get("ignore_index", -100)
    how = {"label_smoothing": smoothing}
    return Case(
        partial(loss.SoftmaxCrossEntropyLoss, 1, class_weights=weights, **how, **ours),
        partial(cross_entropy, weight=weights, ignore_index=ignored, **how),
        (shape, labels),
    )


LINE, IMAGE, VOLUME = (2, 2, 7), (2, 4, 3, 5), (1, 2, 3, 4, 5)
WINDOW = (3, 1, 2), (1, 2, 3), (1, 0, 1)  # the kernel, the strides and the padding

# fmt: off
CASES = {
    "Conv1D": layer(nn.Conv1D, (4, 3, 2, 1, 2, 2),
        lambda F, *a: F.conv1d(*a, 2, 1, 2, 2), LINE),
    "Conv3D": layer(nn.Conv3D, (4, *WINDOW, (1, 1, 2), 2),
        lambda F, *a: F.conv3d(*a, *WINDOW[1:], (1, 1, 2), 2), VOLUME),
    "Conv3DTranspose": layer(nn.Conv3DTranspose, (2, *WINDOW, (0, 1, 2)),
        lambda F, *a: F.conv_transpose3d(*a, *WINDOW[1:], (0, 1, 2)), (1, 2, 2, 3, 2)),
    "MaxPool3D": layer(nn.MaxPool3D, (*WINDOW, True),
        lambda F, x: F.max_pool3d(x, *WINDOW, ceil_mode=True), VOLUME),
    "AvgPool3D": layer(nn.AvgPool3D, (*WINDOW, True),
        lambda F, x: F.avg_pool3d(x, *WINDOW, True), VOLUME),
    "AvgPool3D without padding": layer(nn.AvgPool3D, (*WINDOW, False, None, False),
        lambda F, x: F.avg_pool3d(x, *WINDOW, False, False), VOLUME),
    "GlobalMaxPool3D": layer(nn.GlobalMaxPool3D, (),
        lambda F, x: F.adaptive_max_pool3d(x, 1), VOLUME),
    "GlobalAvgPool3D": layer(nn.GlobalAvgPool3D, (),
        lambda F, x: F.adaptive_avg_pool3d(x, 1), VOLUME),
    "nearest": resizing(IMAGE, 2),
    "nearest by a fraction": resizing(IMAGE, (1.5, 0.7)),
    "nearest-exact": resizing(IMAGE, None, "nearest-exact", size=(4, 8)),
    "linear": resizing(LINE, 1.5, "linear"),
    "bilinear": resizing(IMAGE, 2, "bilinear"),
    "bilinear to corners": resizing(IMAGE, None, "bilinear", True, (7, 3)),
    "trilinear": resizing(VOLUME, (2, 0.5, 1.3), "trilinear"),
    "bicubic": resizing(IMAGE, None, "bicubic", size=(5, 4)),
    "AdaptiveAvgPool2D": layer(nn.AdaptiveAvgPool2D, [(4, 3)],
        lambda F, x: F.adaptive_avg_pool2d(x, (4, 3)), IMAGE),
    "PixelShuffle2D": layer(nn.PixelShuffle2D, [2],
        lambda F, x: F.pixel_shuffle(x, 2), (1, 8, 2, 3)),
    "ReflectionPad2D": layer(nn.ReflectionPad2D, [(3, 1, 0, 2)],
        lambda F, x: F.pad(x, (3, 1, 0, 2), "reflect"), IMAGE),
    "GroupNorm": layer(nn.GroupNorm, [2], lambda F, x, *a: F.group_norm(x, 2, *a), IMAGE),
    "GroupNorm of rows": layer(nn.GroupNorm, [2], lambda F, x, *a: F.group_norm(x, 2, *a), (2, 6)),
    "InstanceNorm": layer(nn.InstanceNorm, (1, 1e-3, True, True),
        lambda F, x, *a: F.instance_norm(x, None, None, *a, eps=1e-3), IMAGE),
    "ReLU": layer(nn.ReLU, (), lambda F, x: F.relu(x), LINE),
    "ReLU6": layer(nn.ReLU6, (), lambda F, x: F.relu6(x), IMAGE),
    "SiLU": layer(nn.SiLU, (), lambda F, x: F.silu(x), LINE),
    "GELU": layer(nn.GELU, (), lambda F, x: F.gelu(x), LINE),
    "HardSwish": layer(nn.HardSwish, (), lambda F, x: F.hardswish(x), LINE),
    "HardSigmoid": layer(nn.HardSigmoid, (), lambda F, x: F.hardsigmoid(x), LINE),
    "ELU": layer(nn.ELU, [0.7], lambda F, x: F.elu(x, 0.7), LINE),
    "PReLU": layer(nn.PReLU, (None, 2), lambda F, *a: F.prelu(*a), LINE),
    "attention with a mask per query": Case(partial(nn.MultiHeadAttention, 4, 2), attention,
        (sequence(3, 2), sequence(2, 3), sequence(2, 1), drawn([0, 1], 2, 3, 2))),
    "attention with a mask of keys": Case(partial(nn.MultiHeadAttention, 4, 2), attention,
        (sequence(2, 2), sequence(4, 3), sequence(4, 1), drawn([0, 1, 1], 2, 4))),
    "causal attention": Case(partial(nn.MultiHeadAttention, 4, 2, causal=True),
        lambda F, q, k, *a: attention(F, q, k, k, None, *a, causal=True),
        (sequence(3, 2), sequence(4, 3))),
    "class_weights": classifying((6, 3), drawn([0, 1, 2], 6)),
    "class_weights of distributions": classifying((4, 3),
        lambda source: (source.normal(4, 3) > 0).astype(int), 0.0, sparse_label=False),
    "ignore_index": classifying((2, 3, 2, 3), drawn([0, 1, 2, 255], 2, 2, 3), ignore_index=255),
    "ignore_index with smoothing": classifying((6, 3), drawn([0, 1, 2], 6), 0.2, ignore_index=1),
    "DiceLoss": Case(partial(loss.DiceLoss, ignore_index=255), dice,
        ((2, 3, 2, 3), drawn([0, 1, 2, 255], 2, 2, 3))),
    "DiceLoss of one mask": Case(partial(loss.DiceLoss, ignore_index=255), dice,
        ((2, 1, 2, 3), drawn([0, 1, 255], 2, 2, 3))),
    "TripletLoss": Case(partial(loss.TripletLoss, 2), triplet, ((5, 3),) * 3),
    "CosineEmbeddingLoss": Case(partial(loss.CosineEmbeddingLoss, margin=0.1),
        lambda F, *a: F.cosine_embedding_loss(*a, margin=0.1, reduction="none"),
        ((6, 3), (6, 3), drawn([-1, 1], 6))),
    "PoissonNLLLoss": Case(partial(loss.PoissonNLLLoss, compute_full=True),
        lambda F, x, y: F.poisson_nll_loss(x, y.to(x.dtype), full=True)[None],
        ((8,), drawn([0, 1, 2, 7], 8))),
}
# fmt: on


def prepared(case, times=1, dtype="float64"):
    """The block with random parameters, and its inputs. Those that are floats get gradients."""
    source, block = Source(times), case.ours()
    arrays = [make(source) if callable(make) else source.normal(*make) for make in case.inputs]
    inputs = [Tensor(a, dtype if a.dtype.kind == "f" else "int32") for a in arrays]
    block.initialize()
    block.cast(dtype)
    block(*inputs)
    for param in block.collect_params().values():
        param.set_data(source.random.normal(size=param.shape) / 2)
    return block, inputs


def head(shape):
    return np.random.RandomState(1).normal(size=shape)


def our_results(block, inputs):
    """The output, and then the gradients of the inputs and of the parameters."""
    floats = [x for x in inputs if x.dtype != np.int32]
    for x in floats:
        x.attach_grad()
    with autograd.record():
        y = block(*inputs)
    y.backward(Tensor(head(y.shape), y.dtype))
    grads = [x.grad for x in floats] + [p.grad() for p in block.collect_params().values()]
    return [x.asnumpy() for x in (y, *grads)]


def their_results(case, block, inputs):
    import torch

    arrays = [x.asnumpy() for x in (*inputs, *[p.data() for p in block.collect_params().values()])]
    tensors = [torch.tensor(a, requires_grad=a.dtype.kind == "f") for a in arrays]
    y = case.theirs(torch.nn.functional, *tensors)
    y.backward(torch.tensor(head(y.shape)))
    return [x.detach().numpy() for x in (y, *[x.grad for x in tensors if x.requires_grad])]


def main():
    recorded, worst = {}, 0
    for name, case in CASES.items():
        errors = []
        for times in 11, 1:
            block, inputs = prepared(case, times)
            theirs = their_results(case, block, inputs)
            pairs = list(zip(our_results(block, inputs), theirs, strict=True))
            assert all(a.shape == b.shape for a, b in pairs), name
            errors.append(np.max([abs(a - b).max() for a, b in pairs]))
        recorded[name] = np.concatenate(theirs, None)
        print(f"{name:35} largest difference {errors[1]:.0e} small, {errors[0]:.0e} large")
        worst = np.max([worst, *errors])
    if "--record" in sys.argv:
        np.savez_compressed(RECORDED, **recorded)
    sys.exit(int(not worst < 1e-4))


if __name__ == "__main__":
    main()
