"""load_onnx, on ONNX's own test cases, on files made by hand, and on tinynet's exports."""

import copy
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from onnx import numpy_helper, parser
from onnx.backend.test.loader import load_model_tests
from onnx_support import judge
from support import all_same, grads, noise, run, same

from tinynet import Tensor, autograd, gluon, init, kernels, nd, nn
from tinynet.core.errors import ShapeError
from tinynet.onnx import load_onnx
from tinynet.onnx.reading.operators import OPERATORS
from tinynet.testing import strategies

pytestmark = pytest.mark.filterwarnings("error:the ONNX file")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "net.onnx"


def model(text, opset=20, **weights):
    made = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> net {text}')
    for name, array in weights.items():
        made.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return made


@pytest.fixture
def load(file):
    def load(text, opset=20, **weights):
        onnx.save(model(text, opset, **weights), file)
        return load_onnx(file)

    return load


def floats(*shape):
    return noise(*shape).asnumpy()


def as_array(x):
    return numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def test_onnxs_own_cases_pass_or_are_refused_by_name(file):
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    passed = set()
    for case in cases:
        onnx.save(case.model, file)
        try:
            net = load_onnx(file)
        except ValueError as error:
            assert "tinynet lacks" in str(error), case.name
            continue
        for inputs, outputs in case.data_sets:
            with kernels.force("reference"):
                found = net(*[Tensor(x, x.dtype) for x in map(as_array, inputs)])
            found = found if isinstance(found, tuple) else [found]
            for got, wanted in zip(found, map(as_array, outputs), strict=True):
                # These ask for log(1 + x) where 1 + x rounds to 1, even in their expanded forms.
                rounds = "small_log_probability" in case.name
                atol = np.finfo(wanted.dtype).eps if rounds else case.atol
                np.testing.assert_allclose(
                    got.asnumpy(), wanted, case.rtol, atol, err_msg=case.name, strict=True
                )
        passed |= {node.op_type for node in case.model.graph.node}
    assert OPERATORS.keys() <= passed


def test_the_docs_list_the_operators():
    page = (Path(__file__).parents[2] / "docs/onnx.md").read_text("utf-8")
    table = page[page.index("| Family |") :].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == {*OPERATORS, "Constant", "If"}


ROW, PAIR = [[[1, 2, 3]]], np.ones((1, 1, 2), "f")
POOL = "AveragePool <kernel_shape = [2], pads = [1, 1]> (x)"


@pytest.mark.parametrize(
    ("node", "opset", "x", "weight", "wanted"),
    [
        ("Softmax <axis = 1> (x)", 12, np.zeros((1, 2, 3)), 0, np.full((1, 2, 3), 1 / 6)),
        ("Softmax <axis = 1> (x)", 13, np.zeros((1, 2, 3)), 0, np.full((1, 2, 3), 1 / 2)),
        ("Round(x)", 13, [0.5, 1.5, 2.5], 0, [0, 2, 2]),
        ('Conv <auto_pad = "SAME_UPPER"> (x, w)', 13, ROW, PAIR, [[[3, 5, 3]]]),
        ('Conv <auto_pad = "SAME_LOWER"> (x, w)', 13, ROW, PAIR, [[[1, 3, 5]]]),
        (
            "Conv <pads = [1, 2, 0, 0]> (x, w)",
            13,
            np.ones((1, 1, 2, 2)),
            np.ones((1, 1, 1, 1), "f"),
            [[[[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1]]]],
        ),
        (POOL, 13, [[[2, 4]]], 0, [[[2, 3, 4]]]),
        ("Resize(x, , , w)", 13, [0, 1, 2], [4], [0, 1, 1, 2]),
        ("Resize(x, w)", 10, [0, 1, 2], np.float32([2]), [0, 0, 1, 1, 2, 2]),
        ('Resize <mode = "linear"> (x, , w)', 13, [0, 3, 6], np.float32([1.5]), [0, 1.5, 3.5, 5.5]),
        ("Pad <pads = [1, 0], value = 7.0> (x)", 10, [1, 2], 0, [7, 1, 2]),
        ("Clip <max = 1.5> (x)", 10, [1, 2], 0, [1, 1.5]),
        ("Slice <starts = [1], ends = [9]> (x)", 9, [1, 2], 0, [2]),
        ("ReduceMean <axes = [1], keepdims = 0> (x)", 13, [[1, 2]], 0, [1.5]),
    ],
)
def test_opsets_and_defaults_are_followed(load, node, opset, x, weight, wanted):
    net = load(f"(float[] x) => (float[] y) {{ y = {node} }}", opset, w=weight)
    same(net(nd.array(x)), wanted)


@given(strategies.nets())
def test_exported_nets_come_back_and_train_alike(file, case):
    net, x = case.build(), noise(5, *case.shape[1:])
    net.export_onnx(file, x)
    twin = load_onnx(file)
    for each in net, twin:
        x.attach_grad()
        with autograd.record(train_mode=False):
            y = each(x)
        y.backward()
        each.found = y, x.grad.copy()
    all_same(twin.found, net.found, 1e-3)


@pytest.fixture
def cnn(file):
    net = nn.Sequential(nn.Conv2D(4, 3), nn.BatchNorm(), nn.ReLU(), nn.MaxPool2D(), nn.Dense(3))
    net.initialize()
    with autograd.train_mode():
        net(noise(4, 2, 8, 8))
    net.export_onnx(file, noise(1, 2, 8, 8))
    return net, load_onnx(file)


def test_training_moves_the_same_weights_and_statistics(cnn, path):
    x = noise(4, 2, 8, 8)
    for net in cnn:
        with autograd.record():
            loss = net(x).square()
        loss.backward()
        gluon.Trainer(net.collect_params(), "sgd").step(4)
    all_same(*map(grads, cnn), 1e-4)
    same(cnn[1](x), cnn[0](x))


def test_it_is_a_block_like_any_other(cnn, file):
    (original, net), x = cnn, noise(3, 2, 8, 8)
    summary = net.summary(x)
    assert summary.trainable == original.summary(x).trainable
    assert [row.layer.split()[0] for row in summary.rows][:2] == ["conv0", "batchnormalization0"]
    net.export_onnx(file, x)
    for twin in load_onnx(file), pickle.loads(pickle.dumps(net)), copy.deepcopy(net):
        same(twin(x), original(x))
    net.cast("float64")
    assert net(x).dtype is np.float64


def test_a_part_is_frozen_and_the_head_replaced(cnn):
    (original, net), x = cnn, noise(3, 2, 8, 8)
    trunk = net.up_to("maxpool0")
    trunk.freeze_parameters()
    net.gemm0 = nn.Dense(7)
    net.gemm0.initialize()
    with autograd.record():
        assert net(x).shape == (3, 7)
    same(trunk(x), original[:4](x))
    assert len(grads(net)) == 2
    with pytest.raises(ValueError, match=r"no layer 'fc'\. Its last are .*gemm0"):
        net.up_to("fc")
    with pytest.raises(TypeError, match=r"net\.up_to"):
        net[:-1]


def test_which_arrays_train(load):
    net = load(
        """(float[N, 3, 2] x) => (float[] y) {
            a = Sub(x, mean)  b = MatMul(a, tied)  c = MatMul(b, tied)  d = Mul(c, ones)
            e = Mul(d, ones)  f = Add(e, mask)  g = Mul(f, half)
            h = Div(g, ones)  y = Resize(h, , scales)
        }""",
        mean=floats(3, 1),
        tied=floats(2, 2),
        ones=np.ones(2, "f"),
        mask=np.float32([0, -np.inf]),
        half=np.float32(0.5),
        scales=np.float32([1, 1, 2]),
    )
    assert list(net.collect_params()) == ["matmul0_weight", "mul0_b", "mul1_b"]


def test_weights_that_are_constant_nodes_train(load):
    body = "w = Constant <value = float[1, 2] {1, 2}> () y = MatMul(x, w)"
    assert list(load(f"(float[N, 1] x) => (float[] y) {{ {body} }}").collect_params())


def test_dropout_follows_the_mode(load):
    net = load("(float[N, 99] x) => (float[] y) { y = Dropout <ratio = 0.5> (x) }", 10)
    same(net(nd.ones((2, 99))), np.ones((2, 99)))
    with autograd.train_mode():
        assert set(net(nd.ones((2, 99))).asnumpy().flat) == {0, 2}


def test_shape_arithmetic_and_branches_need_no_values(load, file):
    net = load(
        """(float[N, 2, 3] x) => (float[] y) {
            sizes = Shape(x)  n = Gather(sizes, zero)  first = Unsqueeze(n, zeros)
            wanted = Concat <axis = 0> (first, rest)  rows = Reshape(x, wanted)
            rank = Size(sizes)  flat = Equal(rank, zero)
            y = If (flat) <
                then_branch = a () => (float[] t) { t = Reshape(rows, zeros) },
                else_branch = b () => (float[] t) { t = Neg(rows) }
            >
        }""",
        zero=0,
        zeros=[0],
        rest=[-1],
    )
    x = noise(4, 2, 3)
    net.export_onnx(file, x[:1])
    same(load_onnx(file)(x), -x.flatten())


GROUPS = """g = Reshape(x, groups)  n = InstanceNormalization(g, {}, zeros)
s = Shape(x)  y = Reshape(n, s)"""


@pytest.mark.parametrize(
    ("body", "layers"),
    [
        ("s = Sigmoid(x)  y = Mul(s, x)", ["swish0"]),
        ("s = HardSigmoid <alpha = 0.16666667> (x)  y = Mul(x, s)", ["hardswish0"]),
        ("s = HardSigmoid(x)  y = Mul(x, s)", ["hardsigmoid0", "mul0"]),
        ("p = Pad(x, ends)  y = Conv <pads = [1, 0]> (p, w)", ["conv0"]),
        ("p = Pad(x, ends, one)  y = Conv(p, w)", ["pad0", "conv0"]),
        ('p = Pad(x, ends)  y = Conv <auto_pad = "SAME_UPPER"> (p, w)', ["pad0", "conv0"]),
        (GROUPS.format("ones"), ["groupnormalization0"]),
        (GROUPS.format("zeros"), ["reshape0", "instancenormalization0", "reshape1"]),
        ("c = CastLike(one, x)  y = Add(x, c)", ["add0"]),
        (
            "t = Less(x, one)  c = CastLike(x, t)  y = Cast <to = 1> (c)",
            ["cast0", "cast1"],
        ),
    ],
)
def test_what_exporters_take_apart_is_put_together(load, file, body, layers):
    net = load(
        f"(float[N, 4, 6] x) => (float[] y) {{ {body} }}",
        ends=[0, 0, 1, 0, 0, 2],
        w=floats(2, 4, 3),
        one=np.float32(1),
        groups=[0, 2, -1],
        ones=np.ones(2, "f"),
        zeros=np.zeros(2, "f"),
    )
    x = floats(3, 4, 6)
    same(net(x), judge(file)(x)[0])
    assert [name for name, _ in net._child_blocks()] == layers


# Each takes (batch, 4, 6), and has its batch size written into its constants.
FIXED = {
    "flattening": ("y = Reshape(x, a)", lambda n: {"a": [n, -1]}),
    "resizing": ("y = Resize(x, , , a)", lambda n: {"a": [n, 4, 9]}),
    "a class token": (
        "y = Concat <axis = 1> (a, x)",
        lambda n: {"a": np.tile(floats(1, 1, 6), (n, 1, 1))},
    ),
    "time first": (
        """t = Transpose <perm = [1, 0, 2]> (x)  rows = Reshape(t, a)  u = MatMul(rows, w)
        heads = Reshape(u, b)  v = Softmax <axis = 0> (heads)  back = Reshape(v, c)
        y = Transpose <perm = [1, 0, 2]> (back)""",
        lambda n: {"a": [4 * n, 6], "b": [4, 2 * n, 3], "c": [4, n, 6], "w": floats(6, 6)},
    ),
    "behind an axis of 1": (
        """rows = Reshape(x, a)  mean = ReduceMean(rows, axes)  centred = Sub(rows, mean)
        y = Reshape(centred, b)""",
        lambda n: {"a": [1, 4 * n, 6], "b": [n, 4, 6], "axes": [0, 2]},
    ),
    "a Gather of every cell": (
        "flat = Reshape(x, a)  y = Gather(flat, cells)",
        lambda n: {"a": [-1], "cells": np.arange(24 * n).reshape(n, 24)},
    ),
}


@pytest.mark.parametrize("fixed", [1, 2])
@pytest.mark.parametrize("name", FIXED)
def test_a_fixed_batch_size_is_freed(file, name, fixed):
    body, constants = FIXED[name]
    made = model(f"(float[{fixed}, 4, 6] x) => (float[] y) {{ {body} }}", **constants(fixed))
    onnx.save(onnx.shape_inference.infer_shapes(made), file)
    net, x = load_onnx(file), noise(4, 4, 6)
    wanted = nd.concat(*[net(x[at : at + fixed]) for at in range(0, 4, fixed)], dim=0)
    same(net(x[:3]), wanted[:3])
    net.export_onnx(file, x)  # which a loop over the batch would not allow
    same(load_onnx(file)(x), wanted)


def test_freeing_the_batch_leaves_a_new_head_waiting_for_its_input(load):
    net = load("(float[1, 2] x) => (float[] y) { y = MatMul(x, w) }", w=floats(2, 2))
    net.matmul0 = nn.Dense(3)
    assert net.summary((4, 2)).trainable == 9
    net.initialize(init.One())
    same(net(nd.ones((4, 2))), np.full((4, 3), 2))


def test_computed_exponents_and_bounds_get_gradients(load):
    net = load("(float[N] x, float p) => (float[] y) { a = Pow(x, p)  y = Clip(a, p) }")
    y, _, dp = run(net, [1, 3], 2)
    same(y, [2, 9])
    same(dp, 1 + 9 * np.log(3))


def test_a_net_that_cannot_be_freed_runs_batch_by_batch(load):
    text = "(float[{}, 2] x) => (float[] y) {{ m = ReduceMax(x)  y = Sub(x, m) }}"
    x = nd.arange(8).reshape(4, 2)
    same(load(text.format(1))(x), [[-1, 0]] * 4)
    same(load(text.format(2))(x), [[-3, -2], [-1, 0]] * 2)
    with pytest.raises(ShapeError, match="fixed at a batch size of 2, and cannot take 3"):
        load(text.format(2))(x[:3])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([np.ones((2, 8, 8))], r"shape \(batch, 2, 8, 8\), got \(2, 8, 8\)\. For one example"),
        ([np.ones((1, 8, 8, 2))], "Put the channels first"),
        ([np.ones((1, 2, 9, 9))], "Only the batch size is free"),
        ([np.ones((1, 2, 8, 8), "uint8")], "uint8 pixels"),
        ([np.ones((1, 2, 8, 8))] * 2, r"takes 1 input \(input\), got 2"),
    ],
)
def test_wrong_inputs_say_what_to_change(cnn, inputs, message):
    with pytest.raises((ShapeError, TypeError), match=message):
        cnn[1](*inputs)


def test_all_that_is_lacking_is_named_at_once(load):
    with pytest.raises(ValueError) as caught:
        load(
            """(float[N] x) => (float[] y, int64[] i) {
                a = NonZero(x)  b = com.example.Magic(a)  c = Relu <colour = 3> (b)
                d = Resize <antialias = 1> (c)  y, i = MaxPool <kernel_shape = [1]> (d)
            }""",
            opset=99,
        )
    assert str(caught.value).endswith(
        "tinynet lacks opset 99 (the newest that it knows is 29); NonZero; com.example.Magic; "
        "Relu with colour=3; Resize with antialias=1; MaxPool with output 2"
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [("y = Relu(z)", "reads 'z' before anything makes it"), ("y = Concat(x)", "Concat.*'axis'")],
)
def test_a_damaged_graph_is_refused(load, body, message):
    with pytest.raises(ValueError, match=f"net.onnx: it is damaged.*{message}"):
        load(f"(float[N] x) => (float[] y) {{ {body} }}")


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 a zip", b"version https://git-lfs"])
def test_other_files_are_refused(file, content):
    file.write_bytes(content)
    with pytest.raises(ValueError, match=r"net\.onnx: it is not an ONNX model"):
        load_onnx(file)


@pytest.mark.parametrize("location", ["inside", "../outside", "{}/outside", "link", "absent"])
def test_external_data_is_read_only_from_the_files_folder(tmp_path, location):
    folder, weight = tmp_path / "model", floats(2, 2)
    folder.mkdir()
    for data in folder / "inside", tmp_path / "outside":
        data.write_bytes(weight.tobytes())
    if location == "link":
        (folder / "link").symlink_to(tmp_path / "outside")
    made = model("(float[N, 2] x) => (float[] y) { y = MatMul(x, w) }", w=weight)
    onnx.external_data_helper.set_external_data(
        made.graph.initializer[0], location.format(tmp_path)
    )
    made.graph.initializer[0].ClearField("raw_data")
    (folder / "net.onnx").write_bytes(made.SerializeToString())
    if location == "inside":
        same(load_onnx(folder / "net.onnx")(nd.eye(2)), weight)
    else:
        with pytest.raises(ValueError, match="external data must be files in its own folder"):
            load_onnx(folder / "net.onnx")
