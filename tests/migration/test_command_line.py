"""`python -m ndgrad`, and the ways to import MXNet's names."""

import subprocess
import sys
from pathlib import Path

import pytest

import ndgrad as mx
from tests.support import processes

IMPORTS = """
import importlib, sys
import mxnet as mx, ndgrad
assert mx is ndgrad and not hasattr(mx, "np") and not hasattr(mx.gluon, "model_zoo")
from mxnet import autograd, init, kv, nd
from mxnet.base import MXNetError
from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.nn.basic_layers import Dense
from mxnet.gluon.rnn.rnn_layer import LSTM
from mxnet.ndarray.sparse import CSRNDArray
import mxnet.nd, mxnet.gluon.data.vision.transforms as T, mxnet.io.io
assert Dense is mx.gluon.nn.Dense and T is ndgrad.gluon.data.vision.transforms
assert mx.gluon.__name__ == mx.gluon.__spec__.name == "ndgrad.gluon"
absent = "sym symbol mod module np npx image gluon.model_zoo io.ImageRecordIter gluon.contrib.rnn"
for root in ("mxnet", "ndgrad"):
    for name in absent.split():
        parent, _, last = f"{root}.{name}".rpartition(".")
        for form in ("import {0}.{1}", "from {0} import {1}", "from {0}.{1} import x", "{0}.{1}"):
            try:
                exec(form.format(parent, last))
            except MXNetError as error:
                assert "migration.md" in str(error) and last in str(error), error
            else:
                sys.exit(form.format(parent, last))
"""


def ndgrad(*arguments):
    command = [sys.executable, "-m", "ndgrad", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def test_every_form_of_import(tmp_path):
    (script := tmp_path / "imports.py").write_text(IMPORTS)
    run = ndgrad("run", script)
    assert run.returncode == 0, run.stderr


def test_nothing_else_claims_the_name():
    assert sys.modules.get("mxnet") is not mx


def test_run_is_like_python(tmp_path):
    (tmp_path / "beside.py").write_text("STATUS = 3")
    script = tmp_path / "train.py"
    script.write_text("import sys, beside; print(__name__, sys.argv[1:]); sys.exit(beside.STATUS)")
    run = ndgrad("run", script, "--help", "--", "-x")
    assert (run.returncode, run.stdout) == (3, "__main__ ['--help', '--', '-x']\n")


def test_inspect():
    run = ndgrad("inspect", "tests/io/fixtures/arrays-0.1.params")
    lines = [" ".join(line.split()) for line in run.stdout.splitlines()]
    assert "csr (3, 3) float32 csr 5.47723" in lines, run.stderr
    assert "bool (3, 3) bool default 2" in lines


@pytest.mark.parametrize("arguments", [("inspect", "pyproject.toml"), ("run", "absent.py")])
def test_wrong_files_are_named_without_a_traceback(arguments):
    run = ndgrad(*arguments)
    assert run.returncode and arguments[1] in run.stderr and "Traceback" not in run.stderr


def test_info():
    assert {"numpy:", "threads:", "cpu(0)", "tiers:"} <= set(
        ndgrad("info").stdout.replace(",", "").split()
    )


def test_after_warm_a_training_step_compiles_nothing(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    processes.run(
        "import sys; from ndgrad.__main__ import main; sys.argv[1:] = ['warm']; main()", **cache
    )
    warmed = set(tmp_path.rglob("*.nbc"))
    step = """
        nn = mx.gluon.nn
        net = nn.Sequential()
        net.add(nn.Conv2D(32, 3), nn.BatchNorm(), nn.Activation("relu"))
        net.add(nn.MaxPool2D(), nn.Dense(10))
        net.initialize()
        with mx.autograd.record():
            loss = net(mx.nd.ones((64, 3, 32, 32)))
        loss.backward()
        mx.gluon.Trainer(net.collect_params(), "adam").step(64)
        print(mx.operator.tiers.tally.tuned_calls)
    """
    assert int(processes.run(step, **cache).stdout) > 5
    assert set(tmp_path.rglob("*.nbc")) == warmed
