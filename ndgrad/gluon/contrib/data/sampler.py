"""Indices at a fixed distance."""

from ndgrad.core.errors import InvalidValueError
from ndgrad.gluon.data.sampler import Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(Sampler):
    """Yields the indices 0, `interval`, `2 * interval` and so on, below `length`.

    Args:
        length: The number of items.
        interval: The step, from 1 to `length`.
        rollover: Whether to go on from 1, then from 2 and so on, until every index has come.

    Examples:
        >>> list(mx.gluon.contrib.data.IntervalSampler(7, 3))
        [0, 3, 6, 1, 4, 2, 5]
    """

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 1 <= interval <= length:
            raise InvalidValueError(f"IntervalSampler: interval {interval} is not in 1 to {length}")
        starts = range(interval if rollover else 1)
        self._indices = [index for start in starts for index in range(start, length, interval)]
