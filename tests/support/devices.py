"""The devices and kernel tiers on which tests run.

"strict" runs the portable kernels on a double of CuPy, and "emulated" the CUDA kernels on it too.
"""

import contextlib
import importlib.util
import os
import shutil
from unittest import mock

import pytest

import ndgrad as mx
from ndgrad.core import backend
from ndgrad.operator import tiers
from ndgrad.operator.cuda import matmul

DEVICES = {"cpu": ["portable", "tuned", "strict"], "gpu": ["gpu-portable", "gpu-tuned"]}


def need(found, what):
    """Skip a test whose tool is missing, except in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


@contextlib.contextmanager
def on_device(name):
    """Make the named device the default context, with its tier of kernels."""
    with contextlib.ExitStack() as stack:
        tier = "tuned" if name.endswith("tuned") or name == "emulated" else "portable"
        stack.enter_context(mock.patch.object(tiers.settings, "kernels", tier))
        if name == "emulated":
            need(shutil.which("g++"), "g++, to build the CUDA kernels for the host")
        if name in ("strict", "emulated"):
            stack.enter_context(strict_cards())
        yield stack.enter_context(mx.cpu() if name in ("portable", "tuned") else mx.gpu())


@contextlib.contextmanager
def on_threads(count):
    before = mx.get_num_threads()
    mx.set_num_threads(count)
    try:
        yield
    finally:
        mx.set_num_threads(before)


@contextlib.contextmanager
def strict_cards():
    """Put the strict test double in CuPy's place, with two cards."""
    need(importlib.util.find_spec("cupy"), "CuPy, whose interface the strict device copies")
    from tests.support import strict_device

    with (
        mock.patch.object(backend, "load_cupy", strict_device.modules),
        mock.patch.object(backend, "find_cards", lambda: (2, "")),
        mock.patch.dict(backend.CARDS, clear=True),
        mock.patch.object(matmul, "_handles", matmul._Handles()),  # apart from a real card's
    ):
        yield
