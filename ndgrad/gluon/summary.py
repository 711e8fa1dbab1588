"""The table that `Block.summary` prints."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ndgrad.gluon.block import Block
    from ndgrad.gluon.parameter import Parameter


def _shapes(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return ", ".join(map(_shapes, value))
    return str(getattr(value, "shape", value))


def summarize(model: Block, inputs: tuple[object, ...]) -> str:
    rows = [("Layer (type)", "Output Shape", "Param #"), ("Input", _shapes(inputs), "0")]
    used: list[Parameter] = []

    def note(block: Block, args: object, output: object) -> None:
        used.extend(block.params.values())
        label = f"{type(block).__name__}-{len(rows) - 1}"
        rows.append((label, _shapes(output), str(_count(block.params.values()))))

    with contextlib.ExitStack() as hooks:
        for block in dict.fromkeys(model._walk()):
            if not type(block).__name__.endswith("Sequential"):
                hooks.enter_context(block.register_forward_hook(note))
        model(*inputs)
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
    total, unique = _count(used), _count(set(used))
    trainable = _count(param for param in used if param.grad_req != "null")
    totals = {
        "Total params": total,
        "Trainable params": trainable,
        "Non-trainable params": total - trainable,
        "Shared params": total - unique,
        "Unique params": unique,
    }
    rule = "-" * len(lines[0])
    return "\n".join([lines[0], rule, *lines[1:], rule, *(f"{k}: {n}" for k, n in totals.items())])


def _count(params: Iterable[Parameter]) -> int:
    return sum(math.prod(param._shape or (0,)) for param in params)
