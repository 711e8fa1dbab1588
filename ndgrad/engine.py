"""MXNet's hints on how many calls to queue together. Calls run at once here, so none applies."""

import contextlib
from collections.abc import Iterator

__all__ = ["bulk", "set_bulk_size"]

_bulk_size = 0


def set_bulk_size(size: int) -> int:
    """Set MXNet's hint on how many calls to queue together. It changes nothing in ndgrad.

    Args:
        size: The number of calls.

    Returns:
        The previous hint.
    """
    global _bulk_size
    previous, _bulk_size = _bulk_size, size
    return previous


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """Set the hint of `set_bulk_size` within a `with` block. It changes nothing in ndgrad.

    Args:
        size: The number of calls to queue together.
    """
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
