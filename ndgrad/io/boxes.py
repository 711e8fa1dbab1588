"""The labels of detection: rows of a class, then left, top, right and bottom from 0 to 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ndgrad.core.backend import Buffer

CORNERS = slice(1, 5)

Box = Sequence[float] | Buffer  # left, top, right, bottom


def split_label(label: Buffer) -> tuple[Buffer, Buffer]:
    """A flat label's header, which starts with its own width and an object's, and its objects."""
    header, width = label[:2] if label.size >= 2 else (0, 0)
    whole = header % 1 == width % 1 == 0 and 2 <= header <= label.size and width >= 5
    if not whole or (label.size - header) % width or width > max(label.size, 6):
        raise ValueError(
            "its label must be a header's width, an object's width of 5 or more, the rest of the "
            f"header and whole objects, not {label.size} numbers that start with {label[:2]}"
        )
    return label[: int(header)], label[int(header) :].reshape(-1, int(width))


def areas(corners: Buffer) -> Buffer:
    return np.asarray((corners[..., 2:] - corners[..., :2]).clip(0).prod(axis=-1))


def overlaps(objects: Buffer, box: Box) -> Buffer:
    """The area that each object shares with a box."""
    return areas(objects[:, CORNERS].clip(np.tile(box[:2], 2), np.tile(box[2:], 2)))


def seen_from(objects: Buffer, box: Box) -> Buffer:
    """The objects' labels in an image that is just this box, which may reach past the old one."""
    origin, moved = np.tile(box[:2], 2), objects.copy()
    moved[:, CORNERS] = ((objects[:, CORNERS] - origin) / (np.tile(box[2:], 2) - origin)).clip(0, 1)
    return moved


def mirrored(objects: Buffer) -> Buffer:
    moved = objects.copy()
    moved[:, [1, 3]] = 1 - objects[:, [3, 1]]
    return moved
