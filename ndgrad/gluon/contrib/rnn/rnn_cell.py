"""The projected LSTM cell, variational dropout, and unrolling by a loop in the graph."""

from __future__ import annotations

from types import ModuleType

from ndgrad.core.context import current_context
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.gluon.hybrid import context_of
from ndgrad.gluon.nn.layer import Layer
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.rnn import BidirectionalCell, HybridRecurrentCell, ModifierCell, RecurrentCell
from ndgrad.gluon.rnn.base import States, namespace_of
from ndgrad.gluon.rnn.steps import lstm_step
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of


class LSTMPCell(HybridRecurrentCell, Layer):
    """One step of an LSTM whose output is projected to another size.

        i, f, g, o = split(x @ i2h_weight.T + i2h_bias + r @ h2h_weight.T + h2h_bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        r = (sigmoid(o) * tanh(c)) @ h2r_weight.T

    `cell(x, [r, c])` returns `(r, [r, c])` with the new `r` and `c`.

    Shapes:
        - `x`: `(batch, input_size)`.
        - `r`: `(batch, projection_size)`.
        - `c`: `(batch, hidden_size)`.
        - `i2h_weight`: `(4 * hidden_size, input_size)`.
        - `h2h_weight`: `(4 * hidden_size, projection_size)`.
        - `h2r_weight`: `(projection_size, hidden_size)`.
        - `i2h_bias` and `h2h_bias`: `(4 * hidden_size,)`.

    Args:
        hidden_size: The number of hidden units.
        projection_size: The size of the output.
        i2h_weight_initializer: The initializer of the weights for the input. By default it is the
            one given to `initialize`.
        h2h_weight_initializer: The same, for the weights for the state.
        h2r_weight_initializer: The same, for the weights of the projection.
        i2h_bias_initializer: The initializer of the biases for the input.
        h2h_bias_initializer: The initializer of the biases for the state.
        input_size: The number of input features. With 0 it is taken from the first call.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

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
        """Take one step, and return the output and the list of new states.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            inputs: One step's input, of shape `(batch, features)`.
            states: The list of states from the last step, or from `begin_state`.
            i2h_weight: The weight for the input.
            h2h_weight: The weight for the state.
            h2r_weight: The weight of the projection.
            i2h_bias: The bias for the input.
            h2h_bias: The bias for the state.
        """
        i2h = F.FullyConnected(inputs, i2h_weight, i2h_bias, num_hidden=4 * self._hidden_size)
        h2h = F.FullyConnected(states[0], h2h_weight, h2h_bias, num_hidden=4 * self._hidden_size)
        hidden, cell = lstm_step(F, i2h, h2h, states, F.tanh, 1)
        output = F.FullyConnected(
            hidden, h2r_weight, num_hidden=self._projection_size, no_bias=True
        )
        return output, [output, cell]


class VariationalDropoutCell(ModifierCell):
    """Dropout around a cell, with the same masks at every step of a sequence.

    The masks are drawn at the first step and kept until `reset`, which `unroll` calls. If you take
    single steps, call `reset` before each sequence.

    Args:
        base_cell: The cell to wrap.
        drop_inputs: The probability of dropout for the input.
        drop_states: The same for the first state, which is `h` in an LSTM. It must be 0 if
            `base_cell` holds a `BidirectionalCell`.
        drop_outputs: The same for the output.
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
        """Take one step with the kept masks, and return the output and the new states.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            inputs: One step's input, of shape `(batch, features)`.
            states: The list of states from the last step, or from `begin_state`.
        """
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
    """Run a cell over a sequence with `foreach`, so that its graph takes any length.

    Args:
        cell: The cell.
        inputs: The sequences, as one array or symbol in `layout`.
        begin_state: The list of first states.
        drop_inputs: The probability of dropout for the inputs, with one mask for all steps.
        drop_outputs: The same for the outputs.
        layout: "TNC" for `(time, batch, ...)`, or "NTC" for `(batch, time, ...)`. Only the first
            two letters matter.
        valid_length: The length of each sequence, with shape `(batch,)`. The outputs past it are
            zeros, and the states returned are those at its end.

    Returns:
        The outputs in `layout`, and the list of last states.
    """
    with naming("dynamic_unroll"):
        one_of(layout[:2], ("TN", "NT"), "the start of layout")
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
