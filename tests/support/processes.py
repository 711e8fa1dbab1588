"""Running a few lines in a Python of their own, with ndgrad imported as `mx`."""

import os
import subprocess
import sys
import textwrap

SUM = "mx.set_num_threads(1); print(float(mx.nd.ones(100000).sum()))"  # it compiles one kernel


def command(code):
    return [sys.executable, "-c", "import ndgrad as mx\n" + textwrap.dedent(code)]


def run(code, **environment):
    environment = os.environ | {"NDGRAD_KERNELS": "auto"} | environment
    done = subprocess.run(
        command(code), env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done
