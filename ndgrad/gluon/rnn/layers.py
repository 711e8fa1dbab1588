"""Recurrent layers on the fused `RNN` operator."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Unpack

from numpy.typing import DTypeLike

from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.gluon.nn.layer import Layer, Naming
from ndgrad.gluon.parameter import Parameter
from ndgrad.gluon.rnn.base import Stateful, States
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


class _LayerOptions(Naming, total=False):
    use_sequence_length: bool


class _Recurrent(Stateful, Layer):
    """`layer(inputs)` gives the outputs; `layer(inputs, states)` gives them and the last states."""

    def __init__(
        self,
        options: dict[str, Any],
        layout: str,
        input_size: int,
        initializers: Sequence[InitializerLike],
        dtype: DTypeLike,
        use_sequence_length: bool = False,
        **block: Unpack[Naming],
    ) -> None:
        super().__init__(**block)
        with naming(type(self).__name__):
            one_of(layout, ("TNC", "NTC"), "layout")
            one_of(options["mode"], _GATES, "mode")
        self._options = {**options, "use_sequence_length": use_sequence_length}
        self._layout, self._hidden_size = layout, options["state_size"]
        self._mode, self._dropout, self._input_size = options["mode"], options["p"], input_size
        self._projection_size = options.get("projection_size")
        self._num_layers, self._dir = options["num_layers"], 1 + bool(options["bidirectional"])
        self._emitted = self._projection_size or self._hidden_size
        width = _GATES[options["mode"]] * self._hidden_size
        for layer in range(self._num_layers):
            shapes = {
                "i2h_weight": (width, self._dir * self._emitted if layer else input_size),
                "h2h_weight": (width, self._emitted),
                "i2h_bias": (width,),
                "h2h_bias": (width,),
            }
            if self._projection_size:
                shapes["h2r_weight"] = self._emitted, self._hidden_size
            for side in "lr"[: self._dir]:
                for (role, shape), init in zip(shapes.items(), initializers, strict=False):
                    name = f"{side}{layer}_{role}"
                    setattr(self, name, self._parameter(name, shape, init, dtype=dtype))

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        # MXNet's files name these after the stack of cells that the layer once was.
        start, paths = f"{prefix}._unfused".removeprefix("."), {}
        for name, param in self._reg_params.items():
            place, role = name.split("_", 1)
            side = f"{place[0]}_cell." if self._dir == 2 else ""
            paths[f"{start}.{place[1:]}.{side}{role}"] = param
        return paths

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        sizes = (self._emitted, self._hidden_size)[: 1 + (self._options["mode"] == "lstm")]
        stack = self._num_layers * self._dir
        return [{"shape": (stack, batch_size, size), "__layout__": "LNC"} for size in sizes]

    def infer_shape(self, *args: Any) -> None:
        """Set the first layer's number of input features.

        Args:
            *args: The arguments of a call, of which only the inputs' last size is read.
        """
        for side in "lr"[: self._dir]:
            self._reg_params[f"{side}0_i2h_weight"].shape = 0, args[0].shape[-1]

    def __call__(
        self,
        inputs: NDArray,
        states: NDArray | States | None = None,
        sequence_length: NDArray | None = None,
    ) -> Any:
        if isinstance(inputs, NDArray) and inputs.ndim != 3:
            raise InvalidValueError(
                f"{type(self).__name__}: inputs of shape {inputs.shape} are not {self._layout}"
            )
        if sequence_length is not None:
            return super().__call__(inputs, states, sequence_length)
        return super().__call__(inputs) if states is None else super().__call__(inputs, states)

    def hybrid_forward(
        self,
        F: ModuleType,
        inputs: NDArray,
        states: NDArray | States | None = None,
        sequence_length: NDArray | None = None,
        **params: NDArray,
    ) -> NDArray | tuple[NDArray, list[NDArray]]:
        """Run the layers over a batch of sequences.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            inputs: The sequences, with three axes in the layer's layout.
            states: The first states, as from `begin_state`; by default zeros.
            sequence_length: The length of each sequence, with shape `(batch,)`, if the layer was
                made with `use_sequence_length=True`. Past it, the output is 0 and the states stay
                as they are.
            **params: The layer's weights and biases.

        Returns:
            The last layer's outputs; or, if `states` was given, those and the list of last states.
        """
        steps = inputs.swapaxes(0, 1) if self._layout == "NTC" else inputs
        first = states if states is None or isinstance(states, (list, tuple)) else [states]
        if first is None:
            first = self._zero_state(steps, 1)
        packed = F._internal._rnn_param_concat(
            *(params[name] for name in sorted(params, key=lambda n: n.endswith("bias")))
        )
        options = {**self._options, "sequence_length": sequence_length, "state_outputs": True}
        outputs, *last = F.RNN(steps, packed, *first, **options)
        outputs = outputs.swapaxes(0, 1) if self._layout == "NTC" else outputs
        return outputs if states is None else (outputs, last)


def _options(
    mode: str, size: int, layers: int, dropout: float, bidirectional: bool
) -> dict[str, Any]:
    return {
        "mode": mode,
        "state_size": size,
        "num_layers": layers,
        "p": dropout,
        "bidirectional": bidirectional,
    }


class RNN(_Recurrent):
    """A stack of plain (Elman) recurrent layers, which runs over whole sequences.

    At each step, each layer computes

        h = activation(x @ i2h_weight.T + i2h_bias + h @ h2h_weight.T + h2h_bias)

    `layer(inputs)` starts from zeros and returns the last layer's `h` at every step.
    `layer(inputs, [h])` returns those outputs and the last `[h]`.

    Shapes:
        - Input: `(time, batch, input_size)`, in the default layout.
        - Output: `(time, batch, directions * hidden_size)`.
        - `h`: `(num_layers * directions, batch, hidden_size)`.
        - `l0_i2h_weight`: `(hidden_size, input_size)`. Later layers (`l1_...`) have
          `directions * hidden_size` columns, and the backward direction is `r0_...`.
        - `l0_h2h_weight`: `(hidden_size, hidden_size)`.
        - `l0_i2h_bias` and `l0_h2h_bias`: `(hidden_size,)`.

    Args:
        hidden_size: The number of hidden units.
        num_layers: The number of layers, each of which reads the outputs of the one before.
        activation: "relu" or "tanh".
        layout: "TNC" for `(time, batch, features)`, or "NTC" for `(batch, time, features)`. It does
            not affect the states.
        dropout: The probability of dropout between layers, in training.
        bidirectional: Whether each layer also runs backwards in time, with parameters of its own.
            `directions` is then 2, and otherwise 1.
        i2h_weight_initializer: The initializer of the weights for the input. By default it is the
            one given to `initialize`.
        h2h_weight_initializer: The same, for the weights for the state.
        i2h_bias_initializer: The initializer of the biases for the input.
        h2h_bias_initializer: The initializer of the biases for the state.
        input_size: The number of input features. With 0 it is taken from the first call.
        dtype: The dtype of the parameters.
        **more: `prefix` and `params`, as for `Block`; and `use_sequence_length=True`, for a layer
            that is called with `sequence_length`.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        dtype: DTypeLike = "float32",
        **more: Unpack[_LayerOptions],
    ) -> None:
        options = _options(f"rnn_{activation}", hidden_size, num_layers, dropout, bidirectional)
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(options, layout, input_size, (*weights, *biases), dtype, **more)


class LSTM(_Recurrent):
    """A stack of long short-term memory layers, which runs over whole sequences.

    At each step, each layer computes

        i, f, g, o = split(x @ i2h_weight.T + i2h_bias + h @ h2h_weight.T + h2h_bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)    # and then h @ h2r_weight.T, with a projection

    `layer(inputs)` starts from zeros and returns the last layer's `h` at every step.
    `layer(inputs, [h, c])` returns those outputs and the last `[h, c]`. Below, `size` is
    `projection_size` if there is one, and otherwise `hidden_size`.

    Shapes:
        - Input: `(time, batch, input_size)`, in the default layout.
        - Output: `(time, batch, directions * size)`.
        - `h`: `(num_layers * directions, batch, size)`.
        - `c`: `(num_layers * directions, batch, hidden_size)`.
        - `l0_i2h_weight`: `(4 * hidden_size, input_size)`. Later layers (`l1_...`) have
          `directions * size` columns, and the backward direction is `r0_...`.
        - `l0_h2h_weight`: `(4 * hidden_size, size)`.
        - `l0_i2h_bias` and `l0_h2h_bias`: `(4 * hidden_size,)`.
        - `l0_h2r_weight`: `(projection_size, hidden_size)`, with a projection.

    Args:
        hidden_size: The number of hidden units.
        num_layers: The number of layers, each of which reads the outputs of the one before.
        layout: "TNC" for `(time, batch, features)`, or "NTC" for `(batch, time, features)`. It does
            not affect the states.
        dropout: The probability of dropout between layers, in training.
        bidirectional: Whether each layer also runs backwards in time, with parameters of its own.
            `directions` is then 2, and otherwise 1.
        input_size: The number of input features. With 0 it is taken from the first call.
        i2h_weight_initializer: The initializer of the weights for the input. By default it is the
            one given to `initialize`.
        h2h_weight_initializer: The same, for the weights for the state.
        i2h_bias_initializer: The initializer of the biases for the input.
        h2h_bias_initializer: The initializer of the biases for the state.
        projection_size: The size to which `h` is projected; by default there is no projection.
        h2r_weight_initializer: The initializer of the projection. By default it is the one given to
            `initialize`.
        state_clip_min: The least value of `c`, which is clipped at each step. Give both bounds or
            neither.
        state_clip_max: The greatest value of `c`.
        state_clip_nan: Whether clipping replaces NaN in `c` by `state_clip_min`.
        dtype: The dtype of the parameters.
        **more: `prefix` and `params`, as for `Block`; and `use_sequence_length=True`, for a layer
            that is called with `sequence_length`.

    Examples:
        >>> layer = mx.gluon.rnn.LSTM(8, num_layers=2)
        >>> layer.initialize()
        >>> outputs, (h, c) = layer(mx.nd.ones((5, 3, 4)), layer.begin_state(batch_size=3))
        >>> outputs.shape, h.shape
        ((5, 3, 8), (2, 3, 8))
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: InitializerLike = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: DTypeLike = "float32",
        **more: Unpack[_LayerOptions],
    ) -> None:
        extras = {
            "projection_size": projection_size,
            "lstm_state_clip_min": state_clip_min,
            "lstm_state_clip_max": state_clip_max,
            "lstm_state_clip_nan": state_clip_nan or None,
        }
        options = _options("lstm", hidden_size, num_layers, dropout, bidirectional)
        options.update({name: value for name, value in extras.items() if value is not None})
        biases = i2h_bias_initializer, h2h_bias_initializer
        inits = i2h_weight_initializer, h2h_weight_initializer, *biases, h2r_weight_initializer
        super().__init__(options, layout, input_size, inits, dtype, **more)


class GRU(_Recurrent):
    """A stack of layers of gated recurrent units, which runs over whole sequences.

    At each step, each layer computes

        a = split(x @ i2h_weight.T + i2h_bias, 3)
        b = split(h @ h2h_weight.T + h2h_bias, 3)
        r, z = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
        h = (1 - z) * tanh(a[2] + r * b[2]) + z * h

    `layer(inputs)` starts from zeros and returns the last layer's `h` at every step.
    `layer(inputs, [h])` returns those outputs and the last `[h]`.

    Shapes:
        - Input: `(time, batch, input_size)`, in the default layout.
        - Output: `(time, batch, directions * hidden_size)`.
        - `h`: `(num_layers * directions, batch, hidden_size)`.
        - `l0_i2h_weight`: `(3 * hidden_size, input_size)`. Later layers (`l1_...`) have
          `directions * hidden_size` columns, and the backward direction is `r0_...`.
        - `l0_h2h_weight`: `(3 * hidden_size, hidden_size)`.
        - `l0_i2h_bias` and `l0_h2h_bias`: `(3 * hidden_size,)`.

    Args:
        hidden_size: The number of hidden units.
        num_layers: The number of layers, each of which reads the outputs of the one before.
        layout: "TNC" for `(time, batch, features)`, or "NTC" for `(batch, time, features)`. It does
            not affect the states.
        dropout: The probability of dropout between layers, in training.
        bidirectional: Whether each layer also runs backwards in time, with parameters of its own.
            `directions` is then 2, and otherwise 1.
        input_size: The number of input features. With 0 it is taken from the first call.
        i2h_weight_initializer: The initializer of the weights for the input. By default it is the
            one given to `initialize`.
        h2h_weight_initializer: The same, for the weights for the state.
        i2h_bias_initializer: The initializer of the biases for the input.
        h2h_bias_initializer: The initializer of the biases for the state.
        dtype: The dtype of the parameters.
        **more: `prefix` and `params`, as for `Block`; and `use_sequence_length=True`, for a layer
            that is called with `sequence_length`.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        dtype: DTypeLike = "float32",
        **more: Unpack[_LayerOptions],
    ) -> None:
        options = _options("gru", hidden_size, num_layers, dropout, bidirectional)
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        super().__init__(options, layout, input_size, (*weights, *biases), dtype, **more)
