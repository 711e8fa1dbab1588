"""What is decided about a call before it runs, from its attributes and its inputs' specs."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ndgrad.core.context import Context
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.spec import Shaped, Spec, spec_of
from ndgrad.operator.routes import Kernel, Route

UNKNOWN = -1  # the size of an axis that depends on data


class Effect(enum.Flag):
    """What a call does beside computing results from inputs and attributes."""

    NONE = 0
    WRITES = enum.auto()  # to an input, or to `out`
    RANDOM = enum.auto()
    READS_MODE = enum.auto()  # its function gives other results in training
    DATA_DEPENDENT_SIZE = enum.auto()
    OPAQUE = enum.auto()  # it declares nothing, and may do anything


class Fusion(enum.Enum):
    """How an operator can share a loop with its neighbours."""

    NONE = enum.auto()
    ENTRYWISE = enum.auto()  # a `Formula` of operands that broadcast
    INJECTIVE = enum.auto()  # each entry of the result is a copy of one entry of an input
    REDUCTION = enum.auto()  # it takes entrywise work before it
    AT_OUTPUT = enum.auto()  # it takes entrywise work after it, as a matrix product does


class Typed(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)


# What `infer(*input specs, *checked params)` gives. A bare shape has the dtype of the data.
Inferred: TypeAlias = Shape | Shaped
Infer: TypeAlias = Callable[..., Inferred | list[Inferred]]


@dataclass
class Plan:
    """How one operator runs on inputs of these specs."""

    ctx: Context
    specs: Sequence[Spec | None]
    params: Sequence[Any]  # as the check gave them
    route: Route | None
    kernel: Kernel
    falls_back: bool
    writes: Sequence[int]  # the positions of the inputs that it changes
    stype: str  # of the results
    array_class: type  # of dense results
    infer: Callable[[], list[Typed]] | None
    is_plain: bool  # it runs a kernel on the host, with no fallback
    seen: Spec | None = None  # the result of its first run, if all runs are alike

    @functools.cached_property
    def results(self) -> list[Spec] | None:
        """The results' specs, found without data. None if the operator is opaque."""
        if self.infer is None:
            return None
        return [spec_of(*typed, self.stype, self.ctx) for typed in self.infer()]
