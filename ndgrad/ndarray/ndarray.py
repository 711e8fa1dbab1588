"""The NDArray class."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.autograd import gradients, modes
from ndgrad.core import storage
from ndgrad.core.array import CLASSES, Variable, begin_write
from ndgrad.core.backend import Buffer
from ndgrad.core.capture import announce_read
from ndgrad.core.context import Context, as_context
from ndgrad.core.critical import import_late
from ndgrad.core.dtypes import as_dtype
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, UnsupportedError, naming
from ndgrad.core.storage import check_stype
from ndgrad.core.tape import mark_shared
from ndgrad.ndarray.math_methods import MathMethods
from ndgrad.ndarray.shape_methods import ShapeMethods
from ndgrad.operator import conversion
from ndgrad.operator.nn import probabilities
from ndgrad.operator.norms.norm import norm
from ndgrad.operator.routes import announce_fallback
from ndgrad.operator.shape.like import zeros_as
from ndgrad.operator.shape.views import view_as

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray


class NDArray(MathMethods, ShapeMethods, stype="default"):
    """An n-dimensional array on a device. Make one with `nd.array`, `nd.zeros` and the like.

    >>> mx.nd.array([[1, 2], [3, 4]]) * 2
    <BLANKLINE>
    [[2. 4.]
     [6. 8.]]
    <NDArray 2x2 @cpu(0)>
    """

    __slots__ = ()
    __array_priority__ = 1000.0  # NumPy's operators then defer to ours
    __hash__ = object.__hash__

    def __init__(self, *args: object, **options: object) -> None:
        raise InvalidTypeError("NDArray: make arrays with nd.array, nd.zeros or nd.sparse")

    @property
    def writable(self) -> bool:
        """False only for an array on read-only memory that it shares with another library."""
        return getattr(getattr(self._data, "flags", None), "writeable", True)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        values = f"{self.asnumpy()}\n" if self.stype == "default" else ""
        return f"\n{values}<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._ctx}>"

    # Reading values

    def asnumpy(self) -> Buffer:
        """A dense NumPy copy."""
        backend = self._ctx._backend
        values = backend.download(backend.run(storage.to_dense, self._data))
        return values.copy() if values is self._data else values

    def asscalar(self) -> Any:
        """The only entry, as a NumPy scalar."""
        if self.size != 1:
            raise InvalidValueError(f"an array of shape {self.shape} is not a single number")
        return self.asnumpy().flat[0]

    def wait_to_read(self) -> None:
        """Wait until the values have been computed."""
        self._ctx._backend.synchronize()

    def __bool__(self) -> bool:
        return self.size != 0 and bool(self.asscalar())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __format__(self, spec: str) -> str:
        return format(self.asscalar(), spec) if spec else str(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Buffer:
        # Always a copy: a write through NumPy would escape the version check.
        if copy is False:
            raise InvalidValueError("an NDArray is always copied; np.from_dlpack shares its memory")
        if self.stype != "default":
            announce_fallback("np.asarray", [self._data], "")
        return np.asarray(self.asnumpy(), dtype)

    def __dlpack__(self, **options: object) -> Any:
        announce_read()
        mark_shared(self._version)
        # On its own card, whose stream is the one that the consumer must wait for.
        return self._ctx._backend.run(lambda xp: self._dense("DLPack").__dlpack__(**options))

    def __dlpack_device__(self) -> Any:
        return self._dense("DLPack").__dlpack_device__()

    def to_dlpack_for_read(self) -> Any:
        """A DLPack capsule on the array's own memory."""
        return self.__dlpack__()

    def to_dlpack_for_write(self) -> Any:
        """A DLPack capsule on the array's own memory. This counts as a write."""
        begin_write("to_dlpack_for_write", self)
        return self.__dlpack__()

    @property
    def __cuda_array_interface__(self) -> Any:
        # An AttributeError unless dense and on a card.
        return self._ctx._backend.run(lambda xp: self._data.__cuda_array_interface__)  # type: ignore[union-attr]

    def _dense(self, purpose: str) -> Any:
        if self.stype != "default":
            raise UnsupportedError(f"{purpose} needs a dense array; use tostype('default')")
        return self._data

    def __reduce__(self) -> tuple[Callable[..., NDArray], tuple[Any, ...]]:
        from ndgrad.ndarray.interop import pickled

        return pickled(self)

    def __copy__(self) -> NDArray:
        with modes.pause():
            return self.copy()

    def __deepcopy__(self, memo: object) -> NDArray:
        return self.__copy__()

    # Copies

    def copy(self) -> NDArray:
        """A copy on the same device."""
        return conversion.identity(self)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """The array with a dtype, or another array's; itself if it has that and `copy` is false."""
        if not copy and as_dtype(dtype) == self._spec.dtype:
            return self
        return conversion.cast(self, dtype)

    def tostype(self, stype: str) -> NDArray:
        """A copy with the storage type "default", "csr" or "row_sparse"."""
        return conversion.cast_storage(self, stype)

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy to a device, or into an array, which keeps its dtype and storage type."""
        if isinstance(other, Context):
            return conversion.transfer(self, other)
        if not isinstance(other, NDArray):
            raise InvalidTypeError(f"copyto: needs an NDArray or a Context, not {other!r}")
        if other.shape != self.shape:
            raise InvalidValueError(f"copyto: shapes {self.shape} and {other.shape} differ")
        source = self.as_in_context(other._ctx).astype(other.dtype, copy=False)
        return conversion.identity(source, out=other)

    def as_in_context(self, context: Context) -> NDArray:
        """The array itself if it is on that device, or else a copy there."""
        return self if as_context(context) is self._ctx else self.copyto(as_context(context))

    as_in_ctx = as_in_context

    def as_nd_ndarray(self) -> NDArray:
        """The array itself; or of an `mx.np` array, a view that keeps its gradient.

        A view of an array with no axes has the shape `(1,)`, and no `.grad` of its own.
        """
        return self if self._scalar_shape else view_as(self, "default")

    def as_np_ndarray(self) -> ndarray:
        """The array as one of `mx.np`: a view that keeps its gradient."""
        if "numpy" not in CLASSES:
            import_late("ndgrad.numpy")
        return view_as(self, "numpy") if self._scalar_shape else self  # type: ignore[return-value]

    # Gradients

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Give the array a gradient buffer, `.grad`, and forget how the array was computed.

        `grad_req` is "write", "add" or "null". The buffer has the array's storage type by default.
        """
        with naming("attach_grad"):
            check_stype(stype or self.stype, self.shape)
        zeros = zeros_as(self.detach(), stype or self.stype)
        gradients.mark_variables(self, zeros, grad_req)

    @property
    def grad(self) -> NDArray | None:
        """The lasting array that `backward` writes into; None before `attach_grad`."""
        if type(self._source) is not Variable:
            return None
        grad: Any = self._source.grad
        if grad._scalar_shape != self._scalar_shape and grad.stype == "default":
            grad = grad.as_nd_ndarray() if self._scalar_shape else grad.as_np_ndarray()
        return grad  # type: ignore[no-any-return]

    @grad.setter
    def grad(self, value: NDArray) -> None:
        grad = self.grad  # `x.grad *= 2` assigns the same array, or a view like it, back
        if grad is None or getattr(value, "_version", None) is not grad._version:
            raise AttributeError("grad cannot be replaced; write x.grad[:] = value")

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """`autograd.backward` from this array."""
        gradients.backward([self], [out_grad], retain_graph, train_mode)

    def detach(self) -> NDArray:
        """A view of the same values through which no gradient flows."""
        return conversion.detach(self)

    norm = norm
    softmax = probabilities.softmax
    log_softmax = probabilities.log_softmax
    softmin = probabilities.softmin
