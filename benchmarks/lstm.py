"""A training step of a language model with one recurrent layer, beside PyTorch's `nn.LSTM`.

Rows are named by the layer and its units. The model reads 35 steps of a batch of 32, and a Dense
layer predicts each next token. A step is forward, backward and SGD.
"""

import harness
import numpy as np

STEPS, BATCH, TOKENS = 35, 32, 28
ROWS = [f"{kind}-{units}" for kind in ("LSTM", "GRU") for units in (32, 64, 128, 256)]


def tinynet_step(kind, units, x, y):
    from tinynet import autograd, gluon, init, nd, nn

    net = nn.Sequential(getattr(gluon.rnn, kind)(units), nn.Dense(TOKENS, flatten=False))
    net.initialize(init.Xavier())
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
    x, y, cost = nd.array(x), nd.array(y), gluon.loss.SoftmaxCrossEntropyLoss()

    def step():
        with autograd.record():
            loss = cost(net(x).reshape(-1, TOKENS), y)
        loss.backward()
        trainer.step(len(y))

    return step


def torch_step(kind, units, x, y):
    import torch

    layer, head = getattr(torch.nn, kind)(TOKENS, units), torch.nn.Linear(units, TOKENS)
    optimizer = torch.optim.SGD([*layer.parameters(), *head.parameters()], 0.1)
    x, y = torch.from_numpy(x), torch.from_numpy(y)

    def step():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(layer(x)[0]).reshape(-1, TOKENS), y).backward()
        optimizer.step()

    return step


def measure(runner, row, seconds):
    kind, units = row.split("-")
    text = np.random.default_rng(0).integers(TOKENS, size=(STEPS + 1, BATCH))
    x, y = np.eye(TOKENS, dtype=np.float32)[text[:-1]], text[1:].ravel()
    make = tinynet_step if runner == harness.OURS else torch_step
    return harness.milliseconds(make(kind, int(units), x, y), seconds)


def main():
    args = harness.start(__doc__, ROWS, measure)
    harness.report(args, {"A training step (ms)": harness.race(args, ["torch"])})


if __name__ == "__main__":
    main()
