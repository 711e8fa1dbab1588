"""`nd.contrib`: the operators that MXNet keeps under that name."""

from typing import Any

from ndgrad.operator.registry import FUNCTIONS


def __getattr__(name: str) -> Any:
    if name in FUNCTIONS:
        return FUNCTIONS[name].call
    raise AttributeError(name)
