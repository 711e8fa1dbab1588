"""Compiling kernels with LLVM alone, which takes a small part of Numba's time, and keeping them."""

from __future__ import annotations

import contextlib
import functools
import hashlib

from llvmlite import binding, ir
from numba.core.registry import cpu_target

from ndgrad.compiler.cpu.kernels import Code
from ndgrad.compiler.cpu.loops import WORD, Frame
from ndgrad.core.critical import critical_section
from ndgrad.operator.cpu.runtime.caching import files_of
from ndgrad.operator.cpu.runtime.compiling import compile_anew

_KERNEL = ir.FunctionType(WORD, [WORD.as_pointer(), WORD, WORD])
_PROCESSOR = cpu_target.target_context.codegen().magic_tuple()
_MOST_LOADED = 1 << 10  # kernels in a linker, which take about 25 kB each


class Linker:
    """Holds the code of some kernels, which LLVM can only unload all together."""

    def __init__(self) -> None:
        self.engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        self.machine, self.files = _machine(), files_of(_compile)
        self.addresses: dict[str, int] = {}

    def address(self, code: Code) -> int:
        description = repr((code, _PROCESSOR))
        if description not in self.addresses:
            name = f"kernel_{hashlib.blake2b(description.encode(), digest_size=16).hexdigest()}"
            compiled = self.files and self.files.load(name)
            if not compiled:
                compiled = compile_anew(_compile, code, name, self.machine)
                if self.files:
                    with contextlib.suppress(OSError):
                        self.files.save(name, compiled)
            self.engine.add_object_file(binding.ObjectFileRef.from_data(compiled))
            self.engine.finalize_object()
            self.addresses[description] = self.engine.get_function_address(name)
        return self.addresses[description]


def _machine() -> binding.TargetMachine:
    triple, name, features = _PROCESSOR
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(name, features, 2, codemodel="jitdefault", jit=True)


def _compile(code: Code, name: str, machine: binding.TargetMachine) -> bytes:
    module = ir.Module()
    module.triple, module.data_layout = _PROCESSOR[0], str(machine.target_data)
    function = ir.Function(module, _KERNEL, name)
    function.attributes.add("nounwind")
    frame = Frame(function)
    code.emit(frame)
    frame.builder.ret(WORD(1))
    parsed = binding.parse_assembly(str(module))
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(
        parsed, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
    )
    return machine.emit_object(parsed)  # type: ignore[no-any-return]


_linker = functools.cache(Linker)


def link(codes: list[Code]) -> tuple[Linker, list[int]]:
    """The kernels' addresses, which are valid while their linker is held.

    A kernel is compiled if it is neither loaded nor on disk.
    """
    with critical_section():
        if len(_linker().addresses) > _MOST_LOADED:
            _linker.cache_clear()
        linker = _linker()
        return linker, list(map(linker.address, codes))
