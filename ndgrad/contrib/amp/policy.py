"""Which operators run in float16, and which in float32."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.contrib.amp.lists import symbol_fp16 as lists
from ndgrad.core.errors import UnsupportedError
from ndgrad.operator.registry import FUNCTIONS, OPERATORS

# An operator, one of its attributes, and the values of it for which the operator runs in float32.
Condition: TypeAlias = tuple[str, str, Sequence[str]]


def _check(target_dtype: DTypeLike) -> None:
    if target_dtype not in ("float16", np.float16):
        raise UnsupportedError(f"amp: target_dtype must be float16, not {target_dtype!r}")


def list_lp16_ops(target_dtype: DTypeLike) -> list[str]:
    """Name the operators whose inputs are cast to float16 by default.

    Args:
        target_dtype: Must be float16.
    """
    _check(target_dtype)
    return list(lists.FP16_FUNCS)


def list_fp32_ops(target_dtype: DTypeLike) -> list[str]:
    """Name the operators whose inputs are cast to float32 by default.

    Args:
        target_dtype: Must be float16.
    """
    _check(target_dtype)
    return [*lists.FP32_FUNCS, *(name for name in OPERATORS if name.startswith("linalg_"))]


def list_conditional_fp32_ops(target_dtype: DTypeLike) -> list[Condition]:
    """List the triples `(operator, attribute, values)` for which inputs are cast to float32.

    The cast is made when the operator's attribute has one of those values.

    Args:
        target_dtype: Must be float16.
    """
    _check(target_dtype)
    return list(lists.CONDITIONAL_FP32_FUNCS)


def list_loss_output_functions(target_dtype: DTypeLike) -> list[str]:
    """Name the operators that make their own gradient, which `scale_loss` does not reach.

    Args:
        target_dtype: Must be float16.
    """
    _check(target_dtype)
    return list(lists.LOSS_OUTPUT_FUNCTIONS)


def list_lp16_fp32_ops(target_dtype: DTypeLike) -> list[str]:
    """Name the operators that run in whichever dtype they are given.

    Args:
        target_dtype: Must be float16.
    """
    cast = {*list_lp16_ops(target_dtype), *list_fp32_ops(target_dtype)}
    return sorted({operator.name for operator in OPERATORS.values()} - cast)


def list_widest_type_cast(target_dtype: DTypeLike) -> list[str]:
    """Name the operators whose inputs are all cast to float32 if they mix it with float16.

    Args:
        target_dtype: Must be float16.
    """
    return [name for name in list_lp16_fp32_ops(target_dtype) if _needs_one_dtype(name)]


def _operator_name(name: str) -> str:
    return FUNCTIONS[name].operator if name in FUNCTIONS else name


def _operators(names: Sequence[str]) -> frozenset[str]:
    return frozenset(map(_operator_name, names))


def index_inputs(name: str) -> Sequence[int]:
    """The positions of an operator's indices, which float16 would round."""
    operator = OPERATORS.get(_operator_name(name))
    return () if operator is None else operator.indices


@functools.cache
def _needs_one_dtype(name: str) -> bool:
    operator = OPERATORS.get(name)
    return operator is not None and operator.dtypes != "any" and not operator.mutates


class Policy(NamedTuple):
    """Operators by the dtype of their inputs. See `choose`."""

    half: frozenset[str]
    single: frozenset[str]
    conditional: Sequence[Condition]

    def dtype_for(
        self, name: str, attributes: Mapping[str, object]
    ) -> Literal["float16", "float32", "widest"] | None:
        """What the inputs of a call are cast to."""
        name = _operator_name(name)
        if name in self.half:
            return "float16"
        if name in self.single or any(
            name == operator and str(attributes.get(key)) in values
            for operator, key, values in self.conditional
        ):
            return "float32"
        return "widest" if _needs_one_dtype(name) else None


def choose(
    target_dtype: DTypeLike,
    half: Sequence[str] | None,
    single: Sequence[str] | None,
    conditional: Sequence[Condition] | None,
) -> Policy:
    """The default policy, in which each list that is given takes the place of its own."""
    _check(target_dtype)
    named = [*(half or ()), *(single or ()), *(each[0] for each in conditional or ())]
    if unknown := [name for name in named if name not in FUNCTIONS and name not in OPERATORS]:
        raise ValueError(f"there is no operator {unknown[0]!r}")
    low, high = _operators(half or ()), _operators(single or ())
    if both := low & high:
        raise ValueError(f"{min(both)} is listed for both float16 and float32")
    return Policy(
        _operators(lists.FP16_FUNCS) - high if half is None else low,
        _operators(list_fp32_ops(target_dtype)) - low if single is None else high,
        lists.CONDITIONAL_FP32_FUNCS if conditional is None else conditional,
    )
