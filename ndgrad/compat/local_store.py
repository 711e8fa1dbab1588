"""`mxnet.kvstore.base.TestStore`, with which programs try their use of `KVStoreBase`."""

from __future__ import annotations

from collections.abc import Sequence

from ndgrad.kvstore.base import Keys, KVStoreBase, Values
from ndgrad.kvstore.store import summed
from ndgrad.ndarray import NDArray


def _arrays(values: Values) -> list[NDArray]:
    return [values] if isinstance(values, NDArray) else [x for v in values for x in _arrays(v)]


class TestStore(KVStoreBase):
    """A store for one process, which keeps nothing and takes one key at a time."""

    rank, num_workers = 0, 1

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        self.pushpull(key, _arrays(value)[0], out)

    def pushpull(
        self, key: Keys, value: Values, out: Values | None = None, priority: int = 0
    ) -> None:
        if isinstance(key, Sequence) and not isinstance(key, str):
            raise self._lacks("way to take several keys")
        terms = _arrays(value)
        total = summed(terms, terms[0].ctx)
        for target in terms if out is None else _arrays(out):
            total.copyto(target)

    @staticmethod
    def is_capable(capability: str) -> bool:
        return False
