"""Under real MXNet, write its modules and their public names to `ndgrad/compat/mxnet_names.json`.

Each module has:
    owns: the names whose home it is, with their classes' own members. An object's home is the
        outermost package that offers it, of those around the file that defines it.
    borrows: its other names, by the module that they come from. `a=b` is `b` under the name `a`.
    star: what `import *` gives, where that is not all of the above.
"""

import collections
import importlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

import mxnet

TARGET = Path(__file__).parents[2] / "ndgrad/compat/mxnet_names.json"
# Private and generated files, and those that serve MXNet's own build and documentation.
INTERNAL = re.compile(
    r"\._|\.gen_|_doc$|\.(tools|cython|setup|api|space|tvmop|libmxnet|numpy_(op|dispatch)\w+)\b"
)
LENDERS = {"mxnet", "numpy", "scipy", *sys.stdlib_module_names} - {"ctypes", "_ctypes"}


def walk(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
        if not INTERNAL.search(found.name):
            try:
                yield from walk(importlib.import_module(found.name))
            except ImportError as error:
                print(f"left out {found.name}: {error}", file=sys.stderr)


def public(holder):
    return {name: value for name, value in vars(holder).items() if not name.startswith("_")}


def members(value):
    if not inspect.isclass(value) or value.__name__.startswith("_"):
        return []
    return sorted(public(value)) if value.__module__.startswith("mxnet") else []


def home_of(value, places):
    """The module and name under which `value` is counted, or by which it can be imported."""
    if inspect.ismodule(value):
        return "", value.__name__
    definer = getattr(value, "__module__", None) or "mxnet"
    offered = any(name in getattr(sys.modules[at], "__all__", ()) for at, name in places)
    if not definer.startswith("mxnet") and not offered:
        return definer, getattr(value, "__name__", places[0][1])

    def rank(place):
        module, name = place
        around = f"{definer}.".startswith(f"{module}.")
        renamed = name != getattr(value, "__name__", name)
        is_last_resort = module == "mxnet" or "fallback" in module
        return is_last_resort, renamed, not around, module.count("."), module != "mxnet.base"

    return min(places, key=rank)


def identity(name, value):
    return id(value) if callable(value) or inspect.ismodule(value) else (id(value), name)


def describe(module, places):
    owns, borrows, names = [], collections.defaultdict(list), public(module)
    for name, value in sorted(names.items()):
        home, original = home_of(value, places[identity(name, value)])
        source = (home or original).partition(".")[0]
        if (home, original) == (module.__name__, name):
            owns += [name, *(f"{name}.{member}" for member in members(value))]
        elif source in LENDERS and (not home or hasattr(sys.modules[home], original)):
            borrows[home].append(name if name == original else f"{name}={original}")
    entry = {"owns": " ".join(owns), "borrows": {k: " ".join(v) for k, v in borrows.items()}}
    if set(star := getattr(module, "__all__", names)) != set(names):
        entry["star"] = " ".join(sorted(set(star)))
    return entry


def main():
    modules, places = list(walk(mxnet)), collections.defaultdict(list)
    for module in modules:
        for name, value in public(module).items():
            places[identity(name, value)].append((module.__name__, name))
    entries = {module.__name__: describe(module, places) for module in modules}
    TARGET.write_text(json.dumps(entries, indent=1) + "\n")


if __name__ == "__main__":
    main()
