"""Direct float32 convolution: stage a box of windows, then multiply it in registers.

Weights are read where they lie. The transpose of a strided convolution is one plain convolution
for each remainder of the stride, so no zeros are multiplied.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.operator.cpu.runtime.compiling import helper, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.shape.rearranging import permuted
from ndgrad.operator.cpu.spatial import depthwise, winograd
from ndgrad.operator.cpu.spatial.staging import (
    Axis,
    Boxes,
    Stage,
    cut,
    fill,
    grid,
    lay_out,
    locate,
    spread_pitch,
)
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    between,
    keep_rolled,
    load_all,
    scratch,
    splat,
    store_first,
    sum_lanes,
    where,
)
from ndgrad.operator.cpu.vector.tiles import ROWS, multiply, transpose
from ndgrad.operator.spatial.windows import Windows
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_STAGED = 1 << 16  # entries of a stage that sits well in the second-level cache
_LARGEST = 1 << 21  # entries of any stage, unless one vector of windows needs more
_FEWEST, _MOST = 7 * LANES, 1024  # windows in a box
_MOST_PHASES = 64  # beyond this, the remainders of a stride make too many small calls
_TAPS_AT_ONCE = 512  # rows of a weight gradient that one item of work sums
_PARTS = 16  # items of work that a weight gradient is cut into, at least
_PRODUCTS_PER_ENTRY = 16  # multiplications that take as long as streaming an entry


class _Plan(NamedTuple):
    boxes: Boxes
    stage: Stage
    starts: Any  # of each tap's run in the stage
    weight_steps: Any  # of each tap, from the start of its filter
    filter_pitch: int
    origin: tuple[int, int, int]  # results are written from here,
    spacing: tuple[int, int, int]  # and this far apart


def _volumes(x: Buffer) -> Buffer:
    return x.reshape(*x.shape[:2], *[1] * (5 - x.ndim), *x.shape[2:])


@functools.lru_cache(maxsize=256)
def _axes(windows: Windows) -> tuple[Axis, ...]:
    return tuple(
        Axis(extent, count, stride, tuple(tap * dilate - before for tap in range(size)))
        for extent, size, stride, dilate, before, count in zip(*windows.in_3d(), strict=True)
    )


def _boxes(batch: int, axes: tuple[Axis, ...], channels: int) -> Boxes:
    depth, height, width = (len(axis.shifts) for axis in axes)
    copies = channels * depth * min(height, axes[1].step) * width
    snug, most = _STAGED // max(1, copies), _LARGEST // max(1, copies)
    return cut(batch, axes, max(LANES, min(_MOST, most, max(_FEWEST, snug))))


@functools.lru_cache(maxsize=256)
def _response_plans(batch: int, weight: Shape, windows: Windows) -> list[_Plan]:
    axes = _axes(windows)
    boxes = _boxes(batch, axes, weight[1])
    stage, starts = lay_out(axes, boxes, weight[1])
    return [_Plan(boxes, stage, starts, np.arange(len(starts)), len(starts), (0, 0, 0), (1, 1, 1))]


@functools.lru_cache(maxsize=256)
def _image_plans(batch: int, weight: Shape, windows: Windows, groups: int) -> list[_Plan]:
    filters, (_, height, width), size = weight[0] // groups, windows.size, math.prod(windows.size)
    plans = []
    for origin in itertools.product(*map(range, map(min, windows.stride, windows.extent))):
        axes, taps = [], []
        for axis, first in zip(_axes(windows), origin, strict=True):
            met = [tap for tap, shift in enumerate(axis.shifts) if (first - shift) % axis.step == 0]
            shifts = tuple((first - axis.shifts[tap]) // axis.step for tap in met)
            axes.append(Axis(axis.count, len(range(first, axis.extent, axis.step)), 1, shifts))
            taps.append(np.array(met))
        boxes = _boxes(batch, tuple(axes), filters)
        stage, starts = lay_out(tuple(axes), boxes, filters)
        steps = grid(
            np.arange(filters) * weight[1] * size,
            taps[0] * height * width,
            taps[1] * width,
            taps[2],
        )
        plans.append(_Plan(boxes, stage, starts, steps, size, origin, windows.stride))  # type: ignore[arg-type]
    return plans


@ordered_kernel
def _emit(
    sums: Buffer,
    pitch: int,
    bias: Buffer,
    y: Buffer,
    channel: int,
    channels: int,
    plan: _Plan,
    box: int,
) -> None:
    """Add the bias to a box's sums for some channels, and put them in their places in `y`."""
    _, all_channels, depth, height, width = y.shape
    boxes, origin, spacing = plan.boxes, plan.origin, plan.spacing
    first_slice, top, left, rows = locate(boxes, box)
    columns, line = min(boxes.size[2], boxes.total[2] - left), boxes.size[0] * boxes.size[2]
    flat = y.reshape(-1)
    for s in range(min(boxes.size[0], boxes.total[0] - first_slice)):
        image, z = divmod(first_slice + s, plan.stage.depth)
        for c in range(channels):
            plane = (image * all_channels + channel + c) * depth + origin[0] + z * spacing[0]
            offset = bias[channel + c]
            for r in range(rows):
                at = c * pitch + r * line + s * boxes.size[2]
                to = (plane * height + origin[1] + (top + r) * spacing[1]) * width
                to += origin[2] + left * spacing[2]
                if spacing[2] == 1:
                    for k in range(0, columns, LANES):
                        store_first(y, to + k, load_all(sums, at + k) + splat(offset), columns - k)
                else:
                    for k in range(columns):
                        flat[np.uint64(to + k * spacing[2])] = sums[np.uint64(at + k)] + offset


@ordered_kernel
def _correlate(
    start: int,
    stop: int,
    x: Buffer,
    weight: Buffer,
    bias: Buffer,
    y: Buffer,
    plan: _Plan,
    height: int,
    pitch: int,
) -> None:
    """An item is `height` filters of one box of one group. `weight` has a row for each group."""
    boxes, groups = plan.boxes, len(weight)
    channels, filters = x.shape[1] // groups, y.shape[1] // groups
    tiles, rows = -(-filters // height), np.empty(height, np.int64)
    staged, sums = scratch(channels * plan.stage.pitch), scratch(height * pitch)
    for item in range(start, stop):
        group, box = divmod(item // tiles, boxes.count[0] * boxes.count[1] * boxes.count[2])
        first = item % tiles * height
        if item == start or first == 0:
            fill(staged, plan.stage, x, group * channels, channels, boxes, box)
        for i in range(height):
            rows[i] = min(first + i, filters - 1) * plan.filter_pitch
        length = locate(boxes, box)[3] * boxes.size[0] * boxes.size[2]
        depth, adds = len(plan.starts), np.bool_(False)  # a literal would compile it again
        multiply(
            weight[group],
            rows,
            plan.weight_steps,
            staged,
            plan.starts,
            sums,
            depth,
            pitch,
            adds,
            length,
        )
        _emit(
            sums, pitch, bias, y, group * filters + first, min(height, filters - first), plan, box
        )


def _depthwise_plan(
    x: Buffer, filters: int, groups: int, axes: tuple[Axis, ...]
) -> depthwise.Plan | None:
    return depthwise.plan_for(len(x), groups, axes) if x.shape[1] == filters == groups else None


def _run(
    plans: list[_Plan] | depthwise.Plan,
    x: Buffer,
    weight: Buffer,
    groups: int,
    bias: Buffer | None,
    shape: Shape,
) -> Buffer:
    y, filters = allocator.empty(shape, FLOAT32), shape[1] // groups
    bias = np.zeros(shape[1], FLOAT32) if bias is None else bias
    arrays = _volumes(x), weight.reshape(groups, -1), bias, _volumes(y)
    if isinstance(plans, depthwise.Plan):
        depthwise.correlate(plans, *arrays)
        return y
    height = ROWS if filters > 2 else 1
    for plan in plans:
        count = math.prod(plan.boxes.count) * groups * -(-filters // height)
        work = y.size // len(plans) * (2 + len(plan.starts) // _PRODUCTS_PER_ENTRY)
        pitch = spread_pitch(math.prod(plan.boxes.size))
        parallel_for(_correlate, count, work + weight.size, *arrays, plan, height, pitch)
    return y


def _by_winograd(
    x: Buffer,
    weight: Buffer,
    axes: tuple[Axis, ...],
    bias: Buffer | None,
    shape: Shape,
    transposed: bool,
) -> Buffer | None:
    if (plan := winograd.plan_for(len(x), weight.shape, axes, transposed)) is None:
        return None
    y, bias = allocator.empty(shape, FLOAT32), np.zeros(shape[1], FLOAT32) if bias is None else bias
    return y if winograd.correlate(plan, _volumes(x), weight, bias, _volumes(y)) else None


def _unless_spoiled(result: Buffer, corner: Buffer) -> Buffer | Declined:
    """These kernels multiply padding too, so one infinite or NaN factor spoils a whole channel.

    That shows in any `corner` of the result, and the portable kernel then keeps it in its place.
    """
    return result if math.isfinite(corner.sum()) else DECLINED


def _suits(a: Buffer, b: Buffer, windows: Windows) -> bool:
    """Lanes are numbered in int32."""
    reach = max(windows.extent) + max(windows.before) + max(windows.size) * max(windows.dilate)
    return bool(a.dtype == FLOAT32 and b.size and reach < 1 << 29)


@tuned
def responses(
    xp: Xp, x: Buffer, weight: Buffer, windows: Windows, groups: int, bias: Buffer | None = None
) -> Buffer | Declined:
    if not _suits(x, weight, windows) or len(x) * math.prod(windows.count) < LANES // 2:
        return DECLINED
    axes, shape = _axes(windows), (len(x), len(weight), *windows.count)
    if groups == 1 and (y := _by_winograd(x, weight, axes, bias, shape, False)) is not None:
        return y
    direct = _depthwise_plan(x, len(weight), groups, axes)
    y = _run(
        direct or _response_plans(len(x), weight.shape, windows), x, weight, groups, bias, shape
    )
    return _unless_spoiled(y, y.reshape(*y.shape[:2], -1)[0, :, 0])


@tuned
def images(
    xp: Xp, y: Buffer, weight: Buffer, windows: Windows, groups: int, bias: Buffer | None = None
) -> Buffer | Declined:
    # Where most taps would meet only padding, as with a 1 by 1 response, scattering does less.
    if (
        not _suits(y, weight, windows)
        or math.prod(windows.stride) > _MOST_PHASES
        or not 0 < math.prod(windows.extent) < 4 * math.prod(windows.stride + windows.count)
    ):
        return DECLINED
    shape, direct = (len(y), weight.shape[1] * groups, *windows.extent), None
    if max(windows.stride) == 1:
        mirrored = tuple(
            Axis(axis.count, axis.extent, 1, tuple(-shift for shift in axis.shifts))
            for axis in _axes(windows)
        )
        if groups == 1 and (x := _by_winograd(y, weight, mirrored, bias, shape, True)) is not None:
            return x
        direct = _depthwise_plan(y, shape[1], groups, mirrored)
    plans = direct or _image_plans(len(y), weight.shape, windows.in_3d(), groups)
    x = _run(plans, y, weight, groups, bias, shape)
    return _unless_spoiled(x, x[(0, ..., *map(slice, windows.stride))])  # type: ignore[arg-type]


class _GradientPlan(NamedTuple):
    boxes: Boxes
    stage: Stage
    starts: Any  # of the runs of a block of channels, with some to spare for the last tile
    head_stage: Stage
    block: int  # channels
    taps: int  # to a channel
    pitch: int  # of the transposed responses, and of the sums
    positions: Any  # of a box's windows in a run,
    head_positions: Any  # and in the transposed responses


@functools.lru_cache(maxsize=256)
def _gradient_plan(batch: int, channels: int, filters: int, windows: Windows) -> _GradientPlan:
    axes, taps = _axes(windows), math.prod(windows.size)
    block = min(channels, -(-_TAPS_AT_ONCE // (taps * ROWS)) * ROWS)
    boxes = _boxes(batch, axes, max(block, filters))
    stage, starts = lay_out(axes, boxes, block)
    head_stage, _ = lay_out(tuple(Axis(axis.count, axis.count, 1, (0,)) for axis in axes), boxes, 1)
    positions = np.arange(math.prod(boxes.size))
    spare, pitch = np.pad(starts, (0, ROWS)), spread_pitch(filters)
    return _GradientPlan(
        boxes, stage, spare, head_stage, block, taps, pitch, positions, positions * pitch
    )


@helper
def _dot(a: Buffer, a_start: int, b: Buffer, b_start: int, length: int) -> Any:
    total, whole = splat(np.float32(0)), length - length % LANES
    for i in range(0, whole, LANES):
        keep_rolled()
        total = total + load_all(a, a_start + i) * load_all(b, b_start + i)
    rest = load_all(a, a_start + whole) * load_all(b, b_start + whole)
    return sum_lanes(where(between(0, length - whole), total + rest, total))


@ordered_kernel
def _sum_products(
    start: int, stop: int, x: Buffer, y: Buffer, parts: Buffer, plan: _GradientPlan
) -> None:
    """An item is one block of channels of one group, summed over one part of the boxes.

    `parts` is (parts, groups, filters, taps of all channels).
    """
    count, groups, filters, all_taps = parts.shape
    boxes, channels, head_pitch = plan.boxes, all_taps // plan.taps, plan.head_stage.pitch
    blocks, pitch = -(-channels // plan.block), plan.pitch
    total, flat = boxes.count[0] * boxes.count[1] * boxes.count[2], parts.reshape(-1)
    staged, heads = scratch(plan.block * plan.stage.pitch), scratch(filters * head_pitch)
    turned, sums = scratch(len(plan.positions) * pitch), scratch(len(plan.starts) * pitch)
    few = filters < LANES // 4  # too few to fill a vector, so the lanes run over windows
    for item in range(start, stop):
        part, group = divmod(item // blocks, groups)
        first = item % blocks * plan.block
        some, first_box = min(plan.block, channels - first), total * part // count
        taps, target = (
            some * plan.taps,
            flat[item // blocks * filters * all_taps + first * plan.taps :],
        )
        for box in range(first_box, total * (part + 1) // count):
            fill(staged, plan.stage, x, group * channels + first, some, boxes, box)
            fill(heads, plan.head_stage, y, group * filters, filters, boxes, box)
            length = locate(boxes, box)[3] * boxes.size[0] * boxes.size[2]
            if few:
                for f in range(filters):
                    for tap in range(taps):
                        dot = _dot(staged, plan.starts[tap], heads, f * head_pitch, length)
                        target[f * all_taps + tap] += dot
                continue
            transpose(heads, head_pitch, turned, pitch, filters, length)
            for tap in range(0, taps, ROWS):
                rows, tile = plan.starts[tap : tap + ROWS], sums[tap * pitch :]
                multiply(
                    staged,
                    rows,
                    plan.positions,
                    turned,
                    plan.head_positions,
                    tile,
                    length,
                    pitch,
                    box > first_box,
                    filters,
                )
        if not few:
            transpose(sums, pitch, target, all_taps, taps, filters)


@tuned
def weights(xp: Xp, x: Buffer, y: Buffer, windows: Windows, groups: int) -> Buffer | Declined:
    if not _suits(x, y, windows):
        return DECLINED
    channels, filters = x.shape[1] // groups, y.shape[1] // groups
    shape = y.shape[1], channels, *windows.size
    if direct := _depthwise_plan(x, y.shape[1], groups, _axes(windows)):
        dw = depthwise.sum_products(direct, _volumes(x), _volumes(y)).reshape(shape)
        return _unless_spoiled(dw, dw)
    plan = _gradient_plan(len(x), channels, filters, windows)
    items, taps = groups * -(-channels // plan.block), channels * plan.taps
    count = max(1, min(_PARTS // items, math.prod(plan.boxes.count)))
    parts = np.zeros((count, groups, filters, taps), FLOAT32)
    work = y.size * (2 + taps // _PRODUCTS_PER_ENTRY)
    parallel_for(_sum_products, count * items, work, _volumes(x), _volumes(y), parts, plan)
    dw = (parts.sum(axis=0) if count > 1 else parts).reshape(shape)
    return _unless_spoiled(dw, dw.reshape(len(dw), -1)[:, 0])


@tuned
def transposed(xp: Xp, x: Buffer) -> Any:
    return permuted(xp, x, (0, 2, 1))
