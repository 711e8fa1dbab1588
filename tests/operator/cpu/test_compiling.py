"""First use: the notice, and what the cache of compiled kernels goes by."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ndgrad as mx
from tests.support.processes import SUM, command, run

NOTICE = "compiling CPU kernels"
SOFTMAX = "mx.set_num_threads(1); mx.nd.ones((512, 512)).softmax()"


def on_a_terminal(code, cache):
    reader, terminal = os.openpty()
    environment = os.environ | {"NDGRAD_KERNELS": "auto", "NUMBA_CACHE_DIR": str(cache)}
    subprocess.run(command(code), env=environment, stderr=terminal, check=True, timeout=200)
    os.write(terminal, b"end")
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:
        shown = b""
        while not shown.endswith(b"end"):
            shown += screen.read(4096)
    return shown.decode().removesuffix("end")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_hears_of_compiling_once_and_not_of_loading(tmp_path):
    assert on_a_terminal(f"{SUM}; {SOFTMAX}", tmp_path).count(NOTICE) == 1
    assert on_a_terminal(f"{SUM}; {SOFTMAX}", tmp_path) == ""


@pytest.mark.parametrize(("patience", "notices"), [(0, 1), (1000, 0)])
def test_a_log_hears_of_compiling_only_if_it_drags_on(tmp_path, patience, notices):
    code = f"import ndgrad.operator.cpu.runtime.compiling as c; c._PATIENCE = {patience}; {SUM}"
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr.count(NOTICE) == notices


def test_an_edit_recompiles_only_the_kernels_that_it_can_change(tmp_path, monkeypatch):
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(mx.__file__).parent, tmp_path / "ndgrad", ignore=ignored)
    monkeypatch.chdir(tmp_path)
    cache, written = tmp_path / "cache", {}

    def compiled_after_editing(*modules):
        for module in modules:
            with (copy / "operator/cpu" / module).open("a") as source:
                source.write("# edited\n")
        run(f"{SUM}; {SOFTMAX}", NUMBA_CACHE_DIR=str(cache))
        now = {path.name: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}
        changed = {name for name, stamp in now.items() if written.get(name) != stamp}
        written.update(now)
        return changed

    everything = compiled_after_editing()
    of_softmax = {name for name in everything if "softmax" in name}
    assert set() < of_softmax < everything
    assert compiled_after_editing("spatial/pooling.py") == set()
    assert compiled_after_editing("nn/softmax.py") == of_softmax
    assert compiled_after_editing("vector/simd.py") >= of_softmax
