"""Recurrent cells whose products are convolutions (Shi and others, 2015)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import ClassVar

from ndgrad.core.errors import InvalidValueError
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.nn.layer import Layer, Sizes
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.rnn.base import ActivationLike, HybridRecurrentCell, States
from ndgrad.gluon.rnn.steps import gru_step, lstm_step, rnn_step
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray

# By kind: the step, the number of gates and the number of states.
_KINDS: dict[str, tuple[Callable[..., States], int, int]] = {
    "rnn": (rnn_step, 1, 1), "lstm": (lstm_step, 4, 2), "gru": (gru_step, 3, 1),
}  # fmt: skip


class _ConvCell(HybridRecurrentCell, Layer):
    """What the convolutional cells share.

    Here `a = conv(x, i2h_weight) + i2h_bias` and `b = conv(h, h2h_weight) + h2h_bias`, and splits
    are along the channels. `cell(x, states)` returns the new `h` and the new states.

    Shapes:
        - `x`: `(batch, *input_shape)`.
        - Each state: `(batch, hidden_channels, *spatial)`, where an input size `n` becomes `n + 2 *
          i2h_pad - i2h_dilate * (i2h_kernel - 1)`.
        - `i2h_weight`: `(gates * hidden_channels, in_channels, *i2h_kernel)`.
        - `h2h_weight`: `(gates * hidden_channels, hidden_channels, *h2h_kernel)`.
        - `i2h_bias` and `h2h_bias`: `(gates * hidden_channels,)`.

    Args:
        input_shape: The shape of one step of one example: `in_channels` and the spatial sizes, in
            the order of `conv_layout`.
        hidden_channels: The number of channels of the output and of each state.
        i2h_kernel: The size of the filters for the input: a number for each spatial axis, or one
            for all. The other sizes are given in the same way.
        h2h_kernel: The size of the filters for the state. It must be odd, and the state is padded
            to keep its size.
        i2h_pad: The number of zeros added at both ends of each spatial axis of the input.
        i2h_dilate: The step between the elements of the filters for the input.
        h2h_dilate: The same for the state.
        i2h_weight_initializer: The initializer of the weights for the input. By default it is the
            one given to `initialize`.
        h2h_weight_initializer: The same, for the weights for the state.
        i2h_bias_initializer: The initializer of the biases for the input.
        h2h_bias_initializer: The initializer of the biases for the state.
        conv_layout: "NCW", "NCHW" or "NCDHW" for channels first, which is the default. With "NWC",
            "NHWC" or "NDHWC", the second axis of `x`, the states and the weights comes last.
        activation: The name of an `Activation`, or a block.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    _kind: ClassVar[str]
    _rank: ClassVar[int]

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = 0,
        i2h_dilate: Sizes = 1,
        h2h_dilate: Sizes = 1,
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        conv_layout: str | None = None,
        activation: ActivationLike = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        rank, self._activation = self._rank, activation
        self._layout = conv_layout or "NC" + "DHW"[-rank:]
        self._axis = axis = self._channel_axis(self._layout, rank)
        kernel, pad, dilate, own_kernel, own_dilate = (
            self._per_axis("each kernel, pad and dilation", sizes, rank)
            for sizes in (i2h_kernel, i2h_pad, i2h_dilate, h2h_kernel, h2h_dilate)
        )
        if len(input_shape) != rank + 1 or not all(size % 2 for size in own_kernel):
            raise InvalidValueError(
                f"{type(self).__name__}: needs an input_shape of {rank + 1} sizes and an odd "
                f"h2h_kernel, not {input_shape} and {h2h_kernel}"
            )
        extent, width = list(input_shape), _KINDS[self._kind][1] * hidden_channels
        in_channels = extent.pop(axis - 1)
        own_pad = tuple(d * (k - 1) // 2 for k, d in zip(own_kernel, own_dilate, strict=True))
        shared = {"num_filter": width, "layout": self._layout}
        self._options = {
            "i2h": {"kernel": kernel, "pad": pad, "dilate": dilate, **shared},
            "h2h": {"kernel": own_kernel, "pad": own_pad, "dilate": own_dilate, **shared},
        }

        def with_channels(sizes: Sequence[int], count: int) -> tuple[int, ...]:
            return *sizes[: axis - 1], count, *sizes[axis - 1 :]

        geometry = zip(extent, kernel, pad, dilate, strict=True)
        self._state_shape = with_channels(
            [n + 2 * p - d * (k - 1) for n, k, p, d in geometry], hidden_channels
        )
        self.i2h_weight = self._parameter(
            "i2h_weight", (width, *with_channels(kernel, in_channels)), i2h_weight_initializer
        )
        self.h2h_weight = self._parameter(
            "h2h_weight",
            (width, *with_channels(own_kernel, hidden_channels)),
            h2h_weight_initializer,
        )
        self.i2h_bias = self._parameter("i2h_bias", (width,), i2h_bias_initializer)
        self.h2h_bias = self._parameter("h2h_bias", (width,), h2h_bias_initializer)

    def _alias(self) -> str:
        return f"conv_{self._kind}"

    def state_info(self, batch_size: int = 0) -> list[dict[str, object]]:
        shape = batch_size, *self._state_shape
        return [{"shape": shape, "__layout__": self._layout} for _ in range(_KINDS[self._kind][2])]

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
            inputs: One step's input, of shape `(batch, *input_shape)`.
            states: The list of states from the last step, or from `begin_state`.
            i2h_weight: The weight for the input.
            h2h_weight: The weight for the state.
            i2h_bias: The bias for the input.
            h2h_bias: The bias for the state.
        """
        activate = functools.partial(self._get_activation, F, activation=self._activation)
        i2h = F.Convolution(inputs, i2h_weight, i2h_bias, **self._options["i2h"])
        h2h = F.Convolution(states[0], h2h_weight, h2h_bias, **self._options["h2h"])
        states = _KINDS[self._kind][0](F, i2h, h2h, states, activate, self._axis)
        return states[0], states


@documented_by(_ConvCell)
class Conv1DRNNCell(_ConvCell):
    """A plain recurrent cell whose products are convolutions over a width.

    Its states are `[h]`, `gates` is 1, and a step computes

        h = activation(a + b)
    """

    _kind, _rank = "rnn", 1


@documented_by(_ConvCell)
class Conv2DRNNCell(_ConvCell):
    """A plain recurrent cell whose products are convolutions over height and width.

    Its states are `[h]`, `gates` is 1, and a step computes

        h = activation(a + b)
    """

    _kind, _rank = "rnn", 2


@documented_by(_ConvCell)
class Conv3DRNNCell(_ConvCell):
    """A plain recurrent cell whose products are convolutions over depth, height and width.

    Its states are `[h]`, `gates` is 1, and a step computes

        h = activation(a + b)
    """

    _kind, _rank = "rnn", 3


@documented_by(_ConvCell)
class Conv1DLSTMCell(_ConvCell):
    """An LSTM cell whose products are convolutions over a width.

    Its states are `[h, c]`, `gates` is 4, and a step computes

        i, f, g, o = split(a + b, 4)
        c = sigmoid(f) * c + sigmoid(i) * activation(g)
        h = sigmoid(o) * activation(c)
    """

    _kind, _rank = "lstm", 1


@documented_by(_ConvCell)
class Conv2DLSTMCell(_ConvCell):
    """An LSTM cell whose products are convolutions over height and width.

    Its states are `[h, c]`, `gates` is 4, and a step computes

        i, f, g, o = split(a + b, 4)
        c = sigmoid(f) * c + sigmoid(i) * activation(g)
        h = sigmoid(o) * activation(c)
    """

    _kind, _rank = "lstm", 2


@documented_by(_ConvCell)
class Conv3DLSTMCell(_ConvCell):
    """An LSTM cell whose products are convolutions over depth, height and width.

    Its states are `[h, c]`, `gates` is 4, and a step computes

        i, f, g, o = split(a + b, 4)
        c = sigmoid(f) * c + sigmoid(i) * activation(g)
        h = sigmoid(o) * activation(c)
    """

    _kind, _rank = "lstm", 3


@documented_by(_ConvCell)
class Conv1DGRUCell(_ConvCell):
    """A GRU cell whose products are convolutions over a width.

    Its states are `[h]`, `gates` is 3, and a step computes

        a, b = split(a, 3), split(b, 3)
        r, z = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
        h = (1 - z) * activation(a[2] + r * b[2]) + z * h
    """

    _kind, _rank = "gru", 1


@documented_by(_ConvCell)
class Conv2DGRUCell(_ConvCell):
    """A GRU cell whose products are convolutions over height and width.

    Its states are `[h]`, `gates` is 3, and a step computes

        a, b = split(a, 3), split(b, 3)
        r, z = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
        h = (1 - z) * activation(a[2] + r * b[2]) + z * h
    """

    _kind, _rank = "gru", 2


@documented_by(_ConvCell)
class Conv3DGRUCell(_ConvCell):
    """A GRU cell whose products are convolutions over depth, height and width.

    Its states are `[h]`, `gates` is 3, and a step computes

        a, b = split(a, 3), split(b, 3)
        r, z = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
        h = (1 - z) * activation(a[2] + r * b[2]) + z * h
    """

    _kind, _rank = "gru", 3
