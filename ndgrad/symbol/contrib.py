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
    """Draw classes with replacement from a log-uniform (Zipfian) distribution.

    Class `k` has the probability `log((k + 2) / (k + 1)) / log(range_max + 1)`.

    Args:
        true_classes: A symbol for the class numbers of the targets, of any shape.
        num_sampled: The number of draws.
        range_max: The number of classes.

    Returns:
        Three symbols: the int64 classes drawn, of shape `(num_sampled,)`; the expected count of
        each of `true_classes` among the draws; and that of each class drawn. The counts are
        float64.
    """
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
