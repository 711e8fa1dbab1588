"""Compiling the `.cu` files with CuPy at first use, and launching their kernels."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from importlib import resources
from types import ModuleType
from typing import Any, cast

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, DType, Shape
from ndgrad.operator.kernels.totals import arithmetic_dtype

ELEMENTS = {FLOAT16: "Half", FLOAT32: "float", FLOAT64: "double"}
OPTIONS = ("--std=c++17",)
THREADS = 256  # in a block, unless a kernel needs more
MOST_THREADS = 512
FULL_CARD = 1 << 18  # threads that keep the largest cards busy
_FIXED_TYPES: dict[str, DType] = {"Index": INT64, "Partial": INT64, "int": np.dtype(np.int32)}


@functools.cache
def source(file: str) -> str:
    """A file's text with its headers pasted in, so that CuPy's cache sees a change in any."""
    text = (resources.files(__package__) / file).read_text("utf-8")
    return re.sub(r'#include "(.+)"', lambda include: source(include[1]), text)


def program(file: str, dtype: DType, **macros: object) -> str:
    """What is compiled: a file, after the definitions of its element type and of `macros`."""
    defined = {"ELEMENT": ELEMENTS[dtype], **macros}
    return "".join(f"#define {name} {value}\n" for name, value in defined.items()) + source(file)


def declarations(code: str) -> dict[str, list[str]]:
    """The parameters of each kernel in `code`."""
    found = re.findall(r"^\w*KERNEL (\w+)\((.*?)\)", code, re.MULTILINE | re.DOTALL)
    return {name: parameters.split(",") for name, parameters in found}


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def bits_for(count: int) -> int:
    """The exponent of the least power of two that reaches `count`."""
    return max(count - 1, 0).bit_length()


def destination(xp: Xp, out: Buffer | None, like: Buffer) -> Buffer:
    """`out`, or a new buffer like `like`."""
    return xp.empty(like.shape, like.dtype) if out is None else out


def floor_of(root: float, dtype: DType) -> float:
    """The root of an eps within the range of `Real`, so that a positive one stays positive."""
    limits = np.finfo(arithmetic_dtype(dtype))
    return root and min(max(root, float(limits.tiny)), float(limits.max))


@functools.lru_cache(4096)
def _indices(fields: Shape) -> Buffer:
    return _struct(np.array(fields, np.int64))


def _struct(fields: Buffer | Shape) -> Buffer:
    """A struct of a host array's entries, or of `Index` fields. CuPy passes it by value."""
    return _indices(fields) if isinstance(fields, tuple) else fields.view(_bytes(fields.nbytes))


@functools.cache
def _bytes(count: int) -> DType:
    return np.dtype((np.void, count))


def _array(dtype: DType, is_read_only: bool, array: Buffer | None) -> Buffer | None:
    if array is None or (array.dtype == dtype and array.flags.c_contiguous):
        return array
    if not is_read_only:
        raise TypeError(f"a CUDA kernel writes contiguous {dtype}, not this {array.dtype} array")
    return array.astype(dtype, order="C")


def _converter(parameter: str, element: DType, sums: DType) -> Callable[[Any], Any]:
    """CuPy passes bytes and addresses unchecked, so each argument is given its declared type."""
    name = parameter.replace("const ", "").split()[0]
    known = {"T": element, "Real": arithmetic_dtype(element), "Sum": sums, **_FIXED_TYPES}
    dtype = known.get(name.rstrip("*"), FLOAT64)
    if name == "Strided*":
        return lambda view: view
    if name.endswith("*"):
        return functools.partial(_array, dtype, "const " in parameter)
    return dtype.type if name in ("Index", "Real", "double") else _struct


class Kernel:
    """A kernel, compiled for one element type. It runs on the current card."""

    def __init__(self, xp: Xp, file: str, name: str, dtype: DType, **macros: object) -> None:
        cupy = cast(ModuleType, xp)
        code = program(file, dtype, **macros)
        self._function = cupy.RawKernel(code, name, OPTIONS)
        sums = FLOAT64 if macros.get("WIDE_SUMS") else arithmetic_dtype(dtype)
        self._converters = [_converter(each, dtype, sums) for each in declarations(code)[name]]

    def __call__(self, threads: int, *args: Any, block: int = THREADS, parts: int = 1) -> None:
        """Queue at least `threads` threads, `parts` times over. None is a null pointer."""
        self._function((ceil_div(threads, block), parts), (block,), self._converted(args))

    def for_each(self, threads: int, *args: Any) -> Callable[[int], None]:
        """A launch that is made many times, with only its first argument, an `Index`, changing."""
        grid, others = (ceil_div(threads, THREADS), 1), self._converted((0, *args))[1:]
        return lambda first: self._function(grid, (THREADS,), (np.int64(first), *others))

    def _converted(self, args: tuple[object, ...]) -> tuple[object, ...]:
        return tuple([convert(arg) for convert, arg in zip(self._converters, args, strict=True)])


kernel = functools.cache(Kernel)
