"""The tape as a symbol."""

from __future__ import annotations

from typing import Any

from ndgrad.core.array import Array
from ndgrad.core.critical import import_late


def get_symbol(x: Array) -> Any:
    """Turn the recorded calls that computed an array into a `Symbol`.

    Args:
        x: A result computed inside `record()`, whose graph no `backward` has freed yet.

    Returns:
        A symbol whose variables are "var0", "var1" and so on for the arrays with a gradient
        attached, and "const0", "const1" and so on for the others.

    Examples:
        >>> x = mx.nd.ones(2)
        >>> x.attach_grad()
        >>> with mx.autograd.record():
        ...     y = (2 * x).sum()
        >>> mx.autograd.get_symbol(y).eval(var0=mx.nd.array([3, 4]))[0].asnumpy()
        array([14.], dtype=float32)
    """
    return import_late("ndgrad.symbol.taped").symbol_of(x)
