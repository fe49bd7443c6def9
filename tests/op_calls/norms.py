import numpy as np
from hypothesis import strategies as st

from op_calls import calls, floats, integers, some_axes
from tinynet.core import ops
from tinynet.core.op import Spec
from tinynet.testing import strategies


@calls("reshape", "transpose", "broadcast_to", "cast", "softmax", "log_softmax", "moments")
def one_array(draw, name):
    x = draw(floats())
    axis = st.integers(0, x.ndim - 1)
    setting, choices = {
        "reshape": ("shape", st.permutations((*x.shape, 1)).map(tuple)),
        "transpose": ("axes", st.permutations(range(x.ndim)).map(tuple)),
        "broadcast_to": ("shape", st.just((2, *[3 if n == 1 else n for n in x.shape]))),
        "cast": ("dtype", st.just(np.dtype("float64"))),
        "moments": ("axes", some_axes(x.shape)),
    }.get(name, ("axis", axis))
    return [x], {setting: draw(choices)}


@calls("normalize")
def normalizing(draw, name):
    x = draw(floats())
    axes = draw(some_axes(x.shape))
    gamma, beta = (draw(floats(ops.reduced_shape(x.shape, axes, True))) for _ in "gb")

    def normalized(x, gamma, beta):
        mean, variance = ops.moments(x, axes=axes)
        return ops.normalize(x, mean, 1 / (variance + 0.01).sqrt(), gamma, beta)

    return [x, gamma, beta], {}, normalized


@calls("standardize")
def standardizing(draw, name):
    x = draw(floats())
    return [x], {"axes": draw(some_axes(x.shape)), "epsilon": 0.01}


@calls("layer_norm", "batch_norm", "batch_norm_training")
def norm_layers(draw, name):
    x = draw(floats())
    how = {"axis": draw(st.integers(0, x.ndim - 1)), "epsilon": 0.01}
    vectors = [draw(floats((x.shape[how["axis"]],))) for _ in "gbmv"]
    if name == "layer_norm":
        return [x, *vectors[:2]], how
    if name == "batch_norm":
        return [x, *vectors[:3], vectors[3].abs()], how

    def training(*inputs):
        running = [vector.copy() for vector in vectors[2:]]
        return ops.batch_norm_training(*inputs, *running, **how, momentum=0.9)

    return [x, *vectors[:2]], {}, training


@calls("dropout_mask")
def masking(draw, name):
    spec = Spec(draw(strategies.shapes()), np.dtype("float32"))
    return [draw(integers((1,), 1000))], {"spec": spec, "rate": draw(st.floats(0, 1))}
