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
    """An n-dimensional array on a device, whose computations autograd can record.

    Make one with `nd.array`, `nd.zeros` and the like, not by calling the class. It has at least one
    axis, so a single number has the shape `(1,)`. Its `stype` is `"default"`, which means dense;
    the subclasses `CSRNDArray` and `RowSparseNDArray` are sparse. Many operators are also methods:
    `x.sum(axis=1)` is `nd.sum(x, axis=1)`.

    **Arithmetic.** `+ - * / % ** << >>` and the comparisons work entry by entry, and broadcast as
    in NumPy. `@` is the matrix product. Two arrays must have the same dtype and device, and a
    Python number takes the array's dtype. A comparison gives 0 or 1 in that dtype. `+=` and the
    like write in place, except for `**=` and `@=`.

    **Indexing.** `x[key]` takes integers, slices, `None`, `...`, bool masks, and lists or arrays of
    indices, which may be floats. The result is a view if `x` is dense, the key holds no list or
    array, and the selected entries are contiguous. Otherwise it is a copy, so write `x[:, 0] = 1`
    rather than `x[:, 0][:] = 1`. `x[key] = value` broadcasts the value and converts it to the dtype
    of `x`. Only the dtype bool makes a mask, so select with `x[(x > 0).astype(bool)]`: in
    `x[x > 0]`, the zeros and ones are indices.

    **Gradients.** Call `attach_grad`, compute inside `autograd.record()`, call `backward` on the
    result, and read `grad`. While recording, a write in place that involves a recorded array is
    refused.

    Examples:
        >>> x = mx.nd.array([[1, 2], [3, 4]])
        >>> x * 2
        <BLANKLINE>
        [[2. 4.]
         [6. 8.]]
        <NDArray 2x2 @cpu(0)>
        >>> x[0] = 0
        >>> (x > 0).sum(axis=1).asnumpy()
        array([0., 2.], dtype=float32)
    """

    __slots__ = ()
    __array_priority__ = 1000.0  # NumPy's operators then defer to ours
    __hash__ = object.__hash__

    def __init__(self, *args: object, **options: object) -> None:
        raise InvalidTypeError("NDArray: make arrays with nd.array, nd.zeros or nd.sparse")

    @property
    def writable(self) -> bool:
        """Whether the array can be written. Only one that shares read-only memory cannot."""
        return getattr(getattr(self._data, "flags", None), "writeable", True)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        values = f"{self.asnumpy()}\n" if self.stype == "default" else ""
        return f"\n{values}<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._ctx}>"

    # Reading values

    def asnumpy(self) -> Buffer:
        """A copy of the values as a NumPy array of the same shape and dtype.

        A sparse array is made dense, without a warning or a limit on its size. For an array on a
        GPU, this waits for the values.

        Examples:
            >>> mx.nd.ones(2).asnumpy()
            array([1., 1.], dtype=float32)
        """
        backend = self._ctx._backend
        values = backend.download(backend.run(storage.to_dense, self._data))
        return values.copy() if values is self._data else values

    def asscalar(self) -> Any:
        """The value of an array that has exactly one entry, as a NumPy scalar.

        `float(x)` and `int(x)` give it as a Python number.

        Examples:
            >>> print(mx.nd.array([1, 2]).sum().asscalar())
            3.0
        """
        if self.size != 1:
            raise InvalidValueError(f"an array of shape {self.shape} is not a single number")
        return self.asnumpy().flat[0]

    def wait_to_read(self) -> None:
        """Wait until the array's GPU has done its queued work. The CPU queues none."""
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
        """A DLPack capsule through which another library can read this dense array's memory."""
        return self.__dlpack__()

    def to_dlpack_for_write(self) -> Any:
        """A DLPack capsule through which another library can write this dense array's memory.

        Autograd counts the call as a write, and refuses a backward pass that needs the old values.
        """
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
        """A copy with the same dtype, storage type and device. Gradients flow back through it."""
        return conversion.identity(self)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """The array converted to another dtype. Floats become integers by dropping the fraction.

        The storage type is kept, and gradients flow back through the conversion.

        Args:
            dtype: The new dtype, or an array that has it.
            copy: If false, an array that already has that dtype is returned itself.

        Examples:
            >>> mx.nd.array([1.7, -1.7]).astype("int32").asnumpy()
            array([ 1, -1], dtype=int32)
        """
        if not copy and as_dtype(dtype) == self._spec.dtype:
            return self
        return conversion.cast(self, dtype)

    def tostype(self, stype: str) -> NDArray:
        """A copy with another storage type. A dense array's zeros, or rows of zeros, are dropped.

        Args:
            stype: `"default"` for dense, `"csr"` for a matrix, or `"row_sparse"`.

        Examples:
            >>> mx.nd.eye(3).tostype("csr").nnz
            3
        """
        return conversion.cast_storage(self, stype)

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy the values to a device, or into another array.

        Args:
            other: A device, on which a new array is made; or an array of the same shape, which
                keeps its own dtype, storage type and device.

        Returns:
            The new array, or `other`.

        Examples:
            >>> target = mx.nd.zeros(2, dtype="int32")
            >>> mx.nd.ones(2).copyto(target) is target
            True
        """
        if isinstance(other, Context):
            return conversion.transfer(self, other)
        if not isinstance(other, NDArray):
            raise InvalidTypeError(f"copyto: needs an NDArray or a Context, not {other!r}")
        if other.shape != self.shape:
            raise InvalidValueError(f"copyto: shapes {self.shape} and {other.shape} differ")
        source = self.as_in_context(other._ctx).astype(other.dtype, copy=False)
        return conversion.identity(source, out=other)

    def as_in_context(self, context: Context) -> NDArray:
        """The array itself if it is on a device already, or else a copy on that device.

        Gradients flow back through the copy.

        Args:
            context: The device, such as `mx.gpu(0)`.

        Examples:
            >>> mx.nd.ones(2).as_in_context(mx.cpu(1)).context
            cpu(1)
        """
        return self if as_context(context) is self._ctx else self.copyto(as_context(context))

    as_in_ctx = as_in_context

    def as_nd_ndarray(self) -> NDArray:
        """The array as an `NDArray`: itself, or a view of an `mx.np` array that keeps its gradient.

        A view of an array with no axes has the shape `(1,)`, and no `grad` of its own.
        """
        return self if self._scalar_shape else view_as(self, "default")

    def as_np_ndarray(self) -> ndarray:
        """The array as an `mx.np.ndarray`: a view that shares its memory and its gradient."""
        if "numpy" not in CLASSES:
            import_late("ndgrad.numpy")
        return view_as(self, "numpy") if self._scalar_shape else self  # type: ignore[return-value]

    # Gradients

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Give the array a gradient buffer, `grad`, which starts as zeros.

        The array becomes a leaf of the graph: gradients no longer flow to what it was computed
        from.

        Args:
            grad_req: What each backward pass does with the buffer: `"write"` overwrites it, `"add"`
                adds to it, and `"null"` leaves it alone.
            stype: The buffer's storage type, by default the array's own. Use `"row_sparse"` for an
                embedding table, so that only the rows in use are stored.

        Examples:
            >>> x = mx.nd.array([1, 2])
            >>> x.attach_grad()
            >>> with mx.autograd.record():
            ...     y = x * x
            >>> y.backward()
            >>> x.grad.asnumpy()
            array([2., 4.], dtype=float32)
        """
        with naming("attach_grad"):
            check_stype(stype or self.stype, self.shape)
        zeros = zeros_as(self.detach(), stype or self.stype)
        gradients.mark_variables(self, zeros, grad_req)

    @property
    def grad(self) -> NDArray | None:
        """The gradient buffer that `backward` writes into, or None before `attach_grad`.

        Every backward pass uses the same buffer, so copy it to keep its values. To clear it, write
        `x.grad[:] = 0`.
        """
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
        """Compute the gradient of this array, into the `grad` of each array that it depends on.

        The array must have been computed inside `autograd.record()`. It need not be a single
        number: by default, the gradient is that of the sum of its entries.

        Args:
            out_grad: The gradient with respect to this array, of the same shape. By default it is
                all ones.
            retain_graph: Keep the recorded graph, so that it can be differentiated again.
            train_mode: Whether `autograd.is_training()` is true during the backward pass.
        """
        gradients.backward([self], [out_grad], retain_graph, train_mode)

    def detach(self) -> NDArray:
        """A view of the same memory through which no gradient flows."""
        return conversion.detach(self)

    norm = norm
    softmax = probabilities.softmax
    log_softmax = probabilities.log_softmax
    softmin = probabilities.softmin
