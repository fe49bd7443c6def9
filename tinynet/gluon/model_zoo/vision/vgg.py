"""VGG (Simonyan and Zisserman, arXiv:1409.1556), with its layers numbered as in Gluon's files."""

from tinynet import init
from tinynet.gluon import nn
from tinynet.gluon.model_zoo.vision.classifier import Classifier, chain

WIDTHS = 64, 128, 256, 512, 512
CONVS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class VGG(Classifier):
    """Five stages of 3x3 convolutions, each ending in a pool, and then three dense layers."""

    def __init__(
        self, depth: int, classes: int = 1000, batch_norm: bool = False, prefix: str | None = None
    ) -> None:
        super().__init__(prefix)
        he = init.MSRAPrelu("out", slope=0)  # so deep a net does not learn from the default
        with self.name_scope():
            self.features = chain()
            for width, count in zip(WIDTHS, CONVS[depth]):
                for _ in range(count):
                    self.features.add(nn.Conv2D(width, 3, padding=1, weight_initializer=he))
                    if batch_norm:
                        self.features.add(nn.BatchNorm())
                    self.features.add(nn.Activation("relu"))
                self.features.add(nn.MaxPool2D(2))
            for _ in range(2):
                dense = nn.Dense(4096, "relu", weight_initializer="normal")
                self.features.add(dense, nn.Dropout(0.5))
            self.output = nn.Dense(classes, weight_initializer="normal", in_units=4096)
