"""Updating the several weights of one call, one after another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndgrad.core.array import A, Array
from ndgrad.core.errors import InvalidValueError
from ndgrad.operator.dispatch import Out, Params, Results
from ndgrad.operator.updates.update_operator import UpdateOperator


def side_by_side(name: str, count: int, out: Out[A], **lists: Any) -> list[tuple[Any, ...]]:
    """Each weight's entry of `out` and of the `lists`. None stands for a list of Nones."""
    columns = []
    for what, given in {"out": [out] if isinstance(out, Array) else out, **lists}.items():
        values = given.asnumpy().reshape(-1) if hasattr(given, "asnumpy") else given
        columns.append([None] * count if values is None else values)
        if not hasattr(columns[-1], "__len__") or len(columns[-1]) != count:
            raise InvalidValueError(f"{name}: {what} needs one entry for each of {count} weights")
    return list(zip(*columns, strict=True))


def update_each(
    operator: UpdateOperator, calls: Sequence[tuple[Sequence[Array[A] | None], Params, A | None]]
) -> Results[A]:
    for call in calls[1:]:  # so that a bad weight does not leave the earlier ones updated
        operator.check(*call)
    return as_results([operator(*call) for call in calls])


def as_results(results: list[A]) -> Results[A]:
    return results[0] if len(results) == 1 else results
