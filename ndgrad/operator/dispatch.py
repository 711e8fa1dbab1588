"""The dispatcher: checks, routing, `out=`, recording and the wording of errors."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.array import CLASSES, Array, begin_write, wrap
from ndgrad.core.backend import Xp, quiet_context
from ndgrad.core.context import CPU, Context, as_context
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.core.errors import INPUT_ERRORS, MXNetError, reworded
from ndgrad.core.storage import Sparse, Storage, assign, stype_of
from ndgrad.core.tape import mode
from ndgrad.operator.backward import FLAT, Backward, Kept, record_call
from ndgrad.operator.observation import observed, observers
from ndgrad.operator.routes import K, Kernel, Routed, announce_fallback, densified

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

Out: TypeAlias = "NDArray | Sequence[NDArray] | None"
DTypes: TypeAlias = Literal["same", "float", "any"]

_new = object.__new__


class Pending:
    """A stand-in for a parameter whose shape the first operator to receive it will settle."""

    __slots__ = ()

    def _settle(self, shape: Shape | None) -> None:
        """Become an array of this shape, or raise if it is None and none is known."""
        raise NotImplementedError


class Operator(Routed):
    """A forward operator. Its kernel is `kernel(xp, *inputs, *params)`. See `register`."""

    def __init__(
        self,
        name: str,
        kernel: Kernel,
        *,
        dtypes: DTypes = "same",
        indices: Sequence[int] = (),
        optional: Sequence[int] = (),
        mutates: Sequence[int] = (),
        variadic: bool = False,
        view: bool = False,
        flat: bool = False,
    ) -> None:
        super().__init__(name, kernel)
        self.dtypes, self.indices, self.optional = dtypes, tuple(indices), tuple(optional)
        self.mutates, self.variadic, self.view = tuple(mutates), variadic, view
        self.gradient = FLAT if flat else Backward(f"_backward_{name}", self._no_gradient)
        self.differentiable = False
        self._check: Kernel | None = None
        self._parameter_shapes: Callable[..., Mapping[int, Shape]] | None = None
        self.needs_routing = variadic

    def check(self, function: K) -> K:
        """Register `function(*inputs, *params)`, which runs before any route is chosen.

        It sees shapes and dtypes, raises on bad arguments, and returns the parameters in the form
        that conditions and kernels, forward and backward, will get.
        """
        self._check = function
        return function

    def parameter_shapes(self, function: K) -> K:
        """Register `function(shape of input 0, *params)`: the other inputs' shapes, by position.

        It gets the parameters as the caller gave them. Gluon completes deferred shapes from it.
        """
        self._parameter_shapes = function
        return function

    def backward(
        self, name: str | None = None, *, saves: Sequence[int] = (), once: bool = False
    ) -> Callable[[Kernel], Backward]:
        """Register `kernel(xp, wrt, dy, *saved, *params)` as the backward operator.

        It returns the gradient, or a tuple with one gradient or None for each input. The same
        kernel gives higher derivatives, unless `once` says that it cannot.
        """

        def define(kernel: Kernel) -> Backward:
            self.gradient = Backward(name or f"_backward_{self.name}", kernel, saves, once)
            self.differentiable = True
            return self.gradient

        return define

    def __call__(self, *inputs: Any, params: Sequence[Any] = (), out: Out = None) -> NDArray:
        """Run the operator on arrays. For several results, use `several`."""
        # This serves dense calls on the host, and hands anything else to `_dispatch`.
        if out is not None or observers or self.needs_routing:
            return self._dispatch(inputs, params, out)  # type: ignore[no-any-return]
        dense = CLASSES["default"]
        storages: list[Storage] = []
        dtype = None
        recorded = mixed = False
        for array in inputs:
            if type(array) is dense and array._ctx is CPU:
                data = array._data
                if data.dtype is not dtype:
                    mixed, dtype = dtype is not None, data.dtype
                if array._source is not None:
                    recorded = True
            elif array is None and len(storages) in self.optional:
                data = None
            else:
                return self._dispatch(inputs, params, out)  # type: ignore[no-any-return]
            storages.append(data)
        try:
            if mixed or (self.dtypes == "float" and dtype is not FLOAT32):
                self._check_dtypes(storages)
            if self._check is not None:
                params = self._check(*storages, *params)
            if self.mutates:
                self._begin_mutation(inputs)
            returned = data = quiet_context().run(self.kernel, np, *storages, *params)
        except INPUT_ERRORS as error:
            raise self._reworded(error, inputs) from error
        extra = None
        if type(data) is Kept:
            data, extra = data
        if type(data) is np.ndarray and data.ndim and data.flags.carray:
            owner = data if data.base is None else data.base
            for storage in storages:
                if storage is owner or (owner is not data and getattr(storage, "base", 0) is owner):
                    break
            else:
                if owner is data or getattr(owner, "base", 0) is None:  # so the memory is new
                    if data.size >= allocator.LARGE:
                        allocator.watch(data)
                    result = _new(dense)
                    result._data, result._ctx, result._version = data, CPU, [0, -1]
                    result._source = None
                    if recorded and mode.recording:
                        record_call(self.gradient, inputs, storages, params, result, extra)
                    return result
        return self._finish(CPU, inputs, storages, params, returned, None)  # type: ignore[no-any-return]

    def several(self, *inputs: Any, params: Sequence[Any] = (), out: Out = None) -> Any:
        """Run an operator whose kernel may return a list or tuple; that gives a list of arrays."""
        return self._dispatch(inputs, params, out)

    def create(self, ctx: Context | None, params: Sequence[Any] = (), out: Out = None) -> NDArray:
        """Run an operator that has no inputs: on `ctx`, or where `out` is, or on the default."""
        if ctx is None and isinstance(out, Array):
            ctx = out._ctx
        return self._dispatch((), params, out, as_context(ctx))  # type: ignore[no-any-return]

    def _dispatch(
        self, inputs: Sequence[Any], params: Sequence[Any], out: Out, ctx: Context | None = None
    ) -> Any:
        try:
            ctx = ctx or self._check_inputs(inputs, params)
            storages = [None if array is None else array._data for array in inputs]
            self._check_dtypes(storages)
            args = [storages] if self.variadic else storages
            if self._check is not None:
                params = self._check(*args, *params)
            stypes = tuple(["default" if x is None else x.stype for x in inputs])
            if observers or self.needs_routing or stypes.count("default") < len(stypes):
                data = self._run_routed(ctx, inputs, storages, stypes, params)
            else:
                self._begin_mutation(inputs)
                data = ctx._backend.run(self.kernel, *args, *params)
            return self._finish(ctx, inputs, storages, params, data, out)
        except INPUT_ERRORS as error:
            raise self._reworded(error, inputs) from error

    def _run_routed(
        self,
        ctx: Context,
        inputs: Sequence[Any],
        storages: list[Storage],
        stypes: tuple[str, ...],
        params: Sequence[Any],
    ) -> Any:
        """Run the route for these storage types. A fallback leaves dense copies in `storages`."""
        args, backend = [storages] if self.variadic else storages, ctx._backend
        route = self.select(stypes, [*args, *params])

        def compute() -> Any:
            if route is not None or stypes.count("default") == len(stypes):
                self._begin_mutation(inputs)
                return backend.run(self.kernel if route is None else route.kernel, *args, *params)
            announce_fallback(self.name, storages, self.describe(params))
            originals, storages[:] = list(storages), backend.run(densified, storages)
            self._begin_mutation(inputs)
            data = backend.run(self.kernel, *args, *params)
            for position in self.mutates:
                if storages[position] is not originals[position]:
                    backend.run(assign, originals[position], storages[position])
            return data

        return observed(self, ctx, storages, route, compute) if observers else compute()

    def _begin_mutation(self, inputs: Sequence[Any]) -> None:
        for position in self.mutates:
            if inputs[position] is not None:
                begin_write(self.name, inputs[position])

    def _finish(
        self,
        ctx: Context,
        inputs: Sequence[Any],
        storages: Sequence[Storage],
        params: Sequence[Any],
        data: Any,
        out: Out,
    ) -> Any:
        """Turn what a kernel returned into arrays, and record the call."""
        extra = None
        if type(data) is Kept:
            data, extra = data
        if data is None:  # the kernel only updated inputs in place
            return inputs[self.mutates[0]]
        several = isinstance(data, (list, tuple))
        pieces = data if several else (data,)
        if out is None:
            results = [ctx._backend.run(self._adopt, ctx, piece, inputs) for piece in pieces]
        else:
            results = self._write(ctx, pieces, out, inputs)
        result = results if several else results[0]
        if mode.recording:
            record_call(self.gradient, inputs, storages, params, result, extra)
        return result

    def _adopt(self, xp: Xp, ctx: Context, data: Storage, inputs: Sequence[Any]) -> NDArray:
        """An array on a kernel's result: contiguous, and a copy unless a view is meant."""
        sparse = isinstance(data, Sparse)
        values = data.data if sparse else data
        if not (sparse or isinstance(values, xp.ndarray)) or not values.ndim:
            values = xp.asarray(values).reshape(1)
        owner = None
        if not values.flags.c_contiguous:
            values = xp.ascontiguousarray(values)
        else:
            owner = next((x for x in inputs if _overlaps(xp, values, x)), None)
            shares = owner is not None and self.view and not sparse and owner.stype == "default"
            if not shares and (owner is not None or not getattr(values.flags, "writeable", True)):
                values, owner = values.copy(), None
        if xp is np and values.size >= allocator.LARGE:
            allocator.watch(values)
        version = None if owner is None else owner._version
        return wrap(data.with_data(values) if sparse else values, ctx, version)

    def _write(
        self, ctx: Context, pieces: Sequence[Storage], out: Any, inputs: Sequence[Any]
    ) -> list[NDArray]:
        targets = list(out) if isinstance(out, (list, tuple)) else [out]
        if len(targets) != len(pieces):
            raise ValueError(f"out has {len(targets)} arrays for {len(pieces)} results")
        for target, piece in zip(targets, pieces, strict=True):
            check_out(target, piece.shape or (1,), piece.dtype, ctx)
        if len(pieces) > 1:  # writing one result must not change another that views an input
            pieces = [ctx._backend.run(self._adopt, ctx, piece, inputs)._data for piece in pieces]
        for target in targets:
            in_place = any(x is not None and x._version is target._version for x in inputs)
            begin_write(self.name, target, *(inputs if in_place else ()))
        for target, piece in zip(targets, pieces, strict=True):
            ctx._backend.run(assign, target._data, piece)
        return targets

    def _check_inputs(self, inputs: Sequence[Any], params: Sequence[Any]) -> Context:
        """The device that all inputs share."""
        ctx = None
        for position, array in enumerate(inputs):
            if array is None and position in self.optional:
                continue
            if isinstance(array, Pending):
                infer = self._parameter_shapes if position else None
                array._settle(infer(inputs[0].shape, *params).get(position) if infer else None)
            if not isinstance(array, Array):
                raise TypeError(f"input {position} must be an NDArray, not {type(array).__name__}")
            if ctx is not None and array._ctx is not ctx:
                raise ValueError(
                    f"inputs are on {ctx} and {array._ctx}; move one with as_in_context"
                )
            ctx = array._ctx
        if ctx is None:
            raise ValueError("needs at least one input")
        return ctx

    def _check_dtypes(self, storages: Sequence[Storage]) -> None:
        if self.dtypes == "any":
            return
        dtype = None
        for position, storage in enumerate(storages):
            if storage is not None and position not in self.indices:
                if dtype is not None and storage.dtype != dtype:
                    raise TypeError("inputs must have one dtype; convert with astype")
                dtype = storage.dtype
        if self.dtypes == "float" and dtype is not None and dtype.kind != "f":
            raise TypeError(f"needs a floating-point dtype, not {dtype}")

    def _no_gradient(self, *args: Any) -> None:
        raise NotImplementedError(f"{self.name} has no backward operator")

    def describe(self, params: Sequence[Any]) -> str:
        """Checked parameters as `name=value`, by the kernel's own names for them."""
        signature = inspect.signature(self.kernel).parameters.values()
        names = [each.name for each in signature if each.kind is each.POSITIONAL_OR_KEYWORD]
        named = zip(names[len(names) - len(params) :], params, strict=False)
        return ", ".join(f"{name}={reprlib.repr(value)}" for name, value in named)

    def _reworded(self, error: Exception, inputs: Sequence[Any]) -> MXNetError:
        storages = [x._data for x in inputs if isinstance(x, Array) and not isinstance(x, Pending)]
        return failure(self.name, error, storages)


def failure(name: str, error: Exception, storages: Sequence[Storage]) -> MXNetError:
    """What a kernel raised, naming the operator and its inputs."""
    inputs = ", ".join(
        f"{stype_of(storage)} {storage.dtype} {storage.shape}".removeprefix("default ")
        for storage in storages[:8]
    )
    cause = str(error).strip().removeprefix(f"{name}: ")
    return reworded(error, f"{name}: {cause}" + (f" (inputs: {inputs})" if inputs else ""))


def check_out(out: Any, shape: Shape, dtype: Any, ctx: Context) -> None:
    """Refuse an `out=` that cannot take a result of this shape and dtype."""
    if not isinstance(out, Array):
        raise TypeError(f"out must be an NDArray, not {type(out).__name__}")
    if out._data.shape != shape or out._ctx is not ctx:
        raise ValueError(
            f"out has shape {out._data.shape} on {out._ctx}, but the result has {shape} on {ctx}"
        )
    if out._data.dtype != dtype:
        raise TypeError(f"out has dtype {out._data.dtype}, but the result has {dtype}")


def _overlaps(xp: Xp, values: Any, array: Array | None) -> bool:
    if array is None:
        return False
    other = array._data.data if isinstance(array._data, Sparse) else array._data
    return values is other or (values.base is not None and xp.may_share_memory(values, other))
