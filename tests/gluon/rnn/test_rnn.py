"""Recurrent layers and cells: against MXNet, by hand, against each other, and when misused."""

import numpy as np
import pytest
import rnn_cases
from support import all_same, grads, noise, ready, run, same

import tinynet
from tinynet import autograd, gluon, init, nd
from tinynet.gluon import rnn
from tinynet.gluon.rnn import layers

LAYERS = [rnn.RNN, rnn.GRU, rnn.LSTM]


@pytest.mark.parametrize("name", rnn_cases.CASES)
def test_values_and_gradients_are_mxnets(name, tmp_path):
    block, file = rnn_cases.CASES[name][0](rnn), rnn_cases.RECORDED / f"{name}.params"
    block.load_parameters(file)
    found = np.concatenate([a.ravel() for a in rnn_cases.run(tinynet, name, block)])
    same(found, np.load(rnn_cases.RECORDED / "results.npz")[name], 2e-5)
    block.save_parameters(tmp_path / "again.params")
    assert nd.load(tmp_path / "again.params").keys() == nd.load(file).keys()


def test_gru_resets_after_the_hidden_bias():
    gru = ready(rnn.GRU(1, input_size=1), init.Zero())
    gru.l0_h2h_bias.set_data([0, 0, 1])
    same(gru(nd.zeros((1, 1, 1))), [[[0.2311]]], 1e-4)


def test_the_order_of_lstm_gates():
    lstm = ready(rnn.LSTM(1, input_size=1), init.Zero())
    lstm.l0_i2h_bias.set_data([1, 2, 3, 4])
    _, states = lstm(nd.zeros((1, 1, 1)), [nd.zeros((1, 1, 1)), nd.ones((1, 1, 1))])
    all_same(states, [[[[0.9063]]], [[[1.6082]]]], 1e-4)


def test_padding_is_never_read():
    layer = ready(rnn.RNN(1, bidirectional=True, i2h_bias_initializer="ones"), init.One())
    x = nd.array([1, 2, np.nan]).reshape(3, 1, 1)
    with autograd.record():
        y, (last,) = layer(x, layer.begin_state(1), sequence_length=[2])
    y.backward()
    same(y, [[[2, 5]], [[5, 3]], [[0, 0]]])
    same(last, [[[5]], [[5]]])
    assert all(np.isfinite(grad.asnumpy()).all() for grad in grads(layer))


@pytest.mark.parametrize("kind", LAYERS)
def test_a_padded_batch_is_its_sequences_one_by_one(kind):
    layer, x, lengths = ready(kind(3, 2, bidirectional=True)), noise(4, 3, 2), [4, 1, 2]
    y, states = layer(x, layer.begin_state(3), lengths)
    for i, length in enumerate(lengths):
        alone, last = layer(x[:length, i : i + 1], layer.begin_state(1))
        all_same([y[:length, i], *[s[:, i] for s in states]], [a[:, 0] for a in [alone, *last]])


@pytest.mark.parametrize("kind", LAYERS)
def test_long_sequences_are_cut_without_a_trace(kind, monkeypatch):
    layer, x = ready(kind(3, bidirectional=True)), noise(11, 2, 2)

    def results():
        return [*run(lambda x: layer(x, sequence_length=[11, 4]), x), *grads(layer)]

    whole = results()
    monkeypatch.setattr(layers, "MOST_STEPS", 3)
    all_same(results(), whole)


@pytest.mark.parametrize("kind", LAYERS)
def test_kernels_agree_with_numpy(kind):
    layer, x, found = ready(kind(20), init.Xavier()), noise(3, 5, 7), []
    for path in "reference", "kernels":
        with tinynet.kernels.force(path) as ran:
            found.append([*run(layer, x), *grads(layer)])
    assert ran
    all_same(*found, 1e-4)


def test_dropout_acts_between_layers_and_only_in_training():
    x, one, two = noise(3, 2, 4), ready(rnn.GRU(5, dropout=0.5)), ready(rnn.GRU(5, 2, dropout=0.5))
    with autograd.train_mode():
        same(one(x), one(x))
        assert (two(x) != two(x)).any()
    same(two(x), two(x))


def test_unroll_takes_and_gives_lists():
    cell, x = ready(rnn.LSTMCell(3)), noise(2, 9, 4)
    outputs, _ = cell.unroll(9, [x[:, t] for t in range(9)])
    same(nd.stack(*outputs, axis=1), cell.unroll(9, x, merge_outputs=True)[0])


def test_zoneout_keeps_last_values_only_in_training():
    base = rnn.GRUCell(50)
    cell, x, (state,) = ready(rnn.ZoneoutCell(base, 1, 0.5)), noise(2, 4), [noise(2, 50)]
    same(cell(x, [state])[0], fresh := base(x, [state])[0])
    cell.reset()
    with autograd.train_mode():
        output, (new,) = cell(x, [state])
    assert not output.any() and ((new == state) | (new == fresh)).all()
    assert 30 < (new == state).sum() < 70


def test_a_cell_of_ones_own_unrolls():
    class Sum(rnn.HybridRecurrentCell):
        def state_info(self, batch_size=0):
            return [{"shape": (batch_size, 1)}]

        def hybrid_forward(self, F, x, states):
            return states[0] + x, [states[0] + x]

    y, (last,) = Sum().unroll(3, nd.ones((2, 3, 1)), valid_length=[3, 2])
    assert y[:, :, 0].tolist() == [[1, 2, 3], [1, 2, 0]] and last.tolist() == [[3], [2]]


def test_an_lstm_learns_to_remember_the_first_step():
    class Recall(gluon.Block):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = rnn.LSTM(8, layout="NTC"), gluon.nn.Dense(1)

        def forward(self, x):
            return self.head(self.lstm(x)[:, -1])

    net, x = ready(Recall(), init.Xavier()), noise(32, 4, 1)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.05})
    for _ in range(80):
        with autograd.record():
            loss = (net(x) - x[:, 0]).square().mean()
        loss.backward()
        trainer.step(1)
    assert loss < 0.02


X = nd.ones((5, 3, 2))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ready(rnn.LSTM(4))(X[:, :, 0]), "Embedding or one_hot"),
        (lambda: ready(rnn.LSTM(4))(X, nd.zeros((1, 3, 4))), r"begin_state\(3\) makes them"),
        (lambda: ready(rnn.GRU(4))(X, rnn.GRU(4).begin_state(5)), "layout='NTC'"),
        (lambda: ready(rnn.GRU(4, input_size=3))(X), "expected 3 features"),
        (lambda: ready(rnn.GRU(4))(X, None, [1, 2, 6]), "length must be .* from 0 to 5, got 6"),
        (lambda: ready(rnn.GRU(4))(X, None, [1, 2]), "each of 3 sequences"),
        (lambda: ready(rnn.GRU(4, use_sequence_length=True))(X), "give sequence_length"),
        (lambda: rnn.LSTM(4, batch_first=True), "layout='NTC'"),
        (lambda: rnn.LSTM(4, projection_size=2), "no option 'projection_size'"),
        (lambda: rnn.LSTM(4, layout="NCT"), "layout must be"),
        (lambda: rnn.RNN(4, activation="sigmoid"), "'relu' or 'tanh'"),
        (lambda: ready(rnn.GRUCell(4))(X, []), r"call unroll\(\)"),
        (lambda: ready(rnn.GRUCell(4)).unroll(5, X), "expected 5 steps"),
        (lambda: rnn.SequentialRNNCell().add(rnn.LSTM(4)), "holds cells"),
        (lambda: rnn.SequentialRNNCell()(X[0], [X[0]]), "list of 0 states"),
        (lambda: rnn.BidirectionalCell(rnn.GRUCell(1), rnn.GRUCell(1))(X[0], []), "whole sequence"),
    ],
)
def test_mistakes_say_what_to_change(mistake, message):
    with pytest.raises((ValueError, TypeError, IndexError, NotImplementedError), match=message):
        mistake()
