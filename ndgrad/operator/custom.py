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
    """The computation of a custom operator. Subclasses write their results with `assign`."""

    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        """Fill `out_data` from `in_data`."""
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
        """Fill `in_grad` from `out_grad`."""
        raise UnsupportedError(f"{type(self).__name__} has no backward method")

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Write `src` into `dst`, add it, or do nothing, as `req` says."""
        if req in ("write", "inplace"):
            dst[:] = src
        elif req == "add":
            dst += src
        elif req != "null":
            raise InvalidValueError(f"assign: req must be write, inplace, add or null, not {req!r}")


class CustomOpProp:
    """The description of a custom operator. Decorate a subclass with `operator.register(name)`.

    Its constructor gets the keyword arguments of `nd.Custom` as strings, as in MXNet.
    """

    need_top_grad_ = True

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """The names of the results."""
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the inputs that the operator may change, which come last."""
        return []

    def infer_shape(self, in_shape: list[Any]) -> Sequence[Any]:
        """The shapes of inputs, results and auxiliary states. By default, as the first input."""
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> Sequence[Any]:
        """The dtypes of inputs, results and auxiliary states. By default, as the first input."""
        counts = len(self.list_outputs()), len(self.list_auxiliary_states())
        return in_type, *([in_type[0]] * count for count in counts)

    def infer_storage_type(self, in_stype: list[str]) -> Sequence[Any]:
        """The storage types of inputs, results and auxiliary states. Results default to dense."""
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
        """The same five lists, of which the fourth sets the gradients' storage types."""
        return ograd_stype, in_stype, out_stype, ["default"] * len(igrad_stype), aux_stype

    def declare_backward_dependency(
        self, out_grad: list[int], in_data: list[int], out_data: list[int]
    ) -> list[int]:
        """A hint about what `backward` reads. It always gets everything."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: list[Any], in_dtypes: list[Any]) -> CustomOp:
        """The `CustomOp` for one call."""
        raise UnsupportedError(f"{type(self).__name__} has no create_operator method")


class _Idle:
    """The operators that no backward pass awaits, by the layout of their inputs."""

    def __init__(self) -> None:
        self.operators: dict[object, CustomOp] = {}


def _zeros(
    ctx: Context, shape: Sequence[int] | tuple[int], dtype: DTypeLike, stype: str
) -> NDArray:
    return wrap(ctx._backend.run(storage.zeros, as_shape(shape), as_dtype(dtype), stype), ctx)


def Custom(
    *data: NDArray,
    op_type: str,
    out: Out[NDArray] = None,
    name: str | None = None,
    **kwargs: object,
) -> Results[NDArray]:
    """Run the custom operator registered as `op_type`; several results come as a list.

    Keyword arguments that are arrays are inputs. The others go to its `CustomOpProp`, as strings.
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
