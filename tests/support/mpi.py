"""Running a program as an MPI job on this machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MPIEXEC = Path(sys.executable).with_name("mpiexec")

needs_mpi = pytest.mark.skipif(
    not MPIEXEC.exists() and not os.environ.get("CI"), reason="needs the mpich package"
)


def run(ranks, *arguments, succeeds=True):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
    environment = os.environ | {"PYTHONPATH": str(ROOT), "NDGRAD_KERNELS": "portable"}
    command = [*launcher, sys.executable, *map(str, arguments)]
    job = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (job.returncode == 0) == succeeds, job.stdout + job.stderr
    return job.stdout + job.stderr
