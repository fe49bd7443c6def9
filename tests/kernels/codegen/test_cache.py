"""Compiled kernels on disk, and processes that share them."""

import os
import sys

import pytest
from kernels.comparing import python, start_python

from tinynet.kernels.codegen import cache

# Prints a kernel's result for -3, and how many kernels were compiled.
PROGRAM = """
import ctypes, os
from tinynet.kernels.codegen import compiler
compiled, optimized = [], compiler.optimized
compiler.optimized = lambda *args: compiled.append(1) or optimized(*args)
floor = int(os.environ.get("FLOOR", 5))
address = compiler.compile_function(lambda x: x.at_least(floor), 1, "clamp")
print(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(-3), len(compiled))
"""


def test_two_processes_fill_it_at_once_and_other_code_gets_another_entry(tmp_path):
    racers = [start_python(PROGRAM, TINYNET_CACHE_DIR=tmp_path) for _ in range(2)]
    found = sorted(process.communicate(timeout=100) for process in racers)
    assert found[0] in [("5 0\n", ""), ("5 1\n", "")] and found[1] == ("5 1\n", "")
    assert python(PROGRAM, TINYNET_CACHE_DIR=tmp_path) == "5 0\n"
    assert python(PROGRAM, TINYNET_CACHE_DIR=tmp_path, FLOOR=7) == "7 1\n"


def test_a_damaged_entry_is_compiled_again_and_mended(tmp_path):
    python(PROGRAM, TINYNET_CACHE_DIR=tmp_path)
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:100] + bytes(len(whole) - 100))
    assert python(PROGRAM, TINYNET_CACHE_DIR=tmp_path) == "5 1\n"
    assert entry.read_bytes() == whole


@pytest.mark.skipif(sys.platform == "win32", reason="its cache folder does not follow HOME")
def test_it_lives_in_the_users_cache_folder_or_nowhere(tmp_path):
    def run(home):
        return python(PROGRAM, TINYNET_CACHE_DIR=None, HOME=home, XDG_CACHE_HOME=home)

    (tmp_path / "no home").touch()  # a file in a folder's place stops even root from writing there
    assert run(tmp_path / "no home") == "5 1\n"
    assert [run(tmp_path / "home") for _ in range(2)] == ["5 1\n", "5 0\n"]
    assert len(list(tmp_path.glob("home/**/tinynet/kernels/*.kernel"))) == 1


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "folder", lambda: tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-1], lambda x: x + b"0", lambda x: x[:40] + bytes(len(x) - 40)],
)
def test_any_damage_is_a_miss(damage, folder):
    cache.save("key", b"code" * 20)
    assert cache.load("key") == b"code" * 20
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load("key") is None


def test_a_renamed_entry_is_a_miss(folder):
    cache.save("key", b"code")
    (folder / "key.kernel").rename(folder / "other.kernel")
    assert cache.load("other") is None


def test_the_longest_unused_go_first_and_other_files_stay(folder, monkeypatch):
    (folder / "notes.txt").write_bytes(bytes(9000))
    for age, key in enumerate("abcd"):
        cache.save(key, bytes(1000))
        os.utime(folder / f"{key}.kernel", (age, age))
    assert cache.load("a")
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    monkeypatch.setattr(cache, "_saves", 0)
    cache.save("e", bytes(1000))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "d", "e", "notes"]
