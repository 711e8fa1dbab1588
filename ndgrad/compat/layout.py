"""MXNet 1.9.1's modules and public names, as `tools/ecosystem/record_names.py` recorded them."""

import functools
import json
from pathlib import Path
from typing import NamedTuple


class Origin(NamedTuple):
    """A module, or a name in it."""

    module: str
    name: str | None


class Module(NamedTuple):
    owns: list[str]  # the names whose home it is, and `Class.member` for their members
    borrows: dict[str, Origin]
    star: list[str]  # what `import *` gives


@functools.cache
def mxnet_modules() -> dict[str, Module]:
    """By path, each package before what is in it."""
    modules = {}
    for path, entry in json.loads(
        Path(__file__).with_name("mxnet_names.json").read_bytes()
    ).items():
        owns, borrows = entry["owns"].split(), {}
        for home, words in entry["borrows"].items():
            for word in words.split():
                name, _, original = word.partition("=")
                original = original or name
                borrows[name] = Origin(home, original) if home else Origin(original, None)
        everything = [*(name for name in owns if "." not in name), *borrows]
        modules[path] = Module(
            owns, borrows, entry["star"].split() if "star" in entry else everything
        )
    return modules
