"""Convolutions that learn where to sample."""

from __future__ import annotations

import math
from types import ModuleType
from typing import ClassVar

from ndgrad.core.errors import naming
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.nn import Activation
from ndgrad.gluon.nn.layer import Layer, Sizes
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class DeformableConvolution(Layer):
    """A 2-D convolution that learns where to sample its input.

    An ordinary convolution of the input first gives a vertical and a horizontal offset for each
    element of the filter, at each output position. The main convolution then reads the input at the
    moved places, by bilinear interpolation. The offsets start at zero, so the layer starts as a
    `Conv2D`. A height or width `n` becomes

        (n + 2 * padding - dilation * (kernel_size - 1) - 1) // strides + 1

    Shapes:
        - Input: `(batch, in_channels, height, width)`.
        - Output: `(batch, channels, new_height, new_width)`.
        - `deformable_conv_weight`: `(channels, in_channels / groups, *kernel_size)`.
        - `deformable_conv_bias`: `(channels,)`.
        - `offset_weight`: `(k, in_channels / groups, *kernel_size)`, where `k` is
          `num_deformable_group * prod(kernel_size)` times 2, or times 3 if modulated.
        - `offset_bias`: `(k,)`.

    Args:
        channels: The number of output channels.
        kernel_size: The size of a filter: a number for each spatial axis, or one for all. The other
            sizes are given in the same way.
        strides: The step from one window to the next.
        padding: The number of zeros added at both ends of an axis.
        dilation: The step between a filter's elements.
        groups: The number of groups into which the input and output channels are split. Each output
            sees only the inputs of its own group.
        num_deformable_group: The number of groups of input channels that have offsets of their own.
        layout: Must be "NCHW".
        use_bias: Whether to add a learned bias.
        in_channels: The number of input channels. With 0 it is taken from the first call.
        activation: The name of an `Activation` to apply to the result, such as "relu"; by default
            none.
        weight_initializer: The initializer of the weight. By default it is the one given to
            `initialize`.
        bias_initializer: The initializer of the bias.
        offset_weight_initializer: The initializer of `offset_weight`.
        offset_bias_initializer: The initializer of `offset_bias`.
        offset_use_bias: Whether the convolution that finds the offsets has a bias.
        op_name: Must be None or the name of the layer's operator, which is that of its class.
        adj: Must be None.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    _operator: ClassVar[str] = "DeformableConvolution"
    _numbers_per_tap: ClassVar[int] = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: InitializerLike = None,
        bias_initializer: InitializerLike = "zeros",
        offset_weight_initializer: InitializerLike = "zeros",
        offset_bias_initializer: InitializerLike = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        with naming(type(self).__name__):
            one_of(layout, ("NCHW",), "layout")
            one_of(op_name, (None, self._operator), "op_name")
            one_of(adj, (None,), "adj")
        sizes = {"kernel": kernel_size, "stride": strides, "pad": padding, "dilate": dilation}
        self._options = {name: self._per_axis(name, n, 2) for name, n in sizes.items()}
        self._options["num_group"] = groups
        self._channels, self._deformable_groups = channels, num_deformable_group
        self._taps = num_deformable_group * math.prod(self._options["kernel"])
        offsets = self._numbers_per_tap * self._taps
        window = in_channels // max(groups, 1), *self._options["kernel"]
        self.offset_weight = self._parameter(
            "offset_weight", (offsets, *window), offset_weight_initializer
        )
        self.offset_bias = self.deformable_conv_bias = None
        if offset_use_bias:
            self.offset_bias = self._parameter("offset_bias", (offsets,), offset_bias_initializer)
        self.deformable_conv_weight = self._parameter(
            "deformable_conv_weight", (channels, *window), weight_initializer
        )
        if use_bias:
            self.deformable_conv_bias = self._parameter(
                "deformable_conv_bias", (channels,), bias_initializer
            )
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def _alias(self) -> str:
        return "deformable_conv"

    def _guides(self, F: ModuleType, found: NDArray) -> list[NDArray]:
        """The operator's inputs between the data and the weight."""
        return [found]

    def hybrid_forward(
        self,
        F: ModuleType,
        x: NDArray,
        offset_weight: NDArray,
        deformable_conv_weight: NDArray,
        offset_bias: NDArray | None = None,
        deformable_conv_bias: NDArray | None = None,
    ) -> NDArray:
        """Find the offsets, and convolve the input at the moved places.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: Images of shape `(batch, in_channels, height, width)`.
            offset_weight: The filters that find the offsets.
            deformable_conv_weight: The filters of the main convolution.
            offset_bias: The bias of the offsets, if there is one.
            deformable_conv_bias: The bias of the output, if there is one.
        """
        found = F.Convolution(
            *(x, offset_weight, offset_bias),
            num_filter=self._numbers_per_tap * self._taps,
            no_bias=offset_bias is None,
            **self._options,
        )
        y: NDArray = getattr(F.contrib, self._operator)(
            *(x, *self._guides(F, found), deformable_conv_weight, deformable_conv_bias),
            num_filter=self._channels,
            num_deformable_group=self._deformable_groups,
            no_bias=deformable_conv_bias is None,
            name="fwd",
            **self._options,
        )
        return y if self.act is None else self.act(y)


@documented_by(DeformableConvolution)
class ModulatedDeformableConvolution(DeformableConvolution):
    """A deformable convolution that also learns how much each sample counts.

    Each sample is multiplied by `2 * sigmoid(m)`, where `m` is found along with its offsets.
    """

    _operator, _numbers_per_tap = "ModulatedDeformableConvolution", 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _guides(self, F: ModuleType, found: NDArray) -> list[NDArray]:
        offsets = F.slice_axis(found, axis=1, begin=0, end=2 * self._taps)
        factors = F.slice_axis(found, axis=1, begin=2 * self._taps, end=None)
        return [offsets, F.sigmoid(factors) * 2]
