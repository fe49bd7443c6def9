import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tinynet.plans import collector


def test_a_pause_ends_however_its_block_does():
    with pytest.raises(KeyboardInterrupt), collector.paused():
        assert not gc.isenabled()
        raise KeyboardInterrupt
    assert gc.isenabled()


def test_a_collector_that_was_off_stays_off():
    gc.disable()
    try:
        with collector.paused():
            pass
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_pauses_that_overlap_leave_it_on():
    first, second = collector.paused(), collector.paused()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert gc.isenabled()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_another_threads_pause_collects():
    pausing, forked = threading.Event(), threading.Event()

    def pause():
        with collector.paused():
            pausing.set()
            forked.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(pause)
        pausing.wait()
        if not (child := os.fork()):
            os._exit(not gc.isenabled())
        forked.set()
    assert os.waitpid(child, 0)[1] == 0
