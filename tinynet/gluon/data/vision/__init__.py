"""Image datasets and transforms."""

from tinynet.gluon.data.vision import transforms
from tinynet.gluon.data.vision.datasets import (
    CIFAR10,
    CIFAR100,
    MNIST,
    FashionMNIST,
    FashionMNISTSample,
)
from tinynet.gluon.data.vision.folder import ImageFolderDataset, ImageMaskDataset

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "FashionMNISTSample",
    "ImageFolderDataset",
    "ImageMaskDataset",
    "transforms",
]
