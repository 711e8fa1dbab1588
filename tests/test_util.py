"""`mx.util`: the switches to NumPy's conventions, and small helpers."""

import os

import pytest

import ndgrad as mx
from ndgrad import util


def switches():
    return util.is_np_shape(), util.is_np_array()


def test_scopes_and_decorators_restore_the_switches():
    with util.np_shape():
        assert switches() == (True, False)
        with util.np_array():
            assert switches() == (True, True)
    assert util.use_np(switches)() == (True, True)
    assert util.use_np_shape(switches)() == (True, False)
    with pytest.raises(ZeroDivisionError):
        util.use_np(lambda: 1 / 0)()
    assert switches() == (False, False)


def test_setting_the_switches():
    try:
        assert not util.set_np_shape(True)
        assert util.set_np_shape(False)
        util.set_np()
        assert switches() == (True, True)
    finally:
        util.reset_np()
    assert switches() == (False, False)


def test_environment_variables(monkeypatch):
    monkeypatch.setenv("NDGRAD_TRIAL", "old")
    util.setenv("NDGRAD_TRIAL", "new")
    assert util.getenv("NDGRAD_TRIAL") == os.environ["NDGRAD_TRIAL"] == "new"
    util.setenv("NDGRAD_TRIAL", None)
    assert util.getenv("NDGRAD_TRIAL") is None


def test_set_module():
    assert util.set_module("elsewhere")(lambda: None).__module__ == "elsewhere"
    assert util.set_module(None)(lambda: None).__module__ == __name__


def test_only_a_card_has_a_compute_capability():
    with pytest.raises(ValueError, match="not a GPU"):
        util.get_cuda_compute_capability(mx.cpu())
