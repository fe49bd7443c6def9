"""The classic image sets and `download`, against files made here and a server on loopback."""

import gzip
import hashlib
import io
import os
import struct
import sys
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from tinynet.gluon import utils
from tinynet.gluon.data import DataLoader, vision

IDX = {
    "t10k-images-idx3-ubyte": struct.pack(">IIII", 0x803, 2, 2, 3) + bytes(range(12)),
    "t10k-labels-idx1-ubyte": struct.pack(">II", 0x801, 2) + bytes([7, 1]),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:].partition("?")[0]
        self.server.requests.append(name)
        content = self.server.files.get(name)
        if content is None:
            return self.send_error(404)
        if self.server.refusals:
            status, wait = self.server.refusals.pop(0)
            self.send_response(status)
            if wait:
                self.send_header("Retry-After", wait)
            return self.end_headers()
        tag, start = f'"{hash(content)}"', 0
        if self.server.resumes and self.headers["If-Range"] == tag:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        cut = len(self.server.requests) <= self.server.cuts
        self.server.files |= self.server.next_files
        self.wfile.write(content[start : start + 2 if cut else None])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every dataset's address leads here, and no system copy stands in."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cuts = {}, [], 0
        server.refusals, server.starts, server.resumes, server.next_files = [], [], False, {}
        server.pauses = []
        monkeypatch.setattr(time, "sleep", server.pauses.append)
        server.url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "*")
        for dataset in (vision.MNIST, vision.FashionMNIST, vision.CIFAR10):
            monkeypatch.setattr(dataset, "url", server.url)
        monkeypatch.setattr(vision.FashionMNIST, "system_folder", None)
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


def expect(monkeypatch, dataset, files):
    sums = {name: hashlib.new(dataset.algorithm, raw).hexdigest() for name, raw in files.items()}
    monkeypatch.setattr(dataset, "checksums", sums)


def test_download_retries_keeps_and_replaces(server, tmp_path):
    server.files["a.txt"], server.cuts = b"hello", 2
    url, target = server.url + "a.txt?v=1", tmp_path / "new" / "a.txt"
    assert utils.download(url, f"{target.parent}/") == str(target)
    assert target.read_bytes() == b"hello" and len(server.requests) == 3
    target.write_bytes(b"mine")
    utils.download(url, target)
    assert target.read_bytes() == b"mine"
    for _ in range(2):
        utils.download(url, target.parent, sha1_hash=hashlib.sha1(b"hello").hexdigest())
    assert target.read_bytes() == b"hello" and len(server.requests) == 4


@pytest.mark.parametrize(
    ("name", "cuts", "reason", "requests"),
    [("absent", 0, "404", 1), ("a", 9, "broke off after 2 bytes", 2), ("a", 0, "SHA-1", 1)],
)
def test_a_failed_download_changes_nothing(server, tmp_path, name, cuts, reason, requests):
    server.files["a"], server.cuts = b"hello", cuts
    (tmp_path / "a").write_bytes(b"mine")
    with pytest.raises(OSError, match=reason):
        utils.download(server.url + name, tmp_path / "a", True, "0" * 40, retries=1)
    assert os.listdir(tmp_path) == ["a"] and (tmp_path / "a").read_bytes() == b"mine"
    assert len(server.requests) == requests


def test_a_busy_server_is_waited_for(server, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)  # as under pythonw
    server.files["a"] = b"hello"
    server.refusals = [(429, "7"), (503, None), (503, None), (503, "99999")]
    utils.download(server.url + "a", tmp_path / "é é")
    assert (tmp_path / "é é").read_bytes() == b"hello" and server.pauses == [7, 1, 2, 300]
    server.refusals = [(503, None)] * 3
    with pytest.raises(OSError, match="503"):
        utils.download(server.url + "a", tmp_path, retries=2)


@pytest.mark.parametrize(
    ("later", "starts"), [(b"abcdefg", [0, 2, 4, 6]), (b"other", [0, 0, 2, 4])]
)
def test_a_broken_transfer_goes_on_unless_the_file_changed(server, tmp_path, later, starts):
    server.files["a"], server.next_files["a"], server.cuts, server.resumes = (
        b"abcdefg",
        later,
        9,
        True,
    )
    utils.download(server.url + "a", tmp_path, retries=2)
    assert (tmp_path / "a").read_bytes() == later and server.starts == starts


def test_download_refuses_senseless_addresses(server, tmp_path):
    for url in (server.url, server.url + "..", (tmp_path / "a").as_uri()):
        with pytest.raises(ValueError, match=r"file name|http\(s\)"):
            utils.download(url, tmp_path)
    assert not server.requests


@pytest.mark.parametrize("dataset", [vision.MNIST, vision.FashionMNIST])
@pytest.mark.parametrize("level", [1, 9])
def test_mnist_downloads_once_however_it_was_gzipped(server, tmp_path, monkeypatch, dataset, level):
    expect(monkeypatch, dataset, IDX)
    server.files = {name + ".gz": gzip.compress(raw, level) for name, raw in IDX.items()}
    for _ in range(2):
        image, label = dataset(tmp_path / "new", train=False)[1]
    assert image.asnumpy().tolist() == [[[6], [7], [8]], [[9], [10], [11]]]
    assert (image.dtype, type(label), label, len(server.requests)) == (np.uint8, np.int32, 1, 2)


def test_a_missing_or_wrong_download_says_what_to_put_where(server, tmp_path):
    with pytest.raises(OSError, match="404") as error:
        vision.FashionMNIST(tmp_path, train=False)
    assert all(part in str(error.value) for part in (*IDX, server.url, str(tmp_path)))
    server.files = {name + ".gz": gzip.compress(raw) for name, raw in IDX.items()}
    with pytest.raises(OSError, match="wrong checksum"):
        vision.FashionMNIST(tmp_path, train=False)
    assert not os.listdir(tmp_path)


def test_files_on_disk_are_found_and_checked_against_each_other(server, tmp_path, monkeypatch):
    images, labels = IDX.values()
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(images)
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    monkeypatch.setattr(vision.FashionMNIST, "system_folder", tmp_path)
    found = vision.FashionMNIST(tmp_path / "empty", False, lambda x, y: (x, y + 1))
    assert next(iter(DataLoader(found, 2)))[1].asnumpy().tolist() == [8, 2] and not server.requests
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">IIB", 0x801, 1, 7))
    with pytest.raises(ValueError, match="n integer labels"):
        vision.MNIST(tmp_path, train=False)
    with pytest.raises(TypeError, match="train=False"):
        vision.MNIST(False)


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"../outside/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_cifar10_unpacks_only_its_batches_and_only_into_root(server, tmp_path, monkeypatch):
    files = {name: bytes([i]) + bytes(3072) for i, name in enumerate(vision.CIFAR10.checksums)}
    expect(monkeypatch, vision.CIFAR10, files)
    server.files["cifar-10-binary.tar.gz"] = archive({"readme": b"hi"})
    with pytest.raises(OSError, match=r"lacks data_batch_1\.bin"):
        vision.CIFAR10(tmp_path / "root")
    server.files["cifar-10-binary.tar.gz"] = archive({"readme": b"hi", **files})
    images, labels = vision.CIFAR10(tmp_path / "root")[:]
    assert images.shape == (5, 32, 32, 3) and labels.tolist() == [0, 1, 2, 3, 4]
    assert vision.CIFAR10(tmp_path / "root", train=False)[0][1] == 5 and len(server.requests) == 2
    assert os.listdir(tmp_path) == ["root"] and set(os.listdir(tmp_path / "root")) == set(files)


def test_cifar100_from_an_archive_or_folder_on_disk(server, tmp_path, monkeypatch):
    files = dict.fromkeys(["train.bin", "test.bin"], bytes([19, 99]) + bytes(3072))
    expect(monkeypatch, vision.CIFAR100, files)
    root = tmp_path / "cifar-100-binary"
    root.mkdir()
    (root / "cifar-100-binary.tar.gz").write_bytes(archive(files))
    assert vision.CIFAR100(root)[0][1] == 19
    assert vision.CIFAR100(tmp_path, fine_label=True)[0][1] == 99 and not server.requests


@pytest.mark.parametrize(("train", "per_class"), [(True, 300), (False, 100)])
def test_the_shipped_sample_is_balanced(train, per_class):
    images, labels = vision.FashionMNISTSample(train)[:]
    assert images.shape == (10 * per_class, 28, 28, 1)
    assert np.bincount(labels).tolist() == [per_class] * 10
