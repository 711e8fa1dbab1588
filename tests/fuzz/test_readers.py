"""A short, seeded run of `tests.fuzz.run`, in a process of its own that has the caps."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")


def test_damaged_files_load_or_are_refused_with_nothing_changed():
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzz.run", "--tries", "60"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"MALLOC_ARENA_MAX": "1"},  # or each thread reserves address space
        capture_output=True,
        text=True,
        timeout=200,
    )
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert {each["target"]: each["faults"] for each in results} == {name: {} for name in TARGETS}, (
        done.stderr
    )
    assert all(each["loaded"] and each["refused"] for each in results), results
