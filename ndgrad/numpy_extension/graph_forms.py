"""The functions of `mx.np` as the operators of a graph, with MXNet's names and attributes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence

from ndgrad import ndarray as nd
from ndgrad import numpy as np
from ndgrad.core.dtypes import ShapeLike
from ndgrad.numpy.operands import ArrayLike
from ndgrad.numpy_extension import operators, random
from ndgrad.operator.arguments import Axis
from ndgrad.operator.registry import FUNCTIONS, Function
from ndgrad.operator.routes import K, Kernel

_ANY = "identity"  # in place of the operator that does the work, since several may


def _list_as(name: str, function: Kernel) -> None:
    FUNCTIONS[name] = Function(function, _ANY)


def _form(function: K) -> K:
    """List a function that takes other arguments than its counterpart in `mx.np`."""
    _list_as(function.__name__, function)
    return function


_BINARY = """add subtract multiply true_divide mod power arctan2 copysign ldexp lcm bitwise_and
bitwise_or bitwise_xor equal not_equal less less_equal greater greater_equal"""
_REFLECTED = "subtract true_divide mod power arctan2 copysign ldexp"
# Those whose arguments are the operator's, by the start of its name.
_ALIKE = {
    "_np_": """all any atleast_1d atleast_2d atleast_3d copy diag diagflat diagonal dot max min
        moveaxis prod reshape roll squeeze sum trace transpose""",
    "_npi_": f"""{_BINARY} absolute arccos arccosh arcsin arcsinh arctan arctanh argmax argmin
        around bitwise_not blackman cbrt ceil cos cosh degrees exp expm1 eye fix floor hamming
        hanning hypot isfinite isinf isnan isneginf isposinf log log10 log1p log2 logical_not matmul
        mean nan_to_num negative ones polyval radians reciprocal rint rot90 sign sin sinh sqrt
        square std tan tanh tril trunc unique var zeros indices broadcast_to
        cholesky eig eigh eigvals eigvalsh solve svd tensorinv""",
}
for _prefix, _names in _ALIKE.items():
    for _name in _names.split():
        _list_as(_prefix + _name, getattr(np, _name, None) or getattr(np.linalg, _name))
_list_as("_npx_relu", nd.relu)
_list_as("_npx_sigmoid", nd.sigmoid)
for _name in ("reshape", "nonzero", "constraint_check"):
    _list_as(f"_npx_{_name}", getattr(operators, _name))


def _with_number(name: str, on_the_left: bool) -> None:
    function, step = getattr(np, name), -1 if on_the_left else 1

    def form(data: ArrayLike, scalar: float = 1.0, is_int: bool = True) -> np.ndarray:
        number = int(scalar) if is_int and float(scalar).is_integer() else float(scalar)
        return function(*(data, number)[::step])  # type: ignore[no-any-return]

    _list_as(f"_npi_{'r' * on_the_left}{name}_scalar", form)


for _name in _BINARY.split():
    _with_number(_name, on_the_left=False)
for _name in _REFLECTED.split():
    _with_number(_name, on_the_left=True)


def _joining(function: Callable[[Sequence[ArrayLike]], np.ndarray]) -> None:
    def form(*data: ArrayLike) -> np.ndarray:
        return function(data)

    _list_as(f"_npi_{function.__name__}", form)


for _function in (np.vstack, np.hstack, np.dstack, np.column_stack):
    _joining(_function)


def _splitting(function: Callable[[ArrayLike, ArrayLike], list[np.ndarray]]) -> None:
    def form(
        data: ArrayLike,
        indices: Sequence[int],
        axis: int = 1,
        squeeze_axis: bool = False,
        sections: int = 0,
    ) -> list[np.ndarray]:
        if squeeze_axis:
            raise NotImplementedError("squeeze_axis is not supported")
        return function(data, sections or indices[1:])  # whose name says which axis

    _list_as(f"_npi_{function.__name__}", form)


_splitting(np.hsplit)
_splitting(np.dsplit)


@_form
def _npi_concatenate(*data: ArrayLike, axis: int | None = 0) -> np.ndarray:
    return np.concatenate(data, axis)


@_form
def _npi_stack(*data: ArrayLike, axis: int = 0) -> np.ndarray:
    return np.stack(data, axis)


@_form
def _npi_einsum(*data: ArrayLike, subscripts: str = "", optimize: int = 0) -> np.ndarray:
    return np.einsum(subscripts, *data)


@_form
def _npi_tensordot(
    a: ArrayLike, b: ArrayLike, a_axes_summed: ShapeLike, b_axes_summed: ShapeLike
) -> np.ndarray:
    return np.tensordot(a, b, (a_axes_summed, b_axes_summed))


@_form
def _npi_tensordot_int_axes(a: ArrayLike, b: ArrayLike, axes: int) -> np.ndarray:
    return np.tensordot(a, b, axes)


@_form
def _npi_where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    return np.maths.chosen(condition, x, y)


@_form
def _npi_where_lscalar(condition: ArrayLike, y: ArrayLike, scalar: float = 0.0) -> np.ndarray:
    return np.maths.chosen(condition, scalar, y)


@_form
def _npi_where_rscalar(condition: ArrayLike, x: ArrayLike, scalar: float = 0.0) -> np.ndarray:
    return np.maths.chosen(condition, x, scalar)


@_form
def _npi_where_scalar2(condition: ArrayLike, x: float = 0.0, y: float = 0.0) -> np.ndarray:
    return np.maths.chosen(condition, x, y)


@_form
def _npi_flip(data: ArrayLike, axis: Axis) -> np.ndarray:
    return np.flip(data, axis)


@_form
def _npi_diff(a: ArrayLike, n: int = 1, axis: int = -1) -> np.ndarray:
    return np.diff(a, n, axis)


@_form
def _npi_ediff1d(
    *data: ArrayLike,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: float | None = None,
    to_end_scalar: float | None = None,
) -> np.ndarray:
    first = data[1] if to_begin_arr_given else to_begin_scalar
    return np.ediff1d(data[0], data[-1] if to_end_arr_given else to_end_scalar, first)


@_form
def _npi_delete(
    *data: ArrayLike,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> np.ndarray:
    obj = data[1] if data[1:] else slice(start, stop, step) if int_ind is None else int_ind
    return np.delete(data[0], obj, axis)


@_form
def _npi_bincount(*data: ArrayLike, minlength: int = 0, has_weights: bool = False) -> np.ndarray:
    return np.bincount(data[0], data[1] if has_weights else None, minlength)


@_form
def _npi_pad(
    data: ArrayLike,
    pad_width: Sequence[Sequence[int]],
    mode: str = "constant",
    constant_value: float = 0,
    reflect_type: str = "even",
) -> np.ndarray:
    fill = constant_value if mode == "constant" else None
    return np.pad(data, pad_width, mode, constant_values=fill, reflect_type=reflect_type)


@_form
def _npi_full_like(a: ArrayLike, fill_value: float, dtype: str | None = None) -> np.ndarray:
    return np.full_like(a, fill_value, dtype)


@_form
def _npi_arange(
    start: float, stop: float | None = None, step: float = 1, dtype: str | None = None
) -> np.ndarray:
    return np.arange(start, stop, step, dtype)


@_form
def _npi_identity(shape: Sequence[int] = (), dtype: str | None = None) -> np.ndarray:
    return np.identity(shape[0], dtype)


@_form
def _npi_logspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: str | None = None,
) -> np.ndarray:
    return np.logspace(start, stop, num, endpoint, base, dtype)


@_form
def _npi_percentile(
    a: ArrayLike,
    axis: Axis = None,
    interpolation: str = "linear",
    keepdims: bool = False,
    q_scalar: float = 50,
) -> np.ndarray:
    return np.percentile(a, q_scalar, axis, interpolation=interpolation, keepdims=keepdims)


@_form
def _npi_average(
    *data: ArrayLike, axis: Axis = None, returned: bool = False, weighted: bool = True
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    return np.average(data[0], axis, data[1] if weighted else None, returned)


@_form
def _npi_pinv_scalar_rcond(
    A: ArrayLike, rcond: float = 1e-15, hermitian: bool = False
) -> np.ndarray:
    return np.linalg.pinv(A, rcond, hermitian)


@_form
def _npi_tensorsolve(a: ArrayLike, b: ArrayLike, a_axes: Sequence[int] | None = None) -> np.ndarray:
    return np.linalg.tensorsolve(a, b, a_axes)


@_form
def _npi_norm(
    data: ArrayLike, ord: float = 2, axis: Axis = None, keepdims: bool = False, flag: int = 0
) -> np.ndarray:
    """`flag` stands for the orders that are no numbers."""
    named = {-2: None, 1: None, 2: "nuc"}
    return np.linalg.norm(data, named.get(flag, ord), axis, keepdims)


def _drawing(function: Kernel, count: int, name: str | None = None) -> None:
    """A random function. Of its first `count` parameters, those that are None are inputs."""
    listed = list(inspect.signature(function).parameters.values())
    keys = [each.name for each in listed[:count]]

    def form(*data: ArrayLike, size: ShapeLike | None = None, **given: object) -> object:
        inputs, numbers = iter(data), [given.pop(key) for key in keys]
        return function(*(next(inputs, None) if x is None else x for x in numbers), size, **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    optional = ["size", *(each.name for each in listed if each.name == "dtype")]
    form.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter("data", inspect.Parameter.VAR_POSITIONAL, annotation="ArrayLike"),
            *(inspect.Parameter(key, keyword) for key in keys),
            *(inspect.Parameter(key, keyword, default=None) for key in optional),
        ]
    )
    _list_as(name or f"_npi_{function.__name__}", form)


for _name in ("uniform", "normal", "logistic", "gumbel", "gamma"):
    _drawing(getattr(np.random, _name), 2)
for _name in ("exponential", "rayleigh", "weibull", "pareto"):
    _drawing(getattr(np.random, _name), 1)
_drawing(np.random.power, 1, "_npi_powerd")
_drawing(random.uniform_n, 2)
_drawing(random.normal_n, 2)


@_form
def _npi_bernoulli(
    *data: ArrayLike,
    prob: float | None,
    logit: float | None,
    is_logit: bool,
    size: ShapeLike | None = None,
    dtype: str | None = None,
) -> np.ndarray:
    given = data[0] if data else logit if is_logit else prob
    return random.bernoulli(None if is_logit else given, given if is_logit else None, size, dtype)
