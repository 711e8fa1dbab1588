"""One call as primitives, forward and backward; and whether that is possible and pays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ndgrad.autograd.sweep import _unbroadcast
from ndgrad.compiler import primitives as ops
from ndgrad.compiler import windows
from ndgrad.compiler.building import Builder
from ndgrad.compiler.primitives import NotLowered
from ndgrad.compiler.symbolic import Namespace, Tensor
from ndgrad.compiler.targets import Target
from ndgrad.core.allocator import LARGE
from ndgrad.core.dtypes import FLOAT64
from ndgrad.core.spec import Spec
from ndgrad.core.tape import Source
from ndgrad.operator.backward import FLAT, INPUTS, OUTPUT, Kept, Patch
from ndgrad.operator.conversion import detach
from ndgrad.operator.dispatch import Operator, Params
from ndgrad.operator.plan import Fusion
from ndgrad.operator.routes import Kernel

# Those that are lowered only if no gradient is wanted, and then not by their own kernels.
_FOR_PREDICTION: dict[str, Kernel] = {
    "Convolution": windows.convolution,
    "Pooling": windows.pooling,
    "BatchNorm": windows.batch_norm,
}
_WITH_WEIGHTS = ("FullyConnected", "Convolution", "BatchNorm")  # after their first input
_CLIPS_INDICES = ("pick", "picked_log_softmax")
_FUSES_BY_ROWS = ("L2Normalization", "l2_normalize")
_SMALL = 1 << 13  # entries; for more, an operator that reduces has a faster kernel of its own
_MOST_PRIMITIVES = 200  # of one call
_LONGEST_PRODUCT = 1 << 10  # side, if it must be read across its rows; `matmul.py` packs such


class Lowered(NamedTuple):
    """A call's tensors. `is_list` is whether its results are given as a list."""

    inputs: Sequence[Tensor | None]
    params: Params
    results: list[Tensor]
    extra: object
    is_list: bool


def forward(
    xp: Namespace,
    operator: Operator,
    inputs: Sequence[Tensor | None],
    params: Params,
    specs: Sequence[Spec],
    recorded: bool,
) -> Lowered:
    name, given = operator.name, [x for x in inputs if x is not None]
    kernel: Kernel = (lambda xp, x: x) if operator is detach else operator.kernel
    if name in _FOR_PREDICTION:
        if recorded:
            raise NotLowered("it is fused only for prediction")
        kernel = _FOR_PREDICTION[name]
    if name in _WITH_WEIGHTS and not recorded:
        xp.builder.weights.update(x.view.node for x in given[1:] if x.view.node.op is ops.INPUT)
    _enter(xp, name, given)
    inputs = [None if x is None else Tensor(xp, x.view, is_shared=True) for x in inputs]
    returned = kernel(xp, *([inputs] if operator.variadic else inputs), *params)
    found, extra = returned if type(returned) is Kept else (returned, None)
    is_list = isinstance(found, (list, tuple))
    results = []
    for x, spec in zip(found if is_list else [found], specs, strict=True):
        if x.dtype != spec.dtype or x.size != math.prod(spec.shape):
            raise NotLowered("its result is not as declared")
        results.append(x.reshape(spec.shape))
    return Lowered(inputs, params, results, extra, is_list)


def _enter(xp: Namespace, name: str, tensors: Sequence[Tensor]) -> None:
    xp.builder.name, xp.indices_are_valid = name, name in _CLIPS_INDICES
    xp.is_narrow = all(x.dtype != FLOAT64 for x in tensors)


def saved_slots(operator: Operator, inputs: int) -> tuple[list[int], bool, bool]:
    """Which inputs its backward operator needs; whether it needs the results; and an extra."""
    saves = operator.gradient.saves
    positions = [*range(inputs)] if INPUTS in saves else [slot for slot in saves if slot >= 0]
    return positions, OUTPUT in saves, any(slot < INPUTS for slot in saves)


def backward(
    xp: Namespace,
    operator: Operator,
    call: Lowered,
    dys: list[Tensor],
    wanted: Sequence[Spec | None],
) -> list[Tensor | Patch | None]:
    """The gradient of each input that has a spec in `wanted`. `call` needs only what is saved."""
    results: Any = call.results if call.is_list else call.results[0]
    special = {OUTPUT: results, INPUTS: list(call.inputs)}
    saved = [
        call.inputs[slot] if slot >= 0 else special.get(slot, call.extra)
        for slot in operator.gradient.saves
    ]
    wrt = [spec and _source(spec) for spec in wanted]
    _enter(xp, operator.gradient.name, [*dys, *(x for x in call.inputs if x is not None)])
    dys = [Tensor(xp, dy.view, is_shared=True) for dy in dys]
    found = operator.gradient.kernel(xp, wrt, dys if call.is_list else dys[0], *saved, *call.params)
    terms: list[Any] = list(found) if type(found) in (list, tuple) else [found]
    for position, (term, spec) in enumerate(zip(terms, wanted, strict=True)):
        if spec is None or term is None:
            terms[position] = None
        elif type(term) is not Patch:
            term = term if term.shape == spec.shape else _unbroadcast(xp, term, spec.shape)  # type: ignore[arg-type]
            terms[position] = term.astype(spec.dtype)
    return terms


def _source(spec: Spec) -> Source:
    source = Source()
    source.spec = spec
    return source


class Verdict(NamedTuple):
    apart: str  # why the call is not fused, or nothing
    is_list: bool = False
    patches: bool = False  # whether its gradient is zero outside a region


def probe(
    target: Target,
    operator: Operator,
    inputs: Sequence[Spec | None],
    params: Params,
    has_numbers: bool,
    results: Sequence[Spec],
    wanted: Sequence[bool],
) -> Verdict:
    """Lower a call alone, to see whether it can be fused."""
    xp, specs = Namespace(Builder(target)), [*filter(None, inputs), *results]

    def tensor(spec: Spec) -> Tensor:
        return Tensor(xp, xp.builder.input(spec.shape, spec.dtype))

    if foreign := {spec.dtype for spec in specs} - target.dtypes:
        return Verdict(f"it works in {foreign.pop()}")
    try:
        if has_numbers:
            params = [Tensor(xp, xp.builder.input((), specs[0].dtype)) for _ in params]
        tensors = [None if spec is None else tensor(spec) for spec in inputs]
        call = forward(xp, operator, tensors, params, results, any(wanted))
        _check_gain(xp.builder, operator, call, max(math.prod(spec.shape) for spec in specs))
        terms = []
        if any(wanted) and operator.gradient is not FLAT:
            wrt = [
                spec if is_wanted else None for spec, is_wanted in zip(inputs, wanted, strict=True)
            ]
            terms = backward(xp, operator, call, list(map(tensor, results)), wrt)
        for node in xp.builder.nodes.values():
            depth = node.op is ops.PRODUCT and node.detail.depth
            if depth and depth.strides[-1:] > (1,) and depth.shape[-1] > _LONGEST_PRODUCT:
                raise NotLowered("its own kernel is faster at this size")
    except NotLowered as reason:
        return Verdict(str(reason))
    except Exception:  # a kernel may use any of NumPy, of which `Namespace` has a part
        return Verdict("it has a kernel of its own")
    return Verdict("", call.is_list, any(type(term) is Patch for term in terms))


def _check_gain(builder: Builder, operator: Operator, call: Lowered, size: int) -> None:
    kinds = {node.op for node in builder.nodes.values()}
    if len(builder.nodes) > _MOST_PRIMITIVES + 2 * len(call.inputs):
        raise NotLowered("it has a kernel of its own")
    if ops.TOTAL in kinds:
        raise NotLowered("the device has its own kernel for it")
    if operator.name in _FOR_PREDICTION or operator.fusion is Fusion.REDUCTION:
        return
    by_rows = ops.REDUCE in kinds and operator.name not in _FUSES_BY_ROWS
    transposes = any(x.view.layout.merged().strides[-1:] > (1,) for x in call.results)
    if (size >= _SMALL and (by_rows or ops.ACCUMULATE in kinds)) or (size >= LARGE and transposes):
        raise NotLowered("its own kernel is faster at this size")
