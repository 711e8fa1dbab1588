"""What all cells share: variables, first states, unrolling, and weights gate by gate."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, cast

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import InvalidValueError, MissingKeyError, UnsupportedError
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol

States: TypeAlias = list[Symbol]
Steps: TypeAlias = Symbol | Sequence[Symbol]  # a whole sequence, or one symbol for each step
Weights: TypeAlias = dict[str, NDArray]
Activation: TypeAlias = str | Callable[..., Symbol]


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise InvalidValueError(f"unroll: the layout {layout!r} has no T")
    return layout.index("T")


def as_list(inputs: Steps, length: int, layout: str) -> list[Symbol]:
    if isinstance(inputs, Symbol) and len(inputs) == 1:
        return list(sym.split(inputs, length, time_axis(layout), squeeze_axis=True))
    if length not in (None, len(inputs)):
        raise InvalidValueError(f"unroll: length is {length}, but there are {len(inputs)} steps")
    return list(inputs)


def as_symbol(inputs: Steps, layout: str) -> Symbol:
    if isinstance(inputs, Symbol) and len(inputs) == 1:
        return inputs
    merged: Symbol = sym.stack(*inputs, axis=time_axis(layout))
    return merged


def arranged(inputs: Steps, length: int, layout: str, merge: bool | None) -> Steps:
    """As one symbol if `merge`, as a list if it is false, and unchanged if it is None."""
    if merge is None:
        return inputs
    return as_symbol(inputs, layout) if merge else as_list(inputs, length, layout)


def taken(weights: Weights, name: str) -> NDArray:
    if name not in weights:
        raise MissingKeyError(f"the weights have no {name!r}")
    return weights.pop(name)


class RNNParams:
    """Variables that cells share, each made when it is first asked for."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: object) -> Symbol:
        """The variable `prefix + name`. If it is new, `kwargs` go to `sym.var`."""
        make: Callable[..., Symbol] = sym.var
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = make(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """One step of a recurrence: `cell(input, states)` gives `(output, new_states)`.

    A subclass defines that, and `state_info`. Its symbols' names start with `prefix`.
    """

    _gate_names: Sequence[str] = ()

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._params = prefix, RNNParams(prefix) if params is None else params
        self._init_counter = self._counter = -1

    def reset(self) -> None:
        """Start again to number the steps and first states, for another graph."""
        self._init_counter = self._counter = -1

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        raise UnsupportedError(f"{type(self).__name__} cannot take one step; call unroll")

    @property
    def params(self) -> RNNParams:
        """Its variables."""
        return self._params

    @property
    def state_info(self) -> list[dict[str, object]]:
        """The "shape" and "__layout__" of each state. A size of 0 is the batch's."""
        raise UnsupportedError(f"{type(self).__name__} has no state_info")

    @property
    def state_shape(self) -> list[Shape]:
        """The shape of each state."""
        return [cast(Shape, info["shape"]) for info in self.state_info]

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: object) -> States:
        """The first states, each made by `func`, such as `sym.zeros` or `sym.var`."""
        states = []
        for info in self.state_info:
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append(func(name=name, **kwargs | (info or {})))
        return states

    def _by_gate(self) -> dict[str, list[str]]:
        return {
            f"{self._prefix}{source}_{kind}": [
                f"{self._prefix}{source}{gate}_{kind}" for gate in self._gate_names
            ]
            for source, kind in itertools.product(("i2h", "h2h"), ("weight", "bias"))
            if self._gate_names
        }

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """`args`, with its own weights cut into one for each gate, as checkpoints hold them."""
        weights = dict(args)
        for whole, names in self._by_gate().items():
            joined = taken(weights, whole)
            rows = len(joined) // len(names)
            weights |= {n: joined[i * rows : (i + 1) * rows].copy() for i, n in enumerate(names)}
        return weights

    def pack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """The reverse of `unpack_weights`."""
        weights = dict(args)
        for whole, names in self._by_gate().items():
            weights[whole] = nd.concat(*[taken(weights, name) for name in names], dim=0)
        return weights

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Steps, States]:
        """The outputs and last states for `length` steps, given as one symbol or as a list.

        The outputs are one symbol if `merge_outputs`, a list if it is false, and whichever comes
        more easily if it is None. `layout` is "NTC" or "TNC".
        """
        self.reset()
        states = self.begin_state() if begin_state is None else list(begin_state)
        outputs, states = self._run(length, inputs, states, layout)
        return arranged(outputs, length, layout, merge_outputs), states

    def _run(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        outputs = []
        for step in as_list(inputs, length, layout):
            output, states = self(step, states)
            outputs.append(output)
        return outputs, states

    def _get_activation(self, inputs: Symbol, activation: Activation, **kwargs: object) -> Symbol:
        if not isinstance(activation, str):
            return activation(inputs, **kwargs)
        activated: Symbol = sym.Activation(inputs, act_type=activation, **kwargs)
        return activated


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Steps | None = None,
    begin_state: States | None = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> tuple[Steps, States]:
    """`cell.unroll`. Without `inputs`, step `i` reads the variable `{input_prefix}t{i}_data`."""
    if inputs is None:
        inputs = [sym.var(f"{input_prefix}t{i}_data") for i in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)
