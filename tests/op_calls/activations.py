from hypothesis import strategies as st

from op_calls import SHAPES, broadcasting_to, calls, floats

PLAIN = ["relu6", "hard_sigmoid", "hard_swish", "silu", "gelu"]


@calls(*PLAIN, count=1)
@calls(*[f"{name}_dx" for name in PLAIN], "leaky_relu", "elu", count=2)
@calls("leaky_relu_dx", "elu_dx", count=3)
def activation(draw, name, count):
    shape = draw(SHAPES)
    shapes = draw(
        st.permutations([shape] + [broadcasting_to(draw, shape) for _ in range(count - 1)])
    )
    return [draw(floats(each, low=-4, high=7)) for each in shapes], {}
