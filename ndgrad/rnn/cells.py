"""The plain, LSTM and GRU cells, with products or with convolutions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, cast

from ndgrad import symbol as sym
from ndgrad.core.errors import InvalidValueError
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.rnn.steps import gru_step, lstm_step, rnn_step
from ndgrad.initializer import InitializerLike, LSTMBias
from ndgrad.operator.nn.flat_weights import GATE_NAMES
from ndgrad.rnn.base import Activation, BaseRNNCell, RNNParams, States
from ndgrad.symbol import Symbol

_STEPS: dict[str, Callable[..., object]] = {
    "rnn_tanh": rnn_step,
    "lstm": lstm_step,
    "gru": gru_step,
}


def _leaky(x: Symbol, **kwargs: object) -> Symbol:
    y: Symbol = sym.LeakyReLU(x, act_type="leaky", slope=0.2, **kwargs)
    return y


class _Cell(BaseRNNCell):
    _mode: ClassVar[str] = "rnn_tanh"
    _layout = "NC"

    def __init__(
        self,
        num_hidden: int,
        activation: Activation,
        prefix: str,
        params: RNNParams | None,
        starts: Sequence[InitializerLike] = (None,) * 4,
    ) -> None:
        super().__init__(prefix, params)
        self._num_hidden, self._activation = num_hidden, activation
        self._gate_names = GATE_NAMES[self._mode]
        self._shape: tuple[int, ...] = 0, num_hidden
        names = "i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias"
        self._iW, self._hW, self._iB, self._hB = (
            self.params.get(name, init=init) for name, init in zip(names, starts, strict=True)
        )

    @property
    def state_info(self) -> list[dict[str, object]]:
        count = 2 if self._mode == "lstm" else 1
        return [{"shape": self._shape, "__layout__": self._layout} for _ in range(count)]

    def _sums(self, source: str, name: str, *inputs: Symbol) -> Symbol:
        width = len(self._gate_names) * self._num_hidden
        sums: Symbol = sym.FullyConnected(*inputs, num_hidden=width, name=name)
        return sums

    def __call__(self, inputs: Symbol, states: States) -> tuple[Symbol, States]:
        self._counter += 1
        step = f"{self._prefix}t{self._counter}_"
        i2h = self._sums("i2h", f"{step}i2h", inputs, self._iW, self._iB)
        h2h = self._sums("h2h", f"{step}h2h", states[0], self._hW, self._hB)
        activate = functools.partial(self._get_activation, activation=self._activation)
        found = _STEPS[self._mode](sym, i2h, h2h, states, activate, self._layout.index("C"))
        states = cast(States, found)
        for state, name in zip(states, ("out", "state"), strict=False):
            state._set_attr(name=step + name)
        return states[0], states


class RNNCell(_Cell):
    """The plain (Elman) recurrent cell, whose one state is also its output.

        h = activation(W_i2h x + b_i2h + W_h2h h + b_h2h)

    The input of a step has the shape `(batch, features)`, and the output `(batch, num_hidden)`.

    Args:
        num_hidden: The number of units in the state and the output.
        activation: An `act_type` of `sym.Activation`, or a function of a symbol.
        prefix: The start of the names of its variables and operators.
        params: The `params` of another cell, to share its weights. By default the cell has its own.
    """

    def __init__(
        self,
        num_hidden: int,
        activation: Activation = "tanh",
        prefix: str = "rnn_",
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(num_hidden, activation, prefix, params)


class LSTMCell(_Cell):
    """The long short-term memory cell. Its states are `[h, c]`, and its output is `h`.

        i, f, g, o = split(W_i2h x + b_i2h + W_h2h h + b_h2h)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    The input of a step has the shape `(batch, features)`, and the output `(batch, num_hidden)`.

    Args:
        num_hidden: The number of units in the state and the output.
        prefix: The start of the names of its variables and operators.
        params: The `params` of another cell, to share its weights. By default the cell has its own.
        forget_bias: The first value of the forget gate's part of `b_i2h`.
    """

    _mode = "lstm"

    def __init__(
        self,
        num_hidden: int,
        prefix: str = "lstm_",
        params: RNNParams | None = None,
        forget_bias: float = 1.0,
    ) -> None:
        starts = None, None, LSTMBias(forget_bias), None
        super().__init__(num_hidden, "tanh", prefix, params, starts)


class GRUCell(_Cell):
    """The gated recurrent unit, whose one state is also its output.

        xr, xz, xn = split(W_i2h x + b_i2h)
        hr, hz, hn = split(W_h2h h + b_h2h)
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        h = (1 - z) * tanh(xn + r * hn) + z * h

    The input of a step has the shape `(batch, features)`, and the output `(batch, num_hidden)`.

    Args:
        num_hidden: The number of units in the state and the output.
        prefix: The start of the names of its variables and operators.
        params: The `params` of another cell, to share its weights. By default the cell has its own.
    """

    _mode = "gru"

    def __init__(
        self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None
    ) -> None:
        super().__init__(num_hidden, "tanh", prefix, params)


class BaseConvRNNCell(_Cell):
    """The base class of recurrent cells whose matrix products are 2-D convolutions.

    The states and the output have `num_hidden` channels, and the height and width that the input's
    convolution gives. Each size below is a pair, for the height and the width.

    Args:
        input_shape: The shape of the input at one step, with the batch axis, in `conv_layout`.
        num_hidden: The number of channels in the states and the output.
        h2h_kernel: The size of the state's kernel. It must be odd, and the state is padded to keep
            its size.
        h2h_dilate: The dilation of the state's kernel.
        i2h_kernel: The size of the input's kernel.
        i2h_stride: The stride of the input's convolution.
        i2h_pad: The zeros added on each side of the input.
        i2h_dilate: The dilation of the input's kernel.
        i2h_weight_initializer: The initializer of the input's kernel. By default, the module's.
        h2h_weight_initializer: The initializer of the state's kernel. By default, the module's.
        i2h_bias_initializer: The initializer of the input's bias.
        h2h_bias_initializer: The initializer of the state's bias.
        activation: What takes the place of tanh: an `act_type` of `sym.Activation`, or a function
            of a symbol. By default it is a leaky ReLU of slope 0.2.
        prefix: The start of the names of its variables and operators. By default it is like
            "ConvLSTM_".
        params: The `params` of another cell, to share its weights. By default the cell has its own.
        conv_layout: The order of the axes: "NCHW" or "NHWC".
    """

    _default_prefix: ClassVar[str] = ""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: InitializerLike = None,
        h2h_weight_initializer: InitializerLike = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        activation: Activation = _leaky,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        starts = *weights, i2h_bias_initializer, h2h_bias_initializer
        prefix = self._default_prefix if prefix is None else prefix
        super().__init__(num_hidden, activation, prefix, params, starts)
        if not all(size % 2 for size in h2h_kernel):
            raise InvalidValueError(f"{type(self).__name__}: h2h_kernel {h2h_kernel} is not odd")
        own_pad = tuple(d * (k - 1) // 2 for k, d in zip(h2h_kernel, h2h_dilate, strict=True))
        self._layout = conv_layout
        i2h = {"kernel": i2h_kernel, "stride": i2h_stride, "pad": i2h_pad, "dilate": i2h_dilate}
        h2h = {"kernel": h2h_kernel, "pad": own_pad, "dilate": h2h_dilate}
        self._geometry = {"i2h": i2h, "h2h": h2h}
        _, shapes, _ = self._sums("i2h", "sums", sym.var("data")).infer_shape(data=input_shape)
        if not shapes:
            raise InvalidValueError(f"{type(self).__name__}: {input_shape} has an unknown size")
        sizes = dict(zip(conv_layout, shapes[0], strict=True)) | {"N": 0, "C": num_hidden}
        self._shape = tuple(sizes.values())

    def _sums(self, source: str, name: str, *inputs: Symbol) -> Symbol:
        width, geometry = len(self._gate_names) * self._num_hidden, self._geometry[source]
        sums: Symbol = sym.Convolution(
            *inputs, num_filter=width, layout=self._layout, name=name, **geometry
        )
        return sums


@documented_by(BaseConvRNNCell)
class ConvRNNCell(BaseConvRNNCell):
    """The plain recurrent cell of `RNNCell`, with 2-D convolutions."""

    _default_prefix = "ConvRNN_"


@documented_by(BaseConvRNNCell)
class ConvLSTMCell(BaseConvRNNCell):
    """The LSTM cell of `LSTMCell`, with 2-D convolutions."""

    _mode, _default_prefix = "lstm", "ConvLSTM_"


@documented_by(BaseConvRNNCell)
class ConvGRUCell(BaseConvRNNCell):
    """The gated recurrent unit of `GRUCell`, with 2-D convolutions."""

    _mode, _default_prefix = "gru", "ConvGRU_"
