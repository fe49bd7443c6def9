import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kernels.comparing import on_kernels, python, start_python

import tinynet
from tinynet import autograd, gluon, nd, nn


def small_cnn():
    net = nn.Sequential()
    net.add(nn.Conv2D(32, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"))
    net.add(nn.Conv2D(32, 3, padding=1, activation="relu"), nn.MaxPool2D())
    net.add(nn.Conv2D(32, 3, strides=2, groups=32), nn.Dropout(0.2), nn.Dense(10))
    net.initialize(tinynet.init.Xavier())
    return net


def train(batch_sizes):
    tinynet.random.seed(3)
    net, loss = small_cnn(), gluon.loss.SoftmaxCrossEntropyLoss()
    trainer = gluon.Trainer(net.collect_params(), "adam")
    for batch in batch_sizes:
        labels = nd.array([n % 10 for n in range(batch)])
        with autograd.record():
            losses = loss(net(nd.random.normal(shape=(batch, 3, 20, 20))), labels)
        losses.backward()
        trainer.step(batch)
    return b"".join(p.data().asnumpy().tobytes() for p in net.collect_params().values())


def test_weights_are_bit_identical_on_any_number_of_threads(threads):
    found = set()
    for count in 1, 2, 4, 3:
        threads(count)
        with on_kernels("matmul", "from_tiles", "add_up"):
            found.add(train([50, 1, 8, 50, 3, 100]))
    assert len(found) == 1


def test_python_threads_share_one_net(threads):
    threads(2)
    net = small_cnn()
    batches = [nd.random.normal(shape=(n, 3, 20, 20)) for n in (1, 8, 16, 8, 5, 16)]

    def work(x):
        x = x.copy()
        x.attach_grad()
        with autograd.record(train_mode=False):
            y = net(x)
        return net(x).asnumpy().tobytes() + autograd.grad(y, [x])[0].asnumpy().tobytes()

    with on_kernels("matmul"), ThreadPoolExecutor(4) as pool:
        wanted = [work(x) for x in batches]
        assert list(pool.map(work, batches * 10)) == wanted * 10


WORK = """
import os, time, tinynet
tinynet.set_num_threads(2)
a = tinynet.nd.ones((400, 400))
work = lambda: float(tinynet.nd.dot(a, a)[0, 0])
with tinynet.kernels.force("auto") as ran:
    work()
assert "matmul" in ran
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_helpers_of_its_own():
    code = """
import threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
child = os.fork()
if child:
    os.waitpid(child, 0)
print(work(), threading.active_count(), flush=True)
"""
    assert python(WORK + code) == "400.0 2\n" * 2


@pytest.mark.skipif(not hasattr(time, "pthread_getcpuclockid"), reason="needs thread clocks")
def test_idle_helpers_go_to_sleep():
    code = """
helper = time.pthread_getcpuclockid(tinynet.kernels.runtime.threads.pool.helpers[0].ident)
for _ in range(100):
    before = time.clock_gettime(helper)
    time.sleep(0.1)
    if time.clock_gettime(helper) == before:
        print("asleep", work())
        break
"""

    assert python(WORK + code) == "asleep 400.0\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_busy_program():
    loop = "import signal; signal.signal(2, signal.default_int_handler)"
    loop += "\nprint(flush=True)\nwhile True: work()"
    with start_python(WORK + loop) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=20)[1]


INTERRUPTED = """
import random, signal, numpy as np, tinynet
from tinynet import autograd, gluon, kernels, nd, nn

tinynet.set_num_threads(2)
net = nn.Sequential(nn.Conv2D(16, 3), nn.BatchNorm(), nn.ReLU(), nn.MaxPool2D(), nn.Dense(10))
net.initialize()
x, trainer = nd.random.normal(shape=(16, 3, 12, 12)), gluon.Trainer(net.collect_params(), "adam")

def step():
    with autograd.record():
        loss = net(x).square()
    loss.backward()
    trainer.step(16)
    net(x)

with kernels.force("auto") as ran:
    step()
assert "matmul" in ran
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
for _ in range(100):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 3e-3))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            step()
    except KeyboardInterrupt:
        pass
    got = net(x).asnumpy()
    with kernels.force("reference"):
        np.testing.assert_allclose(got, net(x).asnumpy(), atol=1e-5)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_after_ctrl_c_training_goes_on_and_prediction_has_the_current_weights():
    python(INTERRUPTED, PYTHONWARNINGS="error")
