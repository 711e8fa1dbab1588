"""Cells made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import cast

from ndgrad import symbol as sym
from ndgrad.ndarray import NDArray
from ndgrad.rnn.base import BaseRNNCell, RNNParams, States, Steps, Weights, as_steps, as_symbol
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
    """A stack of cells, in which each one's output is the next one's input.

    Build it with `add`. Its states are those of all the cells, in one list.

    Args:
        params: An `RNNParams` to which the cells' variables are added. By default it is a new one.
    """

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top of the stack.

        Args:
            cell: Any cell. If it cannot take single steps, the stack can only be unrolled.
        """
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
    """Two cells that read a sequence in opposite directions. It can only be unrolled.

    At each step, their outputs are joined along axis 1. The first states are those of both cells in
    one list, but the last states are a pair of lists, one for each cell.

    Args:
        l_cell: The cell that starts at the first step.
        r_cell: The cell that starts at the last step.
        params: An `RNNParams` to which the cells' variables are added. By default it is a new one.
        output_prefix: The start of the outputs' names.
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
        steps = as_steps(inputs, length, layout)
        (left, ahead), (right, behind) = self._shares(states)
        forwards, ahead = left.unroll(length, steps, ahead, layout, False)
        backwards, behind = right.unroll(length, steps[::-1], behind, layout, False)
        pairs = enumerate(zip(forwards, list(backwards)[::-1], strict=True))
        outputs = [sym.concat(*pair, dim=1, name=f"{self._output_prefix}t{i}") for i, pair in pairs]
        return outputs, cast(States, [ahead, behind])


class DropoutCell(BaseRNNCell):
    """Dropout as a cell without states, for use between the layers of a stack.

    Args:
        dropout: The probability that an entry is set to zero in training. The others are divided by
            `1 - dropout`.
        prefix: The start of the names of variables that a subclass makes.
        params: The `RNNParams` for those variables. The cell itself has none.
    """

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
    """The base class of cells that wrap another cell, and have its states and weights.

    Args:
        base_cell: The cell to wrap.
    """

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__(base_cell.params)
        self.base_cell = base_cell
        self._adopt(base_cell)

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: object) -> States:
        """A list of symbols for the wrapped cell's states before the first step.

        Args:
            func: The function that makes each, such as `sym.zeros` or `sym.var`. It may also be
                passed as `init_sym`.
            **kwargs: Further arguments for `func`, such as `dtype`.
        """
        chosen = cast(Callable[..., Symbol], kwargs.pop("init_sym", func))
        return super().begin_state(chosen, **kwargs)


class ZoneoutCell(ModifierCell):
    """Zoneout: in training, entries of the output and states keep their old values by chance.

    Before the first step, the old output is zero. In prediction the wrapped cell acts unchanged.

    Args:
        base_cell: The cell to wrap, which must be able to take single steps.
        zoneout_outputs: The probability that an entry of the output keeps its old value.
        zoneout_states: The probability that an entry of a state keeps its old value.
    """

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
    """A cell whose output is the wrapped cell's output plus the input.

    Args:
        base_cell: The cell to wrap. Its output must have the shape of its input.
    """

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        output, states = self.base_cell(inputs, states)
        return _plus_residual(output, inputs), states

    def _run(self, length: int, inputs: Steps, states: States, layout: str) -> Run:
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, None)
        if isinstance(outputs, Symbol):
            return _plus_residual(outputs, as_symbol(inputs, layout)), states
        return list(map(_plus_residual, outputs, as_steps(inputs, length, layout))), states
