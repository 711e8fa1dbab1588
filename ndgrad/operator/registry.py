"""The tables of operators and of the public functions that call them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast, overload

from ndgrad.core.errors import InvalidValueError
from ndgrad.operator.dispatch import DTypes, Operator
from ndgrad.operator.routes import K, Kernel
from ndgrad.operator.schema import Schema, read_schema


class Function(NamedTuple):
    """A public function, and the name of the operator that does its work."""

    call: Kernel
    operator: str

    @property
    def schema(self) -> Schema:
        return read_schema(self.call)


Prop = TypeVar("Prop", bound=type)


class _Decorator(Protocol):
    @overload
    def __call__(self, kernel: Prop, /) -> Prop: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, kernel: Kernel, /) -> Operator: ...


PROPS: dict[str, Any] = {}  # the `CustomOpProp` classes that `nd.Custom` can run
OPERATORS: dict[str, Operator] = {}
FUNCTIONS: dict[str, Function] = {}  # under every name, aliases included


def register(
    name: str,
    *,
    dtypes: DTypes = "same",
    indices: Sequence[int] = (),
    optional: Sequence[int] = (),
    mutates: Sequence[int] = (),
    variadic: bool = False,
    view: bool = False,
    flat: bool = False,
) -> _Decorator:
    """Return a decorator that makes an operator of a kernel, or registers a `CustomOpProp`.

    A kernel is `kernel(xp, *inputs, *params)`, where `xp` is `numpy` or `cupy` and the inputs are
    its arrays. The decorator turns it into an `Operator`. A `CustomOpProp` class is returned as it
    is, and `nd.Custom` can then run it; it takes only `name`.

    Args:
        name: Its name in errors, profiles and `explain`. An operator's name may be used again only
            by the module that first used it.
        dtypes: Whether inputs need the "same" dtype, the same "float" dtype, or "any".
        indices: Positions of inputs that `dtypes` does not apply to.
        optional: Positions of inputs that may be None.
        mutates: Positions of inputs that the kernel writes. If it returns None, the result is
            the first of them.
        variadic: The kernel gets all its inputs as one list.
        view: A contiguous result may share an input's memory. Otherwise it is copied.
        flat: The gradient is zero, so no backward kernel is needed.

    Examples:
        >>> @mx.operator.register("times_cube", dtypes="float")
        ... def times_cube(xp, x, scale):
        ...     return scale * x**3
        >>> @times_cube.backward(saves=(0,))
        ... def times_cube_backward(xp, wrt, dy, x, scale):
        ...     return 3 * scale * x**2 * dy
        >>> x = mx.nd.array([2])
        >>> x.attach_grad()
        >>> with mx.autograd.record():
        ...     y = times_cube(x, params=(0.5,))
        >>> y.backward()
        >>> float(y), float(x.grad)
        (4.0, 6.0)
    """

    def define(kernel: Kernel) -> Operator | type:
        if isinstance(kernel, type):
            if dtypes != "same" or any((indices, optional, mutates, variadic, view, flat)):
                raise InvalidValueError(f"register: the class for {name!r} takes only a name")
            PROPS[name] = kernel
            return kernel
        _claim(name, kernel, OPERATORS[name].kernel if name in OPERATORS else None)
        OPERATORS[name] = Operator(
            name,
            kernel,
            dtypes=dtypes,
            indices=indices,
            optional=optional,
            mutates=mutates,
            variadic=variadic,
            view=view,
            flat=flat,
        )
        return OPERATORS[name]

    return cast(_Decorator, define)


def public(operator: str, *aliases: str) -> Callable[[K], K]:
    """Return a decorator that lists a function as the way to call a registered operator.

    `explain` and exported models then find the function by its name. It is returned unchanged.
    For symbols and export, annotate each of its array parameters as `NDArray`: one without that
    annotation is taken for an attribute.

    Args:
        operator: The name that the operator was given in `register`.
        *aliases: Further names for the function, beside its own.
    """

    def define(function: K) -> K:
        for name in (function.__name__, *aliases):
            _claim(name, function, FUNCTIONS[name].call if name in FUNCTIONS else None)
            FUNCTIONS[name] = Function(function, operator)
        return function

    return define


def _claim(name: str, claimant: Kernel, holder: Kernel | None) -> None:
    """A module may define its own name again, as a notebook does, but not take another's."""
    if holder is not None and holder.__module__ != claimant.__module__:
        raise InvalidValueError(f"the name {name!r} is already registered by {holder.__module__}")
