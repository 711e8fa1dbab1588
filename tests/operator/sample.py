"""What a row of the sample table looks like. The rows are in `samples/`, one module a family."""

import dataclasses
from collections.abc import Callable

import numpy as np


@dataclasses.dataclass
class Input:
    """How to draw an input. `dtype` None follows the test, and marks it as differentiable."""

    draw: Callable
    dtype: str | None = None
    may_hold_zeros: bool = False


def normal(*shape):
    return Input(lambda rng: rng.standard_normal(shape), may_hold_zeros=True)


def uniform(low, high, *shape):
    return Input(lambda rng: rng.uniform(low, high, shape))


def positive(*shape):
    return uniform(0.5, 2, *shape)


def drawn(draw):
    """A differentiable input made by `draw(rng)`."""
    return Input(draw)


def fixed(values, dtype="float32"):
    """An input with no gradient, such as indices or labels."""
    return Input(lambda rng: np.array(values), dtype)


class Sample:
    """The call `function(*inputs, **params)`, which every test in `test_samples` makes.

    `order` is how many derivatives agree with finite differences: 0, 1 or 2 (for all). If the
    function is `random`, only shapes and dtypes are compared. `dtypes` are those it accepts.
    """

    def __init__(
        self,
        function,
        *inputs,
        order=2,
        random=False,
        dtypes=("float16", "float32", "float64"),
        label=None,
        **params,
    ):
        self.function, self.inputs, self.params = function, inputs, params
        self.order, self.random, self.dtypes = order, random, dtypes
        self.label = label or function.__name__
