"""The class `mx.np.ndarray`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ndgrad.core.array import CLASSES
from ndgrad.core.backend import Buffer
from ndgrad.core.context import CPU, Context
from ndgrad.core.dtypes import FLOAT32, DType, Shape
from ndgrad.core.errors import InvalidTypeError, InvalidValueError
from ndgrad.ndarray.ndarray import NDArray
from ndgrad.numpy import protocols
from ndgrad.numpy.methods import Methods
from ndgrad.numpy.operands import DTypeLike, row_major
from ndgrad.operator import conversion

__all__ = ["ndarray"]


class ndarray(Methods, NDArray):  # type: ignore[misc]
    """An array that follows NumPy's rules, lives on a device, and can have a gradient.

    `np.array`, `np.zeros` and the like make one. It is also an `NDArray`, so every function of `nd`
    takes it and gives arrays like it.

    Unlike NumPy's, it is always contiguous: `reshape` and `x[1:3]` are views, while `x.T` and
    `x[:, 0]` are copies. One entry is an array with no axes, which `item()` turns into a number.
    The dtypes are float16, float32, float64, int8, uint8, int32, int64 and bool.

    Examples:
        >>> x = mx.np.array([[1, 2], [3, 4]])
        >>> x[x > 1].sum()
        array(9.)
    """

    __slots__ = ()
    _scalar_shape: ClassVar[Shape] = ()
    __array_ufunc__ = protocols.array_ufunc
    __array_function__ = protocols.array_function

    def __init__(self, *args: object, **options: object) -> None:
        raise InvalidTypeError("ndarray: make arrays with np.array, np.zeros and the like")

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        """The type of the entries."""
        return self._spec.dtype

    @property
    def itemsize(self) -> int:
        """The bytes that an entry takes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that all entries take."""
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self._spec.ndim:
            raise InvalidTypeError("an array with no axes has no length")
        return self._spec.shape[0]

    def __iter__(self) -> Iterator[ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        values = self.asnumpy()
        parts = [np.array2string(values, separator=", ", prefix="array(")]
        parts += [f"shape={self.shape}"] * (not self.size and self.shape != (0,))
        parts += [f"dtype={self.dtype}"] * (self.dtype not in (FLOAT32, bool))
        parts += [f"ctx={self._ctx}"] * (self._ctx is not CPU)
        return f"array({', '.join(parts)})"

    def __str__(self) -> str:
        return str(self.asnumpy()) + ("" if self._ctx is CPU else f" @{self._ctx}")

    def __bool__(self) -> bool:
        if self.size > 1:
            raise InvalidValueError("an array of several entries has no truth; use any() or all()")
        return super().__bool__()

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise InvalidTypeError("only an integer array with no axes is an index")
        return operator.index(self.item())

    def item(self, *args: int | Shape) -> Any:
        """One entry, as a Python number.

        Args:
            *args: Nothing, for an array of one entry; a position in the flattened array; or an
                index for each axis.
        """
        if not args:
            return self.asscalar().item()
        key = args[0] if len(args) == 1 else args
        return (self if isinstance(key, tuple) else self.reshape(-1))[key].item()

    def tolist(self) -> Any:
        """The entries as nested lists of Python numbers."""
        return self.asnumpy().tolist()

    def to_numpy(self) -> Buffer:
        """A copy as a NumPy array. It is `asnumpy`, under the name that Matplotlib looks for."""
        return self.asnumpy()

    def astype(  # type: ignore[override]
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> ndarray:
        """Convert the entries to another dtype. Floats become integers by rounding towards 0.

        Args:
            dtype: The dtype of the result.
            order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
            casting: Which conversions to allow: "no", "equiv", "safe", "same_kind" or "unsafe".
            subok: Whether a subclass may stay one. If false, a subclass is refused.
            copy: If false, an array that has this dtype already is returned itself.
        """
        if (order, casting, subok) != ("K", "unsafe", True):
            row_major(order)
            if not np.can_cast(self.dtype, dtype, casting) or not (subok or type(self) is ndarray):  # type: ignore[arg-type]
                raise InvalidTypeError(f"astype: cannot make {dtype} of {self.dtype} as asked")
        return conversion.cast(self, dtype) if copy else super().astype(dtype, False)  # type: ignore[arg-type, return-value]

    def copy(self, order: str = "C") -> ndarray:
        """A copy on the same device, through which gradients pass.

        Args:
            order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        """
        row_major(order)
        return conversion.identity(self)

    def as_in_ctx(self, ctx: Context) -> ndarray:
        """The array itself if it is on this device, and otherwise a copy there.

        Args:
            ctx: The device, such as `mx.gpu(0)`.
        """
        return self.as_in_context(ctx)  # type: ignore[return-value]

    def __reduce__(self) -> tuple[Callable[..., ndarray], tuple[Any, ...]]:
        return unpickled, (self.as_nd_ndarray().detach(), self.shape)

    if TYPE_CHECKING:

        def detach(self) -> ndarray: ...
        def copyto(self, other: NDArray | Context) -> ndarray: ...
        def __neg__(self) -> ndarray: ...  # type: ignore[override]
        def __abs__(self) -> ndarray: ...  # type: ignore[override]
        @property  # type: ignore[misc]
        def grad(self) -> ndarray | None: ...  # type: ignore[override]


CLASSES["numpy"] = ndarray


def unpickled(array: NDArray, shape: Shape) -> ndarray:
    """Stored pickles name this function, so its path and arguments must not change."""
    return array.as_np_ndarray().reshape(shape)
