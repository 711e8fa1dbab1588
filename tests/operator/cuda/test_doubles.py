"""The strict device and the emulation catch the faults that they exist to catch."""

import numpy as np
import pytest

from ndgrad.operator.cuda import launch
from tests.support.devices import on_device

FAULTY = """
KERNEL overrun(float* x) { x[threadIdx.x] = 0; }
KERNEL lonely_shuffle(float* x) { if (threadIdx.x) __shfl_xor_sync(0xffffffff, 0, 1); }
KERNEL lonely_barrier(float* x) { if (threadIdx.x < 32) __syncthreads(); }
KERNEL fill(float* x, double value) { if (threadIdx.x < 4) x[threadIdx.x] = value; }
"""


@pytest.fixture
def xp():
    with on_device("emulated") as ctx:
        yield ctx._backend.xp


def run(xp, name, *args):
    xp.RawKernel(launch.source("common.cuh") + FAULTY, name, launch.OPTIONS)((1, 1), (64,), args)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("overrun", "out of bounds"), ("lonely_shuffle", "warp"), ("lonely_barrier", "barrier")],
)
def test_a_faulty_kernel_is_caught(name, complaint, xp):
    x = xp.zeros(4, "float32")
    with pytest.raises(AssertionError, match=complaint):
        run(xp, name, x)
    run(xp, "fill", x, np.float64(2))
    assert x.get().tolist() == [2] * 4


def test_arguments_must_have_their_declared_types(xp):
    x, two = xp.zeros(8, "float32"), np.float64(2)
    for args in ((x, np.int64(2)), (x.astype("float64"), two), (x[::2], two), (x.get(), two)):
        with pytest.raises(AssertionError, match=r"was passed for|strides"):
            run(xp, "fill", *args)


@pytest.mark.parametrize(
    "code",
    [
        "x + np.ones(4)",
        "x + [1, 2, 3, 4]",
        "xp.sum([1, 2])",
        "xp.where(True, x, x)",
        "x.sum(initial=0)",
        "x.take(xp.arange(2), mode='clip')",
        "x.argsort(kind='quicksort')",
        "x[xp.arange(5)]",
        "x[1:] = x[:-1]",
        "x[:] = x[None]",
        "xp.maximum.accumulate(x)",
        "xp.linalg.cholesky(-xp.eye(2))",
        "float(x[0])",
    ],
)
def test_what_cupy_does_otherwise_is_refused(code, xp):
    from tests.support.cupy_rules import StrictDeviceError

    with pytest.raises(StrictDeviceError):
        exec(code, {"np": np, "xp": xp, "x": xp.ones(4)})
