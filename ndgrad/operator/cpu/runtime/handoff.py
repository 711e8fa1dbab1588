"""What threads need to pass work to each other in compiled code: atomics and calls by address."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import callconv, cgutils

from ndgrad.operator.cpu.vector.simd import IS_X86, primitive

_WORD = ir.IntType(64)
# entry(kernel, arguments, start, stop) gives the kernel's truth value, or its exception's address.
_ENTRY = ir.FunctionType(_WORD, [_WORD] * 4)

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


@primitive(lambda words, at: types.int64)
def read(builder: Any, words: Any, at: Any) -> Any:
    return builder.load_atomic(builder.gep(words, [at]), "seq_cst", 8)


def _atomic(operation: str) -> Any:
    @primitive(lambda words, at, value: types.int64)
    def change(builder: Any, words: Any, at: Any, value: Any) -> Any:
        return builder.atomic_rmw(operation, builder.gep(words, [at]), value, "seq_cst")

    return change


add, exchange = _atomic("add"), _atomic("xchg")  # each returns the old value


@primitive(lambda: types.none)
def relax(builder: Any) -> None:
    """Tell the processor that this loop only waits, so that it favours its sibling thread."""
    if IS_X86:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
        )


@primitive(lambda address, *words: types.int64)
def call(builder: Any, address: Any, *words: Any) -> Any:
    """Call a C function of some 64-bit words."""
    kind = ir.FunctionType(_WORD, [_WORD] * len(words))
    return builder.call(builder.inttoptr(address, kind.as_pointer()), words)


def signature_key(kinds: Iterable[Any]) -> int:
    """A number for some Numba types that is the same in every process."""
    digest = hashlib.blake2b(str(list(map(str, kinds))).encode(), digest_size=7)
    return int.from_bytes(digest.digest())


@intrinsic
def packed(typing: Any, arguments: Any) -> Any:
    """The key of a tuple's types, an entry for kernels that take them, and the tuple's address.

    The address holds until the calling function returns.
    """
    kinds = (types.int64, types.int64, *arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        key, slot = signature_key(arguments), cgutils.alloca_once_value(builder, values[0])
        entry = ir.Function(builder.module, _ENTRY, f"entry_{key:x}")
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        kernel, address, start, stop = entry.args
        given = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(address, slot.type)))
        kind = context.call_conv.get_function_type(types.int64, kinds)
        status, result = context.call_conv.call_function(
            inner,
            inner.inttoptr(kernel, kind.as_pointer()),
            types.int64,
            kinds,
            (start, stop, *given),
        )
        truth = inner.zext(cgutils.is_not_null(inner, result), _WORD)
        inner.ret(inner.select(status.is_error, inner.ptrtoint(status.excinfoptr, _WORD), truth))
        words = _WORD(key), builder.ptrtoint(entry, _WORD), builder.ptrtoint(slot, _WORD)
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.int64, 3)(arguments), generate


@intrinsic
def raise_again(typing: Any, address: Any) -> Any:
    """Raise the exception whose address an entry gave."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        details = builder.inttoptr(values[0], callconv.excinfo_ptr_t)
        status = SimpleNamespace(code=callconv.RETCODE_USEREXC, excinfoptr=details)
        context.call_conv.return_status_propagate(builder, status)

    return types.void(types.int64), generate
