"""Checkpoints and dataset files: exact round trips, atomic saves and damaged input."""

import errno
import gzip
import itertools
import json
import os
import pickle
import struct
import subprocess
import sys
import threading
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tinynet import formats

SAVED = Path(__file__).parents[1] / "saved"
W = np.arange(6, dtype=np.float32).reshape(2, 3)
both_formats = pytest.mark.parametrize("name", ["a.params", "a.safetensors"])


def idx_bytes(array, code=8):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def params_bytes(*arrays, names=()):
    tail = b"".join(struct.pack("<Q", len(name)) + name for name in names)
    head = struct.pack("<QQQ", 0x112, 0, len(arrays))
    return head + b"".join(arrays) + struct.pack("<Q", len(names)) + tail


def v2(shape=(2, 3), storage=0, code=0):
    layout = f"<Iii{len(shape)}qiii"
    return struct.pack(layout, 0xF993FAC9, storage, len(shape), *shape, 1, 0, code) + W.tobytes()


def written(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@both_formats
def test_round_trip_is_exact_for_any_layout_and_dtype(tmp_path, name):
    arrays = {
        "transposed": W.T,
        "reversed": W[::-1, ::-1],
        "broadcast": np.broadcast_to(W[0], (4, 3)),
        "big-endian": W.astype(">f8"),
        "scalar": np.array(3),
        "empty": np.zeros((0, 3), np.float32),
        "größe/权重": np.array([np.nan, -0.0, np.inf]),
        **{code: W.astype(code) for code in ("f2", "u1", "i1", "i2", "i4", "u8", "?")},
    }
    formats.save_arrays(tmp_path / name, arrays)
    loaded = formats.load_arrays(tmp_path / name)
    assert set(loaded) == set(arrays)
    for key, array in arrays.items():
        native = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(loaded[key], native, strict=True)
        assert loaded[key].flags.writeable and loaded[key].flags.c_contiguous


@both_formats
@pytest.mark.parametrize("count", [0, 1, 12])
def test_a_list_comes_back_as_a_list_in_order(tmp_path, name, count):
    formats.save_arrays(tmp_path / name, [np.array([i]) for i in range(count)])
    loaded = formats.load_arrays(tmp_path / name)
    assert isinstance(loaded, list) and [a.item() for a in loaded] == list(range(count))


def test_params_bytes_are_mxnets(tmp_path):
    formats.save_arrays(tmp_path / "a", {"w": W})
    assert (tmp_path / "a").read_bytes() == params_bytes(v2(), names=[b"w"])


@pytest.mark.parametrize(
    "header",
    [
        struct.pack("<III", 2, 2, 3),
        struct.pack("<IIqq", 0xF993FAC8, 2, 2, 3),
        struct.pack("<IiIqq", 0xF993FACA, 0, 2, 2, 3),
    ],
    ids=["no magic", "version 1", "version 3"],
)
def test_other_versions_saved_from_a_gpu_load(tmp_path, header):
    content = params_bytes(header + struct.pack("<iii", 2, 1, 0) + W.tobytes())
    np.testing.assert_array_equal(formats.load_arrays(written(tmp_path, "a", content)), [W])


def test_safetensors_widens_bfloat16_and_names_other_dtypes(tmp_path):
    def file(dtype, count):
        head = json.dumps({"w": {"dtype": dtype, "shape": [count], "data_offsets": [0, 4]}})
        content = struct.pack("<Q", len(head)) + head.encode() + b"\x80\x3f\x20\xc0"
        return written(tmp_path, "a.safetensors", content)

    assert formats.load_arrays(file("BF16", 2))["w"].tolist() == [1.0, -2.5]
    pytest.importorskip("safetensors", "0.5")  # the earliest ones refuse the header themselves
    with pytest.raises(ValueError, match="unsupported dtype F8_E4M3"):
        formats.load_arrays(file("F8_E4M3", 4))


@pytest.mark.parametrize("start", [struct.pack("<Q", 2**27), struct.pack("<Q", 2) + b"{}"])
def test_a_huge_safetensors_header_or_tail_is_refused_unread(tmp_path, start):
    path = written(tmp_path, "a.safetensors", start)
    os.truncate(path, 2**27 + 8)

    def attempt():
        with pytest.raises(ValueError, match=r"a\.safetensors"):
            formats.load_arrays(path)

    assert peak_bytes(attempt) < 2**22


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "cut short"),
        (b"<html>a page that is not a checkpoint</html>", "does not start"),
        (params_bytes(v2())[:-12], "cut short"),
        (params_bytes(v2()) + b"!", "more data"),
        (params_bytes(v2(shape=(2**40, 2**40))), "cannot fit"),
        (params_bytes(v2(shape=(-2, -3))), "cannot fit"),
        (params_bytes(v2(shape=())), "0 axes"),
        (params_bytes(v2(storage=1)), "sparse"),
        (params_bytes(v2(code=99)), "dtype code 99"),
        (params_bytes(v2(), v2(), names=[b"w"]), "2 arrays but 1 names"),
        (params_bytes(v2(), v2(), names=[b"w", b"w"]), "same name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_reason(tmp_path, content, reason):
    with pytest.raises(ValueError, match=f"bad.params.*{reason}"):
        formats.load_arrays(written(tmp_path, "bad.params", content))


@both_formats
@pytest.mark.parametrize("arrays", [{1: W}, {"__metadata__": W}, [np.array([None])], [W * 1j]])
def test_what_cannot_be_saved_leaves_no_file(tmp_path, name, arrays):
    with pytest.raises(TypeError, match="cannot save"):
        formats.save_arrays(tmp_path / name, arrays)
    assert not list(tmp_path.iterdir())


@both_formats
def test_a_full_disk_keeps_the_earlier_checkpoint(tmp_path, monkeypatch, name):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    formats.save_arrays(tmp_path / name, [W])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        formats.save_arrays(tmp_path / name, [W + 1])
    np.testing.assert_array_equal(formats.load_arrays(tmp_path / name), [W])
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("refusals", [3, 10**6])
def test_saving_waits_briefly_for_a_file_that_is_held(tmp_path, monkeypatch, refusals):
    tries, replace = itertools.count(), os.replace

    def held(draft, target):
        if next(tries) < refusals:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(draft, target)

    path = tmp_path / "my nets é 猫.params"
    formats.save_arrays(path, [W])
    monkeypatch.setattr(os, "replace", held)
    if refusals == 3:
        formats.save_arrays(path, [W + 1])
    else:
        monkeypatch.setattr(formats.files, "HELD_SECONDS", 0.05)
        with pytest.raises(PermissionError, match=r"猫\.params.*open in another program"):
            formats.save_arrays(path, [W + 1])
    np.testing.assert_array_equal(formats.load_arrays(path), [W + (refusals == 3)])
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.skipif(os.name != "nt", reason="only Windows refuses to replace an open file")
def test_saving_outwaits_a_reader(tmp_path):
    with written(tmp_path, "a", b"").open() as reader:
        threading.Timer(0.2, reader.close).start()
        formats.save_arrays(tmp_path / "a", [W])
    np.testing.assert_array_equal(formats.load_arrays(tmp_path / "a"), [W])


def test_a_killed_save_keeps_the_earlier_checkpoint(tmp_path):
    formats.save_arrays(tmp_path / "a.params", [W])
    stall_midway = """if True:
        import sys, numpy as np
        from tinynet import formats
        pieces = list(formats.params.encode([np.ones(10**5)] * 2))
        def encode(arrays):
            yield from pieces[:4]
            print("midway", flush=True)
            sys.stdin.read()
        formats.params.encode = encode
        formats.save_arrays(sys.argv[1], [])
    """
    command = [sys.executable, "-c", stall_midway, tmp_path / "a.params"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as saver:
        assert saver.stdout.readline().strip() == b"midway"
        saver.kill()
        saver.wait()
    assert max(path.stat().st_size for path in tmp_path.iterdir()) > 10**5
    np.testing.assert_array_equal(formats.load_arrays(tmp_path / "a.params"), [W])


@pytest.mark.skipif(os.name != "posix", reason="links, modes and HOME")
def test_saving_follows_home_and_links_and_keeps_the_mode(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    written(tmp_path, "real", b"").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    formats.save_arrays("~/link", [W])
    np.testing.assert_array_equal(formats.load_arrays("~/real"), [W])
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o640
    with pytest.raises(FileNotFoundError, match="no folder"):
        formats.save_arrays("~/absent/a", [W])
    with pytest.raises(ValueError, match="not an ordinary file"):
        formats.save_arrays(tmp_path, [W])


def test_state_round_trips_and_notices_any_flipped_bit(tmp_path):
    meta = {"rng": 2**127 + 1, "rate": 0.1, "names": ["é"]}
    formats.save_state(tmp_path / "s", meta, {})
    assert formats.load_state(tmp_path / "s") == (meta, {})
    formats.save_state(tmp_path / "s", meta, {"m": W.T})
    np.testing.assert_array_equal(formats.load_state(tmp_path / "s")[1]["m"], W.T)
    good = (tmp_path / "s").read_bytes()
    for at in range(len(good)):
        bad = good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :]
        with pytest.raises(ValueError, match="flipped"):
            formats.load_state(written(tmp_path, "flipped", bad))


@pytest.mark.parametrize(
    ("version", "text", "reason"),
    [(3, b"{}", "version 3"), (1, b"[]", "no names"), (1, b"[" * 10**5, "cannot read")],
    ids=["newer", "list", "deep"],
)
def test_state_with_a_right_checksum_is_still_checked(tmp_path, version, text, reason):
    body = b"TNSTATE\n" + struct.pack("<IQ", version, len(text)) + text + params_bytes()
    with pytest.raises(ValueError, match=reason):
        formats.load_state(written(tmp_path, "s", body + struct.pack("<I", zlib.crc32(body))))


@pytest.mark.parametrize("load", [formats.load_state, formats.load_arrays, formats.read_cifar])
def test_a_pickle_is_refused_and_never_run(tmp_path, load):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match="pickled"):
        load(written(tmp_path, "pickled", pickle.dumps(MakesAFolder())))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("code", "dtype"), [(8, "u1"), (11, ">i2"), (13, ">f4")])
def test_idx_gzipped_or_not(tmp_path, pack, code, dtype):
    array = formats.read_idx(written(tmp_path, "x.gz", pack(idx_bytes(W.astype(dtype), code))))
    assert array.tolist() == W.tolist() and array.dtype.isnative


@pytest.mark.parametrize(("claimed", "reason"), [(4, "more data"), (2**25, "unzip it first")])
def test_a_gzip_bomb_is_refused_before_it_is_unpacked(tmp_path, claimed, reason):
    bomb = gzip.compress(struct.pack(">HBBI", 0, 8, 1, claimed)) + gzip.compress(bytes(2**20)) * 32
    path = written(tmp_path, "bomb.gz", bomb)

    def attempt():
        with pytest.raises(ValueError, match=reason):
            formats.read_idx(path)

    assert peak_bytes(attempt) < 2**20


def test_cifar_planes_become_channels_and_labels_are_checked(tmp_path):
    planes = np.random.default_rng(0).integers(0, 256, (3, 32, 32), np.uint8)
    path = written(tmp_path, "a.bin", (bytes([19, 99]) + planes.tobytes()) * 130)
    images, labels = formats.read_cifar([path, path], (20, 100))
    np.testing.assert_array_equal(images, [planes.transpose(1, 2, 0)] * 260)
    assert labels.tolist() == [[19, 99]] * 260
    with pytest.raises(ValueError, match=r"a\.bin.*labels up to \[10\]"):
        formats.read_cifar(written(tmp_path, "a.bin", bytes([10]) + planes.tobytes()))


IDX = idx_bytes(np.arange(48, dtype=np.uint8).reshape(3, 4, 4))
GOOD_FILES = {
    "a.params": (formats.load_arrays, (SAVED / "net.params").read_bytes),
    "a.safetensors": (formats.load_arrays, (SAVED / "net.safetensors").read_bytes),
    "a.states": (formats.load_state, (SAVED / "adam.states").read_bytes),
    "a-ubyte": (formats.read_idx, lambda: IDX),
    "a-ubyte.gz": (formats.read_idx, lambda: gzip.compress(IDX, mtime=0)),
    "zipped-later.gz": (formats.read_idx, lambda: IDX),
    "a.bin": (formats.read_cifar, lambda: bytes(2 * 3073)),
}
extremes = st.sampled_from([b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", bytes(4)])
places = st.integers(0, 80) | st.integers(0, 10**4)


@pytest.mark.parametrize("name", GOOD_FILES)
@settings(max_examples=150, derandomize=True, deadline=2000, database=None)
@given(
    edits=st.lists(st.tuples(places, extremes | st.binary(min_size=1, max_size=4)), max_size=3),
    cut=st.none() | places,
)
@example(edits=[], cut=0)
def test_cut_and_corrupted_files_load_or_are_named(tmp_path_factory, name, edits, cut):
    load, good = GOOD_FILES[name]
    content = bytearray(good())
    for at, new in edits:
        content[at % len(content) : at % len(content) + len(new)] = new
    if cut is not None:
        del content[cut % len(content) :]
    packed = gzip.compress(content) if name == "zipped-later.gz" else content
    path = written(tmp_path_factory.getbasetemp(), name, packed)

    def attempt():
        try:
            load(path)
        except ValueError as error:
            assert name in str(error)
        else:  # edits can make another valid file, and so can cutting CIFAR between records
            assert edits or cut is None or (name, len(content)) == ("a.bin", 3073)

    assert peak_bytes(attempt) < 2**21
