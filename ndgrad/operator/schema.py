"""A public function's inputs and attributes, under MXNet's names, read from its signature."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from ndgrad.core.array import A, Array
from ndgrad.operator.routes import Kernel

REQUIRED = inspect.Parameter.empty
Auxiliary: TypeAlias = Array[A]  # marks an input in a signature


class Schema(NamedTuple):
    """What a graph needs to know of a function. The number of results comes from inference."""

    inputs: tuple[str, ...]
    optional: frozenset[str]  # the inputs that may be left out
    auxiliary: frozenset[str]  # the inputs that the call updates and training does not
    variadic: bool  # whether the last input stands for any number
    attributes: Mapping[str, object]  # with their defaults, or `REQUIRED`
    multiple_results: bool  # whether it may give a list
    positional: tuple[str, ...]  # the parameters that may be given by position, in order


@functools.cache
def read_schema(function: Kernel) -> Schema:
    signature = inspect.signature(function)
    listed = [each for each in signature.parameters.values() if each.name not in ("out", "name")]
    listed = [each for each in listed if each.kind is not each.VAR_KEYWORD]
    arrays = [each for each in listed if re.search("Array|Auxiliary", str(each.annotation))]
    return Schema(
        inputs=tuple(each.name for each in arrays),
        optional=frozenset(each.name for each in arrays if each.default is None),
        auxiliary=frozenset(each.name for each in arrays if "Auxiliary" in str(each.annotation)),
        variadic=any(each.kind is each.VAR_POSITIONAL for each in arrays),
        attributes={each.name: each.default for each in listed if each not in arrays},
        multiple_results=str(signature.return_annotation).startswith(("list", "Results", "tuple")),
        positional=tuple(
            each.name
            for each in signature.parameters.values()
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ),
    )
