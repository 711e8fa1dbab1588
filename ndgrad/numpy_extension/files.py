"""Saving and loading `mx.np` arrays."""

from __future__ import annotations

from collections.abc import Mapping

from ndgrad.core.context import Context
from ndgrad.core.disk import Path
from ndgrad.core.numpy_mode import as_active, np_array
from ndgrad.ndarray import files
from ndgrad.numpy import ndarray


def save(file: Path, arr: files.Saveable) -> None:
    """Save an array, a list of arrays or a dict of them, in a file that MXNet's `npx.load` reads.

    The old file stays whole unless the new one is.
    """
    with np_array():
        named = isinstance(arr, Mapping)
        files.save(file, {k: as_active(x) for k, x in arr.items()} if named else as_active(arr))  # type: ignore[union-attr]


def load(file: Path, ctx: Context | None = None) -> list[ndarray] | dict[str, ndarray]:
    """The list or dict of arrays in a file from `npx.save` or `nd.save`, on `ctx` or the host."""
    return files.load_as(ndarray, file, ctx)  # type: ignore[no-any-return]
