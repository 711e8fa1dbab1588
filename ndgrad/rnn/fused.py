"""Several recurrent layers as one call of the `RNN` operator."""

from __future__ import annotations

from collections.abc import Mapping

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad.core.errors import naming
from ndgrad.initializer import FusedRNN
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of
from ndgrad.operator.nn import flat_weights
from ndgrad.rnn.base import (
    BaseRNNCell,
    RNNParams,
    States,
    Steps,
    Weights,
    as_symbol,
    taken,
    time_axis,
)
from ndgrad.rnn.cells import GRUCell, LSTMCell, RNNCell
from ndgrad.rnn.combinators import BidirectionalCell, DropoutCell, SequentialRNNCell


class FusedRNNCell(BaseRNNCell):
    """Several recurrent layers as one call of the `RNN` operator. It can only be unrolled.

    All weights are in one flat variable, such as "lstm_parameters". Each state has the shape
    `(num_layers * directions, batch, num_hidden)`, and the output has `directions * num_hidden`
    features.

    Args:
        num_hidden: The number of units in each layer and direction.
        num_layers: The number of layers.
        mode: The kind of cell: "lstm", "gru", "rnn_tanh" or "rnn_relu".
        bidirectional: Whether each layer reads the sequence in both directions.
        dropout: The probability of dropout between layers, in training.
        get_next_state: Whether `unroll` returns the last states. Otherwise their list is empty.
        forget_bias: The first value of an LSTM's forget-gate biases.
        prefix: The start of the names of its variables and operators. By default it is `mode` and
            an underscore.
        params: The `params` of another cell, to share its weights. By default the cell has its own.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        with naming("FusedRNNCell"):
            one_of(mode, flat_weights.GATE_NAMES, "mode")
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._design = mode, num_hidden, num_layers, bidirectional
        self._mode, self._num_hidden, self._num_layers, self._bidirectional = self._design
        self._dropout, self._forget_bias = dropout, forget_bias
        self._get_next_state = get_next_state
        start = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=start)

    @property
    def state_info(self) -> list[dict[str, object]]:
        shape = self._num_layers * (2 if self._bidirectional else 1), 0, self._num_hidden
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(1 + (self._mode == "lstm"))]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        weights = dict(args)
        flat = taken(weights, str(self._parameter.name))
        with naming("unpack_weights"):
            spans = flat_weights.spans(*self._design, flat.size)
        return weights | {
            self._prefix + name: flat[part].reshape(shape).copy()
            for name, (part, shape) in spans.items()
        }

    def pack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        weights, names = dict(args), flat_weights.pieces(*self._design, 0)
        parts = [taken(weights, self._prefix + name).reshape(-1) for name in names]
        return weights | {str(self._parameter.name): nd.concat(*parts, dim=0)}

    def _run(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        is_batch_major = time_axis(layout) > 0
        sequence = as_symbol(inputs, layout)
        outputs, *last = sym.RNN(
            sequence.swapaxes(0, 1) if is_batch_major else sequence,
            self._parameter,
            **dict(zip(("state", "state_cell"), states, strict=False)),
            state_size=self._num_hidden,
            num_layers=self._num_layers,
            bidirectional=self._bidirectional,
            mode=self._mode,
            p=self._dropout,
            state_outputs=self._get_next_state,
            name=f"{self._prefix}rnn",
        )
        return outputs.swapaxes(0, 1) if is_batch_major else outputs, last

    def unfuse(self) -> SequentialRNNCell:
        """The same layers as a stack of ordinary cells.

        To move values to it, call this cell's `unpack_weights` and then the stack's `pack_weights`.
        """

        def cell(side: str, layer: int) -> BaseRNNCell:
            prefix = f"{self._prefix}{side}{layer}_"
            if self._mode == "lstm":
                return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
            if self._mode == "gru":
                return GRUCell(self._num_hidden, prefix)
            return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)

        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer and self._dropout > 0:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer - 1}_"))
            if self._bidirectional:
                name = f"{self._prefix}bi_l{layer}_"
                stack.add(BidirectionalCell(cell("l", layer), cell("r", layer), None, name))
            else:
                stack.add(cell("l", layer))
        return stack
