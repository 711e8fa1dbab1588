"""Seeding and sampling."""

from __future__ import annotations

import random
import weakref
from collections.abc import Callable, Mapping
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad.core.backend import CARDS, HOST, card, seed_all, seeds
from ndgrad.core.context import Context, as_context, num_gpus
from ndgrad.core.errors import naming
from ndgrad.ndarray import NDArray, from_numpy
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


def seed(seed_state: int, ctx: Context | Literal["all"] = "all") -> None:
    """Restart the random numbers of one device, or of all, each with a stream of its own.

    All CPU contexts share one stream. NumPy's global generator is left alone.

    >>> mx.random.seed(7); first = mx.random.uniform().asscalar()
    >>> mx.random.seed(7); bool(mx.random.uniform().asscalar() == first)
    True
    """
    with naming("seed"):
        state = as_int(seed_state, "seed_state") % 2**64
        if ctx == "all":
            seed_all(state)
        else:
            as_context(ctx)._backend.seed(state)


class _Shuffler(Protocol):
    """An iterator that, as in MXNet, shuffles the order of its last pass to get the next."""

    _order: HostArray[np.int64]

    def _resume(self, order: HostArray[np.int64]) -> None: ...


_shufflers: weakref.WeakKeyDictionary[_Shuffler, None] = weakref.WeakKeyDictionary()


def get_state() -> dict[str, object]:
    """All that decides the coming random numbers, for `set_state`. It can be pickled.

    That is each device's stream, NumPy's and Python's global generators, from which samplers and
    transforms draw, and the order of each shuffling `NDArrayIter`. CuPy does not give out a card's
    state, so a card starts a new stream here, from a seed that it draws.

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
        "orders": [from_numpy(each._order, zero_copy=False) for each in list(_shufflers)],
    }


def set_state(state: Mapping[str, object]) -> None:
    """Go back to a state from `get_state`. One that is refused changes nothing.

    A saved order goes to the newest `NDArrayIter` of its length, which starts its pass again.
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
            "orders": list(saved),
        } if all(isinstance(order, NDArray) for order in saved):
            orders = [order.asnumpy().astype(np.int64) for order in saved]
        case _:
            raise ValueError("the random state is not from get_state")
    try:
        np.random.default_rng().bit_generator.state = host
        spare = np.random.RandomState(type(np.random.get_bit_generator())())  # type: ignore[attr-defined]
        spare.set_state(legacy)
        random.Random().setstate(python)
        usable = {int(n): int(drawn) % 2**64 for n, drawn in cards.items() if n < num_gpus()}
        if not all(np.array_equal(np.sort(order), np.arange(len(order))) for order in orders):
            raise ValueError("an order is no permutation")
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"the random state is damaged ({error!r})") from None

    def restore() -> None:
        if shared is not None:
            seed_all(shared)  # for the cards that were not yet in use
        HOST.generator.bit_generator.state = host
        for number, drawn in usable.items():
            card(number).seed(drawn)
        np.random.set_state(legacy)
        random.setstate(python)
        live = list(_shufflers)
        for order in reversed(orders):
            if alike := [each for each in live if len(each._order) == len(order)]:
                live.remove(alike[-1])
                alike[-1]._resume(order)

    return restore
