"""Functions with a gradient written by hand, on NDArrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ndgrad.autograd.modes import pause
from ndgrad.core.array import Array, wrap
from ndgrad.core.backend import Xp
from ndgrad.core.context import Context
from ndgrad.core.errors import InvalidTypeError, MXNetError, UnsupportedError
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.backward import CHOICE, Backward, record_call
from ndgrad.operator.builtin import composite

if TYPE_CHECKING:
    from ndgrad.ndarray.ndarray import NDArray


class Function:
    """The base class of a function on arrays whose gradient you write yourself.

    Define `forward` and `backward` in a subclass, and call an instance as you would a function. An
    instance holds the state of one recorded call, so make a new one each time. It gives first
    derivatives only; `mx.operator.register` gives every order, and sparse kernels too.

    Attributes:
        saved_tensors: The values that `forward` gave to `save_for_backward`, as a tuple.

    Examples:
        >>> class Square(mx.autograd.Function):
        ...     def forward(self, x):
        ...         self.save_for_backward(x)
        ...         return x * x
        ...
        ...     def backward(self, dy):
        ...         (x,) = self.saved_tensors
        ...         return 2 * x * dy
        >>> x = mx.nd.array([3])
        >>> x.attach_grad()
        >>> with mx.autograd.record():
        ...     y = Square()(x)
        >>> y.backward()
        >>> float(x.grad)
        6.0
    """

    saved_tensors: tuple[Any, ...] = ()
    _recorded = False

    def forward(self, *inputs: object) -> Any:
        """Compute the result. Override it. The operators that it calls are not recorded.

        Args:
            *inputs: The arguments of the call: arrays, or any other values.

        Returns:
            An array, or a tuple of arrays.
        """
        raise UnsupportedError(f"{type(self).__name__} has no forward method")

    def backward(self, *output_grads: NDArray) -> Any:
        """Compute the gradients of the inputs from those of the results. Override it.

        Args:
            *output_grads: The gradient for each result of `forward`, with zeros for an unused one.

        Returns:
            For each input of `forward`, a gradient of its shape and on its device, or None. Several
            come as a tuple.
        """
        raise UnsupportedError(f"{type(self).__name__} has no backward method")

    def save_for_backward(self, *args: Any) -> None:
        """Keep values for `backward`, which finds them in `saved_tensors`.

        Arrays are not copied. If one is written before the backward pass, that pass raises.

        Args:
            *args: Arrays or other values. They replace any that were saved before.
        """
        # Views, so that a saved result does not point back to the tape that holds this object.
        self.saved_tensors = tuple(x.detach() if isinstance(x, Array) else x for x in args)  # type: ignore[attr-defined]

    def __call__(self, *inputs: Any) -> Any:
        arrays = [x if isinstance(x, Array) else None for x in inputs]
        others = [None if isinstance(x, Array) else x for x in inputs]
        return _apply.call_multi(*arrays, params=(self, others))


@composite("Function", None, nests=True, variadic=True)
def _apply(arrays: Sequence[Array | None], function: Function, others: Sequence[object]) -> object:
    name = type(function).__name__
    inputs = [other if x is None else x for x, other in zip(arrays, others, strict=True)]
    if function._recorded:
        raise MXNetError(f"{name}: an instance keeps one call's state; make one for each call")
    with pause(mode.training):
        returned = function.forward(*inputs)
    if not mode.recording:
        return returned
    is_list = isinstance(returned, (list, tuple))
    results = list(returned) if is_list else [returned]
    if not all(isinstance(result, Array) for result in results):
        raise InvalidTypeError(f"{name}: forward must return NDArrays")
    results = [result.detach() for result in results]  # a result may be an input itself
    function._recorded = True
    backward = Backward(f"_backward_{name}", _backward, once=True)
    backward.route("any", ..., gives="default")(_backward)
    kept = [x for x in function.saved_tensors if isinstance(x, Array)]
    record_call(backward, arrays, (), (function, [result._ctx for result in results]), results)
    if (part := results[0]._source) is not None:
        part.parents[0].stamps = [(CHOICE, x._version, x._version[0]) for x in kept]
    return tuple(results) if is_list else results[0]


def _backward(xp: Xp, wrt: Wrt, dys: list[Any], function: Function, ctxs: list[Context]) -> Any:
    # Copies, because the user's code may write to them.
    returned = function.backward(*(wrap(dy.copy(), ctx) for dy, ctx in zip(dys, ctxs, strict=True)))
    gradients = list(returned) if isinstance(returned, (list, tuple)) else [returned]
    if len(gradients) != len(wrt):
        raise ValueError(f"gave {len(gradients)} gradients for {len(wrt)} inputs")
    for source, gradient in zip(wrt, gradients, strict=True):
        if source is not None and gradient is not None:
            if not isinstance(gradient, Array):
                raise TypeError(f"gave a {type(gradient).__name__}, not an NDArray")
            if gradient._data.shape != source.shape or gradient._ctx is not source.ctx:
                raise ValueError(
                    f"gave a gradient of shape {gradient._data.shape} on {gradient._ctx} "
                    f"for an input of shape {source.shape} on {source.ctx}"
                )
    # Copies again: a gradient may be a variable's own buffer, which this pass overwrites.
    return [x._data.copy() if isinstance(x, Array) else None for x in gradients]
