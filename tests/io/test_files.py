"""nd.save and nd.load."""

import errno
import os
from pathlib import Path

import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.ndarray import binary_format

RELEASED = Path(__file__).parent / "fixtures/arrays-0.1.params"


def released_arrays():
    table = nd.array([[0, 1, 2], [0, 0, 0], [3, 0, 4]])
    dtypes = "float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"
    sparse = {stype: table.tostype(stype) for stype in ("csr", "row_sparse")}
    return {dtype: table.astype(dtype) for dtype in dtypes} | sparse


def described(arrays):
    return {name: (x.stype, x.dtype, x.asnumpy().tolist()) for name, x in arrays.items()}


def test_the_first_releases_file_opens_and_is_still_what_is_written(tmp_path):
    assert described(nd.load(RELEASED)) == described(released_arrays())
    nd.save(tmp_path / "now", released_arrays())
    assert (tmp_path / "now").read_bytes() == RELEASED.read_bytes()


def test_every_truncation_is_refused():
    content = RELEASED.read_bytes()
    for size in range(0, len(content), 3):
        with pytest.raises(mx.MXNetError, match="truncated"):
            nd.load_frombuffer(content[:size])


@pytest.mark.parametrize("stage", [(binary_format, "_write_array"), (os, "fsync")])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch, stage, error):
    def fail(*args):
        raise error

    nd.save(path := tmp_path / "a.params", nd.ones(2))
    monkeypatch.setattr(*stage, fail)
    named = r"a\.params: No space" if isinstance(error, OSError) else None
    with pytest.raises(type(error), match=named):
        nd.save(path, nd.zeros(3))
    assert list(tmp_path.iterdir()) == [path]
    assert nd.load(path)[0].asnumpy().tolist() == [1, 1]


def test_save_keeps_links_and_permissions(tmp_path):
    nd.save(target := tmp_path / "target", [])
    target.chmod(0o600)
    (link := tmp_path / "link").symlink_to(target)
    nd.save(link, nd.ones(1))
    assert link.is_symlink() and len(nd.load(target)) == 1
    assert target.stat().st_mode & 0o777 == 0o600


def test_missing_files_and_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        nd.load(tmp_path / "absent")
    with pytest.raises(mx.MXNetError, match="absent"):
        nd.save(tmp_path / "absent/a.params", [])


def test_safetensors_keeps_lists_in_order_and_refuses_sparse(tmp_path):
    pytest.importorskip("safetensors")
    nd.save(path := tmp_path / "a.safetensors", [nd.array([i]) for i in range(12)])
    with pytest.raises(mx.MXNetError, match="only dense"):
        nd.save(path, released_arrays())
    assert list(map(int, nd.load(path))) == list(range(12))
