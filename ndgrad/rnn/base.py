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


def as_steps(inputs: Steps, length: int, layout: str) -> list[Symbol]:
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
    return as_symbol(inputs, layout) if merge else as_steps(inputs, length, layout)


def taken(weights: Weights, name: str) -> NDArray:
    if name not in weights:
        raise MissingKeyError(f"the weights have no {name!r}")
    return weights.pop(name)


class RNNParams:
    """The variables of a cell, by name. Cells that are given the same one share their weights.

    Args:
        prefix: The start of each variable's name.
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: object) -> Symbol:
        """The variable called `prefix + name`, which is made when it is first asked for.

        Args:
            name: Its name, without the prefix.
            **kwargs: Arguments for `sym.var`, such as `init`. They apply only if the variable is
                new.
        """
        make: Callable[..., Symbol] = sym.var
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = make(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """The base class of recurrent cells on symbols.

    `cell(inputs, states)` adds one step to a graph, and returns the output and the list of new
    states. `unroll` adds a whole sequence. A subclass defines `__call__` and `state_info`.

    Args:
        prefix: The start of the names of its variables and operators.
        params: The `params` of another cell, to share its weights. By default the cell has its own.
    """

    _gate_names: Sequence[str] = ()

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._params = prefix, RNNParams(prefix) if params is None else params
        self._init_counter = self._counter = -1

    def reset(self) -> None:
        """Number the steps and first states from 0 again, before the cell builds another graph."""
        self._init_counter = self._counter = -1

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        raise UnsupportedError(f"{type(self).__name__} cannot take one step; call unroll")

    @property
    def params(self) -> RNNParams:
        """The `RNNParams` that holds the cell's variables."""
        return self._params

    @property
    def state_info(self) -> list[dict[str, object]]:
        """A dict for each state, with its "shape" and "__layout__". The batch size is 0."""
        raise UnsupportedError(f"{type(self).__name__} has no state_info")

    @property
    def state_shape(self) -> list[Shape]:
        """The shape of each state, with 0 for the batch size."""
        return [cast(Shape, info["shape"]) for info in self.state_info]

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: object) -> States:
        """A list of symbols for the states before the first step.

        Args:
            func: The function that makes each, from its name and its entry in `state_info`.
                `sym.zeros` takes the batch size from the input, and `sym.var` makes the states
                inputs of the graph.
            **kwargs: Further arguments for `func`, such as `dtype`.
        """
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
        """Split the cell's weights into an array for each gate, as RNN checkpoints hold them.

        For an LSTM, "lstm_i2h_weight" becomes "lstm_i2h_i_weight", "lstm_i2h_f_weight", and so on.

        Args:
            args: Arrays by name, which include this cell's weights. The dict is not changed.

        Returns:
            A new dict, with the other entries as they were.
        """
        weights = dict(args)
        for whole, names in self._by_gate().items():
            joined = taken(weights, whole)
            rows = len(joined) // len(names)
            weights |= {n: joined[i * rows : (i + 1) * rows].copy() for i, n in enumerate(names)}
        return weights

    def pack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """Join the arrays of the gates into the weights that the cell's symbols use.

        Args:
            args: Arrays by name, as `unpack_weights` returns them. The dict is not changed.

        Returns:
            A new dict, with the other entries as they were.
        """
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
        """Apply the cell to each step of a sequence.

        Args:
            length: The number of steps.
            inputs: A symbol for the whole sequence, or a list with a symbol for each step.
            begin_state: The list of first states. By default they are zeros.
            layout: "NTC" for a sequence of shape `(batch, time, features)`, or "TNC" for `(time,
                batch, features)`.
            merge_outputs: True for one symbol in `layout`, False for a list with a symbol for each
                step, or None for whichever needs less work.

        Returns:
            The outputs, and the list of the states after the last step.

        Examples:
            >>> cell = mx.rnn.LSTMCell(8)
            >>> outputs, states = cell.unroll(3, mx.sym.var("x"), merge_outputs=True)
            >>> outputs.infer_shape(x=(2, 3, 5))[1], len(states)
            ([(2, 3, 8)], 2)
        """
        self.reset()
        states = self.begin_state() if begin_state is None else list(begin_state)
        outputs, states = self._run(length, inputs, states, layout)
        return arranged(outputs, length, layout, merge_outputs), states

    def _run(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        outputs = []
        for step in as_steps(inputs, length, layout):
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
    """Apply a cell to each step of a sequence. It is the older form of `cell.unroll`.

    Args:
        cell: The cell.
        length: The number of steps.
        inputs: A symbol for the whole sequence, or a list with a symbol for each step. By default,
            step `i` reads a new variable called `{input_prefix}t{i}_data`.
        begin_state: The list of first states. By default they are zeros.
        input_prefix: The start of the names of those new variables.
        layout: "NTC" for a sequence of shape `(batch, time, features)`, or "TNC" for `(time, batch,
            features)`.

    Returns:
        The outputs, and the list of the states after the last step.
    """
    if inputs is None:
        inputs = [sym.var(f"{input_prefix}t{i}_data") for i in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)
