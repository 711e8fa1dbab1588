"""MXNet's interface for operators written in Python on NDArrays: `CustomOp` and `nd.Custom`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from ndgrad.core import storage
from ndgrad.core.array import Array, wrap
from ndgrad.core.backend import Xp
from ndgrad.core.context import Context, current_context
from ndgrad.core.dtypes import as_dtype, as_shape
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, UnsupportedError, naming
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.backward import INPUTS, OUTPUT, Backward, Gradients, record_call
from ndgrad.operator.builtin import composite
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.registry import PROPS
from ndgrad.operator.results import check_targets

if TYPE_CHECKING:
    from ndgrad.ndarray.ndarray import NDArray

    Arrays = list[NDArray]


class CustomOp:
    """The computation of a custom operator, written on NDArrays.

    Define `forward` and `backward` in a subclass, and return an instance from the `create_operator`
    of a `CustomOpProp`, which has a whole example. Values that `forward` keeps on `self` are there
    for its `backward`. It gives first derivatives only.
    """

    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        """Compute the results, and write them with `assign`. Override it. Nothing is recorded here.

        Args:
            is_train: Whether the call is made in training mode.
            req: For each result, the request to pass to `assign`. It is always "write".
            in_data: The inputs, in the order of `list_arguments`.
            out_data: Arrays of zeros to fill, in the order of `list_outputs`.
            aux: The auxiliary states, which it may change in place.
        """
        raise UnsupportedError(f"{type(self).__name__} has no forward method")

    def backward(
        self,
        req: list[str],
        out_grad: Arrays,
        in_data: Arrays,
        out_data: Arrays,
        in_grad: Arrays,
        aux: Arrays,
    ) -> None:
        """Compute the gradients of the inputs, and write them with `assign`. Override it.

        Args:
            req: For each input, the request to pass to `assign`: "write", or "null" if it needs no
                gradient.
            out_grad: The gradient of each result.
            in_data: The inputs of `forward`.
            out_data: The results of `forward`.
            in_grad: For each input, an array of zeros of its shape, to fill.
            aux: The auxiliary states.
        """
        raise UnsupportedError(f"{type(self).__name__} has no backward method")

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Write a value into a result or a gradient, as a request says.

        Args:
            dst: An array of `out_data` or `in_grad`.
            req: "write" or "inplace" does `dst[:] = src`, "add" `dst += src`, and "null" nothing.
            src: An array or a number that broadcasts to the shape of `dst`.
        """
        if req in ("write", "inplace"):
            dst[:] = src
        elif req == "add":
            dst += src
        elif req != "null":
            raise InvalidValueError(f"assign: req must be write, inplace, add or null, not {req!r}")


class CustomOpProp:
    """The description of a custom operator: its inputs, its results, and their shapes and types.

    Decorate a subclass with `mx.operator.register(name)`, and call it with `mx.nd.Custom` or
    `mx.sym.Custom`. The subclass's constructor gets their other keyword arguments, as strings.

    Args:
        need_top_grad: Whether `backward` reads `out_grad`, which that of a loss does not. It is
            only a hint, since `backward` always gets it.

    Examples:
        >>> class Scale(mx.operator.CustomOp):
        ...     def __init__(self, factor):
        ...         self.factor = factor
        ...
        ...     def forward(self, is_train, req, in_data, out_data, aux):
        ...         self.assign(out_data[0], req[0], self.factor * in_data[0])
        ...
        ...     def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        ...         self.assign(in_grad[0], req[0], self.factor * out_grad[0])
        >>> @mx.operator.register("scale_by")
        ... class ScaleProp(mx.operator.CustomOpProp):
        ...     def __init__(self, factor):
        ...         super().__init__()
        ...         self.factor = float(factor)
        ...
        ...     def create_operator(self, ctx, in_shapes, in_dtypes):
        ...         return Scale(self.factor)
        >>> mx.nd.Custom(mx.nd.array([1, 2]), op_type="scale_by", factor=3).asnumpy()
        array([3., 6.], dtype=float32)
    """

    need_top_grad_ = True

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        """Return the names of the inputs. By default there is one, "data"."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """Return the names of the results. By default there is one, "output"."""
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        """Return the names of the states, such as running means. By default there are none.

        A call passes them after the inputs. They get no gradient, and `forward` may change them.
        """
        return []

    def infer_shape(self, in_shape: list[Any]) -> Sequence[Any]:
        """Work out the shapes. By default every result has the shape of the first input.

        Args:
            in_shape: The shape of each input, as a list of sizes.

        Returns:
            Three lists of shapes: of the inputs, the results and the auxiliary states. A call whose
            inputs have other shapes than those in the first list is refused.
        """
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> Sequence[Any]:
        """Work out the dtypes. By default every result and state has that of the first input.

        Args:
            in_type: The dtype of each input.

        Returns:
            Three lists of dtypes: of the inputs, the results and the auxiliary states.
        """
        counts = len(self.list_outputs()), len(self.list_auxiliary_states())
        return in_type, *([in_type[0]] * count for count in counts)

    def infer_storage_type(self, in_stype: list[str]) -> Sequence[Any]:
        """Work out the storage types of the results. By default they are dense.

        Args:
            in_stype: That of each input: "default", "csr" or "row_sparse".

        Returns:
            Three lists of storage types: of the inputs, the results and the auxiliary states. Only
            the second is used, since inputs are never converted.
        """
        counts = len(self.list_outputs()), len(self.list_auxiliary_states())
        return in_stype, *(["default"] * count for count in counts)

    def infer_storage_type_backward(
        self,
        ograd_stype: list[str],
        in_stype: list[str],
        out_stype: list[str],
        igrad_stype: list[str],
        aux_stype: list[str],
    ) -> Sequence[Any]:
        """Work out the storage types of the arrays in `in_grad`. By default they are dense.

        Args:
            ograd_stype: That of each result's gradient.
            in_stype: That of each input.
            out_stype: That of each result.
            igrad_stype: That in which each input's gradient is wanted.
            aux_stype: That of each auxiliary state.

        Returns:
            Five lists in the same order. Only the fourth is used.
        """
        return ograd_stype, in_stype, out_stype, ["default"] * len(igrad_stype), aux_stype

    def declare_backward_dependency(
        self, out_grad: list[int], in_data: list[int], out_data: list[int]
    ) -> list[int]:
        """Say which arrays `backward` reads. ndgrad never calls this, and keeps them all.

        Args:
            out_grad: A number for each result's gradient.
            in_data: A number for each input.
            out_data: A number for each result.

        Returns:
            All the numbers, less those in `out_grad` if `need_top_grad` is false.
        """
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: list[Any], in_dtypes: list[Any]) -> CustomOp:
        """Return a new `CustomOp`. Override it.

        `nd.Custom` asks for one at each call. A bound symbol keeps its own between calls.

        Args:
            ctx: The device of the inputs.
            in_shapes: The shape of each input.
            in_dtypes: The dtype of each input.
        """
        raise UnsupportedError(f"{type(self).__name__} has no create_operator method")


class _Idle:
    """The operators that no backward pass awaits, by the layout of their inputs."""

    def __init__(self) -> None:
        self.operators: dict[object, CustomOp] = {}


def _zeros(ctx: Context, shape: Sequence[int], dtype: DTypeLike, stype: str) -> NDArray:
    return wrap(ctx._backend.run(storage.zeros, as_shape(shape), as_dtype(dtype), stype), ctx)


def Custom(
    *data: NDArray,
    op_type: str,
    out: Out[NDArray] = None,
    name: str | None = None,
    **kwargs: object,
) -> Results[NDArray]:
    """Run a custom operator. `mx.operator.CustomOpProp` shows how to define one.

    Storage types: inputs of any type are passed on as they are. Results are dense, unless the
    operator's `infer_storage_type` says otherwise.

    Args:
        *data: Its inputs, and then its auxiliary states.
        op_type: The name under which its `CustomOpProp` was registered.
        **kwargs: Arrays are further inputs or states, by name. Other values go to the constructor
            of its `CustomOpProp`, as strings.

    Returns:
        The result, or a list if there are several.
    """
    if op_type not in PROPS:
        raise InvalidValueError(f"Custom: no operator {op_type!r} has been registered")
    named = {key: value for key, value in kwargs.items() if isinstance(value, Array)}
    prop = PROPS[op_type](**{key: str(value) for key, value in kwargs.items() if key not in named})
    expected = [*prop.list_arguments(), *prop.list_auxiliary_states()]
    arrays: list[Any] = [*data, *(named.pop(key) for key in expected[len(data) :] if key in named)]
    if named or len(arrays) != len(expected) or not all(isinstance(x, Array) for x in arrays):
        raise InvalidTypeError(f"Custom: {op_type} takes the arrays {', '.join(expected)}")
    return _custom.call_multi(*arrays, params=(op_type, prop, _Idle()), out=out)


def repeatable(op_type: str, prop: CustomOpProp) -> Callable[..., Results[NDArray]]:
    """A function of the arrays that keeps its `CustomOp` between calls, as a bound graph does."""
    idle = _Idle()
    return lambda *arrays: _custom.call_multi(*arrays, params=(op_type, prop, idle))


@composite("Custom", None, nests=True, variadic=True, attributes=("op_type", "prop", "idle"))
def _custom(
    arrays: Arrays, op_type: str, prop: CustomOpProp, idle: _Idle, out: Out[NDArray] = None
) -> Results[NDArray]:
    ctx, count = arrays[0]._ctx if arrays else current_context(), len(prop.list_arguments())
    inputs, aux = list(arrays[:count]), [x.detach() for x in arrays[count:]]
    shapes, dtypes = [list(x.shape) for x in inputs], [x.dtype for x in inputs]
    with naming(f"Custom: {op_type}"):
        if any(x._ctx is not ctx for x in arrays):
            raise ValueError("its inputs are on different devices")
        inferred = prop.infer_shape([list(shape) for shape in shapes])
        if [as_shape(shape) for shape in inferred[0]] != [x.shape for x in inputs]:
            raise ValueError(f"infer_shape wants inputs of shapes {inferred[0]}, not {shapes}")
        stypes = prop.infer_storage_type([x.stype for x in inputs])[1]
        layouts = zip(inferred[1], prop.infer_type(dtypes)[1], stypes, strict=True)
        results = [_zeros(ctx, *layout) for layout in layouts]
        targets = [] if out is None else check_targets(out, [x._spec for x in results], ctx)
    key = ctx, repr((shapes, dtypes))
    operator = idle.operators.pop(key, None) or prop.create_operator(ctx, shapes, dtypes)
    release = functools.partial(idle.operators.__setitem__, key, operator)
    recording, mode.recording = mode.recording, False
    try:
        with ctx:
            views = [x.detach() for x in inputs]
            operator.forward(mode.training, ["write"] * len(results), views, results, aux)
    finally:
        mode.recording = recording
    if recording:
        backward = Backward(f"_backward_{op_type}", _backward, (INPUTS, OUTPUT), once=True)
        backward.route("any", ..., gives="default")(_backward)
        params = prop, operator, ctx, aux, release
        record_call(backward, inputs, [x._data for x in inputs], params, results)
    else:
        release()
    if targets:
        results = [result.copyto(target) for result, target in zip(results, targets, strict=True)]  # type: ignore[arg-type]
    return results[0] if len(results) == 1 else results


def _backward(xp: Xp, wrt: Wrt, dys: Any, inputs: Any, outputs: Any, *params: Any) -> Gradients:
    prop, operator, ctx, aux, release = params
    out_grad: list[NDArray] = [wrap(dy.copy(), ctx) for dy in dys]  # the user may write them
    in_data: list[NDArray] = [wrap(each, ctx) for each in inputs]
    out_data: list[NDArray] = [wrap(each, ctx) for each in outputs]
    wanted = [source.stype if source else "default" for source in wrt]
    known = [[x.stype for x in group] for group in (out_grad, in_data, out_data, aux)]
    stypes = prop.infer_storage_type_backward(*known[:3], wanted, known[3])[3]
    in_grad = [_zeros(ctx, x.shape, x.dtype, s) for x, s in zip(in_data, stypes, strict=True)]
    requests = ["write" if source else "null" for source in wrt]
    with ctx:
        operator.backward(requests, out_grad, in_data, out_data, in_grad, aux)
    release()
    return [gradient._data for gradient in in_grad]
