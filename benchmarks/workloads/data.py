"""Loading and augmenting, beside torchvision with or without worker processes."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from kits import labels, noise

from workloads.table import SCRATCH, add

LOADERS = ("torch:nhwc", "torch:workers")


def photos(count, side):
    """Smooth pictures, which compress as photographs do."""
    ramps = noise(count, side, side, 3) - 0.5
    return (128 + 60 * np.sin(ramps.cumsum(1).cumsum(2) / side)).astype("uint8")


def crop_and_flip(k, t, side):
    flip = t.RandomHorizontalFlip if k.is_torch else t.RandomFlipLeftRight
    return [t.RandomResizedCrop(side), flip(), t.ToTensor()]


def warp_and_erase(k, t, side):
    resampling = {"interpolation": t.InterpolationMode.BILINEAR} if k.is_torch else {}
    warp = t.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), **resampling)
    return [warp, t.ToTensor(), t.RandomErasing()]


class InMemory:
    """As torchvision's CIFAR10 keeps its pictures and hands them out."""

    def __init__(self, images, transform):
        self.images, self.transform = images, transform

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        from PIL import Image

        return self.transform(Image.fromarray(self.images[i])), i % 10


def loader(k, source, augment, side):
    """Normalised batches from an array of pictures, or from a folder."""
    on_disk = isinstance(source, Path)
    if k.is_torch:
        from torchvision import datasets
        from torchvision import transforms as t
    else:
        data = k.mx.gluon.data
        t = data.vision.transforms
    transform = t.Compose([*augment(k, t, side), t.Normalize(0.5, 0.25)])
    if k.is_torch:
        dataset = (datasets.ImageFolder if on_disk else InMemory)(source, transform)
        workers = os.process_cpu_count() if k.mode == "workers" else 0
        options = {"num_workers": workers, "persistent_workers": workers > 0}
        return k.F.utils.data.DataLoader(dataset, 32, shuffle=True, **options)
    if on_disk:
        dataset = data.vision.ImageFolderDataset(source, cache_mb=0)  # photos.py has the default
    else:
        dataset = data.ArrayDataset(source, labels(len(source)))
    return data.DataLoader(dataset.transform_first(transform), 32, shuffle=True)


def jpegs(count, side):
    from PIL import Image

    root = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    for i, pixels in enumerate(photos(count, side)):
        folder = root / f"class {i % 4}"
        folder.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{i}.jpg")
    return root


def epoch(source, augment, k, size):
    count, stored, cropped = size
    batches = loader(k, source(count, stored), augment, cropped)
    return lambda: sum(1 for _ in batches)


ARRAYS, FILES = [(256, 32, 32), (64, 160, 160)], [(128, 48, 32), (128, 320, 224)]
add("data/crop and flip", partial(epoch, photos, crop_and_flip), *ARRAYS, LOADERS)
add("data/warp and erase", partial(epoch, photos, warp_and_erase), *ARRAYS, LOADERS)
add("data/image folder", partial(epoch, jpegs, crop_and_flip), *FILES, LOADERS)
