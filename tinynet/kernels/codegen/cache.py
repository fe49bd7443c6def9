"""Compiled kernels on disk. Nothing here raises: without the cache, a kernel is compiled again."""

import functools
import hashlib
import os
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 64 << 20
SUFFIX = ".kernel"  # the only files that are ever deleted
SAVES_PER_TRIM = 256
_saves = 0


@functools.cache
def folder() -> Path:
    import platformdirs

    chosen = os.environ.get("TINYNET_CACHE_DIR")
    return Path(chosen) if chosen else platformdirs.user_cache_path("tinynet", False) / "kernels"


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    """LLVM trusts an object file blindly, so one that is torn, damaged or renamed is a miss."""
    path = folder() / (key + SUFFIX)
    try:
        saved = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        path.touch()  # the longest unused go first
    return saved[32:] if saved[:32] == _checksum(key, saved[32:]) else None


def save(key: str, code: bytes) -> None:
    """Two processes that save one key write the same bytes, so they need no lock."""
    global _saves
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder() / (key + SUFFIX)).write_bytes(_checksum(key, code) + code)
        _saves += 1
        if _saves % SAVES_PER_TRIM == 1:
            _trim()


def _trim() -> None:
    files = [(path.stat(), path) for path in folder().glob("*" + SUFFIX)]
    excess = sum(status.st_size for status, _ in files) - MOST_BYTES
    for status, path in sorted(files, key=lambda file: file[0].st_mtime):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= status.st_size
