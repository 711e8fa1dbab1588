"""The projected LSTM cell, variational dropout, and unrolling by a loop in the graph."""

from __future__ import annotations

from types import ModuleType

from ndgrad.core.context import current_context
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.gluon.contrib.rnn.steps import lstm_step
from ndgrad.gluon.hybrid import context_of
from ndgrad.gluon.nn.layer import Layer
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.rnn import BidirectionalCell, HybridRecurrentCell, ModifierCell, RecurrentCell
from ndgrad.gluon.rnn.base import States, namespace_of
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of


class LSTMPCell(HybridRecurrentCell, Layer):
    """An LSTM whose output, and first state, is projected to `projection_size` (Sak, 2014)."""

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        h2r_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, self._projection_size = hidden_size, projection_size
        self._input_size, width = input_size, 4 * hidden_size
        self.i2h_weight = self._parameter("i2h_weight", (width, input_size), i2h_weight_initializer)
        self.h2h_weight = self._parameter(
            "h2h_weight", (width, projection_size), h2h_weight_initializer
        )
        self.h2r_weight = self._parameter(
            "h2r_weight", (projection_size, hidden_size), h2r_weight_initializer
        )
        self.i2h_bias = self._parameter("i2h_bias", (width,), i2h_bias_initializer)
        self.h2h_bias = self._parameter("h2h_bias", (width,), h2h_bias_initializer)

    def _alias(self) -> str:
        return "lstmp"

    def state_info(self, batch_size: int = 0) -> list[dict[str, object]]:
        sizes = self._projection_size, self._hidden_size
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in sizes]

    def hybrid_forward(
        self,
        F: ModuleType,
        inputs: NDArray,
        states: States,
        i2h_weight: NDArray,
        h2h_weight: NDArray,
        h2r_weight: NDArray,
        i2h_bias: NDArray,
        h2h_bias: NDArray,
    ) -> tuple[NDArray, States]:
        i2h = F.FullyConnected(inputs, i2h_weight, i2h_bias, num_hidden=4 * self._hidden_size)
        h2h = F.FullyConnected(states[0], h2h_weight, h2h_bias, num_hidden=4 * self._hidden_size)
        hidden, cell = lstm_step(F, i2h, h2h, states, F.tanh, 1)
        output = F.FullyConnected(
            hidden, h2r_weight, num_hidden=self._projection_size, no_bias=True
        )
        return output, [output, cell]


class VariationalDropoutCell(ModifierCell):
    """Dropout of the input, first state and output, with one mask for all steps (Gal, 2016).

    `reset`, which `unroll` calls, makes way for new masks.
    """

    def __init__(
        self,
        base_cell: RecurrentCell,
        drop_inputs: float = 0.0,
        drop_states: float = 0.0,
        drop_outputs: float = 0.0,
    ) -> None:
        if drop_states and any(isinstance(cell, BidirectionalCell) for cell in base_cell._walk()):
            raise InvalidValueError(
                "VariationalDropoutCell: drop_states needs single steps; wrap the two cells inside "
                "the BidirectionalCell instead"
            )
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states, self.drop_outputs = (
            drop_inputs,
            drop_states,
            drop_outputs,
        )
        self.reset()

    def _alias(self) -> str:
        return "vardrop"

    def reset(self) -> None:
        super().reset()
        self.drop_inputs_mask = self.drop_states_mask = self.drop_outputs_mask = None

    def _dropped(self, F: ModuleType, x: NDArray, part: str) -> NDArray:
        rate, mask = getattr(self, f"drop_{part}"), getattr(self, f"drop_{part}_mask")
        if rate and mask is None:
            mask = F.Dropout(F.ones_like(x), p=rate)
            setattr(self, f"drop_{part}_mask", mask)
        return x * mask if rate else x

    def hybrid_forward(
        self, F: ModuleType, inputs: NDArray, states: States
    ) -> tuple[NDArray, States]:
        states = [*(self._dropped(F, first, "states") for first in states[:1]), *states[1:]]
        output, states = self.base_cell(self._dropped(F, inputs, "inputs"), states)
        return self._dropped(F, output, "outputs"), states

    def _keeps_merged_inputs(self) -> bool:
        return not self.drop_states

    def _run(
        self, steps: list[NDArray], states: States, valid_length: NDArray | None
    ) -> tuple[list[NDArray], States]:
        if self.drop_states:
            return super()._run(steps, states, valid_length)
        F = namespace_of(steps[0])
        steps = [self._dropped(F, step, "inputs") for step in steps]
        steps, states = self.base_cell.unroll(len(steps), steps, states, "TNC", False, valid_length)
        return [self._dropped(F, step, "outputs") for step in steps], states


def dynamic_unroll(
    cell: RecurrentCell,
    inputs: NDArray,
    begin_state: States,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: NDArray | None = None,
) -> tuple[NDArray, States]:
    """As `cell.unroll`, by `foreach`, so that a graph of it takes sequences of any length.

    The inputs and outputs get dropout at these rates, with one mask for all steps.
    """
    with naming("dynamic_unroll"):
        one_of(layout, ("TNC", "NTC"), "layout")
    F, axis = namespace_of(inputs), layout.index("T")

    def step(x: NDArray, carried: States) -> tuple[NDArray, States]:
        *states, count = carried
        output, after = cell(x, states)
        if valid_length is not None:
            running = F.broadcast_lesser(count, F.cast(valid_length, "float32"))
            after = [F.where(running, *pair) for pair in zip(after, states, strict=True)]
        return output, [*after, count + 1]

    steps = F.Dropout(F.swapaxes(inputs, 0, axis), p=drop_inputs, axes=(0,))
    with context_of(inputs) or current_context():
        outputs, (*last, _) = F.contrib.foreach(step, steps, [*begin_state, F.zeros((1,))])
    outputs = F.Dropout(outputs, p=drop_outputs, axes=(0,))
    if valid_length is not None:
        outputs = F.SequenceMask(outputs, valid_length, True)
    return F.swapaxes(outputs, 0, axis), last
