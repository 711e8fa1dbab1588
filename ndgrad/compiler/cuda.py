"""A card as a `Target`: each fused loop is printed as CUDA, and is one launch.

Products and reductions keep their own kernels. CuPy's pool gives and takes back the memory.
"""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, cast

import numpy as np

from ndgrad.compiler import primitives as ops
from ndgrad.compiler.observing import is_observed, observed
from ndgrad.compiler.primitives import NotLowered, Primitive
from ndgrad.compiler.schedule import Instruction, Launch, Schedule, lifetimes, tables
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import Context
from ndgrad.core.dtypes import FLOAT32, DType, Shape, as_dtype
from ndgrad.operator.cuda import launch as cuda
from ndgrad.operator.cuda.formula import printed
from ndgrad.operator.kernels.expression import Program, Step, trace
from ndgrad.operator.kernels.totals import dense_totals

_STORED = {
    "float16": "Half", "float32": "float", "float64": "double", "bool": "bool",
    "int8": "signed char", "uint8": "unsigned char", "int32": "int", "int64": "Index",
}  # fmt: skip
_COMPUTED = _STORED | {"float16": "float"}
_EXACT = {
    "add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "negative": "0 - {}",
    "less": "{} < {}", "less_equal": "{} <= {}", "equal": "{} == {}", "not_equal": "{} != {}",
    "and": "{} & {}", "or": "{} | {}", "xor": "{} ^ {}",
    "maximum": "greater({}, {})", "minimum": "lesser({}, {})",
}  # fmt: skip
_ENTRIES_PER_THREAD = 4
_ROUNDED = "DEVICE float rounded(double x) { Half h; put(h, x); return widen(h); }\n"

dtypes = frozenset(map(as_dtype, _STORED))
reduces = False


def tile(rows: int, columns: int, dtype: DType) -> tuple[int, int]:
    raise NotLowered("the device has its own kernel for it")


def stays_cached(entries: int) -> bool:
    return False


def check_map(function: str, operand: DType, result: DType, size: int) -> None:
    count = getattr(getattr(np, function, None), "nin", 1 + (function in _EXACT))
    if function not in ("cast", "where") and not _mapped(function, ["x"] * count, operand.name):
        raise NotLowered(f"CUDA has no `{function}` for {operand}")


def _mapped(function: str, values: Sequence[str], dtype: str) -> str | None:
    """A C expression. `dtype` is that of the last value."""
    if function in ("cast", "where"):
        return ("{}" if function == "cast" else "{} ? {} : {}").format(*values)
    if not dtype.startswith("float"):
        template = "!{}" if (function, dtype) == ("not", "bool") else _EXACT.get(function)
        return template and template.format(*values)
    program = trace(lambda xp, *x: getattr(xp, function)(*x), len(values))
    code = printed(program, values)
    return code and f"[&] {{ using Real = {_COMPUTED[dtype]}; Real v[1]; {code} return v[0]; }}()"


def _constant(text: str, dtype: str) -> str:
    if not dtype.startswith("float"):
        return f"(Index){int(ast.literal_eval(text)) % 2**64}ULL"
    code = printed(Program((Step("constant", (float(text).hex(),)),), (0,)), ())
    return f"[] {{ using Real = double; Real v[1]; {code} return v[0]; }}()"


def source(shape: Shape, body: Sequence[Instruction], numbers: frozenset[int]) -> str:
    """The kernel of a loop. What it reads of the operands in `numbers` is passed by value."""
    pointers, by_value, lines = {}, [], []
    for k, (action, dtype, arguments, detail, access) in enumerate(body):
        values = [f"x{i}" for i in arguments]
        if access and access.operand not in numbers:
            pointers[access.operand] = f"const Strided* p{access.operand}"
            steps = [
                f" + i{axis} * {stride}" for axis, stride in enumerate(access.strides) if stride
            ]
            at = f"{access.offset}{''.join(steps)}"
            if action == "gather":
                at += f" + lesser(greater({values[0]}, (Index)0), (Index){detail - 1})"
            place = f"(({_STORED[dtype]}*)p{access.operand})[{at}]"
        if action == "store":
            is_half = dtype == "float16"
            lines.append(("put({}, {});" if is_half else "{} = {};").format(place, *values))
            continue
        value: str | None
        if action == "constant":
            value = _constant(detail, dtype)
        elif action == "map":
            value = _mapped(detail, values, body[arguments[-1]].dtype)
            value = f"rounded({value})" if dtype == "float16" else value
        elif access.operand in numbers:
            by_value.append(f"double n{k}")
            value = f"n{k}"
        else:
            value = f"widen({place})" if dtype == "float16" else place
        lines.append(f"const auto x{k} = ({_COMPUTED[dtype]})({value});")
    periods = ops.Layout.dense(shape).strides
    ends = ["", *(f" % {size}" for size in shape[1:])]
    axes = [
        f"[[maybe_unused]] const Index i{axis} = at / {period}{ends[axis]};"
        for axis, period in enumerate(periods)
    ]
    parameters = ", ".join(["Index size", *(pointers[i] for i in sorted(pointers)), *by_value])
    each = "for (Index at = thread_number(); at < size; at += (Index)gridDim.x * blockDim.x) {"
    statements = "\n".join([f"KERNEL fused({parameters}) {{", each, *axes, *lines, "}}\n"])
    return cuda.program("common.cuh", FLOAT32) + _ROUNDED + statements


@functools.lru_cache(1 << 12)
def _compiled(xp: Xp, code: str) -> Any:
    return cast(ModuleType, xp).RawKernel(code, "fused", cuda.OPTIONS)


class _Loop:
    """The launch of one fused loop. The operands' offsets are printed into it."""

    def __init__(self, xp: Xp, launch: Launch) -> None:
        nodes, offsets = zip(*launch.operands, strict=True)
        numbers = frozenset(i for i, node in enumerate(nodes) if node.op is ops.NUMBERS)
        self.arrays = [node for node in nodes if node.op is not ops.NUMBERS]
        self.numbers, body = [], []
        for step in launch.body:
            if at := step.access:
                at = at._replace(offset=at.offset + offsets[at.operand])
                self.numbers += [(nodes[at.operand], at.offset)] * (at.operand in numbers)
                step = step._replace(access=at._replace(offset=0) if at.operand in numbers else at)
            body.append(step)
        shape, size = launch.shape, math.prod(launch.shape)
        if len(shape) == 2 and shape[0] == 1:  # so that one kernel serves every size
            shape, body = shape[1:], [_on_one_axis(step) for step in body]
        self.kernel, self.size = _compiled(xp, source(shape, body, numbers)), np.int64(size)
        self.grid = cuda.ceil_div(size, _ENTRIES_PER_THREAD * cuda.THREADS), 1

    def __call__(self, buffers: dict[Primitive, Buffer]) -> None:
        numbers = [np.float64(buffers[node][at]) for node, at in self.numbers]
        arguments = self.size, *[buffers[node] for node in self.arrays], *numbers
        self.kernel(self.grid, (cuda.THREADS,), arguments)


def _on_one_axis(step: Instruction) -> Instruction:
    at = step.access
    return step._replace(access=at._replace(strides=at.strides[1:])) if at else step


def _total(xp: Xp, node: Primitive, buffers: dict[Primitive, Buffer]) -> None:
    (shape, axes), source = node.detail, buffers[node.views[0].node]
    buffers[node].reshape(-1)[...] = dense_totals(xp, source.reshape(shape), axes).reshape(-1)


class Queued:
    """A schedule that is ready to be queued on a card."""

    def __init__(self, plan: Schedule, ctx: Context) -> None:
        self.plan, self.ctx, backend = plan, ctx, ctx._backend
        self.steps: list[tuple[Launch, Any, list[Primitive], list[Primitive]]] = []
        self.fills: dict[Primitive, float] = {}
        born: list[list[Primitive]] = [[] for _ in plan.launches]
        spent: list[list[Primitive]] = [[] for _ in plan.launches]
        for node, (first, last) in lifetimes(plan).items():
            born[first].append(node)
            spent[last].append(node)
        self.tables = {node: backend.upload(values) for node, values in tables(plan).items()}
        for launch, new, old in zip(plan.launches, born, spent, strict=True):
            node, step = launch.group.members[0], cast(Any, None)
            if node.op is ops.CLEAR:  # the whole is filled as it is allocated
                self.fills[launch.operands[1][0]] = node.detail
            else:
                is_total = node.op is ops.TOTAL
                step = functools.partial(_total, backend.xp, node) if is_total else None
                step = step or backend.run(_Loop, launch)
            self.steps.append((launch, step, new, old))

    def __call__(
        self, inputs: Sequence[Buffer], out: Sequence[Buffer | None] | None = None
    ) -> list[Buffer]:
        return self.ctx._backend.run(self._queue, inputs, out or [None] * len(self.plan.outputs))

    def _queue(
        self, xp: Xp, inputs: Sequence[Buffer], out: Sequence[Buffer | None]
    ) -> list[Buffer]:
        def room(node: Primitive, shape: Shape, given: Buffer | None = None) -> Buffer:
            buffer = xp.empty(shape, node.dtype) if given is None else given
            if node in self.fills:
                buffer.fill(self.fills[node])
            return buffer

        buffers = dict(zip(self.plan.inputs, inputs, strict=True)) | self.tables
        for view, given in zip(self.plan.outputs, out, strict=True):
            buffers[view.node] = room(view.node, view.shape, given)
        for launch, step, new, old in self.steps:
            buffers.update((node, room(node, (node.size,))) for node in new)
            if step and is_observed():
                observed(launch, self.ctx, step, buffers)
            elif step:
                step(buffers)
            for node in old:
                del buffers[node]
        return [buffers[view.node] for view in self.plan.outputs]


load = Queued
