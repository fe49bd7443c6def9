"""ResNet-18 with ImageNet weights: classify a photo, or fine-tune on a folder of your own.

    pip install huggingface_hub
    python examples/resnet18.py classify photo.jpg
    python examples/resnet18.py finetune FOLDER      # laid out as FOLDER/class name/picture.jpg

The weights are timm's resnet18.a1_in1k (Ross Wightman, Apache-2.0), 47 MB, downloaded once.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

import tinynet
from tinynet import gluon, image, init, nd, nn
from tinynet.core import extras
from tinynet.gluon.data.vision import ImageFolderDataset, transforms

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours


def chain(*blocks):
    net = nn.Sequential()
    net.add(*blocks)
    return net


def conv(channels, kernel, stride=1):
    return nn.Conv2D(channels, kernel, stride, kernel // 2, use_bias=False)


class Residual(nn.Block):
    def __init__(self, channels, stride=1):
        super().__init__()
        self.conv1, self.bn1 = conv(channels, 3, stride), nn.BatchNorm()
        self.conv2, self.bn2 = conv(channels, 3), nn.BatchNorm()
        self.downsample = chain(conv(channels, 1, stride), nn.BatchNorm()) if stride > 1 else None

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + (self.downsample(x) if self.downsample else x)).relu()


class ResNet18(nn.Block):
    """The attributes are named as in the weights' file, which names arrays by attribute path."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.pool = conv(64, 7, 2), nn.BatchNorm(), nn.MaxPool2D(3, 2, 1)
        self.layer1 = chain(Residual(64), Residual(64))
        self.layer2 = chain(Residual(128, 2), Residual(128))
        self.layer3 = chain(Residual(256, 2), Residual(256))
        self.layer4 = chain(Residual(512, 2), Residual(512))
        self.average, self.fc = nn.GlobalAvgPool2D(), nn.Dense(1000)

    def forward(self, x):
        x = self.pool(self.bn1(self.conv1(x)).relu())
        return self.fc(self.average(self.layer4(self.layer3(self.layer2(self.layer1(x))))))


def download(repository="timm/resnet18.a1_in1k", file="model.safetensors"):
    return extras.require("huggingface_hub", "This example").hf_hub_download(repository, file)


def pretrained(file):
    """The net with the weights of a safetensors file that PyTorch wrote."""
    arrays = {}
    for name, array in nd.load(file).items():
        if re.search(r"bn\d|downsample\.1", name):  # Gluon's names for BatchNorm's parameters
            name = name.replace("weight", "gamma").replace("bias", "beta")
        if not name.endswith("num_batches_tracked"):
            arrays[name] = array
    net = ResNet18()
    with tempfile.TemporaryDirectory() as folder:
        nd.save(Path(folder, "renamed.params"), arrays)
        net.load_parameters(Path(folder, "renamed.params"))  # checks that every name is matched
    net.hybridize()
    return net


def prepared(*steps):
    return transforms.Compose(
        [*steps, transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
    )


def classify(net, photo, names):
    centre = prepared(transforms.Resize(235, True, interpolation=2), transforms.CenterCrop(224))
    chances = net(centre(image.imread(photo)).expand_dims(0)).softmax().asnumpy()[0]
    for label in chances.argsort()[:-6:-1]:
        print(f"{chances[label]:6.1%}  {names[str(label)]}")


def freeze(block):
    block.collect_params().setattr("grad_req", "null")
    if isinstance(block, nn.BatchNorm):
        block.use_global_stats = True  # or its running statistics would still move


def finetune(net, folder, epochs, side=224):
    """Train the last stage and a new head. Backward stops where the frozen layers begin."""
    photos = ImageFolderDataset(folder)
    for block in net.conv1, net.bn1, net.layer1, net.layer2, net.layer3:
        block.apply(freeze)
    net.fc = nn.Dense(len(photos.synsets))
    net.fc.initialize(init.Xavier())
    net.fc.collect_params().setattr("lr_mult", 10)
    crop = transforms.RandomResizedCrop(side, scale=(0.5, 1))
    varied = photos.transform_first(prepared(crop, transforms.RandomFlipLeftRight()))
    batches = gluon.data.DataLoader(varied, 16, shuffle=True)
    return tinynet.fit(net, batches, None, "adam", {"learning_rate": 3e-4}, epochs=epochs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=["classify", "finetune"])
    parser.add_argument("path", help="a photo, or a folder with a folder of photos for each class")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--out", default="resnet18.params", help="where finetune saves the weights")
    args = parser.parse_args()
    net = pretrained(download())
    if args.job == "classify":  # timm's repository does not list ImageNet's class names
        listing = Path(download("microsoft/resnet-50", "config.json")).read_text()
        classify(net, args.path, json.loads(listing)["id2label"])
    else:
        finetune(net, args.path, args.epochs)
        net.save_parameters(args.out)
        print(f"saved {args.out}")


if __name__ == "__main__":
    main()
