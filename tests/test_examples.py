"""Every example runs, small, and shows what it is there to show."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

from tinynet import formats, init, nd
from tinynet.gluon.data.vision import FashionMNISTSample
from tinynet.gluon.model_zoo import vision
from tinynet.gluon.model_zoo.vision.weights import _params_by_timm_name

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


@pytest.fixture
def photos(run):
    images, labels = FashionMNISTSample(train=False)[:300]
    for i, (image, label) in enumerate(zip(images.asnumpy(), labels)):
        if name := {1: "trouser", 7: "sneaker"}.get(label):
            Path("photos", name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[..., 0]).resize((40, 30 + i % 9)).save(f"photos/{name}/{i}.jpg")
    return [str(min(Path("photos", name).iterdir())) for name in ("trouser", "sneaker")]


def save_random_resnet(folder):
    """In timm's form, to stand in for a download. Even random features tell trousers from shoes."""
    net = vision.resnet18()
    net.initialize(init.Xavier())
    net(nd.zeros((1, 3, 32, 32)))
    folder.mkdir()
    arrays = {name: param.data() for name, param in _params_by_timm_name(net).items()}
    nd.save(folder / "model.safetensors", arrays)
    settings = {"input_size": [3, 32, 32], "crop_pct": 0.9, "interpolation": "bilinear"}
    settings |= {"mean": [0.5] * 3, "std": [0.1] * 3}
    config = {"architecture": "resnet18", "pretrained_cfg": settings}
    (folder / "config.json").write_text(json.dumps(config))


def test_image_folder(run, photos):
    save_random_resnet(Path("weights"))
    command = "image_folder", "train", "photos", "--net", "resnet18", "--weights", "weights"
    assert figures(run(*command))[-1] > 0.9
    assert {file.name for file in Path("report").iterdir()} >= {"confusion.png", "mistakes.png"}
    answers = run("image_folder", "predict", *photos).splitlines()
    assert [line.split()[1] for line in answers] == ["trouser", "sneaker"]
    assert formats.load_metadata("classifier.safetensors")["preprocessing"]["std"] == [0.1] * 3
    run(*command, "--finetune", "1", "--no-mirror", "--model", "tuned.safetensors")
    head_only, tuned = (nd.load(f"{name}.safetensors") for name in ("classifier", "tuned"))
    assert all((tuned[name] != head_only[name]).any() for name in tuned)
    for mistake, message in (
        (["predict", "nothing.jpg"], r"nothing\.jpg"),
        (["predict", "a.jpg", "--model", "weights/model.safetensors"], "no class names"),
        (["train", "photos", "--model", "mine"], r"must end in \.safetensors"),
        (["train", "photos/trouser"], "laid out as"),
    ):
        with pytest.raises(SystemExit, match=f"error: .*{message}"):
            run("image_folder", *mistake)


@pytest.mark.download
def test_image_folder_on_real_weights(run, photos):
    assert figures(run("image_folder", "train", "photos", "--size", "96"))[-1] > 0.9


def test_unet(run):
    assert figures(run("unet", "--scenes", "160", "--epochs", "3", "--size", "24"))[-1] > 0.33
    with Image.open("unet.png") as sheet:
        assert sheet.size == (8 * 24, 3 * 24)
    for folder in "images", "masks":
        Path(folder).mkdir()
        for i in range(5):
            picture = Image.new("L", (20 + i, 30))
            picture.paste(255, (0, 0, 10, 10 + i))
            picture.save(f"{folder}/{i}.png")
    own = "--images", "images", "--masks", "masks", "--size", "18", "--epochs", "1"
    assert "of 2 classes" in run("unet", *own)


def test_distributed(run):
    assert figures(run("distributed"))[-1] > 0.7


def test_custom_layer(run):
    assert "right on 5 drawn inputs" in run("custom_layer", "--examples", "5")


def test_tour(run):
    text = run("tour")
    assert "[104. 120.]" in text and "<Tensor 1x2x2x2 @cpu(0)>" in text
