"""The `Windows` of `windows.cuh`."""

from __future__ import annotations

import functools
import math

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.operator.spatial.windows import Windows


@functools.lru_cache(256)
def geometry(windows: Windows, inner: int = 1) -> Buffer | None:
    """None if there is nothing to slide over, or positions may not fit in its ints."""
    extent, size, stride, dilate, before, count = windows = windows.in_3d()
    reach = max(count) * max(stride) + max(size) * max(dilate) + max(extent) + max(map(abs, before))
    volumes = math.prod(extent), math.prod(count)
    if max(*volumes, reach, inner) >= 1 << 31 or 0 in volumes:
        return None
    return np.array([*(number for field in windows for number in field), inner], np.int32)
