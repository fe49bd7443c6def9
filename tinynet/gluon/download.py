"""Fetching a file, for `gluon.utils.download` and the vision datasets."""

import hashlib
import io
import os
import sys
from pathlib import Path

from tinynet import formats

TIMEOUT_SECONDS, BACKOFF_SECONDS, LONGEST_WAIT_SECONDS = 30, 0.5, 300
BUSY = 408, 429, 500, 502, 503, 504


def check_sha1(filename: formats.PathLike, sha1_hash: str) -> bool:
    """Whether the file's SHA-1 is `sha1_hash`, in hexadecimal."""
    with open(formats.expand(filename), "rb") as file:
        return _sha1(file) == sha1_hash.lower()


def download(
    url: str,
    path: formats.PathLike | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetch `url` to the file or into the folder `path`, and return the file's name.

    A file that is there already (with the right `sha1_hash`, if given) is kept unless `overwrite`.
    A busy server is asked up to `retries` more times, after growing pauses or when it says to,
    and a broken transfer goes on from where it stopped.
    A failed download raises OSError and leaves any earlier file as it was.
    """
    from urllib.parse import urlsplit

    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or retries < 0:
        raise ValueError(f"expected an http(s) URL and retries >= 0, got {url!r} and {retries}")
    target = formats.expand(path or ".")
    if target.is_dir() or str(path).endswith(("/", os.sep)):
        name = Path(parts.path).name
        if name in ("", "..") or parts.path.endswith("/"):
            raise ValueError(f"{url} does not end in a file name; give one in `path`")
        target /= name
    if target.exists() and not overwrite and (not sha1_hash or check_sha1(target, sha1_hash)):
        return str(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with formats.atomic_write(target) as file:
            _fetch(url, file, target.name, retries, verify_ssl)
            file.seek(0)
            if sha1_hash and (found := _sha1(file)) != sha1_hash.lower():
                raise OSError(f"its SHA-1 is {found}, expected {sha1_hash}")
    except OSError as error:
        raise OSError(f"cannot download {url} to {target}: {error}") from error
    return str(target)


def _sha1(file: io.BufferedIOBase) -> str:
    return hashlib.file_digest(file, lambda: hashlib.sha1(usedforsecurity=False)).hexdigest()


def _fetch(url: str, file: io.BufferedRandom, title: str, retries: int, verify_ssl: bool) -> None:
    """Write what `url` holds to `file`, going on from where a broken transfer stopped."""
    import requests
    from tqdm import tqdm
    from urllib3.exceptions import HTTPError

    patience = requests.adapters.Retry(
        retries,
        connect=1,  # with no network, say so soon
        other=0,
        status_forcelist=BUSY,
        backoff_factor=BACKOFF_SECONDS,
        retry_after_max=LONGEST_WAIT_SECONDS,
    )
    shown = sys.stderr is not None and sys.stderr.isatty()
    with (
        requests.Session() as session,
        tqdm(desc=title, unit="B", unit_scale=True, disable=not shown) as bar,
    ):
        for scheme in "http://", "https://":
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=patience))
        headers, left = {"Accept-Encoding": "identity"}, patience
        while True:
            reply = session.get(
                url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS, verify=verify_ssl
            )
            reply.raise_for_status()
            if not reply.headers.get("Content-Range", "").startswith(f"bytes {file.tell()}-"):
                if reply.status_code == 206:
                    raise OSError("the server sent another part than the one asked for")
                file.truncate(file.seek(0))
                bar.reset(reply.raw.length_remaining)
            start = file.tell()
            try:
                while chunk := reply.raw.read1(2**18):
                    bar.update(file.write(chunk))
                return
            except HTTPError as error:
                if reply.status_code == 206 and file.tell() > start:
                    left = patience  # it is getting there
                if not left.total:
                    raise OSError(f"it broke off after {file.tell()} bytes: {error}") from error
                left = left.increment("GET", url)
                left.sleep()
            headers["Range"] = f"bytes={file.tell()}-"
            # If the file has changed meanwhile, this makes the server send all of the new one.
            strong_tag = (tag := reply.headers.get("ETag", "")).startswith('"') and tag
            if version := strong_tag or reply.headers.get("Last-Modified"):
                headers["If-Range"] = version
