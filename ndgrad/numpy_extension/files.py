"""Saving and loading `mx.np` arrays."""

from __future__ import annotations

from collections.abc import Mapping

from ndgrad.core.context import Context
from ndgrad.core.disk import Path
from ndgrad.core.numpy_mode import as_active, np_array
from ndgrad.ndarray import files
from ndgrad.numpy import ndarray


def save(file: Path, arr: files.Saveable) -> None:
    """Save arrays in MXNet's binary format, which `npx.load` reads here and in MXNet.

    A file that is there already is replaced only once the new one is whole.

    Args:
        file: The path to write.
        arr: An array, a list of arrays, or a dict from names to arrays.
    """
    with np_array():
        named = isinstance(arr, Mapping)
        files.save(file, {k: as_active(x) for k, x in arr.items()} if named else as_active(arr))  # type: ignore[union-attr]


def load(file: Path, ctx: Context | None = None) -> list[ndarray] | dict[str, ndarray]:
    """Read a file that `npx.save` or `nd.save` wrote, as `mx.np` arrays.

    Args:
        file: The path to read.
        ctx: The device for the arrays; by default the CPU.

    Returns:
        A dict if the arrays were saved with names, and else a list.
    """
    return files.load_as(ndarray, file, ctx)  # type: ignore[no-any-return]
