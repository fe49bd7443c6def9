"""Run examples/image_folder.py on 1,000 Fashion-MNIST pictures saved as files.

Each row is a pretrained net. The time runs from the folder to the saved model, in a new process:
loading the weights, decoding, the features of each picture and its mirror image, and fitting the
head. For tinynet it also covers loading or compiling the kernels. Imports, the download and drawing
the report are left out. PyTorch follows the same recipe on the same split, through timm and
torchvision, with and without a loading process. "From nothing" is the example with --scratch.
Accuracies are on 1,000 other pictures, of the test set.
"""

import copy
import math
import os
import runpy
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import harness
import numpy as np
from PIL import Image

import tinynet
from tinynet.gluon.data import vision
from tinynet.gluon.model_zoo.vision.weights import REPOSITORIES

job = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/image_folder.py"))
PICTURES = 1000
SCRATCH, THEIRS = "tinynet:scratch", ("torch:0", "torch:1")  # by their number of loading processes


def save_pictures(root):
    for part in "train", "test":
        pixels, labels = vision.FashionMNIST(train=part == "train")[:PICTURES]
        for i, (picture, label) in enumerate(zip(pixels.asnumpy(), labels.tolist())):
            Path(root, part, str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture[..., 0]).save(Path(root, part, str(label), f"{i}.png"))


def in_tinynet(name, root, *flags):
    model = str(root / "model.safetensors")
    command = ["train", str(root / "train"), "--net", name, "--model", model, *flags]
    start = time.perf_counter()
    job.learn(job.parser.parse_args(command))
    seconds = time.perf_counter() - start
    net, _ = job.load(model)
    test = vision.ImageFolderDataset(root / "test").transform_first(net.preprocessing.transform())
    return seconds, tinynet.evaluate(net, test, batch_size=job.BATCH)["accuracy"]


def in_torch(name, root, workers):
    import safetensors.torch
    import timm
    import torch
    from torchvision.datasets import ImageFolder

    def features(data, mirror):
        found, labels = [], []
        with torch.no_grad():
            for x, y in torch.utils.data.DataLoader(data, job.BATCH, num_workers=workers):
                for view in [x, x.flip(3)] if mirror else [x]:
                    maps = net.forward_features(view.contiguous(memory_format=torch.channels_last))
                    found.append(net.forward_head(maps, pre_logits=True))
                    labels.append(y)
        return torch.cat(found), torch.cat(labels)

    torch.manual_seed(0)
    torch.multiprocessing.set_start_method("fork")  # the quickest
    labels = np.array(ImageFolder(root / "train").targets)
    parts = tinynet.split((np.arange(len(labels)), labels), job.HELD_OUT)
    kept, held_out = ([int(i) for i, _ in part] for part in parts)

    start = time.perf_counter()
    net = timm.create_model(REPOSITORIES[name].removeprefix("timm/"), True, num_classes=10)
    net = net.eval().to(memory_format=torch.channels_last)
    plain = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    folder, head = ImageFolder(root / "train", plain), net.get_classifier()
    train = features(torch.utils.data.Subset(folder, kept), mirror=True)
    fit_in_torch(head, train, features(torch.utils.data.Subset(folder, held_out), mirror=False))
    weights = {key: array.contiguous() for key, array in net.state_dict().items()}
    safetensors.torch.save_file(weights, root / "model.safetensors")
    seconds = time.perf_counter() - start
    x, y = features(ImageFolder(root / "test", plain), mirror=False)
    return seconds, (head(x).argmax(1) == y).float().mean().item()


def fit_in_torch(head, train, validation):
    import torch
    from torch.nn.functional import cross_entropy

    (x, y), losses = train, []
    torch.nn.init.normal_(head.weight, std=0.01)
    optimizer = torch.optim.Adam(head.parameters(), job.HEAD_RATE, fused=True)
    epochs = job.head_epochs(len(x))
    steps = epochs * math.ceil(len(x) / job.BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for epoch in range(epochs):
        for batch in torch.randperm(len(x)).split(job.BATCH):
            optimizer.zero_grad()
            cross_entropy(head(x[batch]), y[batch]).backward()
            optimizer.step()
            schedule.step()
        losses.append(cross_entropy(head(validation[0]), validation[1]).item())
        if np.argmin(losses) == epoch:
            best = copy.deepcopy(head.state_dict())
        if epoch - np.argmin(losses) >= job.PATIENCE:
            break
    head.load_state_dict(best)


def measure(runner, name, _):
    root = Path(os.environ["PICTURES_FOLDER"])
    if runner in THEIRS:
        return in_torch(name, root, workers=THEIRS.index(runner))
    return in_tinynet(name, root, *["--scratch"] * (runner == SCRATCH))


if __name__ == "__main__":
    skip = {"action": "store_true", "help": "leave out training from nothing, which takes minutes"}
    nets = ["mobilenetv3_small_100", "resnet18"]
    args, rows = harness.start(__doc__, nets, measure, options={"--no-scratch": skip}), []
    with tempfile.TemporaryDirectory() as folder:
        save_pictures(folder)
        for name in args.names:  # download the weights, and let no timed run ask for newer ones
            job.vision.get_model(name, pretrained=True)
        os.environ |= {"PICTURES_FOLDER": folder, "HF_HUB_OFFLINE": "1"}
        for name in args.names:
            runners = harness.OURS, *THEIRS
            figures = harness.take_turns(args, {runner: [name] for runner in runners})[name]
            times = {runner: [took for took, _ in found] for runner, found in figures.items()}
            row = harness.versus(name, times, THEIRS)
            row["our accuracy"], row["their accuracy"] = (figures[r][0][1] for r in runners[:2])
            if not args.no_scratch:
                alone = harness.spawn(args, SCRATCH, [name], harness.environment(args, SCRATCH))
                row["from nothing"], row["its accuracy"] = alone[name]
            rows.append(row)
    harness.report(args, {f"Seconds from {PICTURES:,} pictures to a saved model": rows})
