"""Splitting batches between devices, clipping, downloads and hooks."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from ndgrad import ndarray as nd
from ndgrad.core.context import Context
from ndgrad.core.disk import Path, accessing
from ndgrad.core.errors import InvalidValueError
from ndgrad.core.numpy_mode import as_active, is_np_shape
from ndgrad.gluon.downloading import check_sha1, download
from ndgrad.migration import explain_absent_parts
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import clip_global_norm

__all__ = [
    "HookHandle", "check_sha1", "clip_global_norm", "download", "replace_file", "shape_is_known",
    "split_and_load", "split_data",
]  # fmt: skip

explain_absent_parts(__name__)


def split_data(
    data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Split a batch into consecutive parts.

    Args:
        data: An array of any shape.
        num_slice: The number of parts.
        batch_axis: The axis to split.
        even_split: Whether the parts must be equal in size. Otherwise the first ones may be longer
            by one.

    Returns:
        A list of `num_slice` arrays, on the device of `data`.

    Examples:
        >>> parts = mx.gluon.utils.split_data(mx.nd.ones((5, 2)), 2, even_split=False)
        >>> [part.shape for part in parts]
        [(3, 2), (2, 2)]
    """
    size = data.shape[batch_axis]
    if num_slice < 1 or (even_split and size % num_slice):
        raise InvalidValueError(
            f"split_data: shape {data.shape} does not split into {num_slice} equal parts along "
            f"axis {batch_axis}; even_split=False allows unequal ones"
        )
    least, longer = divmod(size, num_slice)
    ends = [part * least + min(part, longer) for part in range(num_slice + 1)]
    return [nd.slice_axis(data, batch_axis, ends[i], ends[i + 1]) for i in range(num_slice)]


def split_and_load(
    data: NDArray | ArrayLike,
    ctx_list: Sequence[Context],
    batch_axis: int = 0,
    even_split: bool = True,
) -> list[NDArray]:
    """Split a batch into consecutive parts, and put one on each device.

    Args:
        data: An array, or anything that `nd.array` takes.
        ctx_list: The devices.
        batch_axis: The axis to split.
        even_split: Whether the parts must be equal in size. Otherwise the first ones may be longer
            by one.

    Returns:
        A list with one array for each device.
    """
    array = as_active(data if isinstance(data, NDArray) else nd.array(data, ctx_list[0]))
    parts = (
        [array] if len(ctx_list) == 1 else split_data(array, len(ctx_list), batch_axis, even_split)
    )
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list, strict=True)]


def replace_file(src: Path, dst: Path) -> None:
    """Rename a file in one step, replacing any file that has the new name.

    Args:
        src: The file to rename.
        dst: Its new path, on the same file system.
    """
    with accessing("replace_file", src):
        os.replace(src, dst)


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Return whether a shape has no unknown size.

    Args:
        shape: A shape, or None. An unknown size is 0, or -1 under `npx.set_np`.
    """
    if is_np_shape():
        return shape is not None and -1 not in shape
    return bool(shape and min(shape) > 0)


class HookHandle:
    """Removes a block's hook, on `detach` or at the end of a `with` block.

    `Block.register_forward_hook` and `register_forward_pre_hook` return one.
    """

    def __init__(self) -> None:
        self._hooks: dict[Any, Callable[..., Any]] = {}
        self._key = object()

    def attach(self, hooks_dict: dict[Any, Callable[..., Any]], hook: Callable[..., Any]) -> Self:
        """Add a hook to a table of hooks, and return this handle.

        Args:
            hooks_dict: The table, from which `detach` removes it.
            hook: The function to add.
        """
        self._hooks, hooks_dict[self._key] = hooks_dict, hook
        return self

    def detach(self) -> None:
        """Remove the hook. A second call does nothing."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()
