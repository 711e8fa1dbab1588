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
    """Attach gradient arrays of your own to some arrays. `attach_grad` allocates one instead.

    Args:
        variables: An array, or a list of arrays, to differentiate with respect to.
        gradients: For each variable, the array that becomes its `.grad`. It has the variable's
            shape, dtype and device, and any storage type.
        grad_reqs: What `backward` does with each gradient array: "write" overwrites it, "add" adds
            to it, and "null" leaves it alone. Give one for all variables, or a list.

    Examples:
        >>> x, total = mx.nd.array([1, 2]), mx.nd.ones(2)
        >>> mx.autograd.mark_variables(x, total, "add")
        >>> with mx.autograd.record():
        ...     y = x * x
        >>> y.backward()
        >>> total.asnumpy()
        array([3., 5.], dtype=float32)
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
    """Compute gradients, and put them in the `.grad` of every variable that the heads depend on.

    The gradient is that of `sum(heads[i] * head_grads[i])`, over all heads and their elements, so a
    head need not be a scalar. It overwrites `.grad` or adds to it, as the variable's `grad_req`
    says.

    Args:
        heads: An array computed inside `record()`, or a list of them.
        head_grads: For each head, an array of its shape and on its device, or None for ones.
        retain_graph: Keep the recorded graph for another backward pass. Otherwise it is freed.
        train_mode: What `is_training()` says in the `backward` of a `Function` or a `CustomOp`.
            Built-in operators keep the mode in which they were recorded.

    Raises:
        MXNetError: If a head was not recorded, its graph has been freed, or an array that a
            gradient needs was written after it was recorded. No gradient has changed by then.

    Examples:
        >>> x = mx.nd.array([1, 2])
        >>> x.attach_grad()
        >>> with mx.autograd.record():
        ...     y = x * x
        >>> mx.autograd.backward(y, mx.nd.array([1, 10]))
        >>> x.grad.asnumpy()
        array([ 2., 40.], dtype=float32)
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
    """Compute gradients and return them, leaving every `.grad` as it is.

    The gradient is that of `sum(heads[i] * head_grads[i])`, over all heads and their elements.

    Args:
        heads: An array computed inside `record()`, or a list of them.
        variables: An array, or a list of arrays, on which `attach_grad()` was called before
            recording. The heads must have been computed from each.
        head_grads: For each head, an array of its shape and on its device, or None for ones.
        retain_graph: Keep the recorded graph for another backward pass. It defaults to
            `create_graph`.
        create_graph: Record the backward pass, so that the gradients can be differentiated again.
        train_mode: What `is_training()` says in the `backward` of a `Function` or a `CustomOp`.
            Built-in operators keep the mode in which they were recorded.

    Returns:
        A list with a new array for each variable, even if there is only one. It has the shape and
        storage type of the variable's `.grad`, but is always dense under `create_graph`.

    Examples:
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
