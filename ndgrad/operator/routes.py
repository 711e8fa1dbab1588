"""Storage-type inference: which kernel serves which storage types, and the one fallback."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias, TypeVar

from ndgrad.core.backend import Xp
from ndgrad.core.errors import InvalidValueError, MXNetError, StorageFallbackWarning, warn
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import STYPES, is_sparse, stype_of, to_dense

Kernel: TypeAlias = Callable[..., Any]
K = TypeVar("K", bound=Kernel)

_PATTERNS = {
    **{stype: {stype} for stype in STYPES},
    "sparse": {"csr", "row_sparse"},
    "not_csr": {"default", "row_sparse"},
    "any": set(STYPES),
}


@dataclass(frozen=True)
class Route:
    """A kernel for certain storage types, with its condition and its result's storage type."""

    stypes: tuple[str, ...]
    repeats: bool  # whether the last pattern stands for any number of inputs
    gives: str
    when: Callable[..., bool] | None
    kernel: Kernel

    def takes(self, stypes: Sequence[str]) -> bool:
        patterns = self.stypes
        if self.repeats:
            patterns = patterns[:-1] + patterns[-1:] * (len(stypes) - len(patterns) + 1)
        return len(patterns) == len(stypes) and all(
            stype in _PATTERNS[pattern] for stype, pattern in zip(stypes, patterns, strict=True)
        )

    def result_stype(self, stypes: Sequence[str]) -> str:
        if self.gives == "same":
            return next((stype for stype in stypes if stype != "default"), "default")
        return self.gives


class Routed:
    """A named dense kernel and its sparse routes: a forward or a backward operator."""

    def __init__(self, name: str, kernel: Kernel) -> None:
        self.name, self.kernel = name, kernel
        self.routes: list[Route] = []
        self._candidates: dict[tuple[str, ...], list[Route]] = {}
        self._plans: dict[object, Any] = {}  # of a forward operator; a new route outdates them

    def route(
        self, *stypes: str | EllipsisType, gives: str, when: Callable[..., bool] | None = None
    ) -> Callable[[K], K]:
        """Return a decorator for a kernel that serves inputs of certain storage types.

        The kernel has the signature of the dense one, and gets sparse inputs as `Csr` or
        `RowSparse`. The first route that fits a call runs. If none does, sparse inputs are made
        dense, with a `StorageFallbackWarning`.

        Args:
            *stypes: For each input, "default", "csr", "row_sparse", "sparse" (either of those two),
                "not_csr" or "any". A closing `...` repeats the last for any number of inputs.
            gives: The storage type of the result, or "same" for that of the first sparse input.
            when: A further condition, `when(*inputs, *params)`. It may look at shapes but not at
                values. `explain` quotes its name.
        """
        patterns = tuple(stype for stype in stypes if isinstance(stype, str))
        if not set(patterns) <= set(_PATTERNS) or gives not in (*STYPES, "same"):
            raise InvalidValueError(
                f"{self.name}: a route takes {', '.join(_PATTERNS)} and gives "
                f"{', '.join(STYPES)} or same, not {patterns} and {gives!r}"
            )

        def add(kernel: K) -> K:
            self.routes.append(Route(patterns, ... in stypes, gives, when, kernel))
            self._candidates.clear()
            self._plans.clear()
            return kernel

        return add

    def candidates(self, stypes: tuple[str, ...]) -> list[Route]:
        """Return the routes for these storage types in order, whatever their conditions say.

        Args:
            stypes: The storage type of each input.
        """
        if stypes not in self._candidates:
            self._candidates[stypes] = [route for route in self.routes if route.takes(stypes)]
        return self._candidates[stypes]

    def select(self, stypes: tuple[str, ...], args: Sequence[object]) -> Route | None:
        """Return the first route that fits a call, or None if the dense kernel would run.

        Args:
            stypes: The storage type of each input.
            args: The inputs and then the checked parameters, for the routes' conditions.
        """
        for route in self.candidates(stypes):
            if route.when is None or route.when(*args):
                return route
        return None

    def __repr__(self) -> str:
        return f"<operator {self.name}>"


def stypes_of(args: Sequence[Any]) -> tuple[str, ...]:
    """The storage types of a kernel's inputs, with lists flattened. An absent input is dense."""
    items = [item for arg in args for item in (arg if type(arg) is list else (arg,))]
    return tuple(map(stype_of, items))


_limit = 4 << 30


def set_fallback_limit(nbytes: int) -> int:
    """Limit how much an operator without a sparse kernel may make dense, in all threads.

    A call that would need more raises an `MXNetError` before it allocates anything.

    Args:
        nbytes: The most bytes that the sparse inputs of one call may take once they are dense. It
            is 4 GiB at first.

    Returns:
        The previous limit.
    """
    global _limit
    if operator.index(nbytes) < 0:
        raise InvalidValueError(f"set_fallback_limit: nbytes must not be negative, got {nbytes}")
    previous, _limit = _limit, nbytes
    return previous


def fallback_refusal(storages: Sequence[Shaped]) -> str | None:
    """Why these inputs may not be made dense, if they may not."""
    sparse = [storage for storage in storages if is_sparse(storage)]
    needed = sum(math.prod(storage.shape) * storage.dtype.itemsize for storage in sparse)
    if needed <= _limit:
        return None
    shapes = ", ".join(str(storage.shape) for storage in sparse)
    return (
        f"making {shapes} dense would take {needed:,} bytes, over the limit of {_limit:,} "
        "(see ndgrad.operator.set_fallback_limit)"
    )


def announce_fallback(name: str, storages: Sequence[Shaped], params: str) -> None:
    """Refuse to make `storages` dense if they are too large; else warn, once per call site."""
    lack = f"{name} has no kernel for storage types ({', '.join(stypes_of(storages))})"
    if params:
        lack += f" with {params}"
    if refusal := fallback_refusal(storages):
        raise MXNetError(f"{lack}, and {refusal}")
    warn(f"{lack}, so it makes them dense", StorageFallbackWarning, topic=name)


def densified(xp: Xp, args: Sequence[Any]) -> list[Any]:
    return [densified(xp, arg) if type(arg) is list else to_dense(xp, arg) for arg in args]
