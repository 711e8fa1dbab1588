"""Convolution layers."""

from __future__ import annotations

from types import ModuleType
from typing import Any, ClassVar, Unpack

from ndgrad.gluon.nn.activations import Activation
from ndgrad.gluon.nn.layer import Layer, Naming, Sizes
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]


class _Convolution(Layer):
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
        y = getattr(F, self._operator)(x, weight, bias, name="fwd", **self._options)
        return y if self.act is None else self.act(y)


class _Transposed(_Convolution):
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


class Conv1D(_Convolution):
    """Convolution over a width, in layout "NCW" or "NWC"."""

    _rank = 1


class Conv2D(_Convolution):
    """Convolution over height and width, in layout "NCHW" or "NHWC"."""

    _rank = 2


class Conv3D(_Convolution):
    """Convolution over depth, height and width, in layout "NCDHW" or "NDHWC"."""

    _rank = 3


class Conv1DTranspose(_Transposed):
    """The transpose of `Conv1D`."""

    _rank = 1


class Conv2DTranspose(_Transposed):
    """The transpose of `Conv2D`."""

    _rank = 2


class Conv3DTranspose(_Transposed):
    """The transpose of `Conv3D`."""

    _rank = 3
