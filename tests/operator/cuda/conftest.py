import pytest

from tests.support.devices import on_device


@pytest.fixture
def card(request):
    """The CUDA kernels as the default context: emulated, or on a real card with `--ctx gpu`."""
    with on_device("gpu-tuned" if request.config.getoption("ctx") == "gpu" else "emulated") as ctx:
        yield ctx
