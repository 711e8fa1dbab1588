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
    """`num_slice` parts along `batch_axis`. Without `even_split`, the first may be one longer."""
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
    """`split_data`, with one part on each device."""
    array = as_active(data if isinstance(data, NDArray) else nd.array(data, ctx_list[0]))
    parts = (
        [array] if len(ctx_list) == 1 else split_data(array, len(ctx_list), batch_axis, even_split)
    )
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list, strict=True)]


def replace_file(src: Path, dst: Path) -> None:
    """Move `src` over `dst`, in one step."""
    with accessing("replace_file", src):
        os.replace(src, dst)


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether no size is unknown. That is marked by 0, or by -1 under NumPy's shapes."""
    if is_np_shape():
        return shape is not None and -1 not in shape
    return bool(shape and min(shape) > 0)


class HookHandle:
    """Removes a hook, on `detach` or at the end of a `with` block."""

    def __init__(self) -> None:
        self._hooks: dict[Any, Callable[..., Any]] = {}
        self._key = object()

    def attach(self, hooks_dict: dict[Any, Callable[..., Any]], hook: Callable[..., Any]) -> Self:
        """Put `hook` among a block's hooks."""
        self._hooks, hooks_dict[self._key] = hooks_dict, hook
        return self

    def detach(self) -> None:
        """Take it out again."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()
