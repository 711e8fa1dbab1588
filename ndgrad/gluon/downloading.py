"""Fetching files, and MXNet's published weights and datasets."""

from __future__ import annotations

import functools
import hashlib
import os
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO
from urllib.parse import urlsplit

from ndgrad.base import data_dir
from ndgrad.core.critical import import_late
from ndgrad.core.disk import Path, accessing, as_path, replacing
from ndgrad.core.errors import FileError, InvalidValueError, MissingFileError, naming, warn
from ndgrad.operator.arguments import as_int

_DEFAULT_REPO = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_CHUNK_BYTES = 1 << 18
_TIMEOUT = 60  # seconds of silence from a server
_PAUSE = 0.2  # seconds between attempts
_WORTH_REPEATING = (408, 429)  # among the statuses that blame the request


def cache_folder(root: Path | None, *default: str) -> str:
    """`root`, or else that folder under `MXNET_HOME`, which is `~/.mxnet` unless it is set."""
    return os.path.expanduser(os.path.join(data_dir(), *default) if root is None else root)


def repo_url() -> str:
    """Where published files are: `MXNET_GLUON_REPO`, or else Apache's store. It ends in "/"."""
    return os.environ.get("MXNET_GLUON_REPO", _DEFAULT_REPO).removesuffix("/") + "/"


def repo_file_url(namespace: str, filename: str) -> str:
    return f"{repo_url()}{namespace}/{filename}"


def check_sha1(filename: Path, sha1_hash: str) -> bool:
    """Return whether a file's contents have a given SHA-1 digest.

    Args:
        filename: The file to read.
        sha1_hash: The whole digest, in hexadecimal.
    """
    with accessing("check_sha1", filename) as path, open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest() == sha1_hash.lower()


def is_intact(path: str, sha1_hash: str | None) -> bool:
    return os.path.isfile(path) and (not sha1_hash or check_sha1(path, sha1_hash))


def download(
    url: str,
    path: Path | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetch `url`, with a progress bar on a terminal, and give the file's path.

    The file appears only once it is whole and has the right checksum.

    Args:
        url: An http, https or file address.
        path: The file or an existing folder; by default, the current folder.
        overwrite: Whether to fetch a file that is already there, with the right checksum.
        sha1_hash: The file's SHA-1 digest, in hexadecimal.
        retries: How many more attempts follow a failed one.
        verify_ssl: Whether to check the server's certificate.
    """
    with naming("download"):
        as_int(retries, "retries", least=0)
        address = urlsplit(url)
    if address.scheme not in ("http", "https", "file"):
        raise InvalidValueError(f"download: {url!r} is not an http, https or file address")
    target = "" if path is None else os.path.expanduser(as_path("download", path))
    if not target or os.path.isdir(target):
        name = os.path.basename(address.path)
        if name in ("", ".", ".."):
            raise InvalidValueError(f"download: {url} names no file, so path must name one")
        target = os.path.join(target, name)
    if not overwrite and is_intact(target, sha1_hash):
        return target
    if not verify_ssl:
        warn(f"download: the certificate of {address.hostname} is not checked")
    with accessing("download", target):
        os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
    while True:
        try:
            _store(_received(url, os.path.basename(target), verify_ssl), target, sha1_hash)
        except _TransferError as error:
            if error.is_final or not retries:
                raise FileError(f"download: {url}: {error}") from error
            retries -= 1
            time.sleep(_PAUSE)
        else:
            return target


class _TransferError(Exception):
    def __init__(self, cause: object, is_final: bool = False) -> None:
        super().__init__(cause)
        self.is_final = is_final


def _received(url: str, name: str, verify_ssl: bool) -> Iterator[bytes]:
    request, http, ssl = map(import_late, ("urllib.request", "http.client", "ssl"))
    context = None
    if not verify_ssl:
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    asking = request.Request(url, headers={"User-Agent": "ndgrad"})
    try:
        with request.urlopen(asking, timeout=_TIMEOUT, context=context) as response:
            stated = response.headers.get("Content-Length", "")
            size, count = int(stated) if stated.isdecimal() else None, 0
            progress = import_late("tqdm").tqdm
            with progress(desc=name, total=size, unit="B", unit_scale=True, disable=None) as bar:
                while chunk := response.read(_CHUNK_BYTES):
                    count += len(chunk)
                    bar.update(len(chunk))
                    yield chunk
    except request.HTTPError as error:
        error.close()
        raise _TransferError(
            error, error.code < 500 and error.code not in _WORTH_REPEATING
        ) from None
    except (OSError, http.HTTPException) as error:
        cause = getattr(error, "reason", error)
        is_final = url.startswith("file:") or isinstance(cause, ssl.SSLCertVerificationError)
        raise _TransferError(cause, is_final) from None
    if size not in (None, count):
        raise _TransferError(f"the connection ended after {count:,} of {size:,} bytes")


def _store(chunks: Iterator[bytes], path: str, sha1_hash: str | None) -> None:
    digest = hashlib.sha1()
    with replacing("download", path) as stream:
        for chunk in chunks:
            digest.update(chunk)
            stream.write(chunk)
        if sha1_hash and digest.hexdigest() != sha1_hash.lower():
            raise _TransferError(f"its SHA-1 checksum is {digest.hexdigest()}, not {sha1_hash}")


def fetch_published(
    caller: str, path: str, address: str, checksums: Mapping[str, str | None]
) -> None:
    """Make the file `path` from `address` in the repository, which is that file or an archive.

    `checksums` are by file name, for the archive too. Only the members that it lists are unpacked.
    An archive that lies beside `path` already is used, and nothing is fetched.
    """
    (folder, name), source = os.path.split(path), os.path.basename(address)
    archive = os.path.join(folder, source)
    try:
        if source == name:
            download(repo_url() + address, path, sha1_hash=checksums.get(name))
        elif is_intact(archive, checksums.get(source)):
            _unpack(archive, folder, checksums)
        else:
            os.makedirs(folder or ".", exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                archive = download(repo_url() + address, scratch, sha1_hash=checksums.get(source))
                _unpack(archive, folder, checksums)
        if not is_intact(path, checksums.get(name)):
            raise FileError(f"{source} does not hold it")
    except OSError as error:
        state = "is damaged" if os.path.exists(path) else "is missing"
        raise MissingFileError(
            f"{caller}: {path} {state}, and could not be fetched ({error}). Put the file there, or "
            "set MXNET_GLUON_REPO to a mirror"
        ) from error


def _members(archive: str) -> Iterator[tuple[str, IO[bytes]]]:
    if archive.endswith(".zip"):
        with zipfile.ZipFile(archive) as zipped:
            for name in zipped.namelist():
                with zipped.open(name) as stream:
                    yield name, stream
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile() and (content := tarred.extractfile(member)):
                    yield member.name, content


def _unpack(archive: str, folder: str, checksums: Mapping[str, str | None]) -> None:
    """Members land in `folder` itself, whatever paths the archive gives them."""
    try:
        for member, stream in _members(archive):
            if (name := os.path.basename(member)) in checksums:
                chunks = iter(functools.partial(stream.read, _CHUNK_BYTES), b"")
                _store(chunks, os.path.join(folder, name), checksums[name])
    except (_TransferError, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise FileError(f"{os.path.basename(archive)} is damaged: {error}") from None
