"""Names and docstrings for the public functions that factories make."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping

from ndgrad.operator.registry import public
from ndgrad.operator.routes import K

DENSE_ONLY = "dense only."
STAYS_SPARSE = "CSR and row-sparse stay sparse."


def docstring(
    text: str, storage: str, args: Mapping[str, str], returns: str, call: str = "", result: str = ""
) -> str:
    """A Google-style docstring. With a `result`, it has the example that `call` gives that list."""

    def filled(paragraph: str, first: int = 0, rest: int = 0) -> str:
        return textwrap.fill(
            paragraph,
            96,
            initial_indent=" " * first,
            subsequent_indent=" " * rest,
            break_on_hyphens=False,
        )

    sections = [
        *map(filled, text.split("\n\n")),
        filled(f"Storage types: {storage}"),
        "\n".join(["Args:", *(filled(f"{name}: {said}", 4, 8) for name, said in args.items())]),
        f"Returns:\n{filled(returns, 4, 4)}",
    ]
    if result:
        sections.append(f"Examples:\n    >>> {call}.asnumpy()\n    array({result}, dtype=float32)")
    return "\n\n".join(sections)


def publish(function: K, name: str, doc: str, operator: str, *aliases: str) -> K:
    """Give a function its name and docstring, and list it as a public way to call `operator`."""
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "ndgrad.ndarray"
    return public(operator, *aliases)(function)
