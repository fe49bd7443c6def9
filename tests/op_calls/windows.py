from hypothesis import strategies as st

from op_calls import calls, floats
from tinynet.core import ops
from tinynet.testing import strategies


@calls("conv", "conv_dx", "conv_dw")
def convolution(draw, name):
    case = draw(strategies.conv_cases(size=(1, 6)))
    layer, x = case.build("float64")[0], case.input("float64")
    w, dy = layer.weight.data().detach(), draw(floats(layer(x).shape))
    how = {"window": layer.window, "groups": layer.groups}
    if name == "conv_dx":
        return [dy, w], {**how, "size": x.shape[2:]}
    return [x, dy] if name == "conv_dw" else [x, w] + [draw(floats(w.shape[:1]))] * bool(
        layer.bias
    ), how


@calls("max_pool", "pool_winners", "max_unpool", "pool_pick", "avg_pool", "avg_unpool")
def pooling(draw, name):
    case = draw(strategies.pool_cases(batch=(1, 2), channels=(1, 2), size=(1, 5)))
    how = {"window": case.build()[0].window}
    x = draw(floats(case.shape, whole=draw(st.booleans())))
    winners = ops.pool_winners(x, **how)
    how |= {"count_pad": draw(st.booleans())} if "avg" in name else {}
    how |= {"size": x.shape[2:]} if "unpool" in name else {}
    first = draw(floats(winners.shape)) if "unpool" in name else x
    return [first, winners] if name in ("max_unpool", "pool_pick") else [first], how
