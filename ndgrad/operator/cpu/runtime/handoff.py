"""What threads need to pass work to each other in compiled code: atomics and calls by address."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import callconv, cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from ndgrad.operator.cpu.vector.simd import IS_X86, primitive

_WORD = ir.IntType(64)
# entry(arguments, start, stop) gives the kernel's truth value, or its exception's address.
_ENTRY = ir.FunctionType(_WORD, [_WORD] * 3)

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


@primitive(lambda words, at: types.int64)
def read(builder: ir.IRBuilder, words: ir.Value, at: ir.Value) -> Any:
    return builder.load_atomic(builder.gep(words, [at]), "seq_cst", 8)


def _atomic(operation: str) -> Any:
    @primitive(lambda words, at, value: types.int64)
    def change(builder: ir.IRBuilder, words: ir.Value, at: ir.Value, value: ir.Value) -> ir.Value:
        return builder.atomic_rmw(operation, builder.gep(words, [at]), value, "seq_cst")

    return change


add, exchange = _atomic("add"), _atomic("xchg")  # each returns the old value


@primitive(lambda: types.none)
def relax(builder: ir.IRBuilder) -> None:
    """Tell the processor that this loop only waits, so that it favours its sibling thread."""
    if IS_X86:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
        )


@primitive(lambda address, *words: types.int64)
def call(builder: ir.IRBuilder, address: ir.Value, *words: ir.Value) -> Any:
    """Call a C function of some 64-bit words."""
    kind = ir.FunctionType(_WORD, [_WORD] * len(words))
    return builder.call(builder.inttoptr(address, kind.as_pointer()), words)


@primitive(lambda address: types.CPointer(types.int64))
def words_at(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, _WORD.as_pointer())


@intrinsic
def packed(typing: object, kernel: Any, arguments: Any) -> Any:
    """The addresses of an entry for a kernel, and of the tuple of its last arguments.

    They hold until the calling function returns.
    """
    called = kernel.get_call_type(typing, (types.int64, types.int64, *arguments), {})

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        slot = cgutils.alloca_once_value(builder, values[1])
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        address, start, stop = entry.args
        given = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(address, slot.type)))
        compiled = kernel.dispatcher.overloads[called.args]
        context.add_linking_libs([compiled.library])
        callee = context.declare_function(builder.module, compiled.fndesc)
        status, result = context.call_conv.call_function(
            inner, callee, called.return_type, called.args, (start, stop, *given)
        )
        truth = inner.zext(result, _WORD) if called.return_type == types.boolean else _WORD(1)
        inner.ret(inner.select(status.is_error, inner.ptrtoint(status.excinfoptr, _WORD), truth))
        words = builder.ptrtoint(entry, _WORD), builder.ptrtoint(slot, _WORD)
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.int64, 2)(kernel, arguments), generate


@intrinsic
def raise_again(typing: object, address: Any) -> Any:
    """Raise the exception whose address an entry gave."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        details = builder.inttoptr(values[0], callconv.excinfo_ptr_t)
        status = SimpleNamespace(code=callconv.RETCODE_USEREXC, excinfoptr=details)
        context.call_conv.return_status_propagate(builder, status)

    return types.void(types.int64), generate
