"""Cells made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.core.errors import UnsupportedError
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
    """Cells stacked so that each one's output is the next one's input."""

    def forward(self, inputs: NDArray, states: States) -> tuple[NDArray, States]:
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
    """`SequentialRNNCell`, as a `HybridBlock`."""


class BidirectionalCell(_Composite, HybridRecurrentCell):
    """Two cells that read a sequence from either end, with their outputs joined. Use `unroll`."""

    _output_prefix = "bi_"  # for a cell that the release pickled

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix="")
        self._output_prefix = output_prefix
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")

    def forward(self, inputs: NDArray, states: States) -> Any:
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
    """Dropout, as a cell with no state."""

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
        return F.Dropout(inputs, self._rate, axes=self._axes), states

    def _keeps_merged_inputs(self) -> bool:
        return True


class ModifierCell(_Composite, HybridRecurrentCell):
    """The base class of cells that change how `base_cell` behaves."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell, base_cell._modified = base_cell, True

    @property
    def params(self) -> ParameterDict:
        """Those of `base_cell`."""
        return self.base_cell.params


class ZoneoutCell(ModifierCell):
    """In training, entries of the output and states keep their last values by chance."""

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
        def mixed(chance: float, new: NDArray, old: NDArray) -> NDArray:
            return F.where(F.Dropout(F.ones_like(new), chance), new, old) if chance else new

        output, after = self.base_cell(inputs, states)
        last = F.zeros_like(output) if self._last_output is None else self._last_output
        self._last_output = output = mixed(self.zoneout_outputs, output, last)
        return output, [
            mixed(self.zoneout_states, *pair) for pair in zip(after, states, strict=True)
        ]


class ResidualCell(ModifierCell):
    """Adds the input to the output."""

    def hybrid_forward(
        self, F: ModuleType, inputs: NDArray, states: States
    ) -> tuple[NDArray, States]:
        output, states = self.base_cell(inputs, states)
        return output + inputs, states

    def _run(self, steps: list[NDArray], states: States, valid_length: NDArray | None) -> Run:
        outputs, states = self.base_cell.unroll(
            len(steps), steps, states, "TNC", False, valid_length
        )
        return [output + step for output, step in zip(outputs, steps, strict=True)], states
