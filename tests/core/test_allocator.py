import numpy as np
import pytest

from ndgrad import nd
from ndgrad.core import allocator


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64"])
def test_large_buffers_start_on_a_cache_line(dtype):
    for rows in range(1000, 1010):
        empty, zeros = allocator.empty((rows, 33), dtype), allocator.zeros((rows, 33), dtype)
        for buffer in empty, zeros:
            assert buffer.ctypes.data % 64 == 0
            assert (buffer.shape, buffer.dtype) == ((rows, 33), dtype)
            assert buffer.flags.c_contiguous
        assert not zeros.any()


def test_a_misaligned_source_is_copied_onto_a_line():
    source = np.arange(100_001, dtype="float32")[1:]
    held = np.from_dlpack(nd.array(source))
    assert held.ctypes.data % 64 == 0
    np.testing.assert_array_equal(held, source)
