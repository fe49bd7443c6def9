import gc
import tracemalloc

import numpy as np
import pytest
from kernels.comparing import on_kernels

from tinynet import nd, nn
from tinynet.kernels import memory

FLOAT = np.dtype("f")


def test_memory_is_recycled_only_when_its_last_view_dies():
    first = memory.empty((77_777,), FLOAT)
    address, view = first.ctypes.data, first[5:]
    del first
    others = [memory.empty((77_777,), FLOAT) for _ in range(3)]
    assert address % 64 == 0 and address not in [x.ctypes.data for x in others]
    del view
    assert address in [x.ctypes.data for x in [memory.empty((77_777,), FLOAT) for _ in range(50)]]


def test_memory_is_still_recycled_after_a_memory_error():
    with pytest.raises(MemoryError):
        memory.empty((2**58,), FLOAT)
    held = memory._held
    assert len({memory.empty((88_888,), FLOAT).ctypes.data for _ in range(50)}) == 1
    assert memory._held - held < 2 * 4 * 88_888


def test_a_wide_window_takes_memory_in_step_with_the_image():
    x = nd.ones((1, 1, 1024, 1024))
    with on_kernels("resample"):
        nn.AvgPool2D(31, 1, 15)(x[:, :, :40, :40])  # so that compiling is not counted
        tracemalloc.start()
        try:
            middle = float(nn.AvgPool2D(31, 1, 15)(x)[0, 0, 500, 500])
            gc.collect()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert middle == pytest.approx(1)
    assert peak < 5 * 4 * x.size
