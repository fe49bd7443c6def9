"""Programs that test_distributed.py runs under mpiexec, and alone for comparison.

python on_ranks.py FOLDER NAME...    saves what each returns, as FOLDER/NAME.RANK.npy
"""

import contextlib
import io
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import tinynet
from tinynet import autograd, distributed, gluon, init, nd, nn

LOSS = gluon.loss.SoftmaxCrossEntropyLoss()
SGD = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}


def make(*layers, seed=0, options=SGD):
    """Only rank 0 is seeded, and most shapes are deferred."""
    if distributed.rank() == 0:
        tinynet.random.seed(seed)
    net = nn.Sequential()
    net.add(*layers or cnn())
    net.initialize(init.Xavier())
    return net, gluon.Trainer(net.collect_params(), "sgd", options, kvstore="dist_sync")


def cnn():
    first = nn.Conv2D(3, 3, activation="tanh", in_channels=1)
    return first, nn.MaxPool2D(), nn.Dense(6, "tanh"), nn.Dense(3)


def data(count):
    source = np.random.default_rng(count)
    return source.normal(size=(count, 1, 6, 6)).astype("float32"), source.integers(0, 3, count)


def loader(*arrays, size, shuffle=True):
    share = {"num_parts": distributed.size(), "part_index": distributed.rank()}
    return gluon.data.DataLoader(gluon.data.ArrayDataset(*arrays), size, shuffle, **share)


def backward(net, x, y):
    with autograd.record():
        loss = LOSS(net(x), y)
    loss.backward()


def train(net, trainer, batches, epochs=1):
    for _ in range(epochs):
        for x, y in batches:
            backward(net, x, y)
            trainer.step(batches.global_batch_size)
    return weights(net)


def weights(net):
    return np.concatenate([p.data().asnumpy().ravel() for p in net.collect_params().values()])


# These give the same weights on any number of ranks.


def twenty_steps():
    return train(*make(), loader(*data(80), size=16), epochs=4)


def uneven_batches():
    return train(*make(), loader(*data(11), size=5), epochs=3)  # one part of the last is empty


def in_float64():
    net, trainer = make()
    net.cast("float64")
    return train(net, trainer, loader(*data(12), size=4))


def accumulating():
    net, trainer = make()
    net.collect_params().setattr("grad_req", "add")  # and never cleared
    return train(net, trainer, loader(*data(12), size=4))


def clipping():
    net, trainer = make()
    for i, (x, y) in enumerate(loader(*data(12), size=4)):
        backward(net, x, y)
        trainer.allreduce_grads()
        if i:
            gluon.utils.clip_global_norm([p.grad() for p in net.collect_params().values()], 0.5)
        (trainer.update if i == 1 else trainer.step)(4)
    return weights(net)


def freezing_and_overwriting():
    net, trainer = make()
    train(net, trainer, loader(*data(8), size=4))
    net[0].collect_params().setattr("grad_req", "null")
    for x, y in loader(*data(8), size=4):
        backward(net, x, y)
        net[0].bias.set_data(nd.ones(3) + distributed.rank())  # rank 0's values count
        trainer.step(4)
    return weights(net)


def a_layer_that_one_rank_reaches():
    net, trainer = make(*[nn.Dense(3, in_units=36) for _ in range(3)])
    x, y = data(2)
    for i in range(distributed.rank(), 2, distributed.size()):
        backward(net[i], x[i : i + 1], y[i : i + 1])
    trainer.step(2, ignore_stale_grad=True)
    return weights(net)


def fitting():
    net, trainer = make()
    history = tinynet.fit(net, data(21), LOSS, trainer, epochs=2, batch_size=5, validation=data(7))
    return np.concatenate([weights(net), history["loss"], history["val_loss"]])


# These show what each rank has for itself.


def samples_seen():
    net, trainer = make(nn.Dropout(0.5), nn.Dense(3))
    batches, seen = loader(*data(11), np.arange(11), size=4), []
    for _ in range(3):
        for x, y, index in batches:
            nd.random.normal(shape=1 + distributed.rank())  # ranks may draw different amounts
            backward(net, x, y)
            trainer.step(batches.global_batch_size)
            seen += index.tolist()
    return np.array(seen)


def dropout_masks():
    (net, trainer), masks = make(), []
    for _ in range(3):
        with autograd.train_mode():
            masks.append(nd.Dropout(nd.ones(64)).asnumpy())
        backward(net, *data(2))
        trainer.step(2)
    return np.array(masks)


def running_means():
    net, trainer = make(nn.BatchNorm(momentum=0.5), nn.Dense(3))
    means = []
    for count in 2, 2 - 2 * distributed.rank():
        backward(net, nd.ones((count, 1)) * 4 * (1 + distributed.rank()), nd.zeros(count))
        trainer.step(2)
        means += net[0].running_mean.data().tolist()
    return np.array(means)


def resumed_and_not():
    def dropping(seed):
        return make(nn.Dense(8), nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(3), seed=seed)

    (net, trainer), batches = dropping(0), loader(*data(12), size=6)
    train(net, trainer, batches)
    if distributed.rank() == 0:
        net.save_parameters(folder / "net.params")
        trainer.save_states(folder / "net.states")
    straight = train(net, trainer, batches, epochs=2)
    net, trainer = dropping(1)
    net.load_parameters(folder / "net.params")
    trainer.load_states(folder / "net.states")
    return np.stack([straight, train(net, trainer, batches, epochs=2)])


def progress_shown():
    with contextlib.redirect_stderr(io.StringIO()) as shown:
        fitting()
    return np.array(shown.getvalue())


def threads():
    return np.array(tinynet.get_num_threads())


def sums():
    return distributed.sum_over_ranks([True, distributed.rank() == 1])


def mixed_sums():
    pairs = [(1, 0.5), (np.float32(0.25), 0.1), (np.uint8(200), np.int8(-1))]
    return np.array([distributed.sum_over_ranks(pair[distributed.rank()]) for pair in pairs])


def sizes_in_children():
    sizes = [distributed.size()]
    for method in "fork", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            sizes.append(pool.apply(distributed.size))
    program = "from tinynet import distributed; print(distributed.size())"
    return np.array([*sizes, int(subprocess.check_output([sys.executable, "-c", program]))])


def update_alone():
    net, trainer = make()
    backward(net, *data(2))
    try:
        trainer.update(2)
    except RuntimeError as error:
        return np.array(str(error))
    return np.array("")


# These must end the job.


def raises():
    net, trainer = make()
    if distributed.rank() == 1:
        raise ValueError("a bad batch")
    return train(net, trainer, loader(*data(8), size=4))


def raises_before_mpi_starts():
    if "1" in (os.environ.get("PMI_RANK"), os.environ.get("PMIX_RANK")):
        raise ValueError("a missing file")
    return twenty_steps()


def sums_other_shapes():
    return distributed.sum_over_ranks([1] * (1 + distributed.rank()))


def stops_early():
    return train(*make(), loader(*data(8), size=4), epochs=2 - distributed.rank())


def builds_another_net():
    return train(*make(nn.Dense(3 + distributed.rank())), loader(*data(8), size=4))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in sys.argv[2:]:
        result = globals()[name]()
        np.save(folder / f"{name}.{distributed.rank()}.npy", result)
