"""Marking variables, and asking for their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ndgrad.autograd.higher_order.tracing import Traced
from ndgrad.autograd.modes import pause
from ndgrad.autograd.sweep import Sweep
from ndgrad.core import canonical, storage
from ndgrad.core.array import A, Array, Variable, wrap
from ndgrad.core.backend import Xp
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, MXNetError
from ndgrad.core.storage import Sparse, Storage
from ndgrad.core.tape import Source, count_write
from ndgrad.operator.backward import Backward, record_call
from ndgrad.operator.builtin import composite
from ndgrad.operator.routes import announce_fallback
from ndgrad.operator.sparse_sources import fixed_pattern, variable_spec

GRAD_REQS = ("write", "add", "null")

# Each gets the heads and `create_graph`, and may replace nodes, as the compiler does its own.
before_backward: list[Callable[[Sequence[Source], bool], None]] = []

# Ties a gradient to its variable, whose higher derivative is then zero at the least.
_RESULT = Backward("_backward_grad", lambda xp, wrt, dy: (dy, None))


def _listed(caller: str, what: str, arrays: Any, allow_none: bool = False) -> list[Any]:
    listed = list(arrays) if isinstance(arrays, (list, tuple)) else [arrays]
    for array in listed:
        if not isinstance(array, Array) and not (allow_none and array is None):
            raise InvalidTypeError(f"{caller}: {what} must be NDArrays, not {type(array).__name__}")
    return listed


def _check_alike(caller: str, what: str, array: Array, other: Array) -> None:
    if other.shape != array.shape or other._ctx is not array._ctx:
        raise InvalidValueError(
            f"{caller}: {what} has shape {other.shape} on {other._ctx}, "
            f"but its array has shape {array.shape} on {array._ctx}"
        )


def mark_variables(
    variables: Array | Sequence[Array],
    gradients: Array | Sequence[Array],
    grad_reqs: str | Sequence[str] = "write",
) -> None:
    """Have `backward` put the gradient of each variable in the matching array.

    A request is "write" (overwrite), "add" (accumulate) or "null" (no gradient).
    """
    arrays = _listed("mark_variables", "variables", variables)
    buffers = _listed("mark_variables", "gradients", gradients)
    requests = [grad_reqs] * len(arrays) if isinstance(grad_reqs, str) else list(grad_reqs)
    if not len(arrays) == len(buffers) == len(requests):
        raise InvalidValueError(
            f"mark_variables: got {len(arrays)} variables, {len(buffers)} gradients "
            f"and {len(requests)} requests"
        )
    for array, buffer, request in zip(arrays, buffers, requests, strict=True):
        if request not in GRAD_REQS:
            raise InvalidValueError(f"grad_req must be one of {GRAD_REQS}, not {request!r}")
        _check_alike("mark_variables", "a gradient", array, buffer)
        if buffer.dtype != array.dtype:
            raise InvalidTypeError(
                f"mark_variables: a gradient has dtype {buffer._data.dtype}, "
                f"but its array has {array._data.dtype}"
            )
    for array, buffer, request in zip(arrays, buffers, requests, strict=True):
        _mark(array, buffer, params=(request,))


@composite("mark_variable", lambda *_: [], nests=True)
def _mark(array: Array, buffer: Array, grad_req: str) -> None:
    array._source = Variable(buffer, grad_req)
    array._source.spec = variable_spec(array, buffer)
    if grad_req == "null":
        array._source.parents = None  # so it is recorded as a constant


def _with_seeds(caller: str, heads: object, head_grads: object) -> list[Any]:
    """The heads, and then for each its head gradient or None."""
    arrays = _listed(caller, "heads", heads)
    seeds = [None] * len(arrays) if head_grads is None else head_grads
    seeds = _listed(caller, "head gradients", seeds, allow_none=True)
    if len(seeds) != len(arrays):
        raise InvalidValueError(
            f"{caller}: got {len(seeds)} head gradients for {len(arrays)} heads"
        )
    return arrays + seeds


def _pair_heads(caller: str, inputs: Sequence[Any]) -> list[tuple[Source, Any]]:
    """The source of each head, with its head gradient or None."""
    arrays, seeds = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    for array, seed in zip(arrays, seeds, strict=True):
        if array._source is None:
            raise MXNetError(
                f"{caller}: this array was not recorded. Compute it inside autograd.record(), "
                "from an array on which attach_grad() was called, and do not write to it afterwards"
            )
        if seed is not None:
            _check_alike(caller, "a head gradient", array, seed)
    return [(array._source, seed) for array, seed in zip(arrays, seeds, strict=True)]


def _sweep(
    pairs: list[tuple[Source, Any]], only: list[Source] | None = None, create_graph: bool = False
) -> Sweep:
    heads = [source for source, _ in pairs]
    for prepare in before_backward:
        prepare(heads, create_graph)
    return Sweep(heads, only)


def _ones(xp: Xp, source: Source) -> Storage:
    if (pattern := fixed_pattern(source)) is not None:
        return pattern.with_data(xp.ones(pattern.data.shape, source.dtype))
    if source.stype != "default":
        announce_fallback("backward", [_nothing(xp, source)], "a head gradient of ones")
    return xp.ones(source.shape, source.dtype)


def _nothing(xp: Xp, source: Source) -> Storage:
    return storage.zeros(xp, source.shape, source.dtype, source.stype)


def _seed(sweep: Sweep, heads: list[tuple[Source, Any]], create_graph: bool = False) -> None:
    for source, seed in heads:
        run = source.ctx._backend.run
        term = run(_ones, source) if seed is None else seed._data
        if create_graph:
            if isinstance(term, Sparse):
                announce_fallback("grad", [term], "create_graph=True")
            origin = () if seed is None else (seed._version, seed._source)
            term = Traced(run(storage.to_dense, term), source.ctx, *origin)
        sweep.add(source, term)


def backward(
    heads: Array | Sequence[Array],
    head_grads: Array | Sequence[Array | None] | None = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """Put the gradient of `heads` into the `.grad` of every variable that they depend on.

    A missing head gradient is ones. The graph is freed unless `retain_graph` is true. Operators
    keep the mode in which they were recorded; `train_mode` is what user-defined ones see.
    """
    _backward._call(_with_seeds("backward", heads, head_grads), (retain_graph, train_mode), None)


@composite("backward", None, nests=True, variadic=True)
def _backward(inputs: Sequence[Array | None], retain_graph: bool, train_mode: bool) -> None:
    pairs = _pair_heads("backward", inputs)
    sweep = _sweep(pairs)
    being_read = [seed._version for _, seed in pairs if seed is not None]
    sweep.offer_buffers(being_read)
    for variable in sweep.variables:
        count_write(variable.grad._version)
    for position, (source, seed) in enumerate(pairs):
        # A head gradient may itself be a buffer that this pass overwrites.
        if seed is not None and any(seed._version is v.grad._version for v in sweep.variables):
            pairs[position] = source, seed.detach().copy()
    with pause(train_mode):
        _seed(sweep, pairs)
        sweep.run(retain_graph)
    for variable in sweep.variables:
        term = sweep.gradients.get(variable)
        if term is not variable.grad._data:
            variable.ctx._backend.run(_deposit, variable, term)
        variable.fresh = True


def _deposit(xp: Xp, variable: Variable, term: Storage | None) -> None:
    buffer = variable.grad._data
    if variable.grad_req == "write":
        storage.assign(xp, buffer, _nothing(xp, variable) if term is None else term)
    elif term is not None and variable.grad_req == "add":
        if isinstance(buffer, Sparse):
            buffer.become(canonical.add(xp, buffer, storage.convert(xp, term, buffer.stype)))  # type: ignore[arg-type]
        else:
            canonical.add_into(xp, buffer, term)


def grad(
    heads: Array[A] | Sequence[Array[A]],
    variables: Array[A] | Sequence[Array[A]],
    head_grads: Array[A] | Sequence[Array[A] | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[A]:
    """The gradients of `heads` with respect to `variables`, as a list; `.grad` is untouched.

    With `create_graph` they are dense and recorded, so they can be differentiated again.
    `retain_graph` defaults to `create_graph`.

    >>> x = mx.nd.array([2.0])
    >>> x.attach_grad()
    >>> with mx.autograd.record():
    ...     (slope,) = mx.autograd.grad(x**3, [x], create_graph=True)
    >>> slope.backward()
    >>> float(slope), float(x.grad)
    (12.0, 12.0)
    """
    arrays = _listed("grad", "variables", variables)
    params = len(arrays), retain_graph, create_graph, train_mode
    return _grad.call_list(*arrays, *_with_seeds("grad", heads, head_grads), params=params)


@composite("grad", None, nests=True, variadic=True)
def _grad(
    inputs: Sequence[Any],
    count: int,
    retain_graph: bool | None,
    create_graph: bool,
    train_mode: bool,
) -> list[Array]:
    arrays = inputs[:count]
    if not all(type(x._source) is Variable and x._source.parents is not None for x in arrays):
        raise MXNetError("grad: call attach_grad() on every variable before recording")
    pairs = _pair_heads("grad", inputs[count:])
    sweep = _sweep(pairs, [x._source for x in arrays], create_graph)
    for position, array in enumerate(arrays):
        if array._source not in sweep.variables:
            raise MXNetError(f"grad: the heads were not computed from variable {position}")
        if create_graph and array._source.stype != "default":
            announce_fallback("grad", [array.grad._data], "create_graph=True")
    with pause(train_mode):
        _seed(sweep, pairs, create_graph)
        sweep.run(create_graph if retain_graph is None else retain_graph, create_graph)
    return [
        x._ctx._backend.run(_result, x, sweep.gradients.get(x._source), create_graph)
        for x in arrays
    ]


def _result(xp: Xp, array: Any, term: Any, create_graph: bool) -> Array:
    variable = array._source
    stype = "default" if create_graph else variable.stype
    result = wrap(storage.zeros(xp, variable.shape, variable.dtype, stype), array._ctx, like=array)
    if term is not None:
        storage.assign(xp, result._data, term._data if create_graph else term)
    if create_graph:
        record_call(_RESULT, (term, array), (), (), result)
    return result  # type: ignore[no-any-return]
