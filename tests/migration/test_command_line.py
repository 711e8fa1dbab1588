"""`python -m ndgrad`."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import processes

WORKERS = """
import multiprocessing, subprocess, sys
from mxnet.gluon import nn

def name():
    return nn.__name__.partition(".")[0]

if __name__ == "__main__":
    subprocess.run([sys.executable, "-c", "import mxnet; print(mxnet.__version__)"])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(sys.argv[1:], pool.apply(name))
"""


def ndgrad(*arguments, cwd=Path(__file__).parents[2]):
    command = [sys.executable, "-m", "ndgrad", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def test_run_is_like_python(tmp_path):
    (tmp_path / "beside.py").write_text("STATUS = 3")
    script = tmp_path / "train.py"
    script.write_text("import sys, beside; print(__name__, sys.argv[1:]); sys.exit(beside.STATUS)")
    run = ndgrad("run", script, "--help", "--", "-x")
    assert (run.returncode, run.stdout) == (3, "__main__ ['--help', '--', '-x']\n")


def test_run_takes_a_module_and_hands_the_alias_to_its_workers(tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/train.py").write_text(WORKERS)
    run = ndgrad("run", "-m", "tool.train", "-m", "--help", cwd=tmp_path)
    assert run.stdout.splitlines() == ["1.9.1", "['-m', '--help'] ndgrad"], run.stderr


def test_inspect():
    run = ndgrad("inspect", "tests/io/fixtures/arrays-0.1.params")
    lines = [" ".join(line.split()) for line in run.stdout.splitlines()]
    assert "csr (3, 3) float32 csr 5.47723" in lines, run.stderr
    assert "bool (3, 3) bool default 2" in lines


@pytest.mark.parametrize(
    "arguments",
    [
        ("inspect", "pyproject.toml"),
        ("run", "absent.py"),
        ("run", "-m", "no.such"),
        ("check", "no/such"),
    ],
)
def test_wrong_files_are_named_without_a_traceback(arguments):
    run = ndgrad(*arguments)
    assert run.returncode and arguments[-1] in run.stderr and "Traceback" not in run.stderr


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
