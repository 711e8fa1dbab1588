"""`pytest --guard-pages=end` (or `start`): a kernel that steps outside an array crashes.

Every array that NumPy allocates then has that side against an unreadable page, and so has each
intermediate result of a compiled schedule. What a Numba kernel allocates for itself has not. It
needs Linux and a C compiler.
"""

import ctypes
import math
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from ndgrad.core import allocator, backend

SIDES = "start", "end"
_SET_HANDLER = 304  # the place of PyDataMem_SetHandler in NumPy's C interface
_CAPSULE_NAME = b"mem_handler"  # a capsule does not copy its name


def install(side):
    """Guard all arrays from now on, for the rest of this process."""
    _replace_numpys_allocator(side)
    _stop_padding()
    _take_the_arena_apart()


def _replace_numpys_allocator(side):
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), f"{folder}/guard_pages.so"
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", "-o", built, source], check=True)
        start = ctypes.CDLL(built).start_guarding
    start.restype = address = ctypes.c_void_p
    if not (handler := start(side == "end")):
        raise MemoryError("guard pages need a terabyte of address space")
    text, value, python = ctypes.c_char_p, ctypes.py_object, ctypes.pythonapi
    wrap = ctypes.PYFUNCTYPE(value, address, text, address)(("PyCapsule_New", python))
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(address), value, text)
    interface = unwrap(("PyCapsule_GetPointer", python))(np._core.multiarray._ARRAY_API, None)
    set_handler = ctypes.PYFUNCTYPE(value, value)(interface[_SET_HANDLER])
    capsule = wrap(handler, _CAPSULE_NAME, None)
    set_handler(capsule)
    backend._QUIET.run(set_handler, capsule)  # it is a context variable, and kernels have their own


def _stop_padding():
    """Only what may be written around the cache keeps its start on a cache line."""
    from ndgrad.compiler.cpu.kernels import UNCACHED

    def exactly(allocate, shape, dtype, least):
        count, size = math.prod(shape), np.dtype(dtype).itemsize
        if count * size < UNCACHED:
            return allocate(shape, dtype)
        return allocate(count + -count % (allocator.LINE_BYTES // size), dtype)[:count].reshape(
            shape
        )

    allocator._aligned = exactly


def _take_the_arena_apart():
    """Each intermediate result gets an array, which is found by its distance from the arena."""
    from ndgrad.compiler.cpu import running

    arrange, create, run = running.arrange, running.Native.__init__, running.Native.__call__
    lock, made = threading.RLock(), []  # threads now share those arrays

    def apart(plan):
        arrays = {node: allocator.empty((node.size,), node.dtype) for node in arrange(plan)[0]}
        made.append(arrays)
        origin = running._Arena.memory.ctypes.data
        return {node: x.ctypes.data - origin for node, x in arrays.items()}, 0

    def create_apart(self, *args):
        with lock:
            create(self, *args)
            self.intermediates = made.pop()

    def run_alone(self, *args, **options):
        with lock:
            return run(self, *args, **options)

    running.arrange = apart
    running.Native.__init__, running.Native.__call__ = create_apart, run_alone
