"""Training from a folder of JPEGs with random crops and flips, against torchvision.

tinynet has a user's defaults. torchvision gets the best of its two decoders, each with and without
a worker process per core. A "load" row has no net. A run is EPOCHS epochs on a new dataset, so it
includes the first one, in which tinynet decodes the pictures that it then keeps; a "first" row is
that epoch alone. torchvision antialiases its crops, and tinynet by default does not.
"""

import io
import os
import tempfile
import time
from pathlib import Path

import harness
import kits
import nets
import numpy as np
from PIL import Image

EPOCHS, BATCH, CLASSES = 5, 32, 4
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PEERS = [f"torch:{decoder}{workers}" for decoder in ("pil", "v2") for workers in ("", "+workers")]
FOLDERS = {"500x375": (256, 500, 375), "2000x1500": (64, 2000, 1500)}  # count, width, height
ROWS = {  # the folder, the side of a crop, the net and the epochs
    "load 500x375 to 224, first": ("500x375", 224, None, 1),
    "load 500x375 to 224": ("500x375", 224, None, EPOCHS),
    "load 2000x1500 to 224": ("2000x1500", 224, None, EPOCHS),
    "train resnet8 at 64, first": ("500x375", 64, nets.resnet8, 1),
    "train resnet8 at 64": ("500x375", 64, nets.resnet8, EPOCHS),
    "train mobile at 128": ("500x375", 128, nets.mobile, EPOCHS),
}


def jpeg(width, height, random):
    """Noise at every scale, which compresses about as a photo does."""
    total = np.zeros((height, width, 3), np.float32)
    for grain in 2, 8, 32, 128:
        noise = random.integers(0, 256, (height // grain, width // grain, 3), np.uint8)
        total += np.asarray(Image.fromarray(noise).resize((width, height)))
    file = io.BytesIO()
    Image.fromarray((total / 4).astype(np.uint8)).save(file, "JPEG", quality=90)
    return file.getvalue()


def write_folder(root, count, width, height):
    random = np.random.default_rng(0)
    for label in range(CLASSES):
        (root / str(label)).mkdir(parents=True)
        content = jpeg(width, height, random)
        for index in range(count // CLASSES):
            (root / str(label) / f"{index}.jpg").write_bytes(content)


def our_loader(root, side):
    from tinynet.gluon.data import DataLoader, vision

    t = vision.transforms
    steps = [t.RandomResizedCrop(side), t.RandomFlipLeftRight(), t.ToTensor()]
    augment = t.Compose([*steps, t.Normalize(MEAN, STD)])
    return DataLoader(vision.ImageFolderDataset(root).transform_first(augment), BATCH, True)


def their_loader(root, side, mode):
    import torch
    import torchvision

    if mode.startswith("v2"):
        from torchvision.transforms import v2 as t

        to_floats, options = t.ToDtype(torch.float32, True), {"loader": torchvision.io.decode_image}
    else:
        from torchvision import transforms as t

        to_floats, options = t.ToTensor(), {}
    steps = [t.RandomResizedCrop(side), t.RandomHorizontalFlip(), to_floats, t.Normalize(MEAN, STD)]
    dataset = torchvision.datasets.ImageFolder(root, t.Compose(steps), **options)
    workers = {"num_workers": os.process_cpu_count(), "persistent_workers": True}
    workers |= {"multiprocessing_context": "fork"} if hasattr(os, "fork") else {}  # starts soonest
    return torch.utils.data.DataLoader(dataset, BATCH, True, **workers if "+" in mode else {})


def measure(runner, name, seconds):
    folder, side, layers, epochs = ROWS[name]
    root, k = Path(os.environ["PHOTOS"], folder), kits.kit(runner)

    def loader():
        return their_loader(root, side, k.mode) if k.is_torch else our_loader(root, side)

    learn = k.learner(k.build(layers(k), (BATCH, 3, side, side))) if layers else lambda x, y: None
    warm_up = next(iter(loader()))
    for _ in range(3):
        learn(*warm_up)
    began, batches = time.perf_counter(), loader()
    for _ in range(epochs):
        for batch in batches:
            learn(*batch)
    return (time.perf_counter() - began) / (epochs * FOLDERS[folder][0])


def main():
    args = harness.start(__doc__, ROWS, measure)
    with tempfile.TemporaryDirectory() as os.environ["PHOTOS"]:
        for folder in {ROWS[name][0] for name in args.names}:
            write_folder(Path(os.environ["PHOTOS"], folder), *FOLDERS[folder])
        rows = harness.race(args, PEERS)
    per_second = [row | {key: 1 / row[key] for key in ("tinynet", "theirs")} for row in rows]
    harness.report(args, {"Images a second": per_second})


if __name__ == "__main__":
    main()
