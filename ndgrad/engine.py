"""MXNet's hints on how many calls to queue together. Calls run at once here, so none applies."""

import contextlib
from collections.abc import Iterator

__all__ = ["bulk", "set_bulk_size"]

_bulk_size = 0


def set_bulk_size(size: int) -> int:
    """Set the hint, and return what it was."""
    global _bulk_size
    previous, _bulk_size = _bulk_size, size
    return previous


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """A `with` block in which the hint is `size`."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
