"""Recurrent cells whose products are convolutions (Shi and others, 2015)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import ClassVar

from ndgrad.core.errors import InvalidValueError
from ndgrad.gluon.contrib.rnn.steps import gru_step, lstm_step, rnn_step
from ndgrad.gluon.nn.layer import Layer, Sizes
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.rnn.base import ActivationLike, HybridRecurrentCell, States
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray

# By kind: the step, the number of gates and the number of states.
_KINDS: dict[str, tuple[Callable[..., States], int, int]] = {
    "rnn": (rnn_step, 1, 1), "lstm": (lstm_step, 4, 2), "gru": (gru_step, 3, 1),
}  # fmt: skip


class _ConvCell(HybridRecurrentCell, Layer):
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
        """
        Args:
            input_shape: That of one step of one sample, in `conv_layout` without its "N".
            hidden_channels: The channels of the output and of each state.
            i2h_kernel, i2h_pad, i2h_dilate: The convolution of the input, which sets their size.
            h2h_kernel, h2h_dilate: That of the state. Its sizes are odd, and it is padded to fit.
            conv_layout: Channels first, by default, or last.
            activation: A name, or a block.
        """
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
        activate = functools.partial(self._get_activation, F, activation=self._activation)
        i2h = F.Convolution(inputs, i2h_weight, i2h_bias, **self._options["i2h"])
        h2h = F.Convolution(states[0], h2h_weight, h2h_bias, **self._options["h2h"])
        states = _KINDS[self._kind][0](F, i2h, h2h, states, activate, self._axis)
        return states[0], states


class Conv1DRNNCell(_ConvCell):
    """`RNNCell` with convolutions over a width."""

    _kind, _rank = "rnn", 1


class Conv2DRNNCell(_ConvCell):
    """`RNNCell` with convolutions over height and width."""

    _kind, _rank = "rnn", 2


class Conv3DRNNCell(_ConvCell):
    """`RNNCell` with convolutions over depth, height and width."""

    _kind, _rank = "rnn", 3


class Conv1DLSTMCell(_ConvCell):
    """`LSTMCell` with convolutions over a width."""

    _kind, _rank = "lstm", 1


class Conv2DLSTMCell(_ConvCell):
    """`LSTMCell` with convolutions over height and width."""

    _kind, _rank = "lstm", 2


class Conv3DLSTMCell(_ConvCell):
    """`LSTMCell` with convolutions over depth, height and width."""

    _kind, _rank = "lstm", 3


class Conv1DGRUCell(_ConvCell):
    """`GRUCell` with convolutions over a width."""

    _kind, _rank = "gru", 1


class Conv2DGRUCell(_ConvCell):
    """`GRUCell` with convolutions over height and width."""

    _kind, _rank = "gru", 2


class Conv3DGRUCell(_ConvCell):
    """`GRUCell` with convolutions over depth, height and width."""

    _kind, _rank = "gru", 3
