"""Runs CUDA kernels on the host: `RawKernel` for the strict device. See `emulation.h`."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ndgrad.operator.cuda.launch import declarations
from tests.support.strict_device import DeviceArray, StrictDeviceError, host_values, note_work

HEADER = Path(__file__).with_suffix(".h")
CACHE = Path(__file__).parent / "__pycache__"
COMMAND = (
    *("g++", "-x", "c++", "-", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-Wl,-Bsymbolic"),
    "-fno-gnu-unique",  # or all libraries would share the first one's shared memory
    "-U_FORTIFY_SOURCE",  # which forbids a jump to another stack
    *("-fsanitize=kernel-address,alignment", "-fsanitize-undefined-trap-on-error"),
    *("--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0"),
    "--param=asan-globals=0",
)
C_TYPES = {
    "Half": "float16",
    "float": "float32",
    "double": "float64",
    "long long int": "int64",
    "int": "int32",
    "Partial": "int64",
}


@functools.cache
def _library(code, options):
    text = HEADER.read_text() + code + "".join(f"EXPORT({name})\n" for name in declarations(code))
    path = CACHE / f"{hashlib.sha256(repr((text, COMMAND, options)).encode()).hexdigest()}.so"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            built = Path(folder, "kernels.so")
            subprocess.run([*COMMAND, *options, "-o", built], input=text, text=True, check=True)
            os.replace(built, path)
    library = ctypes.PyDLL(str(path))  # keeps the GIL, as the fibers are not re-entrant
    library.launch.restype = ctypes.c_char_p
    return library


def _passed(argument, c_type, size):
    """A host array of the bytes that CuPy would pass, if they are what the kernel expects."""
    wanted = C_TYPES.get(c_type.removeprefix("const ").removesuffix("*"))
    if c_type.endswith("*"):
        if argument is None:
            return np.zeros(1, np.uintp)
        if isinstance(argument, DeviceArray) and c_type == "const Strided*":
            return np.array([argument.data.ptr], np.uintp)
        if isinstance(argument, DeviceArray) and argument.dtype == wanted:
            if not argument.flags.c_contiguous:
                raise StrictDeviceError("a kernel sees only an array's address, not its strides")
            return np.array([host_values(argument).ctypes.data], np.uintp)
    elif isinstance(argument, (np.generic, np.ndarray)):
        value = np.array(argument)
        if value.size == 1 and value.dtype == (wanted or f"V{size}"):
            return value
    raise StrictDeviceError(f"{argument!r} was passed for {c_type}")


class RawKernel:
    def __init__(self, code, name, options=()):
        self._name, self._library = name, _library(code, options)
        self._call = getattr(self._library, f"call_{name}")
        names, sizes = (ctypes.c_char_p * 64)(), (ctypes.c_long * 64)()
        count = getattr(self._library, f"describe_{name}")(names, sizes)
        types = [re.search(r"= (.*)\]", name.decode())[1] for name in names[:count]]
        self._parameters = list(zip(types, sizes[:count], strict=True))

    def __call__(self, grid, block, args):
        (columns, rows), (threads,) = grid, block
        if not (0 < columns < 2**31 and 0 < rows < 2**16 and threads in range(32, 513, 32)):
            raise StrictDeviceError(f"cannot launch {grid} blocks of {threads} threads")
        passed = [_passed(arg, *kind) for arg, kind in zip(args, self._parameters, strict=True)]
        arrays = [host_values(arg) for arg in args if isinstance(arg, DeviceArray)]
        bounds = [end for x in arrays for end in np.lib.array_utils.byte_bounds(x)]
        note_work(self._name, (x.dtype for x in arrays))
        values = _pointers([value.ctypes.data for value in passed])
        fault = self._library.launch(self._call, columns, rows, threads, values, _pointers(bounds))
        if fault:
            raise StrictDeviceError(fault.decode())


def _pointers(addresses):
    return (ctypes.c_void_p * (len(addresses) + 1))(*addresses)
