"""`mx.random`: seeds, the state of the generators, and the samplers of `nd.random`."""

from __future__ import annotations

import random
import weakref
from collections.abc import Callable, Mapping
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad.core.backend import CARDS, HOST, card, seed_all, seeds
from ndgrad.core.capture import replayed
from ndgrad.core.context import Context, as_context, num_gpus
from ndgrad.core.errors import naming
from ndgrad.ndarray import NDArray
from ndgrad.ndarray.random import (
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)
from ndgrad.operator.arguments import as_int

__all__ = [
    "exponential", "gamma", "generalized_negative_binomial", "get_state", "multinomial",
    "negative_binomial", "normal", "poisson", "randint", "randn", "seed", "set_state", "shuffle",
    "uniform",
]  # fmt: skip


@replayed
def seed(seed_state: int, ctx: Context | Literal["all"] = "all") -> None:
    """Seed ndgrad's random generators, so that the numbers that follow are repeatable.

    Each GPU has a generator of its own, and all CPU contexts share one. The global generators of
    NumPy and of Python's `random` are not seeded. Data samplers and transforms draw from those, so
    seed them too for a repeatable training run.

    Args:
        seed_state: Any integer.
        ctx: The device to seed. With `"all"`, every device is seeded, and each gives different
            numbers.

    Examples:
        >>> mx.random.seed(7)
        >>> first = mx.random.uniform()
        >>> mx.random.seed(7)
        >>> bool(mx.random.uniform() == first)
        True
    """
    with naming("seed"):
        state = as_int(seed_state, "seed_state") % 2**64
        if ctx == "all":
            seed_all(state)
        else:
            as_context(ctx)._backend.seed(state)


class _Resumable(Protocol):
    """An iterator whose next pass depends on its last: by its order, or by rows that roll over."""

    @property
    def _kind(self) -> str:
        """What another must share to take its progress."""

    def _progress(self) -> list[NDArray]: ...

    def _resumption(self, progress: list[HostArray[np.int64]]) -> Callable[[], None]:
        """Check what `_progress` gave, and give the function that puts it in place."""


# By id, oldest first: a user's subclass may have no hash, or an `==` of its own.
_iterators: weakref.WeakValueDictionary[int, _Resumable] = weakref.WeakValueDictionary()
_BIT_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"


def get_state() -> dict[str, object]:
    """A snapshot of everything that decides the coming random numbers, for `set_state`.

    It covers each device's generator; the global generators of NumPy and Python, from which
    samplers and transforms draw; and what data iterators carry from one epoch to the next. CuPy
    does not give out a GPU's state, so this call reseeds each GPU in use, with a seed that it
    draws.

    Returns:
        A dict that can be pickled. Its contents are internal.

    Examples:
        >>> state = mx.random.get_state()
        >>> first = mx.random.uniform().asscalar()
        >>> mx.random.set_state(state)
        >>> bool(mx.random.uniform().asscalar() == first)
        True
    """
    cards = {number: backend.draw_seed() for number, backend in list(CARDS.items())}
    for number, drawn in cards.items():
        CARDS[number].seed(drawn)
    return {
        "host": HOST.generator.bit_generator.state,
        "cards": cards,
        "seed": seeds.shared,
        "numpy": np.random.get_state(legacy=False),
        "python": random.getstate(),
        "iterators": [(each._kind, each._progress()) for each in list(_iterators.values())],
    }


@replayed
def set_state(state: Mapping[str, object]) -> None:
    """Restore the random generators and data iterators from a snapshot.

    An iterator's state goes to the newest existing iterator of its kind and size, so create the
    iterators first. An epoch that is under way goes on to its end. A damaged snapshot is refused,
    and changes nothing.

    Args:
        state: What `get_state` returned, in this process or in another.
    """
    with naming("set_state"):
        _prepared(state)()


def _prepared(state: object) -> Callable[[], None]:
    """Check a state on spare generators, and give the function that puts it in place."""
    match state:
        case {
            "host": dict(host),
            "cards": dict(cards),
            "seed": int() | None as shared,
            "numpy": dict(legacy),
            "python": tuple(python),
            "iterators": list(iterators),
        }:
            pass
        case _:
            raise ValueError("the random state is not from get_state")
    try:
        np.random.default_rng().bit_generator.state = host
        current, name = type(np.random.get_bit_generator()), legacy["bit_generator"]  # type: ignore[attr-defined]
        kind = getattr(np.random, name) if name in _BIT_GENERATORS else current
        np.random.RandomState(kind()).set_state(legacy)
        # NumPy trusts these positions, of MT19937 and of Philox, and would read out of bounds.
        if not (
            0 <= legacy["state"].get("pos", 0) <= 624 and 0 <= legacy.get("buffer_pos", 0) <= 4
        ):
            raise ValueError("a generator's position is outside its state")
        random.Random().setstate(python)
        usable = {int(n): int(drawn) % 2**64 for n, drawn in cards.items() if n < num_gpus()}
        live, resumptions = list(_iterators.values()), []
        for saved_kind, progress in reversed(iterators):
            if alike := [i for i, each in enumerate(live) if each._kind == saved_kind]:
                parts = [part.asnumpy().astype(np.int64).ravel() for part in progress]
                resumptions.append(live.pop(alike[-1])._resumption(parts))
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"the random state is damaged ({error!r})") from None

    def restore() -> None:
        if shared is not None:
            seed_all(shared % 2**64)  # for the cards that were not yet in use
        HOST.generator.bit_generator.state = host
        for number, drawn in usable.items():
            card(number).seed(drawn)
        if kind is not current:
            np.random.set_bit_generator(kind())  # type: ignore[attr-defined]
        np.random.set_state(legacy)
        random.setstate(python)
        for resume in resumptions:
            resume()

    return restore
