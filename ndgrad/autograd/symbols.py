"""The tape as a symbol."""

from __future__ import annotations

from typing import Any

from ndgrad.core.array import Array
from ndgrad.core.critical import import_late


def get_symbol(x: Array) -> Any:
    """The recorded calls that gave `x`, as a `Symbol`. Call it before `backward` frees them.

    Its variables are "var0", "var1" and so on for arrays with a gradient, and "const0" and so on
    for the others.

    >>> x = mx.nd.ones(2)
    >>> x.attach_grad()
    >>> with mx.autograd.record():
    ...     y = (2 * x).sum()
    >>> get_symbol(y).eval(var0=mx.nd.array([3, 4]))[0].asnumpy()
    array([14.], dtype=float32)
    """
    return import_late("ndgrad.symbol.taped").symbol_of(x)
