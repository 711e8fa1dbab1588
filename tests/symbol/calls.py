"""The calls of public functions that a row of the sample table makes, and the same on symbols."""

import collections
import inspect
import sys
from typing import NamedTuple

import numpy as np

from ndgrad import nd, sym
from ndgrad.operator.registry import FUNCTIONS
from tests.operator.test_samples import arrays, call, draw

NAMES = {function.call: name for name, function in reversed(FUNCTIONS.items())}
BY_CODE = collections.defaultdict(list)
for _function in NAMES:
    BY_CODE[_function.__code__].append(_function)


class Call(NamedTuple):
    name: str
    args: list
    kwargs: dict

    def on(self, function, replace):
        """Call `function`, with `replace(number, array)` for each array."""
        numbers = iter(range(sys.maxsize))

        def replaced(value):
            if isinstance(value, (list, tuple)) and any(isinstance(x, nd.NDArray) for x in value):
                return list(map(replaced, value))
            return replace(next(numbers), value) if isinstance(value, nd.NDArray) else value

        kwargs = self.kwargs.items()
        return function(*map(replaced, self.args), **{key: replaced(x) for key, x in kwargs})

    def inputs(self):
        """Copies of its arrays, named as the variables of `symbol` are."""
        found = {}
        self.on(lambda *args, **kwargs: None, lambda at, x: found.update({f"x{at}": x.copy()}))
        return found

    def has_a_graph(self):
        """A graph has no sparse constants, and takes numbers for inputs only in arithmetic."""
        function = FUNCTIONS[self.name]
        given = inspect.signature(function.call).bind(*self.args, **self.kwargs).arguments
        has_numbers = any(np.isscalar(given.get(name)) for name in function.schema.inputs)
        is_sparse = self.name == "zeros" and given.get("stype")
        return not is_sparse and (
            not has_numbers or self.name in (*sym.arithmetic.__all__, "histogram")
        )

    def eagerly(self, inputs):
        result = self.on(FUNCTIONS[self.name].call, lambda at, _: inputs[f"x{at}"])
        return list(result) if isinstance(result, (list, tuple)) else [result]

    def symbol(self):
        function = getattr(sym._internal if self.name.startswith("_") else sym, self.name)
        # Routes depend on shapes, so those of a sparse call are declared.
        is_sparse = any(x.stype != "default" for x in self.inputs().values())

        def variable(at, x):
            return sym.var(f"x{at}", stype=x.stype, shape=x.shape if is_sparse else None)

        return self.on(function, variable)


def _function_of(frame):
    """Functions from one factory share their code, and differ in their closures."""
    for function in BY_CODE.get(frame.f_code, ()):
        cells = zip(frame.f_code.co_freevars, function.__closure__ or (), strict=True)
        if all(frame.f_locals[name] is cell.cell_contents for name, cell in cells):
            return function
    return None


def calls_of(sample):
    """Those that it makes itself, without the arguments that have their default values."""
    found, outermost = [], []

    def watch(frame, event, _):
        if event == "return" and outermost == [frame]:
            outermost.clear()
        elif event == "call" and not outermost and (function := _function_of(frame)):
            outermost.append(frame)
            names, star, stars, values = inspect.getargvalues(frame)
            args = [values[name] for name in names[: frame.f_code.co_argcount]]
            kwargs = {name: values[name] for name in names[len(args) :]} | values.get(stars, {})
            signature = inspect.signature(function)
            given = signature.bind(*args, *values.get(star, ()), **kwargs)
            for name, value in list(given.arguments.items()):
                if value is signature.parameters[name].default or name == "out":
                    del given.arguments[name]
            made = Call(NAMES[function], list(given.args), given.kwargs)
            found.append(made.on(lambda *a, **k: Call(made.name, a, k), lambda _, x: x.copy()))

    inputs = arrays(draw(sample, "float32" if "float32" in sample.dtypes else sample.dtypes[-1]))
    sys.setprofile(watch)
    try:
        call(sample, inputs)
    finally:
        sys.setprofile(None)
    return found
