"""Squeeze each image into 16 numbers, and draw it again with transposed convolutions."""

import argparse

import numpy as np
from PIL import Image

import tinynet
from tinynet import gluon, nn
from tinynet.gluon.data.vision import FashionMNISTSample, transforms

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=15)
parser.add_argument("--code", type=int, default=16, help="how many numbers stand for an image")
parser.add_argument("--output", default="autoencoder.png", help="originals over their copies")
args = parser.parse_args()

tinynet.random.seed(0)
train, test = (transforms.ToTensor()(FashionMNISTSample(part)[:][0]) for part in (True, False))

net = nn.Sequential()
net.add(
    nn.Conv2D(16, 4, strides=2, padding=1, activation="relu"),  # 28x28 to 14x14
    nn.Conv2D(32, 4, strides=2, padding=1, activation="relu"),  # to 7x7
    nn.Dense(args.code),
    nn.Dense(32 * 7 * 7, activation="relu"),
    nn.Lambda(lambda x: x.reshape(-1, 32, 7, 7)),
    nn.Conv2DTranspose(16, 4, strides=2, padding=1, activation="relu"),  # to 14x14
    nn.Conv2DTranspose(1, 4, strides=2, padding=1),  # to 28x28
)
net.initialize(tinynet.init.Xavier())

# The label of an image is the image itself.
loss, options = gluon.loss.L2Loss(), {"learning_rate": 0.003}
tinynet.fit(net, (train, train), loss, "adam", options, epochs=args.epochs, batch_size=32)

copies = tinynet.predict(net, test).clip(0, 1)
sheet = np.block([list(images[:12, 0].asnumpy()) for images in (test, copies)])
Image.fromarray((255 * sheet).astype(np.uint8)).save(args.output)
print(f"saved {args.output}")
print(f"squared error of the average image {(test - train.mean(0)).square().mean():.4f}")
print(f"squared error on held-out images {(test - copies).square().mean():.4f}")
