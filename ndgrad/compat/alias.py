"""Putting ndgrad in MXNet's place."""

import functools
import sys
from pathlib import Path

import ndgrad
from ndgrad.compat import internals, modules, old_numpy
from ndgrad.core.critical import critical_section

MXNET_VERSION = "1.9.1"
# With this folder on its path, a process needs no other way in.
PATH = str(Path(__file__).parent / "path")


@functools.cache
def activate() -> None:
    with critical_section():
        ndgrad.__version__ = MXNET_VERSION
        old_numpy.restore_aliases()
        modules.install()
        internals.install()
    if PATH not in sys.path:  # which `multiprocessing` hands to the workers that it spawns
        sys.path.insert(1, PATH)
