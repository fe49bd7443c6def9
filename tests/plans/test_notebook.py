"""A forward's Python runs on every call, and no result depends on when its ops are run."""

import gc
import os
import random
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from at_once import op_by_op
from support import all_same, grads, noise, ready, run, same, values

import tinynet
from tinynet import autograd, gluon, init, kernels, nd, nn
from tinynet.core import ops
from tinynet.core.storage import all_pending
from tinynet.core.tape import state
from tinynet.plans import notebook, tree

both_paths = pytest.mark.usefixtures("path")


def hybridized(function):
    block = nn.Lambda(function)
    block.hybridize()
    return block


@pytest.fixture
def planned(monkeypatch):
    """The plans that are made from here on, none being known before."""
    made, make = [], notebook.Plan
    monkeypatch.setattr(tree, "root", tree.Noted((), np.dtype(bool), None, None))
    monkeypatch.setattr(state, "spare", None)  # which starts from the real root
    monkeypatch.setattr(tree, "_kept", {})
    monkeypatch.setattr(notebook, "Plan", lambda *args: made.append(make(*args)) or made[-1])
    return made


@both_paths
def test_a_random_branch_goes_both_ways():
    source = random.Random(0)
    block = hybridized(lambda x: x if source.random() < 0.5 else x + x.square())
    assert {block(nd.array([2])).item() for _ in range(12)} == {2, 6}


@both_paths
def test_what_forward_reads_is_read_on_each_call():
    table, row, config, mask = {"a": 1}, [1], SimpleNamespace(c=1), np.ones(2, "float32")
    stages = [[nn.Lambda("negative"), nn.Identity()]]
    block = hybridized(
        lambda x: nn.Sequential(*stages[0])(x * table["a"] * row[0] * config.c * mask)
    )
    same(block(nd.ones(2)), [-1, -1])
    table["a"], row[0], config.c, mask[0] = 2, 3, 5, 0
    del stages[0][0]
    same(block(nd.ones(2)), [0, 30])


@both_paths
def test_side_effects_happen_on_each_call_and_have_values(capsys):
    seen, counts = [], {"steps": 0}

    def forward(x):
        seen.append(y := x + 1)
        counts["steps"] += 1
        print(y * 10)
        return 2 * y

    block = hybridized(forward)
    assert [block(nd.array([n])).item() for n in (1, 2)] == [4, 6] and counts["steps"] == 2
    assert [y.item() for y in seen] == [2, 3] and "[30.]" in capsys.readouterr().out


def test_overridden_calls_and_patched_forwards_run_each_time():
    calls = []

    class Loud(nn.Dense):
        def __call__(self, x):
            calls.append("call")
            return super().__call__(x)

    net = ready(nn.Sequential(Loud(2), nn.Dense(2)))
    net(noise(1, 2))
    net[1].forward = lambda x: calls.append("forward") or x * 0
    assert not any(net(noise(1, 2)).any() for _ in range(2))
    assert calls == ["call", *["call", "forward"] * 2]


@pytest.mark.parametrize("side", [4, 48])
def test_predicting_and_then_training_within_one_record(side):
    def both(net, x):
        with autograd.predict_mode():
            first = net(x)
        return first * net(x)

    net, x = ready(nn.Sequential(nn.Conv2D(4, 3), nn.BatchNorm())), noise(2, 2, side, side)
    net(x)
    got, want = (
        [*run(lambda x, f=f: both(f, x), x), *grads(f), *values(f)] for f in (op_by_op(net), net)
    )
    all_same(got, want, 2e-2)


@pytest.mark.parametrize("size", [2, 5000])
def test_record_and_backward_inside_a_forward(size):
    def slope(x):
        (x := x * 1).attach_grad()
        with autograd.record():
            y = x.sin() * x
        y.backward()
        return x.grad + 1

    x = noise(size)
    same(hybridized(slope)(x), x.cos() * x + x.sin() + 1)


def test_new_numbers_and_new_loss_objects_need_no_new_plans(planned):
    net = hybridized(lambda x, t: gluon.loss.L2Loss(t)((x * t).exp(), x))
    for t in 0.25, 0.5, np.float32(0.75):
        same(net(nd.ones(1), t), [t * (np.exp(t) - 1) ** 2 / 2])
    assert len(planned) == 1


def test_a_whole_net_with_hooks_and_branches_is_one_plan(planned):
    net, seen = ready(nn.Sequential(nn.Dense(2), nn.BatchNorm(), nn.Dropout(0.5))), []
    net[0].register_forward_hook(lambda block, inputs, y: seen.append(y))
    for _ in range(2):  # the first call also initializes it
        run(hybridized(lambda x: net(x) + x if len(x) > 1 else x), noise(3, 2))
    assert len(planned) == 1


def test_loops_of_all_lengths_share_a_few_plans(planned):
    cell = ready(nn.Dense(2, "tanh"))

    def forward(x):
        h = x[:, 0]
        for t in range(x.shape[1]):
            h = cell(h + x[:, t])
        return h

    net = hybridized(forward)
    net.cell = cell
    for length in range(20, 50):
        y, dx = run(net, x := noise(3, length, 2))
    assert len(planned) <= notebook.MOST_READS + 2
    all_same([y, dx], run(op_by_op(net), x))


def test_a_long_stretch_is_cut(planned):
    block = hybridized(lambda x: [x := x + 1 for _ in range(2500)][-1])
    with kernels.force("reference"):
        assert block(nd.zeros(1)).item() == 2500
    assert max(len(plan.steps) for plan in planned) == tree.MOST_OPS


@both_paths
def test_a_graph_gives_the_same_bits_when_it_is_new(planned):
    def outcome():
        tinynet.random.seed(0)
        net = ready(nn.Sequential(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(2)))
        return [*run(net, noise(4, 2, 6, 6)), *grads(net), *values(net)]

    all_same(outcome(), outcome(), 0)
    assert len(planned) == 1


def test_memory_stays_flat_over_ever_new_graphs(planned, monkeypatch):
    monkeypatch.setattr(tree, "STEPS_KEPT", 300)
    block, used = hybridized(lambda x: x.tanh() if len(x) % 2 else x.exp().sum()), []
    tracemalloc.start()
    for start in 1, 51, 101:
        for n in range(start, start + 50):
            run(block, nd.ones(n))
        planned.clear()
        gc.collect()
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert len(tree.root.next) < 10 and used[2] - used[1] < used[0] / 2


WRITES = {
    "cell": lambda x, param, trainer: x.__setitem__(0, 9),
    "view": lambda x, param, trainer: x[:1].__imul__(9),
    "set_data": lambda x, param, trainer: param.set_data([9, 9]),
    "step": lambda x, param, trainer: trainer.step(1),
    "cast": lambda x, param, trainer: param.cast("float64"),
    "thread": lambda x, param, trainer: ThreadPoolExecutor(1).submit(x.__iadd__, 1).result(),
}


@both_paths
@pytest.mark.parametrize("write", WRITES)
def test_an_op_reads_its_inputs_as_they_were(write):
    param = gluon.Parameter()
    param.set_data([1, 2])
    param.data().backward()

    def forward(x):
        result = x + 10
        WRITES[write](x, param, gluon.Trainer([param], "sgd"))
        return result

    same(hybridized(forward)(param.data()), [11, 12])


@both_paths
def test_statistics_move_once_and_in_order_even_if_nothing_reads_the_output():
    norm = ready(nn.BatchNorm())
    with autograd.train_mode():
        hybridized(lambda x: [norm(x).shape, norm(3 * x).shape])(nd.ones((2, 1)))
    same(norm.running_mean.data(), [0.39])


@both_paths
def test_statistics_that_are_views():
    table, one = nd.zeros((2, 2)), nd.ones(2)

    def forward(x):
        running = table.reshape(4)[::2], table[:, 1]
        return ops.batch_norm_training(x, one, one, *running, axis=1, epsilon=0.1, momentum=0.5)

    hybridized(forward)(nd.array([[0, 2], [2, 6]]))
    same(table, [[0.5, 0.5], [2, 2]])


@both_paths
def test_random_ops_draw_anew_and_in_order():
    def forward(x):
        difference = nd.Dropout(x) - nd.Dropout(x)
        tinynet.random.seed(2)
        return difference

    results = []
    for function in forward, hybridized(forward):
        tinynet.random.seed(1)
        results.append(run(function, nd.ones(64)))
    assert results[0][0].any()
    all_same(*results, 0)
    same(*results[1])


@both_paths
def test_views_made_inside_share_memory_outside():
    def forward(x):
        y = nd.Convolution(x, nd.ones((2, 2, 1, 1)))
        return y, y.reshape(-1), y[:, 1], x.reshape(2, 4)

    x = nd.ones((1, 2, 2, 2))
    y, flat, plane, given = hybridized(forward)(x)
    plane[...], given[0] = 0, 5
    same(flat, [2] * 4 + [0] * 4)
    assert (y.sum().item(), x.sum().item()) == (8, 24)


def test_a_wrong_shape_raises_at_its_own_line():
    lines = []

    def forward(x):
        lines.append(x.exp())
        with suppress(ValueError):
            lines.append(x + nd.ones(3))
        lines.append(x.reshape(5))

    with pytest.raises(ValueError, match=r"lambda\d+ \(Lambda\): cannot reshape"):
        hybridized(forward)(nd.zeros(2))
    all_same(lines, [[1, 1]])


@both_paths
@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize("is_read", [False, True])
def test_a_wrong_value_names_its_layer_and_leaves_the_statistics(is_split, is_read):
    norm, loss, kept = ready(nn.BatchNorm(in_channels=3)), gluon.loss.SoftmaxCELoss(), []

    def forward(x, label):
        kept.append(x + 1)
        y = norm(x)
        if is_split:
            y.wait_to_read()
        kept.append(loss(y, label) if is_read else loss(y, label).shape)

    before, x = values(norm), noise(2, 3)
    with autograd.record(), pytest.raises(IndexError, match=f"{loss.name} .*0 to 2, got 3"):
        hybridized(forward)(x, nd.array([0, 3]))
    all_same([kept[0], *values(norm)], [x + 1, *before], 0)
    if is_read:
        with pytest.raises(RuntimeError, match="the call that was to compute it raised"):
            kept[1].asnumpy()


def test_forward_may_catch_a_wrong_value_and_go_on():
    def forward(x):
        y = x * 2
        with suppress(IndexError):
            return y.take(x).item()
        return y + 1

    assert hybridized(forward)(nd.array([5])).item() == 11


@both_paths
def test_a_forward_may_hand_its_tensors_to_threads():
    inner = hybridized(nd.tanh)

    def forward(x):
        y = 2 * x
        with ThreadPoolExecutor(3) as pool:
            parts = list(pool.map(lambda f: f(y), [nd.exp, inner, nd.square]))
        return sum(parts) + y

    x = noise(4)
    same(hybridized(forward)(x), (2 * x).exp() + (2 * x).tanh() + 4 * x * x + 2 * x)


@both_paths
def test_one_thread_predicts_while_another_trains():
    net, x = ready(nn.Sequential(nn.Dense(8), nn.BatchNorm(), nn.Dense(2))), noise(4, 3)
    trainer, done = gluon.Trainer(net.collect_params(), "sgd"), threading.Event()
    net(x)

    def predict():
        while not done.wait(1e-4):
            net(x)

    with ThreadPoolExecutor(1) as pool:
        predicting = pool.submit(predict)
        try:
            for _ in range(30):
                run(lambda x: net(x).square(), x)
                trainer.step(4)
        finally:
            done.set()
        predicting.result()
    same(net(x), op_by_op(net)(x), 1e-4)


def test_threads_meet_new_graphs_together_while_plans_are_dropped(planned, monkeypatch):
    monkeypatch.setattr(tree, "STEPS_KEPT", 100)
    block, interval = hybridized(lambda x: (x * x + 1).sum()), sys.getswitchinterval()
    inputs = [nd.ones(n) for n in range(1, 100) for _ in range(4)]
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda x: run(block, x), inputs))
    finally:
        sys.setswitchinterval(interval)
    for x, result in zip(inputs, results):
        all_same(result, [[2 * len(x)], 2 * x])


def test_threads_that_make_the_first_call_get_one_set_of_weights():
    class Slow(init.Normal):
        def __call__(self, name, array):
            threading.Event().wait(0.01)
            super().__call__(name, array)

    net, x = ready(nn.Dense(3), Slow()), noise(2, 3)
    with ThreadPoolExecutor(4) as pool:
        all_same(list(pool.map(net, [x] * 4)), [net(x)] * 4, 0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_while_another_thread_is_in_a_forward():
    inside, forked, x = threading.Event(), threading.Event(), nd.ones(2)
    block = hybridized(lambda x: [x + 1, inside.set(), forked.wait()][0])
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(block, x)
        inside.wait()
        if not (child := os.fork()):
            try:
                x += 1
                os._exit(not (gc.isenabled() and hybridized(nd.square)(x).tolist() == [4, 4]))
            finally:
                os._exit(2)
        forked.set()
    assert os.waitpid(child, 0)[1] == 0 and result.result().tolist() == [2, 2]


@both_paths
def test_an_interrupt_at_any_call_leaves_nothing_pending_or_stale():
    net, x = ready(nn.Sequential(nn.Dense(3), nn.BatchNorm())), noise(4, 3)
    trainer = gluon.Trainer(net.collect_params(), "sgd")

    def step():
        run(lambda x: net(x).sin(), x)
        trainer.step(1)

    def interrupt(frame, event, arg):
        nonlocal left
        if frame.f_globals["__name__"].startswith(("tinynet.plans", "tinynet.tensor")):
            left -= 1
            if left == 0:
                raise KeyboardInterrupt

    step(), net(x)
    tracer = sys.gettrace()
    for calls in range(1, 10_000):
        left = calls
        with suppress(KeyboardInterrupt):
            sys.settrace(interrupt)
            step()
        sys.settrace(tracer)
        assert state.trace is None and not all_pending
        same(net(x), op_by_op(net)(x), 1e-4)
        if left > 0:
            break
    assert 50 < calls < 9999


def test_a_lambda_passes_its_options_on():
    x = nd.ones((2, 3))
    assert nn.Lambda("sum")(x, axis=1).tolist() == [3, 3]
    assert nn.HybridLambda(lambda F, x, axis: F.sum(x, axis))(x, axis=0).tolist() == [2, 2, 2]
