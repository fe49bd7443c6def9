"""Recurrent nets, written so that MXNet and tinynet can both run them.

Run this file with MXNet 1.9.1 to record its weights, values and gradients in gluon/rnn/recorded.
"""

from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "gluon" / "rnn" / "recorded"
STEPS, BATCH, FEATURES, LENGTHS = 5, 3, 4, [5, 1, 3]


def stack(rnn):
    cells = rnn.SequentialRNNCell()
    cells.add(rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.GRUCell(3)))
    cells.add(rnn.DropoutCell(0))
    cells.add(rnn.ResidualCell(rnn.RNNCell(5)))
    return cells


# How to make each block, and for a cell how to unroll it.
CASES = {
    "rnn_relu": (lambda rnn: rnn.RNN(6), None),
    "rnn_tanh": (lambda rnn: rnn.RNN(3, 2, "tanh", bidirectional=True), None),
    "gru": (lambda rnn: rnn.GRU(6, 2, layout="NTC"), None),
    "gru_two_way": (lambda rnn: rnn.GRU(3, bidirectional=True), None),
    "lstm": (lambda rnn: rnn.LSTM(6), None),
    "lstm_two_way": (lambda rnn: rnn.LSTM(3, 3, "NTC", bidirectional=True), None),
    "rnn_cell": (lambda rnn: rnn.RNNCell(6, "softsign"), {"layout": "TNC"}),
    "gru_cell": (lambda rnn: rnn.GRUCell(6), {"layout": "NTC"}),
    "lstm_cell": (lambda rnn: rnn.LSTMCell(6, activation="relu"), {"layout": "TNC"}),
    "stack": (stack, {"layout": "NTC"}),
    "stack_padded": (stack, {"layout": "TNC", "valid_length": LENGTHS}),
}


def run(mx, name, block):
    """The outputs and last states, and then the gradients of the inputs, states and weights."""
    random, unrolling = np.random.RandomState(0), CASES[name][1]

    def noise(shape):
        return mx.nd.array(random.uniform(-1, 1, shape))

    batch_first = "NTC" in (str(unrolling) if unrolling else str(block))
    x = noise((BATCH, STEPS, FEATURES) if batch_first else (STEPS, BATCH, FEATURES))
    states = [noise(info["shape"]) for info in block.state_info(BATCH)]
    for given in [x, *states]:
        given.attach_grad()
    with mx.autograd.record():
        if unrolling:
            options = {k: v if k == "layout" else mx.nd.array(v) for k, v in unrolling.items()}
            y, last = block.unroll(STEPS, x, states, merge_outputs=True, **options)
        else:
            y, last = block(x, states)
        loss = sum((result * noise(result.shape)).sum() for result in [y, *last])
    loss.backward()
    weights = [param.grad() for param in block.collect_params().values()]
    return [a.asnumpy() for a in [y, *last, x.grad, *[state.grad for state in states], *weights]]


if __name__ == "__main__":
    import mxnet

    results = {}
    for name, (make, _) in CASES.items():
        block = make(mxnet.gluon.rnn)
        block.initialize()
        run(mxnet, name, block)  # settles the shapes
        for param in block.collect_params().values():
            param.set_data(mxnet.nd.random.uniform(-0.7, 0.7, param.shape))
        block.save_parameters(str(RECORDED / f"{name}.params"))
        results[name] = np.concatenate([a.ravel() for a in run(mxnet, name, block)])
    np.savez(RECORDED / "results.npz", **results)
