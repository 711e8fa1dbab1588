"""Unedited MXNet programs give what they gave under MXNet 1.9.1."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def differences(got, wanted, path=""):
    if isinstance(wanted, dict) and got.keys() == wanted.keys():
        label = wanted.get("prefix", "")
        return [
            d for key in wanted for d in differences(got[key], wanted[key], f"{path}{label}/{key}")
        ]
    if isinstance(wanted, list) and isinstance(got, list) and len(got) == len(wanted):
        pairs = enumerate(zip(got, wanted, strict=True))
        return [d for i, pair in pairs for d in differences(*pair, f"{path}[{i}]")]
    expected = pytest.approx(wanted, rel=2e-4, abs=2e-4) if isinstance(wanted, float) else wanted
    return [] if got == expected else [f"{path}: {got} instead of {wanted}"]


@pytest.mark.parametrize(
    "name",
    ["models", "layers", "around_the_loop", "idioms", "contrib", "model_zoo", "symbolic_cells"],
)
def test_program_gives_mxnets_results(name):
    command = [sys.executable, "-m", "ndgrad", "run", HERE / "programs/record.py", name]
    run = subprocess.run(command, capture_output=True, text=True, cwd=HERE.parent.parent)
    assert run.returncode == 0, run.stderr
    assert "StorageFallbackWarning" not in run.stderr
    wanted = json.loads((HERE / f"recorded/{name}.json").read_text())
    found = differences(json.loads(run.stdout), wanted)
    assert not found, "\n".join(found)
