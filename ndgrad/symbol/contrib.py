"""`sym.contrib`: loops, branches, and the operators that MXNet keeps under that name."""

import math

from ndgrad.ndarray import contrib as _arrays
from ndgrad.symbol.control_flow import cond as cond
from ndgrad.symbol.control_flow import foreach as foreach
from ndgrad.symbol.control_flow import while_loop as while_loop
from ndgrad.symbol.namespaces import mirror
from ndgrad.symbol.random import uniform as _uniform
from ndgrad.symbol.symbol import Symbol as _Symbol


def rand_zipfian(
    true_classes: _Symbol, num_sampled: int, range_max: int
) -> tuple[_Symbol, _Symbol, _Symbol]:
    """Classes drawn with replacement by Zipf's law, and the expected counts of both sets."""
    span = math.log(range_max + 1)
    draws = _uniform(0, span, shape=(num_sampled,), dtype="float64")
    sampled = (draws.exp() - 1).astype("int64") % range_max

    def expected(classes: _Symbol) -> _Symbol:
        wide = classes.astype("float64")
        return ((wide + 2.0) / (wide + 1.0)).log() * (num_sampled / span)

    return sampled, expected(true_classes), expected(sampled)


__getattr__ = mirror(globals(), _arrays, "_contrib_")
for _name in set(globals()["__all__"]) - globals().keys():  # libraries look in `__dict__`
    __getattr__(_name)
