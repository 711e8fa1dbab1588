"""What the compiler needs to know of a kind of device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context
from ndgrad.core.critical import import_late
from ndgrad.core.dtypes import DType
from ndgrad.operator.tiers import settings, tier_available

if TYPE_CHECKING:
    from ndgrad.compiler.schedule import Schedule


class Executable(Protocol):
    """A schedule as code for one device."""

    def __call__(
        self, inputs: Sequence[Buffer], out: Sequence[Buffer | None] | None = None
    ) -> list[Buffer]:
        """The outputs. Each is written into its buffer in `out`, if it has one."""


class Target(Protocol):
    """A module that prints and runs schedules. It raises `NotLowered` for what it cannot do."""

    dtypes: frozenset[DType]
    reduces: bool  # inside a fused loop

    def check_map(self, function: str, operand: DType, result: DType, size: int) -> None: ...

    def tile(self, rows: int, columns: int, dtype: DType) -> tuple[int, int]:
        """The height and width of a product's tiles."""

    def stays_cached(self, entries: int) -> bool: ...

    def load(self, schedule: Schedule, ctx: Context) -> Executable: ...


def target_of(ctx: Context) -> Target | None:
    """None where only portable kernels can run."""
    tier = ctx._backend.tier
    if settings.kernels == "portable" or not tier_available(tier):
        return None
    return import_late(f"ndgrad.compiler.{tier}")
