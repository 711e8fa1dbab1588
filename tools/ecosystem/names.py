"""The share of MXNet's public names that ndgrad has: `python -m tools.ecosystem.names [-v]`."""

import argparse
import importlib

import ndgrad
from ndgrad.compat.layout import mxnet_modules


def exists(path, name):
    outer, _, member = name.partition(".")
    try:
        found = getattr(importlib.import_module(path), outer)
    except (AttributeError, ImportError):
        return False
    return not member or hasattr(found, member) or member in getattr(found, "__annotations__", ())


def walk():
    """For each module that is the home of any name: how many it has, and those that we lack."""
    ndgrad.alias_as_mxnet()
    return {
        path: (len(module.owns), [name for name in module.owns if not exists(path, name)])
        for path, module in mxnet_modules().items()
        if module.owns
    }


def share(found):
    total = sum(count for count, _ in found.values())
    present = total - sum(len(absent) for _, absent in found.values())
    return f"{present:,} of {total:,} ({present / total:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-v", "--verbose", action="store_true", help="list the absent names")
    verbose, found = parser.parse_args().verbose, walk()
    for path, (count, absent) in found.items():
        print(f"{path:48}{share({path: (count, absent)}):>24}", *(absent if verbose else ()))
    print(f"{'all':48}{share(found):>24}")


if __name__ == "__main__":
    main()
