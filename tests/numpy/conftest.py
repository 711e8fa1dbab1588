import pytest

from ndgrad import npx


@pytest.fixture
def numpy_mode():
    npx.set_np()
    yield
    npx.reset_np()
