"""Convolution layers."""

from __future__ import annotations

from types import ModuleType
from typing import Any, ClassVar, Unpack

from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.nn.activations import Activation
from ndgrad.gluon.nn.layer import Layer, Naming, Sizes
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]


class _Convolution(Layer):
    """What the convolution layers share.

    It computes `activation(conv(x, weight) + bias)`, where `conv` is a cross-correlation: the
    filters are not flipped. A spatial axis of size `n` becomes

        (n + 2 * padding - dilation * (kernel_size - 1) - 1) // strides + 1

    Shapes:
        - Input: `(batch, in_channels, *spatial)`.
        - Output: `(batch, channels, *new_spatial)`.
        - `weight`: `(channels, in_channels / groups, *kernel_size)`.
        - `bias`: `(channels,)`.

    Args:
        channels: The number of output channels.
        kernel_size: The size of a filter: a number for each spatial axis, or one for all. The other
            sizes are given in the same way.
        strides: The step from one window to the next.
        padding: The number of zeros added at both ends of an axis.
        dilation: The step between a filter's elements.
        groups: The number of groups into which the input and output channels are split. Each output
            sees only the inputs of its own group.
        layout: The order of the axes; by default channels come first. With channels last, the
            second axis of the input, the output and `weight` moves to the end.
        activation: The name of an `Activation` to apply to the result, such as "relu"; by default
            none.
        use_bias: Whether to add a learned bias.
        weight_initializer: The initializer of the weight. By default it is the one given to
            `initialize`.
        bias_initializer: The initializer of the bias.
        in_channels: The number of input channels. With 0 it is taken from the first call.
        **naming: `prefix` and `params`, as for `Block`.
    """

    _rank: ClassVar[int]
    _operator: ClassVar[str] = "Convolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike = None,
        bias_initializer: InitializerLike = "zeros",
        in_channels: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        self._channels, self._in_channels = channels, in_channels
        layout = layout or "NC" + "DHW"[-self._rank :]
        sizes = {"kernel": kernel_size, "stride": strides, "pad": padding, "dilate": dilation}
        self._options = {name: self._per_axis(name, n, self._rank) for name, n in sizes.items()}
        self._options.update(num_filter=channels, num_group=groups, layout=layout)
        self._options["no_bias"] = not use_bias
        outer, inner = (
            (channels, in_channels) if self._operator == "Convolution" else (in_channels, channels)
        )
        shape = [outer, *self._options["kernel"]]
        shape.insert(self._channel_axis(layout, self._rank), inner // max(groups, 1))
        self.weight = self._parameter("weight", shape, weight_initializer)
        self.bias = self._parameter("bias", (channels,), bias_initializer) if use_bias else None
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(
        self, F: ModuleType, x: NDArray, weight: NDArray, bias: NDArray | None = None
    ) -> Any:
        """Apply the filters, the bias and the activation.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: A batch in the layer's layout.
            weight: The layer's weight.
            bias: The layer's bias, if it has one.
        """
        y = getattr(F, self._operator)(x, weight, bias, name="fwd", **self._options)
        return y if self.act is None else self.act(y)


class _Transposed(_Convolution):
    """What the transposed convolution layers share.

    Each input element adds a scaled copy of the filters to the output, as in the gradient of a
    convolution; then come the bias and the activation. A spatial axis of size `n` becomes

        (n - 1) * strides - 2 * padding + dilation * (kernel_size - 1) + 1 + output_padding

    Shapes:
        - Input: `(batch, in_channels, *spatial)`.
        - Output: `(batch, channels, *new_spatial)`.
        - `weight`: `(in_channels, channels / groups, *kernel_size)`.
        - `bias`: `(channels,)`.

    Args:
        channels: The number of output channels.
        kernel_size: The size of a filter: a number for each spatial axis, or one for all. The other
            sizes are given in the same way.
        strides: The step in the output from one input element to the next.
        padding: How much is cut from both ends of an axis of the output.
        output_padding: How much is added at the far end. It must be less than `strides` or
            `dilation`.
        dilation: The step between a filter's elements.
        groups: The number of groups into which the input and output channels are split. Each output
            sees only the inputs of its own group.
        layout: The order of the axes; by default channels come first. With channels last, the
            second axis of the input, the output and `weight` moves to the end.
        activation: The name of an `Activation` to apply to the result, such as "relu"; by default
            none.
        use_bias: Whether to add a learned bias.
        weight_initializer: The initializer of the weight. By default it is the one given to
            `initialize`.
        bias_initializer: The initializer of the bias.
        in_channels: The number of input channels. With 0 it is taken from the first call.
        **naming: `prefix` and `params`, as for `Block`.
    """

    _operator = "Deconvolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike = None,
        bias_initializer: InitializerLike = "zeros",
        in_channels: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout
        initializers = weight_initializer, bias_initializer
        super().__init__(*geometry, activation, use_bias, *initializers, in_channels, **naming)
        self._options["adj"] = self._per_axis("output_padding", output_padding, self._rank)


@documented_by(_Convolution)
class Conv1D(_Convolution):
    """A convolution layer over a width.

    Here `spatial` is `(width,)`, and `layout` is "NCW" or "NWC".
    """

    _rank = 1


@documented_by(_Convolution)
class Conv2D(_Convolution):
    """A convolution layer over height and width.

    Here `spatial` is `(height, width)`, and `layout` is "NCHW" or "NHWC".

    Examples:
        >>> layer = mx.gluon.nn.Conv2D(8, kernel_size=3, strides=2, padding=1)
        >>> layer.initialize()
        >>> layer(mx.nd.ones((1, 3, 10, 10))).shape, layer.weight.shape
        ((1, 8, 5, 5), (8, 3, 3, 3))
    """

    _rank = 2


@documented_by(_Convolution)
class Conv3D(_Convolution):
    """A convolution layer over depth, height and width.

    Here `spatial` is `(depth, height, width)`, and `layout` is "NCDHW" or "NDHWC".
    """

    _rank = 3


@documented_by(_Transposed)
class Conv1DTranspose(_Transposed):
    """A transposed convolution layer over a width.

    Here `spatial` is `(width,)`, and `layout` is "NCW" or "NWC".
    """

    _rank = 1


@documented_by(_Transposed)
class Conv2DTranspose(_Transposed):
    """A transposed convolution layer over height and width.

    Here `spatial` is `(height, width)`, and `layout` is "NCHW" or "NHWC".

    Examples:
        >>> layer = mx.gluon.nn.Conv2DTranspose(8, kernel_size=3, strides=2, padding=1)
        >>> layer.initialize()
        >>> layer(mx.nd.ones((1, 3, 10, 10))).shape, layer.weight.shape
        ((1, 8, 19, 19), (3, 8, 3, 3))
    """

    _rank = 2


@documented_by(_Transposed)
class Conv3DTranspose(_Transposed):
    """A transposed convolution layer over depth, height and width.

    Here `spatial` is `(depth, height, width)`, and `layout` is "NCDHW" or "NDHWC".
    """

    _rank = 3
