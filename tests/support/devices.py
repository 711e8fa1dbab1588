"""The devices and kernel tiers on which tests run."""

import contextlib
from unittest import mock

import pytest

import ndgrad as mx
from ndgrad.core import backend
from ndgrad.operator import tiers

DEVICES = {"cpu": ["portable", "tuned", "strict"], "gpu": ["gpu-portable", "gpu-tuned"]}


@contextlib.contextmanager
def on_device(name):
    """Make the named device the default context, with its tier of kernels."""
    with contextlib.ExitStack() as stack:
        tier = "tuned" if name.endswith("tuned") else "portable"
        stack.enter_context(mock.patch.object(tiers.settings, "kernels", tier))
        if name == "strict":
            stack.enter_context(strict_cards())
        yield stack.enter_context(mx.cpu() if name in ("portable", "tuned") else mx.gpu())


@contextlib.contextmanager
def strict_cards():
    """Put the strict test double in CuPy's place, with two cards."""
    pytest.importorskip("cupy", reason="the strict device copies the real CuPy's interface")
    from tests.support import strict_device

    with (
        mock.patch.object(backend, "load_cupy", strict_device.modules),
        mock.patch.object(backend, "count_cards", lambda: 2),
        mock.patch.dict(backend.CARDS, clear=True),
    ):
        yield
