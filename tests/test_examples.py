"""Every example runs, small, and shows what it is there to show."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

from tinynet import nd
from tinynet.gluon.data.vision import FashionMNISTSample

EXAMPLES = Path(__file__).parents[1] / "examples"
NAMES = sorted(file.stem for file in EXAMPLES.glob("*.py"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [f"{name}.py", *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run


def figures(text):
    return [float(x) for x in re.findall(r"-?\d+\.\d+", text)]


@pytest.mark.parametrize("name", NAMES)
def test_it_has_a_test_and_help(name, run, capsys):
    assert f"test_{name}" in globals()
    with pytest.raises(SystemExit, match="0"):
        run(name, "--help")
    assert capsys.readouterr().out.startswith("usage:")


def test_demo(run):
    assert figures(run("demo"))[-1] > 0.83
    assert nd.load("demo.params")["0.weight"].shape == (16, 1, 3, 3)


def test_lenet(run):
    first, _, second, *_ = figures(run("lenet", "--sample", "--epochs", "2"))
    assert second < first


def test_edge_detector(run):
    assert figures(run("edge_detector"))[-2:] == pytest.approx([1, -1], abs=0.01)


def test_fashion_mnist(run):
    last = run("fashion_mnist", "--sample", "--epochs", "2").splitlines()[-1]
    assert re.fullmatch(r"test accuracy 0\.\d{4}", last) and figures(last)[0] > 0.75
    assert "test" not in run("fashion_mnist", "--sample", "--epochs", "1", "--validate")


def test_residual(run):
    arguments = "residual", "--sample", "--epochs", "2", "--checkpoint", "run"
    accuracy = figures(run(*arguments))[-1]
    assert figures(run(*arguments))[-1] == accuracy > 0.6


def test_autoencoder(run):
    average, learnt = figures(run("autoencoder", "--epochs", "2"))
    assert learnt < average / 2
    with Image.open("autoencoder.png") as sheet:
        assert sheet.size == (12 * 28, 2 * 28)


def test_gradient_penalty(run):
    plain, penalised = map(figures, run("gradient_penalty", "--epochs", "1").splitlines())
    assert penalised[-1] < 0.8 * plain[-1] and penalised[-3] > 0.6


def test_image_folder(run):
    images, labels = FashionMNISTSample(train=False)[:300]
    for i, (image, label) in enumerate(zip(images.asnumpy(), labels)):
        if name := {1: "trouser", 7: "sneaker"}.get(label):
            Path("photos", name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[..., 0]).resize((40, 30 + i % 9)).save(f"photos/{name}/{i}.jpg")
    assert figures(run("image_folder", "train", "photos", "--epochs", "8"))[-1] > 0.9
    for file in next(Path("photos/trouser").iterdir()), next(Path("photos/sneaker").iterdir()):
        assert run("image_folder", "predict", str(file)).startswith(file.parent.name)
    with pytest.raises(SystemExit, match=r"error: .*nothing\.jpg"):
        run("image_folder", "predict", "nothing.jpg")


def test_distributed(run):
    assert figures(run("distributed"))[-1] > 0.7


def test_custom_layer(run):
    assert "right on 5 drawn inputs" in run("custom_layer", "--examples", "5")


def test_tour(run):
    text = run("tour")
    assert "[104. 120.]" in text and "<Tensor 1x2x2x2 @cpu(0)>" in text
