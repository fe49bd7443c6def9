"""Draw the pictures in this folder. It needs matplotlib, and Graphviz's `dot` for the last one."""

import subprocess
from pathlib import Path

from PIL import Image

import tinynet
from tinynet import autograd, explain, gluon, kernels, nd, nn

HERE = Path(__file__).parent
CLASSES = "T-shirt trouser pullover dress coat sandal shirt sneaker bag boot"


def save(figure, name):
    figure.savefig(HERE / name)
    Image.open(HERE / name).convert("RGB").quantize(255).save(HERE / name, optimize=True)


def conv(kernel, **options):
    layer = nn.Conv2D(1, kernel.shape[2:], use_bias=False, **options)
    layer.weight.set_data(kernel)
    return layer


def grid(n):
    return nd.arange(n * n).reshape(n, n)


kernel = grid(2).reshape(1, 1, 2, 2)
save(explain.sliding_window(conv(kernel), grid(3)), "window.png")
save(explain.sliding_window(conv(kernel, padding=1), grid(3), at=(1, 0)), "padding.png")
save(explain.sliding_window(conv(kernel, strides=2), grid(5), at=(1, 1)), "strides.png")
both = conv(nd.concat(kernel, kernel + 1, dim=1))
save(explain.sliding_window(both, nd.stack(grid(3), grid(3) + 1)), "channels.png")
save(explain.sliding_window(nn.MaxPool2D(3, 2, 1), grid(4), at=(0, 1)), "pooling.png")
cross = nd.array([[0, 1, 0], [1, 2, 1], [0, 1, 0]]).reshape(1, 1, 3, 3)
explain.animate_window(conv(cross, strides=2, padding=1), grid(5), HERE / "window.gif")
layers = [nn.Conv2D(1, 3), nn.Conv2D(1, 3, padding=1), nn.Conv2D(1, 3, strides=2)]
save(explain.coverage(layers, 8), "coverage.png")

tinynet.random.seed(0)
vision = gluon.data.vision
train, test = (
    vision.FashionMNISTSample(part).transform_first(vision.transforms.ToTensor())
    for part in (True, False)
)
net = nn.Sequential()
net.add(nn.Conv2D(16, 5, padding=2, activation="relu"), nn.MaxPool2D())
net.add(nn.Conv2D(32, 3, padding=1, activation="relu"), nn.MaxPool2D(), nn.Dense(10))
net.initialize("xavier")
history = tinynet.fit(
    net, train, None, "adam", {"learning_rate": 0.004}, epochs=10, validation=test
)
images, _ = next(iter(gluon.data.DataLoader(test, 8)))
save(explain.curves(history), "curves.png")
save(explain.filters(net[0]), "filters.png")
save(explain.feature_maps(net, images[0]), "feature_maps.png")
save(explain.saliency(net, images, names=CLASSES.split()), "saliency.png")
scores = tinynet.predict(net, test)
save(explain.confusion_matrix(scores, test, CLASSES.split()), "confusion.png")
save(explain.worst_mistakes(scores, test, CLASSES.split(), most=6), "mistakes.png")
save(explain.grad_cam(net, images, names=CLASSES.split(), per_cell=True), "grad_cam.png")

with kernels.force("reference"), autograd.record():
    y = net[0](images).mean()
text = explain.autograd_graph(y, net)
subprocess.run(["dot", "-Tpng", "-Grankdir=LR", "-o", HERE / "graph.png"], input=text, text=True)
