"""Operators that do the work of one of `nd`'s, but read their arguments by NumPy's rules."""

from __future__ import annotations

from collections.abc import Callable

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.backward import Kept
from ndgrad.operator.builtin import Builtin
from ndgrad.operator.plan import Infer, Typed
from ndgrad.operator.registry import OPERATORS
from ndgrad.operator.routes import Kernel


class Variant(Builtin):
    """The kernels and the backward operator of the operator `name`, with another check."""

    _array_kind = "numpy"

    def __init__(
        self,
        name: str,
        check: Kernel | None = None,
        kernel: Kernel | None = None,
        infer: Infer | None = None,
        label: str = "numpy",
    ) -> None:
        base = OPERATORS[name]
        super().__init__(
            base.name,
            kernel or base.kernel,
            infer or base._infer,
            variant=label,
            dtypes=base.dtypes,
            indices=base.indices,
            view=base.view,
            effects=base.effects,
            fusion=base.fusion,
            takes_out=base.takes_out and kernel is None,
            attributes=None if check else base.attributes,
        )
        self._check = check or base._check
        self.routes = [] if kernel else [route for route in base.routes if route.stypes]
        self.gradient, self.differentiable = base.gradient, base.differentiable


def variant(name: str) -> Callable[[Kernel], Variant]:
    """Make a `Variant` of a check, which gives parameters in the form that the kernel takes."""
    return lambda check: Variant(name, check)


def lone_number(name: str) -> Variant:
    """For the calls in which the operator `name` gives one number: that with no axes."""
    base = OPERATORS[name]

    def kernel(xp: Xp, *arguments: object) -> Buffer | Kept:
        found = base.kernel(xp, *arguments)
        if type(found) is Kept:
            return Kept(found.result.reshape(()), found.extra)
        return found.reshape(())  # type: ignore[no-any-return]

    def infer(*arguments: object) -> Typed | tuple[()]:
        assert base._infer is not None
        found = base._infer(*arguments)
        return Typed((), found.dtype) if isinstance(found, Typed) else ()

    return Variant(name, None, kernel, infer)
