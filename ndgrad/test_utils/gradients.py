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
        assert_almost_equal(np.asarray(arrays[i].grad), slopes, rtol, atol, names)


def check_numeric_gradient(*args: Any, **kwargs: Any) -> None:
    """Assert that a gradient agrees with central differences, entry by entry.

    It also takes a symbol, and then has MXNet's arguments: `sym`, its arguments' values `location`,
    `aux_states`, `numeric_eps`, `rtol`, `atol`, the `grad_nodes` to check, `use_forward_train`,
    `ctx`, `grad_stype_dict` and `dtype`.

    Args:
        function: Takes the inputs as `NDArray`s, and gives an array or a list of them.
        inputs: Arrays or nested lists. Floats are checked, in float64, and the others are only
            passed on.
        numeric_eps: The step to each side.
        rtol: The relative tolerance.
        atol: The absolute tolerance.

    Examples:
        >>> mx.test_utils.check_numeric_gradient(lambda x: x.norm(axis=1), [[[3.0, 4.0]]])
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

    Args:
        net_builder: Makes the block when it is called with no arguments.
        data_l: The block's inputs.
        numpy_func: If given, it takes them as NumPy arrays, and must give the same result.
        test_grad: Whether to compare the gradients too.
        rtol: The relative tolerance.
        atol: The absolute tolerance.
    """
    net = net_builder()
    seen: list[tuple[Any, ...]] = []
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
    """Assert that two optimizers make the same step from random weights and gradients.

    Args:
        opt1: The reference, which gets dense arrays.
        opt2: The optimizer under test.
        shape: The shape of the weight, or a list of shapes if `ntensors` is above 1.
        dtype: The dtype of weights and gradients.
        w_stype: The storage type of the weight that `opt2` gets.
        g_stype: The storage type of its gradient.
        rtol: The relative tolerance.
        atol: The absolute tolerance.
        compare_states: Whether their states must agree too.
        ntensors: The number of weights.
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
