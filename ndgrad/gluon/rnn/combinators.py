"""Cells made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.core.errors import UnsupportedError, warn
from ndgrad.gluon.block import Block
from ndgrad.gluon.nn.containers import Stack
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.rnn.base import HybridRecurrentCell, RecurrentCell, States, namespace_of, steps_of
from ndgrad.ndarray import NDArray

Run = tuple[list[NDArray], States]


class _Composite(RecurrentCell):
    """A cell whose states are those of its children, one after another."""

    def _cells(self) -> Iterable[RecurrentCell]:
        return [cell for cell in self._children.values() if isinstance(cell, RecurrentCell)]

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [info for cell in self._cells() for info in cell.state_info(batch_size)]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any
    ) -> States:
        options = {"batch_size": batch_size, "func": func, **kwargs}
        return [state for cell in self._cells() for state in cell.begin_state(**options)]

    def _shares(self, states: States) -> Iterator[tuple[RecurrentCell, States]]:
        start = 0
        for cell in self._cells():
            end = start + len(cell.state_info())
            yield cell, states[start:end]
            start = end


class SequentialRNNCell(Stack, _Composite):
    """A stack of cells, in which each one's output is the next one's input.

    Fill it with `add`. Its states are those of its cells, in one flat list.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.

    Examples:
        >>> stack = mx.gluon.rnn.SequentialRNNCell()
        >>> stack.add(mx.gluon.rnn.LSTMCell(8), mx.gluon.rnn.GRUCell(4))
        >>> [state.shape for state in stack.begin_state(batch_size=2)]
        [(2, 8), (2, 8), (2, 4)]
    """

    def add(self, *blocks: Block, cell: Block | None = None) -> None:
        """Append cells, in order.

        Args:
            *blocks: The cells. A block that is not a `RecurrentCell` is never run, and gives a
                warning.
            cell: One more cell, which goes last.
        """
        blocks += () if cell is None else (cell,)
        for block in blocks:
            if not isinstance(block, RecurrentCell):
                warn(
                    f"{type(self).__name__}: {type(block).__name__} is not a RecurrentCell, so it "
                    "will not be run; apply it to the stack's output instead"
                )
        super().add(*blocks)

    def forward(self, inputs: NDArray, states: States) -> tuple[NDArray, States]:
        """Take one step in each cell, and return the last output and all the new states.

        Args:
            inputs: One step's input, of shape `(batch, features)`.
            states: The list of states from the last step, or from `begin_state`.
        """
        after: States = []
        for cell, own in self._shares(states):
            inputs, own = cell(inputs, own)
            after += own
        return inputs, after

    def _run(self, steps: list[NDArray], states: States, valid_length: NDArray | None) -> Run:
        after: States = []
        for cell, own in self._shares(states):
            steps, own = cell.unroll(len(steps), steps, own, "TNC", False, valid_length)
            after += own
        return steps, after


class HybridSequentialRNNCell(SequentialRNNCell, HybridRecurrentCell):
    """A stack of cells, each feeding the next, that can be hybridized and exported.

    Fill it with `add`. Its states are those of its cells, in one flat list.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """


class BidirectionalCell(_Composite, HybridRecurrentCell):
    """Runs one cell forwards and another backwards over a sequence, and joins their outputs.

    It needs the whole sequence, so use `unroll`. The output at each step is the two cells' outputs
    for that step, concatenated on axis 1. The states are those of `l_cell` and then those of
    `r_cell`.

    Args:
        l_cell: The cell that reads from the first step to the last.
        r_cell: The cell that reads from the last step to the first.
        output_prefix: The start of the outputs' names in a symbolic graph.
    """

    _output_prefix = "bi_"  # for a cell that the release pickled

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix="")
        self._output_prefix = output_prefix
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")

    def forward(self, inputs: NDArray, states: States) -> Any:
        """Refuse to take a single step; use `unroll`.

        Args:
            inputs: Not used.
            states: Not used.
        """
        raise UnsupportedError("BidirectionalCell needs the whole sequence; call unroll")

    def _run(self, steps: list[NDArray], states: States, valid_length: NDArray | None) -> Run:
        F = namespace_of(steps[0])

        def reverse(arrays: list[NDArray]) -> list[NDArray]:
            if valid_length is None:
                return arrays[::-1]
            return steps_of(F.SequenceReverse(F.stack(*arrays), valid_length, True), 0, len(arrays))

        (left, ahead), (right, behind) = self._shares(states)
        forwards, ahead = left.unroll(len(steps), steps, ahead, "TNC", False, valid_length)
        backwards, behind = right.unroll(
            len(steps), reverse(steps), behind, "TNC", False, valid_length
        )
        pairs = zip(forwards, reverse(backwards), strict=True)
        name = self._output_prefix
        joined = [F.concat(*pair, dim=1, name=f"{name}t{i}") for i, pair in enumerate(pairs)]
        return joined, ahead + behind


class DropoutCell(HybridRecurrentCell):
    """Dropout as a cell with no states, to put between the cells of a stack.

    In training, it sets random elements to 0 and multiplies the others by `1 / (1 - rate)`, with a
    new choice at each step. The output has the input's shape.

    Args:
        rate: The probability that an element is dropped.
        axes: Axes of one step's input along which one choice is shared.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def __init__(
        self,
        rate: float,
        axes: Sequence[int] = (),
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return []

    def hybrid_forward(
        self, F: ModuleType, inputs: NDArray, states: States
    ) -> tuple[NDArray, States]:
        """Return the input after dropout, and the states as they are.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            inputs: One step's input, of shape `(batch, features)`.
            states: The list of states from the last step, or from `begin_state`.
        """
        return F.Dropout(inputs, self._rate, axes=self._axes), states

    def _keeps_merged_inputs(self) -> bool:
        return True


class ModifierCell(_Composite, HybridRecurrentCell):
    """The base class of cells that wrap another cell and change what it does.

    It has the parameters and the states of that cell. A subclass defines
    `hybrid_forward(F, inputs, states)`, and calls `self.base_cell` in it.

    Args:
        base_cell: The cell to wrap.
    """

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell, base_cell._modified = base_cell, True

    @property
    def params(self) -> ParameterDict:
        """The parameters of `base_cell`."""
        return self.base_cell.params


class ZoneoutCell(ModifierCell):
    """Zoneout: in training, random elements keep their values from the step before.

    Outside training, it gives what `base_cell` gives. The output before the first step counts as
    zeros.

    Args:
        base_cell: The cell to wrap.
        zoneout_outputs: The probability that an element of the output keeps its last value.
        zoneout_states: The same for each state.
    """

    def __init__(
        self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states
        self._last_output: NDArray | None = None

    def _alias(self) -> str:
        return "zoneout"

    def reset(self) -> None:
        super().reset()
        self._last_output = None

    def hybrid_forward(
        self, F: ModuleType, inputs: NDArray, states: States
    ) -> tuple[NDArray, States]:
        """Take one step, and return the output and the new states, mixed with the last ones.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            inputs: One step's input, of shape `(batch, features)`.
            states: The list of states from the last step, or from `begin_state`.
        """

        def mixed(chance: float, new: NDArray, old: NDArray) -> NDArray:
            return F.where(F.Dropout(F.ones_like(new), chance), new, old) if chance else new

        output, after = self.base_cell(inputs, states)
        last = F.zeros_like(output) if self._last_output is None else self._last_output
        self._last_output = output = mixed(self.zoneout_outputs, output, last)
        return output, [
            mixed(self.zoneout_states, *pair) for pair in zip(after, states, strict=True)
        ]


class ResidualCell(ModifierCell):
    """Adds a cell's input to its output, which must have the same shape.

    Args:
        base_cell: The cell to wrap.
    """

    def hybrid_forward(
        self, F: ModuleType, inputs: NDArray, states: States
    ) -> tuple[NDArray, States]:
        """Take one step, and return `output + inputs` and the new states.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            inputs: One step's input, of shape `(batch, features)`.
            states: The list of states from the last step, or from `begin_state`.
        """
        output, states = self.base_cell(inputs, states)
        return output + inputs, states

    def _run(self, steps: list[NDArray], states: States, valid_length: NDArray | None) -> Run:
        outputs, states = self.base_cell.unroll(
            len(steps), steps, states, "TNC", False, valid_length
        )
        return [output + step for output, step in zip(outputs, steps, strict=True)], states
