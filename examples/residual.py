"""A small residual net, trained on Fashion-MNIST with random shifts and flips."""

import argparse

import tinynet
from tinynet import gluon, nn
from tinynet.gluon.data import vision
from tinynet.gluon.data.vision import transforms


class Residual(nn.Block):
    """relu(body(x) + x). Where the body changes the shape, a 1x1 convolution makes x match."""

    def __init__(self, channels, strides=1):
        super().__init__()
        self.body = nn.Sequential()
        self.body.add(
            nn.Conv2D(channels, 3, strides, padding=1, use_bias=False),
            nn.BatchNorm(),
            nn.Activation("relu"),
            nn.Conv2D(channels, 3, padding=1, use_bias=False),
            nn.BatchNorm(),
        )
        self.shortcut = nn.Conv2D(channels, 1, strides) if strides > 1 else nn.Identity()

    def forward(self, x):
        return (self.body(x) + self.shortcut(x)).relu()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--sample", action="store_true", help="use the small shipped sample")
parser.add_argument("--checkpoint", help="a file to save each epoch to, and to resume from")
args = parser.parse_args()

tinynet.random.seed(0)
source = vision.FashionMNISTSample if args.sample else vision.FashionMNIST
augment = transforms.Compose(
    [transforms.RandomCrop(28, pad=1), transforms.RandomFlipLeftRight(), transforms.ToTensor()]
)
train = gluon.data.DataLoader(source(train=True).transform_first(augment), 64, shuffle=True)
test = source(train=False).transform_first(transforms.ToTensor())

net = nn.Sequential()
net.add(nn.Conv2D(16, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.Activation("relu"))
net.add(nn.MaxPool2D(), Residual(16), Residual(32, strides=2), Residual(32))
net.add(nn.GlobalAvgPool2D(), nn.Dense(10))
net.initialize(tinynet.init.MSRAPrelu())
print(net.summary((1, 1, 28, 28)))

schedule = tinynet.lr_scheduler.CosineScheduler(args.epochs * len(train), base_lr=0.1)
trainer = gluon.Trainer(
    net.collect_params(), "nag", {"lr_scheduler": schedule, "momentum": 0.9, "wd": 5e-4}
)
tinynet.fit(net, train, optimizer=trainer, epochs=args.epochs, checkpoint=args.checkpoint)
print(f"test accuracy {tinynet.evaluate(net, test)['accuracy']:.4f}")
