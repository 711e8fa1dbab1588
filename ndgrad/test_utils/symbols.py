"""Checking symbols. A `location` has the arguments' values, by name or in order."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context, as_context
from ndgrad.core.errors import InvalidValueError, MXNetError
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol, var
from ndgrad.symbol.executor import Executor, Requests, requests_by_name
from ndgrad.test_utils.comparing import (
    Tolerance,
    assert_almost_equal,
    default_numeric_eps,
    get_tols,
    on_host,
)

__all__ = [
    "check_consistency", "check_speed", "check_symbolic_backward", "check_symbolic_forward",
    "numeric_grad", "same_symbol_structure", "simple_forward",
]  # fmt: skip

Values = Mapping[str, Any] | Sequence[Any]


def _named(values: Values | None, names: Sequence[str]) -> dict[str, Any]:
    named = dict(values if isinstance(values, Mapping) else zip(names, values or (), strict=False))
    if unknown := named.keys() - set(names):
        raise InvalidValueError(f"the symbol has no {min(unknown)!r}; it has {list(names)}")
    return named


def _arrays(
    values: Values | None, names: Sequence[str], ctx: Context, dtype: Any
) -> dict[str, NDArray]:
    """NDArrays stay as they are. The `dtype` "asnumpy" keeps those of NumPy arrays."""

    def array(x: Any) -> NDArray:
        if isinstance(x, NDArray):
            return x
        return nd.array(x, ctx, np.asarray(x).dtype if dtype == "asnumpy" else dtype)

    return {name: array(x) for name, x in _named(values, names).items()}


def _bound(
    sym: Symbol,
    location: Values,
    aux_states: Values | None,
    ctx: Context | None,
    dtype: DTypeLike,
    grad_req: Requests = "null",
    grad_stypes: Values | None = None,
) -> Executor:
    """An executor whose gradients hold noise, so that a missing write or addition shows."""
    ctx, names = as_context(ctx), sym.list_arguments()
    arguments = _arrays(location, names, ctx, dtype)
    requests, stypes = requests_by_name(grad_req, names), _named(grad_stypes, names)
    gradients = {}
    for name, x in arguments.items():
        stype = stypes.get(name) or "default"
        is_noisy = stype == "default" and np.dtype(x.dtype).kind == "f"
        noise = np.random.normal(size=x.shape) * is_noisy
        gradients[name] = nd.array(noise, ctx, x.dtype).tostype(stype)
        if not x.shape:
            gradients[name] = x.copy()
    auxiliary = _arrays(aux_states, sym.list_auxiliary_states(), ctx, dtype)
    return sym.bind(ctx, arguments, gradients, requests, auxiliary)


def simple_forward(
    sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: Any
) -> Any:
    """Run a symbol, and give its output as a NumPy array, or several as a list.

    Args:
        sym: The symbol.
        ctx: The device; by default the current one.
        is_train: Whether to run it in training mode.
        **inputs: The value of each argument. NumPy arrays and lists become float32.
    """
    outputs = [y.asnumpy() for y in _bound(sym, inputs, None, ctx, np.float32).forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol,
    location: Values,
    expected: Values,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Values | None = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> list[NDArray]:
    """Assert that a symbol gives the expected outputs in prediction mode, and return them.

    Args:
        sym: The symbol.
        location: The values of the symbol's arguments, as a dict by name or a list in order.
        expected: The outputs, as a dict by name or a list in order.
        rtol: The relative tolerance; by default it follows the dtype.
        atol: The absolute tolerance; by default it follows the dtype.
        aux_states: The values of its auxiliary states, likewise.
        ctx: The device; by default the current one.
        equal_nan: Whether NaN counts as equal to NaN.
        dtype: The dtype for values that are not `NDArray`s yet. "asnumpy" keeps their own.
    """
    outputs, names = _bound(sym, location, aux_states, ctx, dtype).forward(), sym.list_outputs()
    wanted = [expected[name] for name in names] if isinstance(expected, Mapping) else expected
    if len(wanted) > len(outputs):
        raise AssertionError(f"{len(wanted)} outputs were expected, but there are {names}")
    for name, output, values in zip(names, outputs, wanted, strict=False):
        assert_almost_equal(output, values, rtol, atol, (name, "what was expected"), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Symbol,
    location: Values,
    out_grads: Values | None,
    expected: Values,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Values | None = None,
    grad_req: Requests = "write",
    ctx: Context | None = None,
    grad_stypes: Values | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> dict[str, NDArray]:
    """Assert that a symbol gives the expected gradients, and return them by name.

    Args:
        sym: The symbol.
        location: The values of the symbol's arguments, as a dict by name or a list in order.
        out_grads: The gradient of each output, by name or in order; None for a loss that needs
            none.
        expected: The gradients of the arguments to check, by name or in order.
        rtol: The relative tolerance; by default it follows the dtype.
        atol: The absolute tolerance; by default it follows the dtype.
        aux_states: The values of its auxiliary states, likewise.
        grad_req: "write", "add" or "null": for all arguments, or a list or dict with one for each.
        ctx: The device; by default the current one.
        grad_stypes: The storage type of each gradient, by name or in order; dense by default.
        equal_nan: Whether NaN counts as equal to NaN.
        dtype: The dtype for values that are not `NDArray`s yet. "asnumpy" keeps their own.
    """
    wanted = _named(expected, sym.list_arguments())
    requests = requests_by_name(grad_req, sym.list_arguments())
    requests = {name: request for name, request in requests.items() if name in wanted}
    executor = _bound(sym, location, aux_states, ctx, dtype, requests, grad_stypes)
    gradients = {name: executor._gradients[name] for name in wanted}
    before = {name: gradient.asnumpy() for name, gradient in gradients.items()}
    outputs = executor.forward(is_train=True)
    if isinstance(out_grads, Mapping):
        out_grads = [out_grads[name] for name in sym.list_outputs()]
    pairs = zip(() if out_grads is None else out_grads, outputs, strict=False)
    executor.backward(
        [
            x if isinstance(x, NDArray) else nd.array(x, y.context, y.dtype).reshape(y.shape)
            for x, y in pairs
        ]
    )
    for name, values in wanted.items():
        found = gradients[name].asnumpy()
        if requests[name] == "add":
            found = found - before[name]
        target = before[name] if requests[name] == "null" else values
        names = f"the gradient of {name}", "what was expected"
        assert_almost_equal(found, target, rtol, atol, names, equal_nan)
    return gradients


def numeric_grad(
    executor: Executor,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: DTypeLike = np.float32,
) -> dict[str, Buffer]:
    """The gradient of the sum of an executor's first output, by central differences.

    Args:
        executor: The bound symbol, whose arrays are overwritten.
        location: The values of the arguments to vary, by name.
        aux_states: Values by name, to which the auxiliary states are set before each run.
        eps: The distance between the two points of a difference.
        use_forward_train: Whether to run in training mode.
        dtype: The dtype of the gradients.

    Returns:
        A dict with a NumPy array for each name in `location`.
    """
    points = {name: on_host(x).copy() for name, x in location.items()}
    auxiliary = {name: on_host(x) for name, x in (aux_states or {}).items()}
    executor.copy_params_from(points)  # type: ignore[arg-type]

    def total(name: str) -> float:
        executor.copy_params_from({name: points[name]}, auxiliary)  # type: ignore[dict-item, arg-type]
        return float(executor.forward(use_forward_train)[0].asnumpy().sum(dtype=float))

    slopes = {name: np.zeros(point.shape, dtype) for name, point in points.items()}
    for name, point in points.items():
        for place in np.ndindex(point.shape) if point.dtype.kind == "f" else ():
            centre, ends = point[place], []
            for step in (eps / 2, -eps / 2):
                point[place] = centre + step
                ends.append(total(name))
            point[place], slopes[name][place] = centre, (ends[0] - ends[1]) / eps
        executor.copy_params_from({name: point})  # type: ignore[dict-item]
    return slopes


def check_symbol_gradient(
    sym: Symbol,
    location: Values,
    aux_states: Values | None = None,
    numeric_eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: DTypeLike = np.float32,
) -> None:
    """`check_numeric_gradient` for a symbol. The differences are in float64 if it allows that."""
    checked = sym.list_arguments() if grad_nodes is None else grad_nodes
    requests = dict(checked if isinstance(checked, Mapping) else dict.fromkeys(checked, "write"))
    executor = _bound(sym, location, aux_states, ctx, dtype, requests, grad_stype_dict)
    start = {name: x.copy() for name, x in executor._arrays.items()}
    before = {name: executor._gradients[name].asnumpy() for name in requests}
    output = executor.forward(use_forward_train)[0]
    weights = nd.array(np.random.rand(*output.shape) + 0.1, output.context, output.dtype)
    executor.backward(
        [weights.reshape(output.shape), *(y.zeros_like() for y in executor.outputs[1:])]
    )

    def projected(arrays: Mapping[str, NDArray]) -> Executor:
        product = sym[0].astype("float64").reshape(-1) * var("__weights__")
        given = {**arrays, "__weights__": weights.astype("float64").reshape(-1)}
        bound = product.bind(output.context, given, aux_states=given)
        bound.forward(use_forward_train)
        return bound

    is_float = {name: np.dtype(x.dtype).kind == "f" for name, x in start.items()}
    try:
        probe = projected({k: x.astype("float64") if is_float[k] else x for k, x in start.items()})
    except MXNetError:  # the graph fixes some dtype
        probe = projected({name: x.copy() for name, x in start.items()})
    for name in (name for name, request in requests.items() if request != "null"):
        if name in probe.arg_dict and is_float[name]:
            point = start[name].asnumpy().astype(probe.arg_dict[name].dtype)
            eps = numeric_eps or default_numeric_eps()[point.dtype]
            auxiliary = {key: start[key] for key in probe.aux_dict}
            slopes = numeric_grad(probe, {name: point}, auxiliary, eps, use_forward_train, dtype)
            found = executor._gradients[name].asnumpy() - before[name] * (requests[name] == "add")
            names = f"the gradient of {name}", "its central differences"
            assert_almost_equal(found, slopes[name], rtol, atol, names)


def check_consistency(
    sym: Symbol | Sequence[Symbol],
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Requests = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: DTypeLike = np.float64,
) -> dict[str, Any]:
    """Assert that a symbol's outputs and gradients agree across devices and dtypes.

    Args:
        sym: The symbol, or a list with one for each run.
        ctx_list: For each run, a dict of arguments for `simple_bind`: `ctx`, shapes and
            `type_dict`.
        scale: A factor for the random values of the arguments.
        grad_req: "write", "add" or "null": for all arguments, or a list or dict with one for each.
        arg_params: Values by name, in place of random ones.
        aux_params: Values for the auxiliary states by name; 0 by default.
        rtol: The relative tolerance, as a number or a dict by dtype; by default it follows the
            dtype.
        atol: The absolute tolerance, likewise.
        raise_on_err: Whether a difference raises an `AssertionError`, or is printed.
        ground_truth: Reference values by name. The others come from the run with the widest dtype.
        equal_nan: Whether NaN counts as equal to NaN.
        use_uniform: Whether random values are uniform within 0.92 of 0, and not standard normal.
        rand_type: The dtype to which random values are rounded first.

    Returns:
        The reference: a dict of NumPy outputs, and of gradients under their arguments' names.
    """
    symbols = [sym] * len(ctx_list) if isinstance(sym, Symbol) else sym
    pairs = zip(symbols, ctx_list, strict=True)
    executors = [each.simple_bind(grad_req=grad_req, **options) for each, options in pairs]

    def drawn(x: NDArray) -> Buffer:
        draw = (
            np.random.uniform(-0.92, 0.92, x.shape)
            if use_uniform
            else np.random.normal(size=x.shape)
        )
        return (draw * scale).astype(rand_type)

    values = {name: drawn(x) for name, x in executors[0].arg_dict.items()} | dict(arg_params or {})
    seeds = [np.random.uniform(-1, 1, y.shape) for y in executors[0].outputs]
    runs = []
    for executor in executors:
        for name, array in executor._arrays.items():
            given = {**(aux_params or {}), **values}.get(name, 0)
            nd.array(np.broadcast_to(on_host(given), array.shape), dtype=array.dtype).copyto(array)
        executor.forward()
        run = {name: y.asnumpy() for name, y in executor.output_dict.items()}
        if executor._gradients:
            pairs_ = zip(seeds, executor.forward(is_train=True), strict=True)
            executor.backward([nd.array(seed, y.context, y.dtype) for seed, y in pairs_])
            run |= {f"{name} in training": y.asnumpy() for name, y in executor.output_dict.items()}
            run |= {name: gradient.asnumpy() for name, gradient in executor._gradients.items()}
        runs.append(run)
    widest = max(runs, key=lambda run: next(iter(run.values())).itemsize)
    reference = widest | dict(ground_truth or {})
    for number, run in enumerate(runs):
        for (name, found), wanted in zip(run.items(), reference.values(), strict=False):
            try:
                names = f"{name} in run {number}", "the reference"
                assert_almost_equal(
                    found, wanted, *get_tols(found, wanted, rtol, atol), names, equal_nan
                )
            except AssertionError as error:
                if raise_on_err:
                    raise
                print(error)
    return reference


def check_speed(
    sym: Symbol,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Requests | None = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """The mean time of one pass of a symbol, in seconds.

    Args:
        sym: The symbol.
        location: The values of its arguments, by name. Those not given are random.
        ctx: The device; by default the current one.
        N: The number of passes to time.
        grad_req: "write", "add" or "null": for all arguments, or a list or dict with one for each.
        typ: "whole" times the forward and the backward pass, and "forward" only prediction.
        **kwargs: The shapes of inputs that are not in `location`.
    """
    if typ not in ("whole", "forward"):
        raise InvalidValueError(f"check_speed: typ must be 'whole' or 'forward', not {typ!r}")
    shapes = kwargs | {name: x.shape for name, x in (location or {}).items()}
    executor = sym.simple_bind(as_context(ctx), grad_req or "write", **shapes)
    noise = {name: np.random.normal(size=x.shape) for name, x in executor.arg_dict.items()}
    executor.forward(typ == "whole", **{**noise, **(location or {})})
    start = time.perf_counter()
    for _ in range(N):
        outputs = executor.forward(is_train=typ == "whole")
        if typ == "whole":
            executor.backward(outputs)
    nd.waitall()
    return (time.perf_counter() - start) / N


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two symbols have the same operators in the same order.

    Args:
        sym1: A symbol.
        sym2: The other.
    """
    first, second = ([node.op_name for node in sym._graph.nodes] for sym in (sym1, sym2))
    return first == second
