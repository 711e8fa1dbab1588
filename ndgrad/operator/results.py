"""Turning what a kernel returned into arrays: new ones, views, or the targets of `out=`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.array import Array, begin_write, wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import Context
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Sparse, Storage, assign, stored_values

Inputs = Sequence[Array | None]


def adopted(
    xp: Xp, ctx: Context, data: Storage, inputs: Inputs, like: type[Array], view: bool
) -> Array:
    """An array on a kernel's result: contiguous, and a copy unless a `view` is meant."""
    values = stored_values(data)
    if not isinstance(values, xp.ndarray) or not values.ndim:
        values = xp.asarray(values).reshape(like._scalar_shape)
    owner = None
    if not values.flags.c_contiguous:
        values = xp.ascontiguousarray(values)
    else:
        owner = next((x for x in inputs if x is not None and _overlaps(xp, values, x)), None)
        shares = owner is not None and view and owner.stype == "default"
        if not shares and (owner is not None or not getattr(values.flags, "writeable", True)):
            values, owner = values.copy(), None
    if type(values) is np.ndarray and values.size >= allocator.LARGE:
        allocator.watch(values)
    version = None if owner is None else owner._version
    return wrap(data.with_data(values) if isinstance(data, Sparse) else values, ctx, version, like)  # type: ignore[no-any-return]


def _overlaps(xp: Xp, values: Buffer, array: Array) -> bool:
    other = stored_values(array._data)
    return values is other or (values.base is not None and bool(xp.may_share_memory(values, other)))


def check_targets(out: object, results: Sequence[Shaped], ctx: Context) -> list[Array]:
    """The arrays in an `out=`, if they can take these results."""
    targets: list[Any] = list(out) if isinstance(out, (list, tuple)) else [out]
    if len(targets) != len(results):
        raise ValueError(f"out has {len(targets)} arrays for {len(results)} results")
    for target, result in zip(targets, results, strict=True):
        if not isinstance(target, Array):
            raise TypeError(f"out must be an NDArray, not {type(target).__name__}")
        if target.shape != (shape := result.shape or target._scalar_shape) or not is_one_device(
            target._ctx, ctx
        ):
            raise ValueError(
                f"out has shape {target.shape} on {target._ctx}, "
                f"but the result has {shape} on {ctx}"
            )
        if target._data.dtype != result.dtype:
            raise TypeError(
                f"out has dtype {target._data.dtype}, but the result has {result.dtype}"
            )
    return targets


def is_one_device(a: Context, b: Context) -> bool:
    """Pinned and shared memory, in which loaders put their batches, are the CPU's own."""
    return a is b or (a.device_id == b.device_id and "gpu" not in (a.device_type, b.device_type))


def sharing(target: Array, inputs: Inputs) -> Inputs:
    """The operands of a write to `target`: all inputs if it is one of them, and else none."""
    for x in inputs:
        if x is not None and x._version is target._version:
            return inputs
    return ()


def written(
    name: str, ctx: Context, pieces: Sequence[Storage], out: object, inputs: Inputs
) -> list[Array]:
    """The arrays of `out`, holding these results."""
    targets, run = check_targets(out, pieces, ctx), ctx._backend.run
    if len(pieces) > 1:  # writing one result must not change another that views an input
        pieces = [
            run(adopted, ctx, piece, inputs, target._result_class, False)._data
            for target, piece in zip(targets, pieces, strict=True)
        ]
    for target in targets:
        begin_write(name, target, *sharing(target, inputs))
    for target, piece in zip(targets, pieces, strict=True):
        run(assign, target._data, piece)
    return targets


def may_write_into(
    xp: Xp, target: Storage, operands: Sequence[Buffer | None], entrywise: bool
) -> bool:
    """Whether a kernel can write `target` as it reads. An `entrywise` one may write an input."""
    for x in operands:
        if x is not None and not (entrywise and x is target) and xp.may_share_memory(x, target):
            return False
    return True
