"""List what the docstrings of public names lack: `python -m tools.docstrings [PATH...]`.

Each needs a summary and an `Args:` entry for every argument. An operator also says which storage
types it keeps. `out` and `name` mean the same for all operators, and the manual says that once.
"""

import importlib
import inspect
import re
import sys
from pathlib import Path

from ndgrad.operator.registry import FUNCTIONS
from tools.generate import PUBLIC_MODULES, ROOT, public_names

_ARGS = re.compile(r"^Args:\n((?:    .*\n?|\n)+)", re.MULTILINE)
_ENTRY = re.compile(r"^    \**(\w+)(?: \(.*\))?: \S", re.MULTILINE)


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("ndgrad")


def public_objects():
    """Each public function, class, method and property, under the first of its names."""
    found = {}
    for path in PUBLIC_MODULES:
        for name, value in public_names(importlib.import_module(f"ndgrad{path}")):
            if callable(value) and is_ours(value):
                found.setdefault(value, f"mx{path}.{name}")
    for kind, full in list(found.items()):
        for base in filter(is_ours, kind.__mro__) if inspect.isclass(kind) else ():
            for name in (name for name in vars(base) if not name.startswith("_")):
                member = getattr(kind, name)
                member = getattr(member, "__func__", member)
                if isinstance(member, property) or inspect.isfunction(member):
                    found.setdefault(member, f"{full}.{name}")
    return found


def arguments(value):
    """Those that need an entry. `*args` and `**options` may be described in the text instead."""
    if isinstance(value, property) or (inspect.isclass(value) and issubclass(value, BaseException)):
        return []
    return [
        each.name
        for each in inspect.signature(value).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and each.name not in ("self", "cls")
        and not (each.name in ("out", "name") and each.default is None)
        and not each.name.startswith("_")
    ]


def faults(value, operators):
    # A method may inherit its docstring, but a class that did would be described as its base.
    text = inspect.getdoc(value) if value.__doc__ or not inspect.isclass(value) else None
    if not text:
        return ["has no docstring"]
    listed = {name for section in _ARGS.findall(text) for name in _ENTRY.findall(section)}
    found = []
    if missing := [name for name in arguments(value) if name not in listed]:
        found.append(f"lacks Args for {', '.join(missing)}")
    if value in operators and "Storage types:" not in text:
        found.append("lacks 'Storage types:'")
    return found


def file_of(value):
    value = inspect.unwrap(getattr(value, "fget", value))
    module = sys.modules[value.__module__] if is_ours(value) else sys.modules["ndgrad"]
    return Path(module.__file__).relative_to(ROOT).as_posix()


def report():
    objects = public_objects()
    in_nd = {each.call for each in FUNCTIONS.values()}
    operators = {x for x, name in objects.items() if x in in_nd and name.startswith("mx.ndarray.")}
    return sorted(
        f"{file_of(value)}: {name} {fault}"
        for value, name in objects.items()
        for fault in faults(value, operators)
    )


if __name__ == "__main__":
    lines = [line for line in report() if line.startswith(tuple(sys.argv[1:]) or "")]
    print("\n".join(lines))
    sys.exit(bool(lines))
