"""Cells made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import cast

from ndgrad import symbol as sym
from ndgrad.ndarray import NDArray
from ndgrad.rnn.base import BaseRNNCell, RNNParams, States, Steps, Weights, as_list, as_symbol
from ndgrad.symbol import Symbol

Run = tuple[Steps, States]


class _Composite(BaseRNNCell):
    """A cell whose states and weights are those of its cells, one after another."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__("", params)
        self._cells: list[BaseRNNCell] = []

    def _adopt(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self.params._params.update(cell.params._params)

    def reset(self) -> None:
        super().reset()
        for cell in self._cells:
            cell.reset()

    @property
    def state_info(self) -> list[dict[str, object]]:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: object) -> States:
        return [state for cell in self._cells for state in cell.begin_state(func, **kwargs)]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        for cell in self._cells:
            args = cell.pack_weights(args)
        return dict(args)

    def _shares(self, states: States) -> Iterator[tuple[BaseRNNCell, States]]:
        rest = list(states)
        for cell in self._cells:
            yield cell, [rest.pop(0) for _ in cell.state_info]


class SequentialRNNCell(_Composite):
    """Cells stacked so that each one's output is the next one's input."""

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top."""
        self._adopt(cell)

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        after: States = []
        for cell, own in self._shares(states):
            inputs, own = cell(inputs, own)
            after += own
        return inputs, after

    def _run(self, length: int, inputs: Steps, states: States, layout: str) -> Run:
        after: States = []
        for cell, own in self._shares(states):
            inputs, own = cell.unroll(length, inputs, own, layout, None)
            after += own
        return inputs, after


class BidirectionalCell(_Composite):
    """Two cells that read a sequence from either end, with their outputs joined. Use `unroll`.

    As in MXNet, the last states are a pair of lists, one for each cell.
    """

    def __init__(
        self,
        l_cell: BaseRNNCell,
        r_cell: BaseRNNCell,
        params: RNNParams | None = None,
        output_prefix: str = "bi_",
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._adopt(l_cell)
        self._adopt(r_cell)

    def _run(self, length: int, inputs: Steps, states: States, layout: str) -> Run:
        steps, ((left, ahead), (right, behind)) = (
            as_list(inputs, length, layout),
            self._shares(states),
        )
        forwards, ahead = left.unroll(length, steps, ahead, layout, False)
        backwards, behind = right.unroll(length, steps[::-1], behind, layout, False)
        pairs = enumerate(zip(forwards, list(backwards)[::-1], strict=True))
        outputs = [sym.concat(*pair, dim=1, name=f"{self._output_prefix}t{i}") for i, pair in pairs]
        return outputs, cast(States, [ahead, behind])


class DropoutCell(BaseRNNCell):
    """Dropout, as a cell with no state."""

    def __init__(
        self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.dropout = dropout

    @property
    def state_info(self) -> list[dict[str, object]]:
        return []

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout > 0 else inputs, states

    def _run(self, length: int, inputs: Steps, states: States, layout: str) -> Run:
        if isinstance(inputs, Symbol) and len(inputs) == 1:
            return self(inputs, states)
        return super()._run(length, inputs, states, layout)


class ModifierCell(_Composite):
    """The base class of cells that change how `base_cell` behaves."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__(base_cell.params)
        self.base_cell = base_cell
        self._adopt(base_cell)

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: object) -> States:
        """Those of `base_cell`. `init_sym` is another name for `func`."""
        chosen = cast(Callable[..., Symbol], kwargs.pop("init_sym", func))
        return super().begin_state(chosen, **kwargs)


class ZoneoutCell(ModifierCell):
    """In training, entries of the output and states keep their last values by chance."""

    def __init__(
        self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states
        self.prev_output: Symbol | None = None

    def reset(self) -> None:
        super().reset()
        self.prev_output = None

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        def mixed(chance: float, new: Symbol, old: Symbol) -> Symbol:
            return sym.where(sym.Dropout(sym.ones_like(new), p=chance), new, old) if chance else new

        output, after = self.base_cell(inputs, states)
        last = sym.zeros_like(output) if self.prev_output is None else self.prev_output
        self.prev_output = output = mixed(self.zoneout_outputs, output, last)
        return output, [mixed(self.zoneout_states, *two) for two in zip(after, states, strict=True)]


def _plus_residual(output: Symbol, inputs: Symbol) -> Symbol:
    total: Symbol = sym.elemwise_add(output, inputs, name=f"{output.name}_plus_residual")
    return total


class ResidualCell(ModifierCell):
    """Adds the input to the output."""

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        output, states = self.base_cell(inputs, states)
        return _plus_residual(output, inputs), states

    def _run(self, length: int, inputs: Steps, states: States, layout: str) -> Run:
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, None)
        if isinstance(outputs, Symbol):
            return _plus_residual(outputs, as_symbol(inputs, layout)), states
        return list(map(_plus_residual, outputs, as_list(inputs, length, layout))), states
