"""Options and fixtures shared by the tests and the doctests."""

import pytest

import ndgrad as mx
from tests.support import guard_pages
from tests.support.devices import DEVICES, on_device

collect_ignore_glob = [
    "ndgrad/operator/cpu/*",
    "ndgrad/operator/cuda/*",
    "ndgrad/kvstore/mpi.py",
    "tests/*/programs/*",
    "tests/*/fixtures/*",
]


def pytest_addoption(parser):
    parser.addoption("--ctx", choices=list(DEVICES), default="cpu", help="where `device` tests run")
    parser.addoption(
        "--guard-pages",
        choices=guard_pages.SIDES,
        help="put this side of every array against an unreadable page, so that an overrun crashes",
    )


def pytest_configure(config):
    if side := config.getoption("guard_pages"):
        guard_pages.install(side)


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", DEVICES[metafunc.config.getoption("ctx")], indirect=True)


@pytest.fixture
def device(request):
    """Runs a test once on each device and kernel tier, with that device as the default context."""
    with on_device(request.param) as ctx:
        yield ctx


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    """A test that wants published files starts a server of its own."""
    monkeypatch.setenv("MXNET_GLUON_REPO", "file:///no-repository")


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace["mx"] = mx
