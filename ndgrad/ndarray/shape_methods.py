"""NDArray's indexing, and its methods that rearrange entries."""

from __future__ import annotations


class ShapeMethods:
    __slots__ = ()
