"""Blocks written with `hybrid_forward`, which run on arrays and on symbols."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Generic, TypeVar, cast

from numpy.typing import DTypeLike

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.core.array import Pending
from ndgrad.core.capture import uncaptured
from ndgrad.core.context import Context, current_context
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import UnsupportedError
from ndgrad.core.tape import mode
from ndgrad.gluon import tracing
from ndgrad.gluon.block import Block
from ndgrad.gluon.fusing import Hybridized
from ndgrad.gluon.parameter import Parameter
from ndgrad.gluon.tracing import Example, OpHook, Trace
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol

T = TypeVar("T")


class _Unshaped(NDArray, Pending):
    """Stands for a deferred parameter until an operator that knows its shape receives it."""

    __slots__ = ("_infer", "_parameter")

    def __init__(self, parameter: Parameter, ctx: Context, infer: Callable[[], None]) -> None:
        Pending.__init__(self, ctx)
        self._parameter, self._infer = parameter, infer

    def _settled(self, shape: Shape | None) -> NDArray:
        self._parameter.shape = shape
        if not self._parameter._shape_is_known():  # the operator that knows is further on
            with uncaptured():
                self._infer()
        return self._parameter.data(self.context)


def context_of(values: object) -> Context | None:
    """The device of the first array in nested lists."""
    for value in values if isinstance(values, (list, tuple)) else (values,):
        if isinstance(value, NDArray):
            return value.context
        if isinstance(value, (list, tuple)) and (ctx := context_of(value)) is not None:
            return ctx
    return None


class _Derived(Generic[T]):
    """A read-only property that gives way to an attribute of the same name on the block."""

    def __init__(self, read: Callable[[Any], T]) -> None:
        self._read = read

    def __get__(self, block: HybridBlock | None, kind: type | None = None) -> T:
        return cast(T, self) if block is None else self._read(block)


class HybridBlock(Block):
    """A block that can be compiled by `hybridize`, and saved as a graph by `export`.

    A subclass defines `hybrid_forward(F, x, *args, **params)` instead of `forward`, and computes
    with the functions of `F`. The same code then runs on arrays and on symbols.

    A parameter's shape may have 0 for a size that depends on the input. The operator that receives
    the parameter, such as `FullyConnected`, fills it in at the first call; or a subclass sets it in
    `infer_shape`.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.

    Examples:
        >>> class Scale(mx.gluon.HybridBlock):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.factor = self.params.get("factor", shape=(1,), init=mx.init.Constant(3))
        ...
        ...     def hybrid_forward(self, F, x, factor):
        ...         return F.broadcast_mul(x, factor)
        >>> net = Scale()
        >>> net.initialize()
        >>> net(mx.nd.array([1, 2])).asnumpy()
        array([3., 6.], dtype=float32)
    """

    hybrid_forward: Callable[..., Any]

    # Subclasses have private attributes of their own, so these names are mangled.
    __first_call: Example | None = None  # which `export` repeats on symbols
    __is_watched = True  # whether that, or the hook, needs the next call
    __hybridized: Hybridized | None = None
    __flags: Sequence[tuple[str, object]] = ()

    _op_hook: OpHook | None = None

    # Libraries read these, under MXNet's names. A subclass may use the names for something else.
    _active = _Derived(lambda self: self.__hybridized is not None)
    _flags = _Derived(lambda self: self.__flags)
    _in_format = _Derived(lambda self: self.__first_call and self.__first_call.in_format)
    _out_format = _Derived(lambda self: self.__first_call and self.__first_call.out_format)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.__hybridized is None or mode.capture is not None or context_of(args) is None:
            return Block.__call__(self, *args, **kwargs)
        return self.__hybridized.call(self, super().__call__, args, kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call `hybrid_forward` with these arguments and the block's parameters.

        On arrays, it runs on the device of the first one. On symbols, it returns symbols.
        """
        ctx, default = context_of(args), current_context()
        if ctx is None and tracing.is_symbolic(args, kwargs):
            return tracing.on_symbols(self, args, kwargs)
        ctx = ctx or default
        if self.__is_watched:
            return self.__watched(ctx, args, kwargs)
        params = {}
        for name, parameter in self._reg_params.items():
            if parameter._deferred is None:
                params[name] = parameter.data(ctx)
            else:
                params[name] = self._deferred_value(parameter, ctx, args, kwargs)
        if kwargs:
            params = kwargs | params
        if ctx is default:
            return self.hybrid_forward(nd, *args, **params)
        with ctx:
            return self.hybrid_forward(nd, *args, **params)

    __forward = forward  # so that an override or a patch does not run twice in a first call

    def _deferred_value(
        self, parameter: Parameter, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> NDArray:
        """The parameter's array on `ctx`, or a stand-in if its shape is still unknown."""
        if (
            type(self).infer_shape is not HybridBlock.infer_shape
            and not parameter._shape_is_known()
        ):
            with uncaptured():
                self.infer_shape(*args)
        if parameter._shape_is_known():
            return parameter.data(ctx)
        return _Unshaped(
            parameter, ctx, functools.partial(tracing.infer_shapes, self, args, kwargs)
        )

    def __watched(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._op_hook is None:
            self.__is_watched = False
            try:
                result = self.__forward(*args, **kwargs)
            finally:
                self.__is_watched = True  # still, if the call failed
        else:
            result = tracing.run_as_graph(self, ctx, args, kwargs, self._op_hook)
        self.__first_call = Example.of(args, kwargs, result)
        self.__is_watched = self._op_hook is not None
        return result

    def hybrid_forward(self, F: ModuleType, *args: object, **params: object) -> Any:  # type: ignore[no-redef]
        """Compute the block's output. A subclass defines this, and callers use `block(x)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            *args: The arguments of the call.
            **params: The block's own parameters, under the names of their attributes: arrays on the
                inputs' device, or symbolic variables.
        """
        raise UnsupportedError(f"{type(self).__name__} has no hybrid_forward method")

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Compile this block's calls from now on, fusing its operators into fewer kernels.

        The block behaves as before. Your Python code still runs at every call, with `mx.nd` as `F`,
        so it may branch, print and read shapes; only the arithmetic is deferred and compiled. To
        compile a whole training step, use `mx.jit`.

        Args:
            active: Whether to turn compiling on or off, here and in all descendants.
            **kwargs: MXNet's tuning options, such as `static_alloc`, `static_shape` and `backend`.
                They have no effect.
        """
        self.__flags = list(kwargs.items())
        self.__hybridized = Hybridized() if active else None
        self._clear_cached_op()
        super().hybridize(active, **kwargs)

    def cast(self, dtype: DTypeLike) -> None:
        super().cast(dtype)
        self.__first_call = self.__first_call and self.__first_call.without_dtypes()
        self._clear_cached_op()

    def _clear_cached_op(self) -> None:
        """Libraries call this after a change to the block. Its next call is then noted anew."""
        self.__is_watched = True

    def _forget_calls(self) -> None:
        self.__first_call, self.__is_watched = None, True
        self.__hybridized = self.__hybridized and Hybridized()

    @property
    def _cached_graph(self) -> tuple[list[Symbol], Symbol] | tuple[()]:
        """The inputs and outputs of its graph, once it has been called."""
        return () if self.__first_call is None else tracing.trace(self, self.__first_call)[:2]

    def _exported(self, example: Example) -> Trace:
        return tracing.trace(self, example)

    def register_op_hook(
        self, callback: Callable[[str, str, NDArray], object], monitor_all: bool = False
    ) -> None:
        self._op_hook, self.__is_watched = OpHook(callback, monitor_all), True

    def optimize_for(
        self,
        x: object,
        *args: object,
        backend: str | None = None,
        clear: bool = False,
        **kwargs: Any,
    ) -> None:
        """Hybridize the block, and call it once on these inputs.

        Args:
            x: The first input.
            *args: The other inputs.
            backend: Must be None: there are no other back ends.
            clear: Accepted for compatibility. What was compiled before is always dropped.
            **kwargs: Passed on to `hybridize`.
        """
        if backend is not None:
            raise UnsupportedError(f"optimize_for: there is no back end {backend!r}; use hybridize")
        self.hybridize(True, **kwargs)
        self(x, *args)

    def infer_shape(self, *args: object) -> None:
        """Fill in the unknown sizes of the parameters, by running the block once.

        A subclass may override this to set `self.weight.shape` itself. It is then called with the
        inputs of the first call.

        Args:
            *args: Inputs like those that the block will get.
        """
        if type(self).infer_shape is HybridBlock.infer_shape:
            with autograd.pause():
                self(*args)

    def infer_type(self, *args: object) -> None:
        """Convert the parameters to the dtypes that follow from those of the inputs.

        Args:
            *args: Inputs like those that the block will get.
        """
        tracing.infer_types(self, args)

    def export(self, path: str, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[str, str]:
        """Save the block's graph and parameters, for `SymbolBlock.imports`, ONNX export or MXNet.

        The graph is that of prediction, for any batch size. Its inputs are laid out as in the first
        call since `hybridize`, and are named "data", or "data0", "data1" and so on. An operator
        that MXNet lacks is written with those that it has, or else refused. `hybrid_forward` must
        work on symbols, so it may not read shapes or values.

        Args:
            path: The start of the two paths, `PATH-symbol.json` and `PATH-0000.params`.
            epoch: The number in the second path.
            remove_amp_cast: Whether to leave the casts of mixed precision out of the graph.

        Returns:
            The paths of the graph and of the parameters.
        """
        return tracing.export(self, self.__first_call, path, epoch, remove_amp_cast)
