"""Having NumPy itself compute a function, on the CPU and with no gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.dtypes import DTYPES
from ndgrad.core.errors import naming
from ndgrad.numpy.operands import device_of, from_host, into, refuse_to_cut

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray


def _mapped(function: Callable[[Any], object], value: Any) -> Any:
    if not isinstance(value, (list, tuple)):
        return function(value)
    items = [_mapped(function, item) for item in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def given(**options: object) -> dict[str, object]:
    """The options that are not None, for a function of NumPy's that would refuse None."""
    return {name: value for name, value in options.items() if value is not None}


def through_numpy(function: Callable[..., object], /, *args: object, **options: object) -> Any:
    """Call a function of NumPy's on copies of arrays. Its results go to the first one's device.

    Floats are refused while they would cut a recorded graph. Results of a dtype that arrays cannot
    have, such as complex, stay NumPy's.
    """
    arrays: list[Array] = []

    def lower(value: Any) -> object:
        if not isinstance(value, Array):
            return value
        arrays.append(value)
        copy = np.asarray(value)
        copy.flags.writeable = False  # so that a write, which would be lost, is refused
        return copy

    def lift(value: Any) -> object:
        if (
            isinstance(value, (float, np.ndarray, np.generic))
            and np.result_type(value).kind in "fc"
        ):
            refuse_to_cut(function.__name__, arrays)
        if (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype in DTYPES:
            return from_host(value, value.dtype, device_of(arrays))
        return value

    out = options.get("out")
    target = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if isinstance(target, Array):
        options["out"] = np.asarray(target)
    else:
        target = None
    with naming(function.__name__):
        lowered = _mapped(lower, args), {name: _mapped(lower, x) for name, x in options.items()}
        found = function(*lowered[0], **lowered[1])
        if found is None:  # it wrote their values somewhere
            refuse_to_cut(function.__name__, arrays)
        lifted = _mapped(lift, found)
        if target is not None:
            return into(target, lifted.as_in_ctx(target._ctx))  # type: ignore[arg-type]
        return lifted if out is None else found


def array_through_numpy(
    function: Callable[..., object], /, *args: object, **options: object
) -> ndarray:
    """`through_numpy`, for a function that gives one array."""
    return through_numpy(function, *args, **options)  # type: ignore[no-any-return]
