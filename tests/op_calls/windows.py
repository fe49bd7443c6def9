from hypothesis import strategies as st

from op_calls import calls, floats
from tinynet.core import ops
from tinynet.core.window import Window


def windows(draw, pooling):
    """A window of 1 to 3 axes, and a size that it fits."""
    count = draw(st.integers(1, 3))
    axes = []
    for _ in range(count):
        kernel, dilation = draw(st.integers(1, 3 if count < 3 else 2)), draw(st.integers(1, 2))
        ends = draw(st.tuples(*[st.integers(0, kernel - pooling)] * 2))
        least = max(dilation * (kernel - 1) + 1 - sum(ends), dilation)
        size = least + draw(st.integers(0, 4 - count))
        axes.append((size, kernel, draw(st.integers(1, 3)), ends, dilation))
    size, kernel, strides, padding, dilation = zip(*axes)
    padding = draw(st.sampled_from([padding, padding, "same"]))
    return Window.of(kernel, strides, padding, dilation, pooling and draw(st.booleans())), size


@calls("conv", "conv_dx", "conv_dw")
def convolution(draw, name):
    window, size = windows(draw, pooling=False)
    batch, groups, ins, outs = draw(st.tuples(*[st.integers(1, 2)] * 4))
    x = draw(floats((batch, groups * ins, *size)))
    w = draw(floats((groups * outs, ins, *window.kernel)))
    dy = draw(floats((batch, groups * outs, *window.output(size))))
    how = {"window": window, "groups": groups}
    if name == "conv_dx":
        return [dy, w], {**how, "size": size}
    bias = [draw(floats(w.shape[:1]))] * draw(st.booleans())
    return [x, dy] if name == "conv_dw" else [x, w, *bias], how


@calls("max_pool", "pool_winners", "max_unpool", "pool_pick", "avg_pool", "avg_unpool")
def pooling(draw, name):
    window, size = windows(draw, pooling=True)
    how = {"window": window}
    x = draw(floats((draw(st.integers(1, 2)), 2, *size), whole=draw(st.booleans())))
    winners = ops.pool_winners(x, **how)
    how |= {"count_pad": draw(st.booleans())} if "avg" in name else {}
    how |= {"size": size} if "unpool" in name else {}
    first = draw(floats(winners.shape)) if "unpool" in name else x
    return [first, winners] if name in ("max_unpool", "pool_pick") else [first], how


@st.composite
def axis_maps(draw):
    n, m = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    mode = draw(st.sampled_from(["floor", "ceil", "linear", "cubic"]))
    maps = [
        ops.Interpolation(n, m, mode, n / m, (n / m - 1) / 2),
        ops.Bins(n, m),
        ops.Border(n, n + m, draw(st.integers(0, m)), draw(st.sampled_from(["reflect", "edge"]))),
    ]
    return draw(st.sampled_from([*maps, *ops.transposed_maps(maps)]))


@calls("resample")
def resampling(draw, name):
    maps = tuple(draw(st.lists(axis_maps(), min_size=1, max_size=3)))
    return [draw(floats((1, 2, *[m.inputs for m in maps])))], {"maps": maps}


@calls("group_norm")
def grouping(draw, name):
    groups, members = draw(st.integers(1, 2)), draw(st.integers(1, 3))
    cells = draw(st.lists(st.integers(1, 3), max_size=2))
    axis = draw(st.integers(1, len(cells) + 1))
    x = draw(floats((2, *cells[: axis - 1], groups * members, *cells[axis - 1 :])))
    gamma, beta = (draw(floats((groups * members,))) for _ in "gb")
    return [x, gamma, beta], {"axis": axis, "groups": groups, "epsilon": 0.01}
