"""The nodes of the autograd graph, and each thread's recording state.

Nodes hold buffers and other nodes, never the arrays that point to them, so there are no cycles
and a graph is freed as soon as its last array is.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    from ndgrad.core.backend import Buffer
    from ndgrad.core.capture import Capture
    from ndgrad.core.context import Context
    from ndgrad.core.dtypes import DType, Shape
    from ndgrad.core.spec import Spec

# Shared by all views of a buffer: a counter that every write raises, and its value when the buffer
# was last saved for a backward pass that is still to come, or else -1. Any further items are weak
# references to functions that want to be called before the next write. The first of them
# may be `mark_shared`'s mark, which stays.
Version: TypeAlias = list[Any]


def _shared() -> bool:
    return True  # as a reference that is alive


def mark_shared(version: Version) -> None:
    """Note that another library has the buffer, and so may write it uncounted."""
    if not is_shared(version):
        version.insert(2, _shared)


def is_shared(version: Version) -> bool:
    return len(version) > 2 and version[2] is _shared


def count_write(version: Version) -> None:
    """Raise the version of a buffer that is about to be written."""
    while len(version) > 2 and version[-1] is not _shared:
        if (reader := version.pop()()) is not None:
            reader()
    version[0] += 1


class Source:
    """Where a recorded array came from, and so where its gradient goes."""

    __slots__ = ("parents", "spec")
    spec: Spec  # with the storage type in which the gradient would best arrive
    parents: Sequence[Source | None] | None  # None once a backward pass has freed it
    out: Buffer | None = None  # a buffer that a kernel may write the gradient into, and return
    may_be_sparse = True  # whether the gradient may be, at all

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def ctx(self) -> Context:
        return self.spec.ctx

    @property
    def stype(self) -> str:
        return self.spec.stype

    if TYPE_CHECKING:  # so that `source and gradient` is a gradient or None

        def __bool__(self) -> Literal[True]: ...


Wrt: TypeAlias = Sequence[Source | None]  # for each input; None if no gradient is wanted
Wanted: TypeAlias = tuple[Source]  # the same, where only the first input has a gradient


class Node(Source):
    """One call of an operator."""

    __slots__ = ("backward", "order", "outputs", "params", "saved", "stamps")
    order: int  # later calls have higher numbers; once it is freed, the number of that moment
    backward: Any  # the backward operator, whose class is defined above this package
    params: Sequence[Any]
    saved: Sequence[Any]
    stamps: Sequence[tuple[int, Version, int]]  # slot, version, and its count when saved
    outputs: Sequence[Spec] | None  # given if there are several


class _Mode(threading.local):
    recording = False
    training = False
    capture: Capture | None = None


mode = _Mode()
