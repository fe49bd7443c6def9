import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinynet
from tinynet import autograd, gluon, nd, nn
from tinynet.kernels import memory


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
        with autograd.record():
            losses = loss(net(nd.random.normal(shape=(batch, 3, 20, 20))), nd.arange(batch) % 10)
        losses.backward()
        trainer.step(batch)
    return b"".join(p.data().asnumpy().tobytes() for p in net.collect_params().values())


def test_weights_are_bit_identical_on_any_number_of_threads(threads):
    found = set()
    for count in 1, 2, 4, 3:
        threads(count)
        found.add(train([50, 1, 8, 50, 3, 100]))
    assert len(found) == 1


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 10_000])
def test_senseless_thread_counts(count):
    with pytest.raises(ValueError, match="number of threads"):
        tinynet.set_num_threads(count)


def python(code, **env):
    command = [sys.executable, "-W", "ignore", "-c", code]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=100
    )


def test_the_default_follows_the_variable_and_then_the_affinity():
    show = "import sys, tinynet; print(tinynet.get_num_threads(), 'numba' in sys.modules)"
    assert python(show, TINYNET_NUM_THREADS="3").stdout == "3 False\n"
    assert "TINYNET_NUM_THREADS must be" in python(show, TINYNET_NUM_THREADS="many").stderr
    if hasattr(os, "sched_setaffinity"):
        pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        assert python(pin + show, TINYNET_NUM_THREADS="").stdout == "1 False\n"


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

    wanted = [work(x) for x in batches]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, batches * 10)) == wanted * 10


WORK = """
import os, time, tinynet
tinynet.set_num_threads(2)
a = tinynet.nd.ones((400, 400))
work = lambda: float(tinynet.nd.dot(a, a)[0, 0])
work()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_helpers_of_its_own():
    code = """
import threading
child = os.fork()
if child:
    os.waitpid(child, 0)
print(work(), threading.active_count(), flush=True)
"""
    assert python(WORK + code).stdout == "400.0 2\n" * 2


@pytest.mark.skipif(not hasattr(time, "pthread_getcpuclockid"), reason="needs thread clocks")
def test_idle_helpers_go_to_sleep():
    code = """
helper = time.pthread_getcpuclockid(tinynet.kernels.threads.pool.helpers[0].ident)
for _ in range(100):
    before = time.clock_gettime(helper)
    time.sleep(0.1)
    if time.clock_gettime(helper) == before:
        print("asleep", work())
        break
"""

    assert python(WORK + code).stdout == "asleep 400.0\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_busy_program():
    loop = "import signal; signal.signal(2, signal.default_int_handler)"
    loop += "\nprint(flush=True)\nwhile True: work()"
    command = [sys.executable, "-c", WORK + loop]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]


def test_memory_is_recycled_only_when_its_last_view_dies():
    first = memory.empty((77_777,), np.dtype("f"))
    address, view = first.ctypes.data, first[5:]
    del first
    others = [memory.empty((77_777,), np.dtype("f")) for _ in range(3)]
    assert address % 64 == 0 and address not in [x.ctypes.data for x in others]
    del view
    assert address in [
        x.ctypes.data for x in [memory.empty((77_777,), np.dtype("f")) for _ in range(50)]
    ]
