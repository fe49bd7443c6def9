"""Give every pixel a class with a small U-Net (Ronneberger et al., 2015).

python examples/unet.py                                 # on scenes of Fashion-MNIST garments
python examples/unet.py --images photos --masks masks   # photos/1.jpg has the mask masks/1.png
"""

import argparse

import numpy as np
from PIL import Image

import tinynet
from tinynet import gluon, nd, nn
from tinynet.gluon.data import vision
from tinynet.gluon.data.vision import transforms

IGNORED = 255  # the label of pixels that do not count, such as the corners that a rotation adds
COLOURS = np.array([[0, 0, 0], *np.random.default_rng(1).integers(64, 256, (255, 3))], np.uint8)


def double_conv(channels):
    def conv():
        return nn.Conv2D(channels, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.ReLU()

    return nn.Sequential(*conv(), *conv())


class UNet(nn.Block):
    """Halves the image at each level, and on the way back up joins what that level saw."""

    def __init__(self, classes, widths=(8, 16, 32, 64)):
        super().__init__()
        self.down = [double_conv(width) for width in widths]
        self.up = [double_conv(width) for width in widths[-2::-1]]
        self.pool, self.head = nn.MaxPool2D(), nn.Conv2D(classes, 1)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = self.pool(skips[-1])
        x = self.down[-1](x)
        for block, skip in zip(self.up, reversed(skips)):
            x = nd.interpolate(x, size=skip.shape[2:], mode="bilinear")  # so any size will do
            x = block(nd.concat(x, skip, dim=1))
        return self.head(x)


def scenes(count, side=48):
    """Two garments on a noisy floor. The classes are floor, clothes, shoes and bags."""
    pixels, labels = vision.FashionMNISTSample()[:]
    pixels, kinds = pixels.asnumpy(), np.array([1, 1, 1, 1, 1, 2, 1, 2, 3, 2])[np.asarray(labels)]
    draw = np.random.default_rng(0)
    images = draw.integers(0, 96, (count, side, side, 1), np.uint8)
    masks = np.zeros((count, side, side), np.int32)
    for image, mask in zip(images, masks):
        for i in draw.integers(0, len(pixels), 2):
            top, left = draw.integers(0, side - 27, 2)
            place, solid = np.s_[top : top + 28, left : left + 28], pixels[i, ..., 0] > 24
            image[place][solid], mask[place][solid] = pixels[i][solid], kinds[i]
    return gluon.data.ArrayDataset(images, masks)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--images", help="a folder of your own pictures")
parser.add_argument("--masks", help="the folder of their masks")
parser.add_argument("--size", type=int, help="the side to scale to: 48, or 128 for your own")
parser.add_argument("--scenes", type=int, default=1000, help="how many to make, without folders")
parser.add_argument("--epochs", type=int, default=12)
parser.add_argument("--output", default="unet", help="names the weights and a sheet of results")
args = parser.parse_args()
if bool(args.images) != bool(args.masks):
    parser.error("--images and --masks go together")

tinynet.random.seed(0)
pairs = vision.ImageMaskDataset(args.images, args.masks) if args.images else scenes(args.scenes)
size = args.size or (128 if args.images else 48)
pairs = pairs.transform(transforms.WithMask([transforms.Resize(size)]), lazy=False)
labels = np.unique([np.asarray(mask) for _, mask in pairs])
classes = max(2, 1 + int(labels[labels != IGNORED].max()))
train, held_out = tinynet.split(pairs, 0.2)
moves = [transforms.RandomFlipLeftRight(), transforms.RandomAffine(10, translate=0.05)]
train = train.transform(transforms.WithMask([*moves, transforms.ToTensor()], fill=IGNORED))
validation = held_out.transform_first(transforms.ToTensor())

net = UNet(classes)
net.initialize(tinynet.init.MSRAPrelu())
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss(axis=1, ignore_index=IGNORED)
dice = gluon.loss.DiceLoss(ignore_index=IGNORED)  # small regions weigh as much as large ones
history = tinynet.fit(
    net,
    train,
    lambda scores, mask: cross_entropy(scores, mask) + dice(scores, mask),
    optimizer_params={"learning_rate": 0.01},
    epochs=args.epochs,
    batch_size=16,
    validation=validation,
    metrics=tinynet.metric.IoU(axis=1),
    schedule="cosine",
    early_stopping=tinynet.EarlyStopping(5, "val_iou"),
)
net.save_parameters(f"{args.output}.params")

shown = held_out.take(8)
guesses = tinynet.predict(net, validation.take(8)).asnumpy().argmax(1)
columns = [
    np.vstack([np.broadcast_to(image, (size, size, 3)), COLOURS[np.asarray(mask)], COLOURS[guess]])
    for (image, mask), guess in zip(shown, guesses)
]
Image.fromarray(np.hstack(columns)).save(f"{args.output}.png")
print(f"saved {args.output}.params, and in {args.output}.png pictures, masks and predictions")
print(f"mean IoU of {classes} classes on held-out pictures {max(history['val_iou']):.4f}")
