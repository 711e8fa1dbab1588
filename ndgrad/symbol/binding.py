"""A symbol's methods that infer shapes and types, and bind it to arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import Shape, ShapeLike, as_dtype
from ndgrad.core.errors import naming, warn
from ndgrad.core.numpy_mode import is_np_shape
from ndgrad.graph import Inference, Known, infer, infer_dtypes
from ndgrad.graph.attributes import declared, partial_shape
from ndgrad.ndarray import NDArray
from ndgrad.symbol.allocation import allocated
from ndgrad.symbol.executor import Arrays, Executor, Requests, by_name
from ndgrad.symbol.structure import Structure

# For the arguments, the outputs and the auxiliary states.
Inferred: TypeAlias = tuple[list[Any], list[Any], list[Any]]


def _shown(known: Known) -> Shape | None:
    if is_np_shape():
        return known.shape
    return tuple(max(size, 0) for size in known.shape or ())


def _as_shape(shape: ShapeLike | None) -> Shape | None:
    if is_np_shape() and isinstance(shape, (list, tuple)):  # where only -1 is unknown
        partial_shape(shape)
        return tuple(map(int, shape))
    return partial_shape(shape)


class Binding(Structure):
    def _described(
        self,
        shapes: Mapping[str, ShapeLike | None],
        dtypes: Mapping[str, DTypeLike | None] | None = None,
        stypes: Mapping[str, str] | None = None,
    ) -> dict[str, Known]:
        """What a caller says of the variables, without the names that are none of them."""
        dtypes, stypes = dtypes or {}, stypes or {}
        return {
            name: Known(
                _as_shape(shapes.get(name)),
                None if (dtype := dtypes.get(name)) is None else as_dtype(dtype),
                stypes.get(name) or declared(node).stype,
            )
            for name, node in self._graph.variables.items()
            if name in shapes or name in dtypes or name in stypes
        }

    def _named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        names = self._graph.arguments
        if (args and kwargs) or len(args) > len(names):
            raise ValueError(f"give at most {len(names)} arguments, all by position or all by name")
        if unknown := kwargs.keys() - self._graph.variables.keys():
            raise ValueError(f"there is no variable {min(unknown)!r}; there are {names[:10]}")
        return kwargs or dict(zip(names, args, strict=False))

    def _report(self, inferred: Inference, show: Callable[[Known], object]) -> Inferred:
        graph = self._graph
        return (
            [show(inferred[name]) for name in graph.arguments],
            [show(inferred[edge]) for edge in graph.outputs],
            [show(inferred[name]) for name in graph.auxiliary],
        )

    def _is_complete(
        self, caller: str, inferred: Inference, test: Callable[[Known], object]
    ) -> bool:
        missing = [name for name in self._graph.variables if not test(inferred[name])]
        missing = missing or [edge.name for edge in self._outputs if not test(inferred[edge])]
        if missing:
            warn(f"{caller}: nothing settles {', '.join(missing[:10])}; give more of the inputs")
        return not missing

    def _shapes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inference:
        with naming("infer_shape"):
            return infer(self._graph, self._described(self._named(args, kwargs)))

    def _dtypes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inference:
        with naming("infer_type"):
            return infer_dtypes(self._graph, self._described({}, self._named(args, kwargs)))

    def infer_shape(
        self, /, *args: ShapeLike | None, **kwargs: ShapeLike | None
    ) -> Inferred | tuple[None, None, None]:
        """The shapes of the arguments, outputs and auxiliary states, from those of some arguments.

        If some stay unknown, it warns and gives three Nones. Shapes that conflict are an error.
        """
        inferred = self._shapes(args, kwargs)
        if self._is_complete("infer_shape", inferred, lambda known: known.has_shape):
            return self._report(inferred, _shown)
        return None, None, None

    def infer_shape_partial(
        self, /, *args: ShapeLike | None, **kwargs: ShapeLike | None
    ) -> Inferred:
        """`infer_shape`, with 0 for an unknown size and `()` for an unknown shape."""
        return self._report(self._shapes(args, kwargs), _shown)

    def infer_type(
        self, /, *args: DTypeLike | None, **kwargs: DTypeLike | None
    ) -> Inferred | tuple[None, None, None]:
        """The dtypes of the arguments, outputs and auxiliary states, as `infer_shape` does it."""
        inferred = self._dtypes(args, kwargs)
        if self._is_complete("infer_type", inferred, lambda known: known.dtype):
            return self._report(inferred, lambda known: known.dtype and known.dtype.type)
        return None, None, None

    def infer_type_partial(
        self, /, *args: DTypeLike | None, **kwargs: DTypeLike | None
    ) -> Inferred:
        """`infer_type`, with None for an unknown dtype."""
        return self._report(self._dtypes(args, kwargs), lambda x: x.dtype and x.dtype.type)

    def bind(
        self,
        ctx: Context,
        args: Arrays,
        args_grad: Arrays | None = None,
        grad_req: Requests = "write",
        aux_states: Arrays | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An `Executor` that reads and writes these very arrays, given by name or in order.

        `grad_req` is "write", "add" or "null", for all arguments or for each. `group2ctx` gives the
        device for each value of the attribute "ctx_group". `shared_exec` is a hint about memory.
        """
        graph = self._graph
        with naming("bind"):
            arrays = by_name("args", args, graph.arguments)
            arrays |= by_name("aux_states", aux_states or {}, graph.auxiliary)
            gradients = by_name("args_grad", args_grad or {}, graph.arguments, optional=True)
            return Executor(self, as_context(ctx), arrays, gradients, grad_req, group2ctx)

    def simple_bind(
        self,
        /,
        ctx: Context,
        grad_req: Requests = "write",
        type_dict: Mapping[str, DTypeLike] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: MutableMapping[str, NDArray] | None = None,
        **kwargs: ShapeLike,
    ) -> Executor:
        """`bind` to new arrays of zeros, whose shapes follow from those in `kwargs`.

        The arrays of `shared_arg_names`, their gradients and the auxiliary states are those of
        `shared_exec`. Other arrays are taken from `shared_buffer` if they fit, and put there.

        >>> executor = (2 * mx.sym.var("x")).simple_bind(mx.cpu(), x=(2,))
        >>> executor.forward(is_train=True, x=mx.nd.array([1, 2]))[0].asnumpy()
        array([2., 4.], dtype=float32)
        >>> executor.backward()
        >>> executor.grad_dict["x"].asnumpy()
        array([2., 2.], dtype=float32)
        """
        with naming("simple_bind"):
            inferred = infer(self._graph, self._described(kwargs, type_dict, stype_dict))
            sharing = shared_exec, shared_arg_names or (), shared_buffer
            return allocated(self, as_context(ctx), inferred, grad_req, group2ctx, *sharing)

    def eval(self, /, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """The outputs for these arrays. To run a symbol many times, bind it."""
        return self.bind(as_context(ctx), kwargs, aux_states=kwargs).forward()
