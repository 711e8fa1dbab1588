"""The plain, LSTM and GRU cells."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any, ClassVar

from ndgrad.gluon.nn.layer import Layer
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.rnn.base import ActivationLike, HybridRecurrentCell, States
from ndgrad.gluon.rnn.steps import gru_step, lstm_step
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol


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
        """Take one step, and return the output and the list of new states.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            inputs: One step's input, of shape `(batch, features)`.
            states: The list of states from the last step, or from `begin_state`.
            i2h_weight: The weight for the input.
            h2h_weight: The weight for the state.
            i2h_bias: The bias for the input.
            h2h_bias: The bias for the state.
        """
        width = self._gates * self._hidden_size
        step = f"t{self._counter}_"
        from_input = F.FullyConnected(inputs, i2h_weight, i2h_bias, width, name=step + "i2h")
        from_state = F.FullyConnected(states[0], h2h_weight, h2h_bias, width, name=step + "h2h")
        states = self._advance(F, from_input, from_state, states)
        if isinstance(output := states[0], Symbol):
            output._set_attr(name=f"{self.prefix}{step}out")
        return states[0], states

    def _advance(
        self, F: ModuleType, from_input: NDArray, from_state: NDArray, states: States
    ) -> States:
        raise NotImplementedError


class RNNCell(_Cell):
    """One step of a plain (Elman) recurrent network.

        h = activation(x @ i2h_weight.T + i2h_bias + h @ h2h_weight.T + h2h_bias)

    `cell(x, [h])` returns `(h, [h])` with the new `h`.

    Shapes:
        - `x`: `(batch, input_size)`.
        - `h`: `(batch, hidden_size)`.
        - `i2h_weight`: `(hidden_size, input_size)`.
        - `h2h_weight`: `(hidden_size, hidden_size)`.
        - `i2h_bias` and `h2h_bias`: `(hidden_size,)`.

    Args:
        hidden_size: The number of hidden units.
        activation: The name of an `Activation`, such as "tanh" or "relu"; or a block.
        i2h_weight_initializer: The initializer of the weights for the input. By default it is the
            one given to `initialize`.
        h2h_weight_initializer: The same, for the weights for the state.
        i2h_bias_initializer: The initializer of the biases for the input.
        h2h_bias_initializer: The initializer of the biases for the state.
        input_size: The number of input features. With 0 it is taken from the first call.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    _kind, _gates = "rnn", 1

    def __init__(
        self,
        hidden_size: int,
        activation: ActivationLike = "tanh",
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

    def _advance(
        self, F: ModuleType, from_input: NDArray, from_state: NDArray, states: States
    ) -> States:
        return [self._get_activation(F, from_input + from_state, self._activation)]


class LSTMCell(_Cell):
    """One step of a long short-term memory (LSTM) network.

        i, f, g, o = split(x @ i2h_weight.T + i2h_bias + h @ h2h_weight.T + h2h_bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    `cell(x, [h, c])` returns `(h, [h, c])` with the new `h` and `c`.

    Shapes:
        - `x`: `(batch, input_size)`.
        - `h` and `c`: `(batch, hidden_size)`.
        - `i2h_weight`: `(4 * hidden_size, input_size)`.
        - `h2h_weight`: `(4 * hidden_size, hidden_size)`.
        - `i2h_bias` and `h2h_bias`: `(4 * hidden_size,)`.

    Args:
        hidden_size: The number of hidden units.
        i2h_weight_initializer: The initializer of the weights for the input. By default it is the
            one given to `initialize`.
        h2h_weight_initializer: The same, for the weights for the state.
        i2h_bias_initializer: The initializer of the biases for the input.
        h2h_bias_initializer: The initializer of the biases for the state.
        input_size: The number of input features. With 0 it is taken from the first call.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
        activation: What takes the place of `tanh`: the name of an `Activation`, or a block.
        recurrent_activation: What takes the place of `sigmoid`, in the same way.

    Examples:
        >>> cell = mx.gluon.rnn.LSTMCell(8)
        >>> cell.initialize()
        >>> output, states = cell(mx.nd.ones((2, 3)), cell.begin_state(batch_size=2))
        >>> output.shape, len(states)
        ((2, 8), 2)
    """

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
        activation: ActivationLike = "tanh",
        recurrent_activation: ActivationLike = "sigmoid",
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, *weights, *biases, input_size, prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation

    def _advance(
        self, F: ModuleType, from_input: NDArray, from_state: NDArray, states: States
    ) -> States:
        activate, gate = (
            functools.partial(self._get_activation, F, activation=each)
            for each in (self._activation, self._recurrent_activation)
        )
        return lstm_step(F, from_input, from_state, states, activate, 1, gate)


class GRUCell(_Cell):
    """One step of a network of gated recurrent units (GRU).

    The reset gate is applied after the product with the state, as in PyTorch:

        a = split(x @ i2h_weight.T + i2h_bias, 3)
        b = split(h @ h2h_weight.T + h2h_bias, 3)
        r, z = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
        h = (1 - z) * tanh(a[2] + r * b[2]) + z * h

    `cell(x, [h])` returns `(h, [h])` with the new `h`.

    Shapes:
        - `x`: `(batch, input_size)`.
        - `h`: `(batch, hidden_size)`.
        - `i2h_weight`: `(3 * hidden_size, input_size)`.
        - `h2h_weight`: `(3 * hidden_size, hidden_size)`.
        - `i2h_bias` and `h2h_bias`: `(3 * hidden_size,)`.

    Args:
        hidden_size: The number of hidden units.
        i2h_weight_initializer: The initializer of the weights for the input. By default it is the
            one given to `initialize`.
        h2h_weight_initializer: The same, for the weights for the state.
        i2h_bias_initializer: The initializer of the biases for the input.
        h2h_bias_initializer: The initializer of the biases for the state.
        input_size: The number of input features. With 0 it is taken from the first call.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    _kind, _gates = "gru", 3

    def _advance(
        self, F: ModuleType, from_input: NDArray, from_state: NDArray, states: States
    ) -> States:
        return gru_step(F, from_input, from_state, states, F.tanh, 1)
