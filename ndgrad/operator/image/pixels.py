"""What the image operators share."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, DType
from ndgrad.core.spec import Shaped


def check_image(x: Shaped) -> None:
    if x.ndim not in (3, 4) or 0 in x.shape[-3:]:
        raise ValueError(f"needs an image of three axes, or a batch of them, not {x.shape}")


def as_floats(x: Buffer) -> Buffer:
    return x.astype(np.result_type(x.dtype, FLOAT32), copy=False)


def rounded(xp: Xp, values: Buffer, dtype: DType) -> Buffer:
    """Computed values in `dtype`. Integers saturate."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = xp.clip(xp.rint(values), limits.min, limits.max)
    return values.astype(dtype, copy=False)
