"""Seeing an array of `nd` as one of `mx.np`, and the reverse."""

from __future__ import annotations

from collections.abc import Sequence

from ndgrad.core.array import CLASSES, A, Array, Variable
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Node, mode
from ndgrad.operator.builtin import Builtin, last_shape
from ndgrad.operator.dispatch import Params
from ndgrad.operator.plan import Fusion
from ndgrad.operator.routes import announce_fallback
from ndgrad.operator.shape.reshaping import reshaped_view


class _View(Builtin):
    """A `reshape` whose result is of the class with this key in `CLASSES`."""

    def __init__(self, kind: str) -> None:
        super().__init__(
            "reshape",
            reshaped_view.kernel,
            last_shape,
            variant=f"as {kind}",
            view=True,
            fusion=Fusion.INJECTIVE,
            shares=reshaped_view,
        )
        self._array_kind = kind
        self.check(self._shape)

    def _shape(self, x: Shaped) -> tuple[Shape]:
        return (x.shape or CLASSES[self._array_kind or "default"]._scalar_shape,)

    def _announce_fallback(self, storages: Sequence[Shaped], params: Params) -> None:
        announce_fallback("this function of mx.np", storages, "")  # the user called no reshape


_VIEWS = {key: _View(key) for key in ("default", "numpy")}


def view_as(data: Array[A], kind: str) -> A:
    """A view of class `CLASSES[kind]`. It stays on the tape even while nothing is recorded."""
    source, recording = data._source, mode.recording
    mode.recording = recording or type(source) is Node
    try:
        view = _VIEWS[kind](data)
    finally:
        mode.recording = recording
    if type(source) is Variable and view._spec.shape == source.shape:
        view._source = source
    return view
