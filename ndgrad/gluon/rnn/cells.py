"""The plain, LSTM and GRU cells."""

from __future__ import annotations

from types import ModuleType
from typing import Any, ClassVar

from ndgrad import ndarray as nd
from ndgrad.gluon.nn.layer import Layer
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.rnn.base import HybridRecurrentCell, States
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray


def _activate(activation: str, x: NDArray) -> NDArray:
    return nd.Activation(x, activation) if isinstance(activation, str) else activation(x)


class _Cell(HybridRecurrentCell, Layer):
    _kind: ClassVar[str]
    _gates: ClassVar[int]
    _states: ClassVar[int] = 1

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, self._input_size = hidden_size, input_size
        width = self._gates * hidden_size
        self.i2h_weight = self._parameter("i2h_weight", (width, input_size), i2h_weight_initializer)
        self.h2h_weight = self._parameter(
            "h2h_weight", (width, hidden_size), h2h_weight_initializer
        )
        self.i2h_bias = self._parameter("i2h_bias", (width,), i2h_bias_initializer)
        self.h2h_bias = self._parameter("h2h_bias", (width,), h2h_bias_initializer)

    def _alias(self) -> str:
        return self._kind

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shape = batch_size, self._hidden_size
        return [{"shape": shape, "__layout__": "NC"} for _ in range(self._states)]

    def hybrid_forward(
        self,
        F: ModuleType,
        inputs: NDArray,
        states: States,
        i2h_weight: NDArray,
        h2h_weight: NDArray,
        i2h_bias: NDArray,
        h2h_bias: NDArray,
    ) -> tuple[NDArray, States]:
        width = self._gates * self._hidden_size
        from_input = F.FullyConnected(inputs, i2h_weight, i2h_bias, width)
        from_state = F.FullyConnected(states[0], h2h_weight, h2h_bias, width)
        states = self._advance(from_input, from_state, states)
        return states[0], states

    def _advance(self, from_input: NDArray, from_state: NDArray, states: States) -> States:
        raise NotImplementedError


class RNNCell(_Cell):
    """Elman's cell. `activation` is a name or a block."""

    _kind, _gates = "rnn", 1

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, *weights, *biases, input_size, prefix, params)
        self._activation = activation

    def _advance(self, from_input: NDArray, from_state: NDArray, states: States) -> States:
        return [_activate(self._activation, from_input + from_state)]


class LSTMCell(_Cell):
    """Long short-term memory. Its states are the output and the cell; its gates are i, f, g, o."""

    _kind, _gates, _states = "lstm", 4, 2

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, *weights, *biases, input_size, prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation

    def _advance(self, from_input: NDArray, from_state: NDArray, states: States) -> States:
        write, keep, candidate, show = nd.split(from_input + from_state, 4)
        write, keep, show = (_activate(self._recurrent_activation, x) for x in (write, keep, show))
        cell = keep * states[1] + write * _activate(self._activation, candidate)
        return [show * _activate(self._activation, cell), cell]


class GRUCell(_Cell):
    """The gated recurrent unit, with the reset gate applied after the product."""

    _kind, _gates = "gru", 3

    def _advance(self, from_input: NDArray, from_state: NDArray, states: States) -> States:
        x, h = nd.split(from_input, 3), nd.split(from_state, 3)
        reset, keep = nd.sigmoid(x[0] + h[0]), nd.sigmoid(x[1] + h[1])
        return [(1 - keep) * nd.tanh(x[2] + reset * h[2]) + keep * states[0]]
