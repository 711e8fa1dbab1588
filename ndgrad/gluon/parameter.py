"""Parameters: arrays that a model owns, with their gradients, on one device or several."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ndgrad import autograd, initializer, symbol
from ndgrad import ndarray as nd
from ndgrad.autograd.gradients import GRAD_REQS
from ndgrad.core.array import forget_history, unshare_from_tape
from ndgrad.core.capture import traces, uncaptured
from ndgrad.core.context import Context, as_context, current_context
from ndgrad.core.dtypes import Shape, ShapeLike, as_dtype, as_shape
from ndgrad.core.errors import InvalidValueError, MXNetError, call_site, naming, warn
from ndgrad.core.numpy_mode import as_active, is_np_array, is_np_shape
from ndgrad.core.storage import STYPES
from ndgrad.initializer import InitializerLike
from ndgrad.kvstore.store import summed
from ndgrad.kvstore.world import ALONE, World
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of
from ndgrad.symbol import Symbol

if TYPE_CHECKING:
    from ndgrad.gluon.trainer import Trainer

Contexts: TypeAlias = Context | Sequence[Context] | None


class DeferredInitializationError(MXNetError):
    """A parameter was used before a forward pass had settled its shape."""


def as_contexts(ctx: Contexts) -> list[Context]:
    listed = list(map(as_context, ctx)) if isinstance(ctx, Sequence) else [as_context(ctx)]
    if not listed or len(set(listed)) != len(listed):
        raise InvalidValueError(f"ctx must name each device once, not {listed}")
    return listed


class Parameter:
    """A trainable array of a model, with its gradient and its initializer.

    It has no values until `initialize` or a load, and can then keep a copy on each of several
    devices. Inside a block, make one with `self.params.get(name, ...)`.

    Its arguments, in order, are:

    - `name`: Its full name, which must be unique in a model.
    - `grad_req="write"`: "write" if each backward pass replaces the gradient, "add" if it adds to
      it until `zero_grad`, or "null" for no gradient and no training.
    - `shape=None`: Its shape, with 0 or -1 for a size that is not known yet.
    - `dtype="float32"`: The dtype of the values and of the gradient.
    - `lr_mult=1.0`: A factor for the optimizer's learning rate.
    - `wd_mult=1.0`: A factor for the optimizer's weight decay.
    - `init=None`: Its own initializer, or the name of one. It takes precedence over the one given
      to `Block.initialize`.
    - `allow_deferred_init=False`: Whether `initialize` accepts unknown sizes, and waits for the
      first forward pass to fill them in.
    - `differentiable=True`: If false, `grad_req` is always "null".
    - `stype="default"`: "default" for dense values. With "row_sparse", rows are read by
      `row_sparse_data`, and are divided among the ranks of an MPI job. With "csr", `set_data` gives
      it a pattern of stored entries, and only those are trained.
    - `grad_stype="default"`: "default" for a dense gradient, or "row_sparse" for one that holds
      only the rows in use. A CSR parameter always has a CSR gradient.

    Examples:
        >>> weight = mx.gluon.Parameter("weight", shape=(2,), init="ones")
        >>> weight.initialize()
        >>> weight.data().asnumpy()
        array([1., 1.], dtype=float32)
    """

    _fills_on_first_use: ClassVar[bool] = False  # and not in `initialize`
    _is_loaded_whole: ClassVar[bool] = False  # a checkpoint replaces its array, of whatever size
    _companions: Sequence[Parameter] = ()  # those without which its values mean nothing
    _shared_name = ""  # what all ranks call it, once it has a Trainer

    def __new__(cls, *args: Any, **options: object) -> Self:
        stype = options.get("stype", args[9] if len(args) > 9 else None)
        if cls is Parameter and stype == "csr":
            from ndgrad.gluon.csr_parameter import CsrParameter

            return super().__new__(CsrParameter)  # type: ignore[return-value]
        if cls is Parameter and stype == "row_sparse":
            from ndgrad.gluon.table_parameter import TableParameter

            return super().__new__(TableParameter)  # type: ignore[return-value]
        return super().__new__(cls)

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: InitializerLike = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._stype, self._grad_stype = stype, "csr" if stype == "csr" else grad_stype
        self._arrays: dict[Context, NDArray] = {}
        self._deferred: tuple[Any, list[Context]] | None = None  # an initializer, and its devices
        self._shape: Shape | None = None
        self._world = ALONE
        self._grad_req = "null"
        with naming(f"Parameter {name}"):
            one_of(stype, STYPES, "stype")
            one_of(grad_stype, ("default", "csr" if stype == "csr" else "row_sparse"), "grad_stype")
            self._dtype = as_dtype(dtype)
        self.shape, self.grad_req = shape, grad_req

    def __repr__(self) -> str:
        return f"Parameter {self.name} (shape={self.shape}, dtype={self._dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_world": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _world=ALONE)
        self._attach_gradients()  # a copied array has none

    @property
    def grad_req(self) -> str:
        """Whether `backward` does "write" or "add" to the gradient, or "null": there is none."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, request: str) -> None:
        """What a backward pass does to the gradient: "write", "add", or "null" if there is none.

        Set it to "null" to freeze the parameter. Changing it to "add" zeroes the gradient.
        """
        with naming(f"Parameter {self.name}"):
            one_of(request, GRAD_REQS, "grad_req")
        request = request if self._differentiable else "null"
        if request != self._grad_req:
            self._grad_req = request
            traces.outdate()
            self._attach_gradients()
            if request == "add":  # an earlier step's gradient must not be counted again
                self.zero_grad()

    @property
    def dtype(self) -> Any:
        """The NumPy type of the entries. Setting it is `cast`."""
        return self._dtype.type

    @dtype.setter
    def dtype(self, dtype: DTypeLike) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Shape | None:
        """The shape so far, with 0 for an unknown size, or -1 under `set_np`.

        Setting it may fill in unknown sizes, but not change known ones.
        """
        if self._shape and 0 in self._shape and is_np_shape():
            return tuple(size or -1 for size in self._shape)
        return self._shape

    @shape.setter
    def shape(self, shape: ShapeLike | None) -> None:
        if shape is not None:
            self._shape = self._merged_shape(shape)

    def _merged_shape(self, shape: ShapeLike) -> Shape:
        sizes = shape if isinstance(shape, Sequence) else (shape,)
        given = as_shape([0 if size == -1 else size for size in sizes])
        if not sizes and (is_np_array() or self._shape == ()):
            given = ()
        known = self._shape or given
        if len(known) != len(given) or any(
            a and b and a != b for a, b in zip(known, given, strict=True)
        ):
            raise InvalidValueError(f"Parameter {self.name} has shape {known}, not {given}")
        return tuple(a or b for a, b in zip(known, given, strict=True))

    def _shape_is_known(self) -> bool:
        return self._shape is not None and all(self._shape)

    def initialize(
        self,
        init: InitializerLike = None,
        ctx: Contexts = None,
        default_init: InitializerLike = None,
        force_reinit: bool = False,
    ) -> None:
        """Give the parameter its first values, now or as soon as its shape is known.

        Args:
            init: The initializer, or its name. By default it is the parameter's own.
            ctx: The device, or a list of devices that each get a copy. By default it is the current
                one.
            default_init: The initializer to use if there is neither of those. By default it is
                `Uniform(0.07)`.
            force_reinit: Whether to replace values that it has already. Otherwise they are kept,
                with a warning.
        """
        if self._arrays and not force_reinit:
            message = (
                f"Parameter {self.name} is already initialized; pass force_reinit=True to redo it"
            )
            return warnings.warn(message, stacklevel=call_site()[1])
        choices = init, self.init, default_init, "uniform"
        chosen = initializer.create(next(choice for choice in choices if choice is not None))
        if not self._shape_is_known() and not self._allow_deferred_init:
            raise InvalidValueError(f"Parameter {self.name} has the incomplete shape {self.shape}")
        self._deferred = chosen, as_contexts(ctx)
        if self._shape_is_known() and not self._fills_on_first_use:
            self._finish_deferred_init()

    def _finish_deferred_init(self) -> None:
        if self._deferred is None:
            return
        if self._shape is None or not self._shape_is_known():
            raise DeferredInitializationError(
                f"Parameter {self.name} has the incomplete shape {self.shape}. Run a batch through "
                "the model first, or give the layer its input size (in_units, in_channels)"
            )
        with autograd.pause(), uncaptured():
            self._materialize(*self._deferred)
        self._deferred = None

    def _materialize(self, init: Any, contexts: list[Context]) -> None:
        values = self._zeros(contexts[0])
        # An `Initializer` would otherwise go by the name. A function may pass that on to one.
        own = {"__init__": init} if isinstance(init, initializer.Initializer) else None
        init(initializer.InitDesc(self.name, own), values)
        self._world.broadcast("a parameter", values)
        self._install(values, contexts)

    def _zeros(self, ctx: Context) -> NDArray:
        """A new array for the values. Under `set_np` it is one of `mx.np`."""
        zeros = nd.zeros(self._shape or (), ctx, self._dtype)
        return zeros.as_np_ndarray().reshape(()) if self._shape == () else as_active(zeros)

    def _install(self, values: NDArray, contexts: list[Context]) -> None:
        """Keep `values`, which nobody else holds, with a copy on each other device."""
        if self._arrays:
            traces.outdate()
        self._arrays = {ctx: values.as_in_context(ctx) for ctx in contexts}
        self._attach_gradients()

    def _attach_gradients(self) -> None:
        for array in self._arrays.values():
            if self._grad_req == "null":
                forget_history(array)
            elif array.grad is None:
                array.attach_grad(self._grad_req, self._grad_stype)
            else:
                autograd.mark_variables(array, array.grad, self._grad_req)

    def _join(self, world: World) -> None:
        """Train with the other ranks from now on, starting from rank 0's values."""
        self._world = world
        if self._arrays and world.size > 1:
            first, *others = self._arrays.values()
            with autograd.pause():
                world.broadcast("a parameter", first)
                for other in others:
                    first.copyto(other)

    def _follow(self, trainer: Trainer, index: int) -> None:
        """Learn of a trainer that keeps an optimizer's state for it, under `index`."""

    def _operands(self, array: NDArray) -> tuple[NDArray, NDArray]:
        """The gradient and the weight that an optimizer gets for one replica."""
        return array.grad, array  # type: ignore[return-value]

    def _summand(self, gradient: NDArray) -> NDArray:
        """What the ranks add up in place, to sum a gradient."""
        return gradient

    def _replicas(self) -> dict[Context, NDArray]:
        if self._deferred is not None:
            self._finish_deferred_init()
        if not self._arrays:
            raise MXNetError(
                f"Parameter {self.name} has not been initialized. Call initialize() on the model, "
                "and make sure that the block that owns it is an attribute or a registered child"
            )
        return self._arrays

    def _replica(self, ctx: Context | None) -> NDArray:
        arrays = self._replicas()
        if ctx is None and len(arrays) == 1:
            return next(iter(arrays.values()))
        if (ctx := ctx or current_context()) not in arrays:
            raise MXNetError(f"Parameter {self.name} is on {list(arrays)}, not on {ctx}")
        return arrays[ctx]

    def data(self, ctx: Context | None = None) -> NDArray:
        """Return the values on one device: the array itself, so writing to it changes the model.

        A row-sparse parameter refuses this; use `row_sparse_data`.

        Args:
            ctx: The device. It may be left out if the parameter is on only one, or for the current
                device.
        """
        return self._replica(ctx)

    def list_data(self) -> list[NDArray]:
        """Return the values on each device, in the order of `list_ctx`."""
        return [self.data(ctx) for ctx in self._replicas()]

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """Fetch some rows of a parameter whose `stype` is "row_sparse".

        Gradients flow from the result to the parameter. If the rows are divided among MPI ranks,
        every rank must make the call.

        Args:
            row_id: The numbers of the rows to fetch, in any order and with any repeats.

        Returns:
            A `RowSparseNDArray` of the parameter's whole shape that stores those rows, on the
            device of `row_id`.
        """
        raise MXNetError(f"Parameter {self.name} is not row-sparse; use data()")

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """Return `row_sparse_data` for each device, in the order of `list_ctx`.

        Args:
            row_id: The numbers of the rows to fetch, in any order and with any repeats.
        """
        return [self.row_sparse_data(row_id.as_in_context(ctx)) for ctx in self._replicas()]

    def grad(self, ctx: Context | None = None) -> NDArray:
        """Return the gradient on one device: the array itself, not a copy.

        It is an error if `grad_req` is "null".

        Args:
            ctx: The device. It may be left out if the parameter is on only one, or for the current
                device.
        """
        gradient = self._replica(ctx).grad
        if gradient is None:
            raise MXNetError(f"Parameter {self.name} has no gradient, because grad_req is 'null'")
        return gradient

    def list_grad(self) -> list[NDArray]:
        """Return the gradient on each device, in the order of `list_ctx`."""
        return [self.grad(ctx) for ctx in self._replicas()]

    def list_ctx(self) -> list[Context]:
        """The devices that it is on, or will be on."""
        return list(self._deferred[1] if self._deferred else self._replicas())

    def var(self) -> Symbol:
        """The variable that stands for it in a graph."""
        init = self.init
        settings = getattr(init, "_kwargs", None)  # arrays would not belong in a graph's text
        is_plain = isinstance(settings, dict) and all(map(np.isscalar, settings.values()))
        init = init if isinstance(init, str) or is_plain else None
        described = self._shape, self.lr_mult, self.wd_mult, self._dtype, init, self._stype
        variable = symbol.var(self.name, None, *described)
        return variable.as_np_ndarray() if is_np_array() else variable

    def zero_grad(self) -> None:
        """Set the gradient to zero, whatever it holds."""
        for array in self._arrays.values():
            if (gradient := array.grad) is not None:
                nd.zeros(gradient.shape, dtype=self._dtype, stype=gradient.stype, out=gradient)

    def set_data(self, data: NDArray | ArrayLike) -> None:
        """Copy new values into the parameter, on every device.

        It must be initialized or loaded. A backward pass that is still to come sees the values
        that were recorded.

        Args:
            data: Values of the parameter's shape, which also fill in any unknown sizes. They are
                converted to its dtype.
        """
        values = data if isinstance(data, NDArray) else nd.array(data, dtype=self._dtype)
        self._check_values(values)
        self._load(values, self.list_ctx())

    def _check_values(self, values: NDArray) -> None:
        if self._shape == () and values.shape == (1,):  # as `nd` holds a lone number
            return
        if self._merged_shape(values.shape) != values.shape:
            raise InvalidValueError(
                f"Parameter {self.name} has shape {self.shape}, not {values.shape}"
            )

    def _check_among(self, found: Mapping[Parameter, NDArray]) -> None:
        """Refuse values for several parameters that do not go together."""

    @autograd.pause()
    def _load(self, values: NDArray, contexts: list[Context]) -> None:
        if self._shape == ():
            values = values.as_np_ndarray().reshape(())
        self._shape, self._deferred = values.shape, None
        if list(self._arrays) == contexts:
            for array in self._arrays.values():
                unshare_from_tape(array)
                values.copyto(array)
        else:
            self._install(values.copyto(self._zeros(contexts[0])), contexts)

    @autograd.pause()
    def _reduce(self) -> NDArray:
        """The values to save. Replicas differ only in running statistics, which are averaged."""
        first, *others = self.list_data()
        if all(nd.not_equal(first, x.as_in_context(first.ctx)).max() == 0 for x in others):
            return first.detach()
        return summed([first, *others], first.ctx) / (len(others) + 1)

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameter to other devices. Copies that differ are averaged.

        Args:
            ctx: The device, or a list of devices that each get a copy.
        """
        if self._deferred is not None:
            self._deferred = self._deferred[0], as_contexts(ctx)
        elif self._arrays:
            self._load(self._reduce(), as_contexts(ctx))
        else:
            raise InvalidValueError(f"reset_ctx: Parameter {self.name} has not been initialized")

    @autograd.pause()
    def cast(self, dtype: DTypeLike) -> None:
        """Convert the values and the gradient to another dtype, in new arrays.

        Args:
            dtype: The new dtype.
        """
        self._dtype = as_dtype(dtype)
        traces.outdate()
        for ctx, array in self._arrays.items():
            self._arrays[ctx] = array.astype(self._dtype)
            if array.grad is not None:
                autograd.mark_variables(
                    self._arrays[ctx], array.grad.astype(self._dtype), self._grad_req
                )


class Constant(Parameter):
    """A parameter that has fixed values and no gradient.

    It is initialized, moved, saved and loaded with the rest of a model. Inside a block, make one
    with `self.params.get_constant(name, value)`.

    Args:
        name: Its full name, which must be unique in a model.
        value: An array, or anything that `nd.array` takes. It sets the shape and the dtype.
    """

    def __init__(self, name: str, value: NDArray | ArrayLike) -> None:
        self.value = value if isinstance(value, NDArray) else nd.array(value)
        init = initializer.Constant(self.value)
        shape, dtype = self.value.shape, self.value.dtype
        super().__init__(name, "null", shape, dtype, init=init, differentiable=False)

    def __repr__(self) -> str:
        return super().__repr__().replace("Parameter", "Constant", 1)

    def cast(self, dtype: DTypeLike) -> None:
        """Convert to another dtype, with a warning if that changes whole numbers, such as ids.

        Args:
            dtype: The new dtype.
        """
        whole = self.value.asnumpy()
        whole = whole[(whole == np.trunc(whole.astype(float))) & np.isfinite(whole)]
        with np.errstate(all="ignore"):
            if (whole.astype(as_dtype(dtype)) != whole).any():
                warn(f"Constant {self.name} holds whole numbers that {as_dtype(dtype)} changes")
        super().cast(dtype)
