import os

import pytest
from kernels.comparing import python

import tinynet
from tinynet import kernels, nd
from tinynet.kernels.runtime import choice

LIMITS = "TINYNET_NUM_THREADS", "OMP_NUM_THREADS", "PYTHON_CPU_COUNT"


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 10_000])
def test_senseless_thread_counts(count):
    with pytest.raises(ValueError, match="number of threads"):
        tinynet.set_num_threads(count)


def test_a_new_process_counts_its_threads_without_loading_llvm():
    show = "import sys, tinynet; print(tinynet.get_num_threads(), 'llvmlite' in sys.modules)"
    unset = dict.fromkeys(LIMITS)
    assert python(show, **unset | {"TINYNET_NUM_THREADS": 3}) == "3 False\n"
    assert python(show, **unset | {"PYTHON_CPU_COUNT": 1}) == "1 False\n"
    if hasattr(os, "sched_setaffinity"):
        pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        assert python(pin + show, **unset | {"TINYNET_NUM_THREADS": ""}) == "1 False\n"


@pytest.mark.parametrize(
    ("files", "env", "wanted"),
    [
        ({}, {}, 64),
        ({"cpu.max": "max 100000"}, {}, 64),
        ({"cpu.max": "400000 100000"}, {}, 4),
        ({"cpu.max": "50000 100000"}, {}, 1),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, {}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, {}, 64),
        ({}, {"OMP_NUM_THREADS": "5,2"}, 5),
        ({}, {"OMP_NUM_THREADS": "some"}, 64),
        ({"cpu.max": "400000 100000"}, {"OMP_NUM_THREADS": "8"}, 4),
        ({"cpu.max": "400000 100000"}, {"OMP_NUM_THREADS": "2", "TINYNET_NUM_THREADS": "6"}, 6),
    ],
)
def test_the_default_count_heeds_every_limit(files, env, wanted, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    for name in LIMITS:
        monkeypatch.setenv(name, env.get(name, ""))
    monkeypatch.setattr(choice, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert choice._default_threads() == wanted


def test_a_senseless_variable_is_named(monkeypatch):
    monkeypatch.setenv("TINYNET_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="TINYNET_NUM_THREADS must be"):
        choice._default_threads()


def test_only_large_work_goes_to_kernels():
    with kernels.force("auto") as ran:
        nd.dot(nd.ones((4, 4)), nd.ones((4, 4)))
        assert not ran
        nd.dot(nd.ones((200, 200)), nd.ones((200, 200)))
    assert "matmul" in ran


def test_without_llvm_the_user_is_told_once_and_numpy_does_the_work():
    code = """
import sys, warnings
sys.modules["llvmlite"] = None
from tinynet import nd
with warnings.catch_warnings(record=True, action="always") as told:
    for size in 200, 300:
        print(float(nd.dot(nd.ones((size, size)), nd.ones((size, size)))[0, 0]))
print(["cannot run its kernels" in str(x.message) for x in told])
"""
    assert python(code) == "200.0\n300.0\n[True]\n"
