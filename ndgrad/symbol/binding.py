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
        """Infer the shapes of all variables and outputs from those of some, without running.

        Shapes that conflict are an error, which names the operator.

        Args:
            *args: Shapes in the order of `list_arguments`, with None for one to infer.
            **kwargs: Shapes by name, in place of `args`. A size of 0 is unknown; under `np_shape`,
                -1 is.

        Returns:
            Three lists, in the order of `list_arguments`, `list_outputs` and
            `list_auxiliary_states`. If some shape stays unknown, it warns and returns three Nones.

        Examples:
            >>> net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4)
            >>> net.infer_shape(data=(2, 3))
            ([(2, 3), (4, 3), (4,)], [(2, 4)], [])
        """
        inferred = self._shapes(args, kwargs)
        if self._is_complete("infer_shape", inferred, lambda known: known.has_shape):
            return self._report(inferred, _shown)
        return None, None, None

    def infer_shape_partial(
        self, /, *args: ShapeLike | None, **kwargs: ShapeLike | None
    ) -> Inferred:
        """Infer as much of the shapes of the variables and outputs as follows from those given.

        Args:
            *args: Shapes in the order of `list_arguments`, with None for one to infer.
            **kwargs: Shapes by name, in place of `args`. A size of 0 is unknown; under `np_shape`,
                -1 is.

        Returns:
            Three lists, in the order of `list_arguments`, `list_outputs` and
            `list_auxiliary_states`. An unknown size is 0 and an unknown shape is `()`; under
            `np_shape`, they are -1 and None.
        """
        return self._report(self._shapes(args, kwargs), _shown)

    def infer_type(
        self, /, *args: DTypeLike | None, **kwargs: DTypeLike | None
    ) -> Inferred | tuple[None, None, None]:
        """Infer the dtypes of all variables and outputs from those of some. It needs no shapes.

        Args:
            *args: Dtypes in the order of `list_arguments`, with None for one to infer.
            **kwargs: Dtypes by name, in place of `args`.

        Returns:
            Three lists, in the order of `list_arguments`, `list_outputs` and
            `list_auxiliary_states`. They hold NumPy types such as `numpy.float32`. If some dtype
            stays unknown, it warns and returns three Nones.
        """
        inferred = self._dtypes(args, kwargs)
        if self._is_complete("infer_type", inferred, lambda known: known.dtype):
            return self._report(inferred, lambda known: known.dtype and known.dtype.type)
        return None, None, None

    def infer_type_partial(
        self, /, *args: DTypeLike | None, **kwargs: DTypeLike | None
    ) -> Inferred:
        """Infer those dtypes of the variables and outputs that follow from the ones given.

        Args:
            *args: Dtypes in the order of `list_arguments`, with None for one to infer.
            **kwargs: Dtypes by name, in place of `args`.

        Returns:
            Three lists, in the order of `list_arguments`, `list_outputs` and
            `list_auxiliary_states`. An unknown dtype is None.
        """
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
        """Make an `Executor` that runs this symbol on the given arrays, which it does not copy.

        Names in a dict that the symbol lacks are skipped.

        Args:
            ctx: The device. Without `group2ctx`, all arrays must be on it.
            args: An NDArray for each argument, by name or in the order of `list_arguments`.
            args_grad: The arrays for the arguments' gradients, in the same form. An argument that
                has none gets no gradient.
            grad_req: "write" to overwrite each gradient in `backward`, "add" to accumulate, or
                "null" for none. It may also be a list in the order of the arguments, or a dict by
                name, in which a missing name means "null".
            aux_states: An NDArray for each auxiliary state, by name or in the order of
                `list_auxiliary_states`.
            group2ctx: The device for each value of the attribute "ctx_group". Other operators run
                on `ctx`.
            shared_exec: A hint about reusing memory, which has no effect.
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
        """Make an `Executor` with new arrays of zeros for all variables and their gradients.

        Args:
            ctx: The device.
            grad_req: "write" to overwrite each gradient in `backward`, "add" to accumulate, or
                "null" for none. It may also be a list in the order of the arguments, or a dict by
                name, in which a missing name means "null".
            type_dict: Dtypes by name. The others are inferred, or else float32.
            stype_dict: Storage types by name. The others are as the variables declare, or dense.
            group2ctx: The device for each value of the attribute "ctx_group". Other operators run
                on `ctx`.
            shared_arg_names: The arguments whose arrays and gradients are taken from `shared_exec`.
            shared_exec: An executor that lends those, and its auxiliary states.
            shared_buffer: A dict of arrays by name. One that is large enough is reused, and new
                ones are added to it.
            **kwargs: Shapes by name, from which the others are inferred. Names that the symbol
                lacks are skipped.

        Examples:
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
        """Run the symbol once, in prediction mode. To run it many times, bind it.

        Args:
            ctx: The device of the arrays. By default it is the current context.
            **kwargs: An NDArray for each variable, by name.

        Returns:
            The list of outputs.

        Examples:
            >>> (mx.sym.var("x") + 1).eval(x=mx.nd.ones(2))[0].asnumpy()
            array([2., 2.], dtype=float32)
        """
        return self.bind(as_context(ctx), kwargs, aux_states=kwargs).forward()
