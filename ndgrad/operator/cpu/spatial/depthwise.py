"""Direct float32 convolution of each channel with one filter of its own.

With so few products to an entry, copies are what costs. So taps in width share a staged row too,
which is made wider for them, and sums go from registers straight to the result.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.operator.cpu.runtime.compiling import helper, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.spatial.staging import (
    Axis,
    Boxes,
    Stage,
    fill,
    lay_out,
    locate,
    whole_vectors,
)
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    between,
    keep_rolled,
    load_all,
    load_spaced,
    scratch,
    splat,
    store_first,
    sum_lanes,
    where,
)

_STAGED = 1 << 12  # entries of a stage that sits well in the first-level cache
_ROWS = 4  # summed at once
_TAPS = 3  # whose gradients are summed at once


class Plan(NamedTuple):
    boxes: Boxes  # of one slice each, and whole rows
    stage: Stage
    starts: Any  # of each tap's run in a staged channel
    block: int  # channels staged at once


@functools.lru_cache(maxsize=256)
def plan_for(batch: int, channels: int, axes: tuple[Axis, ...]) -> Plan | None:
    """None if a row is too long to stage."""
    depth, height, width = axes
    least = min(width.shifts)
    skips = [(shift - least) // width.step for shift in width.shifts]
    bases = [least + (shift - least) % width.step for shift in width.shifts]
    distinct = tuple(sorted(set(bases)))
    line = whole_vectors(width.count + max(skips))
    if line > _STAGED:
        return None
    copies = len(depth.shifts) * min(len(height.shifts), height.step) * len(distinct)
    rows = min(height.count, _ROWS * max(2, _STAGED // (_ROWS * line * copies)))
    slices = batch * depth.count
    boxes = Boxes(
        (slices, height.count, line), (1, rows, line), (slices, -(-height.count // rows), 1)
    )
    stage, starts = lay_out(
        (depth, height, Axis(width.extent, line, width.step, distinct)), boxes, 1
    )
    starts = starts.reshape(-1, len(distinct))[:, list(map(distinct.index, bases))]
    block = max(1, min(_STAGED // stage.pitch, channels // 8))
    return Plan(boxes, stage, np.ravel(starts + skips), block)


@helper
def _stage_for(plan: Plan) -> Buffer:
    """With room for the rows and lanes that the last sums read and then drop."""
    return scratch(plan.block * plan.stage.pitch + _ROWS * plan.boxes.size[2])


@ordered_kernel
def _correlate(
    start: int, stop: int, x: Buffer, weight: Buffer, bias: Buffer, y: Buffer, plan: Plan
) -> None:
    """An item is one block of channels of one slice."""
    staged = _stage_for(plan)
    _, channels, depth, height, width = y.shape
    boxes, starts, line = plan.boxes, plan.starts, plan.boxes.size[2]
    blocks, down = -(-channels // plan.block), boxes.count[1]
    for item in range(start, stop):
        image, z = divmod(item // blocks, depth)
        first = item % blocks * plan.block
        some = min(plan.block, channels - first)
        for box in range(item // blocks * down, (item // blocks + 1) * down):
            fill(staged, plan.stage, x, first, some, boxes, box)
            _, top, _, rows = locate(boxes, box)
            for channel in range(first, first + some):
                plane = ((image * channels + channel) * depth + z) * height + top
                for r in range(0, rows, _ROWS):
                    for k in range(0, width, LANES):
                        corner = (channel - first) * plan.stage.pitch + r * line + k
                        a = b = c = d = splat(bias[channel])
                        for tap in range(len(starts)):
                            keep_rolled()
                            at, factor = corner + starts[tap], splat(weight[channel, tap])
                            a = a + factor * load_all(staged, at)
                            b = b + factor * load_all(staged, at + line)
                            c = c + factor * load_all(staged, at + 2 * line)
                            d = d + factor * load_all(staged, at + 3 * line)
                        to = (plane + r) * width + k
                        store_first(y, to, a, width - k)
                        if r + 1 < rows:
                            store_first(y, to + width, b, width - k)
                        if r + 2 < rows:
                            store_first(y, to + 2 * width, c, width - k)
                        if r + 3 < rows:
                            store_first(y, to + 3 * width, d, width - k)


def correlate(plan: Plan, x: Buffer, weight: Buffer, bias: Buffer, y: Buffer) -> None:
    """Fill `y`. It and `x` have five axes, and `weight` has a row for each channel."""
    count = plan.boxes.total[0] * -(-len(weight) // plan.block)
    parallel_for(_correlate, count, x.size + y.size, x, weight, bias, y, plan)


@ordered_kernel
def _sum_products(start: int, stop: int, x: Buffer, y: Buffer, sums: Buffer, plan: Plan) -> None:
    """An item is one block of channels. `sums` has spare columns for the last taps."""
    staged = _stage_for(plan)
    _, channels, depth, height, width = y.shape
    boxes, starts, line = plan.boxes, plan.starts, plan.boxes.size[2]
    zero, last = splat(np.float32(0)), len(starts) - 1
    for first in range(start * plan.block, stop * plan.block, plan.block):
        some = min(plan.block, channels - first)
        for box in range(boxes.count[0] * boxes.count[1]):
            fill(staged, plan.stage, x, first, some, boxes, box)
            layer, top, _, rows = locate(boxes, box)
            image, z = divmod(layer, depth)
            for channel in range(first, first + some):
                plane = ((image * channels + channel) * depth + z) * height + top
                for tap in range(0, len(starts), _TAPS):
                    i, j, m = starts[tap], starts[min(tap + 1, last)], starts[min(tap + 2, last)]
                    a = b = c = zero
                    for r in range(rows):
                        for k in range(0, width, LANES):
                            inside = between(0, width - k)
                            head = load_spaced(y, (plane + r) * width + k, 1, inside)
                            at = (channel - first) * plan.stage.pitch + r * line + k
                            a = where(inside, a + head * load_all(staged, at + i), a)
                            b = where(inside, b + head * load_all(staged, at + j), b)
                            c = where(inside, c + head * load_all(staged, at + m), c)
                    sums[channel, tap] += sum_lanes(a)
                    sums[channel, tap + 1] += sum_lanes(b)
                    sums[channel, tap + 2] += sum_lanes(c)


def sum_products(plan: Plan, x: Buffer, y: Buffer) -> Buffer:
    """The weight's gradient, with a row for each channel."""
    channels, taps = x.shape[1], len(plan.starts)
    sums = np.zeros((channels, taps + _TAPS - 1))
    parallel_for(_sum_products, -(-channels // plan.block), x.size + y.size, x, y, sums, plan)
    return sums[:, :taps].astype(np.float32)
