"""examples/resnet18.py, on made-up weights. benchmarks/resnet18.py checks the real ones."""

import re
import runpy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tinynet import init, kernels, nd
from tinynet.core import ops
from tinynet.core.op import Op

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/resnet18.py")))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A net, and a file of its weights under PyTorch's names."""
    net = example.ResNet18()
    net.initialize(init.Uniform(0.03))
    with kernels.force("reference"):
        net(nd.ones((1, 3, 32, 32)))
    arrays = {"bn1.num_batches_tracked": np.array(5)}
    for name, param in net._params_by_path().items():
        arrays[name.replace("gamma", "weight").replace("beta", "bias")] = param.data()
    file = tmp_path_factory.mktemp("hub") / "model.safetensors"
    nd.save(file, arrays)
    return net, file


@pytest.fixture
def folder(tmp_path):
    for colour in "red", "blue":
        (tmp_path / colour).mkdir()
        Image.new("RGB", (48, 40), colour).save(tmp_path / colour / "photo.jpg")
    return tmp_path


def test_loaded_weights_classify_a_photo(weights, folder, capsys):
    original, file = weights
    net, x = example.pretrained(file), nd.random.normal(shape=(1, 3, 32, 32))
    assert sum(p.data().size for p in net.collect_params().values() if p.grad_req != "null") == (
        11_689_512
    )
    with kernels.force("reference"):
        np.testing.assert_allclose(net(x).asnumpy(), original(x).asnumpy(), 1e-4, 1e-6)
        example.classify(net, folder / "red/photo.jpg", {str(i): f"class {i}" for i in range(1000)})
    assert len(re.findall(r"\d%  class \d+\n", capsys.readouterr().out)) == 5


def test_frozen_layers_do_no_gradient_work(weights, folder, path, monkeypatch):
    original, file = weights
    net, calls, call = example.pretrained(file), Counter(), Op.__call__

    def counted(op, *inputs, **settings):  # a plan's backward pass is traced through here too
        calls[op] += 1
        return call(op, *inputs, **settings)

    monkeypatch.setattr(Op, "__call__", counted)
    example.finetune(net, folder, epochs=1, side=64)
    # The last stage has five convolutions, of which two read the frozen layers' output.
    assert (calls[ops.conv_dw], calls[ops.conv_dx], calls[ops.max_unpool]) == (5, 3, 0)
    before = original._params_by_path()
    for name, param in net._params_by_path().items():
        same = np.array_equal(param.data().asnumpy(), before[name].data().asnumpy())
        assert same != name.startswith(("layer4", "fc")), name
