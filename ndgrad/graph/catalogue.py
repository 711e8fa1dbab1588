"""The operators that MXNet 1.9.1 has, with their attributes."""

from __future__ import annotations

import functools
import re
from importlib import resources
from typing import NamedTuple

QUANTIZED = re.compile(r"_contrib_((de|re)?quantize|calibrate_entropy|intgemm).*|_sg_mkldnn_.*")


class Entry(NamedTuple):
    names: tuple[str, ...]  # the first is the one that graph files use
    attributes: frozenset[str]
    required: frozenset[str]
    counter: str | None  # the attribute that holds the number of inputs
    choices: dict[str, list[str]]  # for the attributes that are one of some words


@functools.cache
def catalogue() -> dict[str, Entry]:
    """Each operator, under each of its names."""
    text = resources.files(__package__).joinpath("mxnet_operators.txt").read_text("ascii")
    found = {}
    for line in text.splitlines():
        if not line.startswith("#"):
            names, attributes = (part.split() for part in line.split(":"))
            parts = [each.partition("=") for each in attributes]
            keys = [key for key, _, _ in parts]
            entry = Entry(
                tuple(names),
                frozenset(key.rstrip("!#") for key in keys),
                frozenset(key[:-1] for key in keys if key.endswith("!")),
                next((key[:-1] for key in keys if key.endswith("#")), None),
                {key.rstrip("!"): words.split(",") for key, _, words in parts if words},
            )
            found.update(dict.fromkeys(names, entry))
    return found
