"""Checking gradients and optimizers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Optimizer
from ndgrad.symbol import Symbol
from ndgrad.test_utils.arrays import rand_ndarray
from ndgrad.test_utils.comparing import assert_almost_equal, compare_ndarray_tuple, on_host
from ndgrad.test_utils.symbols import check_symbol_gradient

__all__ = ["check_gluon_hybridize_consistency", "check_numeric_gradient", "compare_optimizer"]


def _check_function_gradient(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    numeric_eps: float = 1e-6,
    rtol: float = 1e-4,
    atol: float = 1e-6,
) -> None:
    points = [on_host(x) for x in inputs]
    checked = [i for i, point in enumerate(points) if point.dtype.kind == "f"]
    points = [np.array(x, float if x.dtype.kind == "f" else None, ndmin=1) for x in points]

    def evaluate() -> tuple[list[NDArray], NDArray]:
        arrays = [
            nd.array(point, getattr(x, "context", None), point.dtype).tostype(
                getattr(x, "stype", "default")
            )
            for point, x in zip(points, inputs, strict=True)
        ]
        for i in checked:
            arrays[i].attach_grad(stype="default")
        rng = np.random.default_rng(0)
        with autograd.record():
            results = function(*arrays)
            results = results if isinstance(results, (list, tuple)) else [results]
            weights = [nd.array(rng.uniform(0.5, 2, y.shape), y.context, y.dtype) for y in results]
            terms = [(y * w).sum().astype(float) for y, w in zip(results, weights, strict=True)]
            return arrays, nd.add_n(*terms)

    arrays, loss = evaluate()
    loss.backward()
    for i in checked:
        slopes = np.zeros_like(points[i])
        for place in np.ndindex(slopes.shape):
            centre = points[i][place]
            for sign in (1, -1):
                points[i][place] = centre + sign * numeric_eps
                slopes[place] += sign * float(evaluate()[1]) / (2 * numeric_eps)
            points[i][place] = centre
        names = f"the gradient of input {i}", "its central differences"
        assert_almost_equal(arrays[i].grad, slopes, rtol, atol, names)


def check_numeric_gradient(*args: Any, **kwargs: Any) -> None:
    """Assert that a gradient agrees with central differences, entry by entry.

    For `function(*inputs)`, float inputs are checked in float64, and others are passed as they are.

    For a symbol the arguments are MXNet's: `sym, location, aux_states, numeric_eps, rtol, atol,
    grad_nodes, use_forward_train, ctx, grad_stype_dict, dtype`.

    >>> mx.test_utils.check_numeric_gradient(lambda x: x.norm(axis=1), [[[1.0, 2.0], [3.0, 4.0]]])
    >>> mx.test_utils.check_numeric_gradient(mx.sym.var("x").tanh(), {"x": [0.5, -1.0]})
    """
    if isinstance(args[0] if args else kwargs.get("sym"), Symbol):
        return check_symbol_gradient(*args, **kwargs)
    return _check_function_gradient(*args, **kwargs)


check_numeric_gradient.__signature__ = inspect.signature(_check_function_gradient)  # type: ignore[attr-defined]


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[NDArray],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Assert that `hybridize` changes neither a block's result nor its inputs' gradients.

    The result must also be that of `numpy_func`, if it is given.
    """
    net, seen = net_builder(), []
    net.initialize()
    for active in (False, True):
        net.hybridize(active)
        inputs = [x.copy() for x in data_l]
        for x in inputs if test_grad else ():
            x.attach_grad()
        with autograd.record() if test_grad else autograd.pause():
            result = net(*inputs)
        if test_grad:
            result.backward()
        seen.append((result, *(x.grad for x in inputs)))
    compare_ndarray_tuple(seen[0], seen[1], rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(seen[0][0], numpy_func(*map(on_host, data_l)), rtol, atol)


def compare_optimizer(
    opt1: Optimizer,
    opt2: Optimizer,
    shape: Any,
    dtype: DTypeLike,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Assert that a step of `opt2` on these storage types equals one of `opt1` on dense arrays.

    With `ntensors` above 1, `shape` is a list of shapes.
    """
    for index, each in enumerate([shape] if ntensors == 1 else shape):
        weight = rand_ndarray(each, w_stype, 1, dtype)
        gradient = rand_ndarray(each, g_stype, None, dtype)
        weights, states = (weight.tostype("default"), weight), []
        for optimizer, w, g in zip(
            (opt1, opt2), weights, (gradient.tostype("default"), gradient), strict=True
        ):
            states.append(optimizer.create_state_multi_precision(index, w))
            optimizer.update_multi_precision(index, w, g, states[-1])
        if compare_states:
            compare_ndarray_tuple(states[0], states[1], rtol, atol)
        assert_almost_equal(*weights, rtol, atol)
