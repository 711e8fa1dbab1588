"""How CPU kernels are compiled, and what they share.

Numba would optimise each function, make machine code of it, and do both again inside every caller.
Here a function that kernels call is only simplified. Just the outermost one, its *entry*, is
optimised, given a wrapper for Python, and kept on disk.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import types, version_info
from numba.core import codegen, compiler, registry

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer
from ndgrad.core.critical import critical_section
from ndgrad.core.dtypes import FLOAT32, FLOAT64
from ndgrad.operator.cpu.runtime.caching import KernelCache

if version_info.short < (0, 62):  # which has other pass managers
    raise ImportError("it must be version 0.62 or later")

F = TypeVar("F", bound=Callable[..., Any])

COMPILED_DTYPES = (FLOAT32, FLOAT64)  # Numba has no float16
_PATIENCE = 4  # seconds of compiling after which a log, too, gets the notice


class _Simplified(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        # Numba's loops need this first round, or the next would not find a `memset` in one.
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Optimised(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython") and function.blocks:  # it only unboxes
                function.attributes.update(("noinline", "optnone"))
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


def _pipeline(library: type) -> type:
    class Pipeline(compiler.Compiler):
        def compile_extra(self, function: Callable[..., object]) -> object:
            self.state.flags.no_compile = library is _Simplified
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return Pipeline


class _Notice:
    """Says once that kernels are compiling: at once on a terminal, and elsewhere if it drags on."""

    def __init__(self) -> None:
        self.seconds, self.given = 0.0, False

    def consider(self) -> None:
        if not self.given and sys.stderr and (sys.stderr.isatty() or self.seconds > _PATIENCE):
            self.given = True
            print(
                "ndgrad: compiling CPU kernels for first use; they are kept on disk",
                file=sys.stderr,
            )


_notice = _Notice()


def compile_anew(compile_form: Callable[..., object], *signature: object) -> object:
    """Make a compile that no cache could spare, and tell the user if such take long."""
    _notice.consider()
    start, collecting = time.process_time(), gc.isenabled()
    gc.disable()  # Numba makes many objects, and looking them over costs a fifth of its time
    try:
        return compile_form(*signature)
    finally:
        if collecting:
            gc.enable()
        _notice.seconds += time.process_time() - start
        _notice.consider()


class Entry(registry.CPUDispatcher):
    """A kernel that Python calls. Its cache goes by the source of `module` and its imports."""

    def __init__(
        self, function: Callable[..., object], options: dict[str, object], module: str
    ) -> None:
        options = {"no_cfunc_wrapper": True} | options
        super().__init__(function, targetoptions=options, pipeline_class=_pipeline(_Optimised))
        self._compiler.compile = functools.partial(compile_anew, self._compiler.compile)
        with contextlib.suppress(RuntimeError):  # no folder for the cache is writable
            self._cache = KernelCache(function, module)

    def compile(self, signature: object) -> object:
        with critical_section():
            return super().compile(signature)


class Fragment(registry.CPUDispatcher):
    """A function that is compiled into the kernels that call it. Python calls its `entry`."""

    def __init__(self, function: Callable[..., object], options: dict[str, object]) -> None:
        self.options = options
        inner = options | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=inner, pipeline_class=_pipeline(_Simplified))

    def get_call_template(self, kinds: Any, keywords: Any) -> object:
        # Or each literal argument would have a form of its own.
        return super().get_call_template(tuple(map(types.unliteral, kinds)), keywords)

    def add_overload(self, compiled: Any) -> None:
        self.overloads[tuple(compiled.signature.args)] = compiled
        self.targetctx.insert_user_function(compiled.fndesc, compiled.fndesc, [compiled.library])

    def get_overload(self, kinds: Any) -> object:
        return self.overloads[tuple(kinds)].fndesc

    def _make_finalizer(self) -> Callable[[], None]:
        return lambda: None

    @functools.cached_property
    def entry(self) -> Entry:
        return Entry(self.py_func, self.options, self.py_func.__module__)

    def __call__(self, *args: object) -> object:
        return self.entry(*args)


def _compiler(*flags: str, **more: object) -> Callable[[F], F]:
    # `fastmath=True` would assume that there is no NaN or infinity, so the flags are named.
    options = {"nopython": True, "nogil": True, "error_model": "numpy", "fastmath": set(flags)}

    def decorate(function: F) -> F:
        return cast(F, Fragment(function, options | more))

    return decorate


# Sums may be reordered, which lets them vectorise.
kernel = _compiler("reassoc", "contract", _nrt=True)
# Arithmetic runs in the order written.
ordered_kernel = _compiler("contract", _nrt=True)
# An `ordered_kernel` that allocates nothing, and so need not count references to arrays. Counting
# them is an atomic operation each time that one is sliced or passed to a helper.
row_kernel = _compiler("contract", _nrt=False)
# A scalar or row helper for kernels. It is compiled into its callers, in the order written.
helper = _compiler("contract", forceinline=True)


def named_after(contents: object) -> Callable[[F], F]:
    """Name a kernel that a factory makes after what it is made from. The name keys the cache."""

    def rename(function: F) -> F:
        digest = hashlib.blake2b(repr(contents).encode(), digest_size=8).hexdigest()
        function.__qualname__ = f"{function.__name__}_{digest}"
        return function

    return rename


def destination(out: Buffer | None, like: Buffer) -> Buffer:
    """`out`, or a new buffer like `like`."""
    return allocator.empty(like.shape, like.dtype) if out is None else out
