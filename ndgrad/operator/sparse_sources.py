"""What the tape knows of sparse arrays, so that a gradient is computed only where it is needed.

A sparse array has a *fixed pattern* if no change to any variable could make another of its entries
non-zero. Only the gradient at its stored entries then matters. `x.tostype("csr")` of a dense
variable has no fixed pattern, and nor has a sparse variable.
"""

from __future__ import annotations

from ndgrad.core.array import Array, Variable
from ndgrad.core.backend import Xp
from ndgrad.core.spec import Spec
from ndgrad.core.storage import RowSparse, Sparse, zeros
from ndgrad.core.tape import Source
from ndgrad.operator.routes import announce_fallback


class SparseSpec(Spec):
    """That of a source with a fixed `pattern`, or with None, of a sparse variable."""

    __slots__ = ("pattern",)

    def __init__(self, spec: Spec, pattern: Sparse | None) -> None:
        super().__init__(spec.shape, spec.dtype, spec.stype, spec.ctx)
        self.pattern = pattern and pattern.with_data(pattern.data)  # safe from a later write


def fixed_pattern(source: Source) -> Sparse | None:
    return source.spec.pattern if isinstance(source.spec, SparseSpec) else None


def variable_spec(array: Array, grad: Array) -> Spec:
    """The spec of a variable with this gradient buffer."""
    return grad._spec if "default" in (array.stype, grad.stype) else SparseSpec(grad._spec, None)


def announce_full_gradient(xp: Xp, source: Source) -> None:
    """Warn of a gradient at every entry of a sparse variable, or refuse one that is too large."""
    nothing = zeros(xp, source.shape, source.dtype, source.stype)
    announce_fallback("backward", [nothing], "a gradient at every entry of a sparse variable")


class RowsDestination(Source):
    """A variable as a kernel sees it when it may hand over its row-sparse gradient."""

    __slots__ = ("storage",)

    def __init__(self, variable: Variable) -> None:
        self.spec, self.storage = variable.spec, variable.grad._data


def handed_over(source: Source, rows: RowSparse) -> RowSparse:
    """The gradient to return for `rows`, which nobody else holds, so that they are not copied."""
    if isinstance(source, RowsDestination) and isinstance(source.storage, RowSparse):
        source.storage.become(rows.astype(source.dtype, copy=False))
        return source.storage
    return rows
