"""Casting the inputs of eager calls."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.contrib.amp.policy import Condition, Policy, choose
from ndgrad.core.context import num_gpus
from ndgrad.core.errors import naming
from ndgrad.operator.builtin import Composite
from ndgrad.operator.dispatch import ForwardCall
from ndgrad.operator.hooks import Call, hooked
from ndgrad.operator.registry import OPERATORS

_amp_initialized = False  # libraries read it, to choose constants that float16 can hold
_hook = contextlib.ExitStack()
# For these, `act_type` chose the operator, and is not among its attributes.
_ACT_TYPES = {OPERATORS["Activation"]: "softrelu"} | {
    OPERATORS[f"LeakyReLU {each}"]: each for each in ("elu", "selu", "gelu")
}


def init(
    target_dtype: DTypeLike = "float16",
    target_precision_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Condition] | None = None,
    fp32_ops: Sequence[str] | None = None,
) -> None:
    """From now on, run dense, convolutional and recurrent layers on a GPU in float16.

    Operators whose results could leave float16's range run in float32. Parameters and their
    gradients keep their dtype, and calls on the CPU are left alone. To train, also use
    `init_trainer` and `scale_loss`.

    Args:
        target_dtype: Must be float16.
        target_precision_ops: The operators to run in float16, in place of `list_lp16_ops`.
        conditional_fp32_ops: Triples `(operator, attribute, values)`, in place of
            `list_conditional_fp32_ops`.
        fp32_ops: The operators to run in float32, in place of `list_fp32_ops`.
    """
    global _amp_initialized
    with naming("amp.init"):
        policy = choose(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops)
    _amp_initialized = True
    _hook.close()
    if num_gpus():
        _hook.enter_context(hooked(functools.partial(_cast_inputs, policy), all_threads=True))


def _cast_inputs(policy: Policy, call: Call, proceed: Callable[[], object]) -> object:
    if not isinstance(call, ForwardCall) or isinstance(call.operator, Composite):
        return proceed()
    operator, inputs = call.operator, list(call.inputs)
    on_card = any(isinstance(x, nd.NDArray) and x.ctx.device_type == "gpu" for x in inputs)
    if not on_card:
        return proceed()
    attributes = {"act_type": _ACT_TYPES.get(operator)} | call.attributes
    if not (rule := policy.dtype_for(operator.name, attributes)):
        return proceed()
    with naming(operator.name):
        operator._check_inputs(inputs, call.params)  # which settles deferred shapes
    floats = {
        position: x
        for position, x in enumerate(inputs)
        if isinstance(x, nd.NDArray)
        and x.dtype in (np.float16, np.float32)
        and position not in operator.indices  # float16 would round them
        and position not in operator.mutates
    }
    found = {x.dtype.__name__ for x in floats.values()}
    dtype = max(found, default="float32") if rule == "widest" else rule
    if found <= {dtype}:
        return proceed()
    for position, x in floats.items():
        inputs[position] = x.astype(dtype, copy=False)
    return call.replay(inputs, call.out)
