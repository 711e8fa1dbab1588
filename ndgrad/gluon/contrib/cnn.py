"""Convolutions that learn where to sample."""

from __future__ import annotations

import math
from types import ModuleType
from typing import ClassVar

from ndgrad.core.errors import naming
from ndgrad.gluon.nn import Activation
from ndgrad.gluon.nn.layer import Layer, Sizes
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class DeformableConvolution(Layer):
    """`Conv2D` whose taps are moved by offsets, which a second convolution finds from the input.

    The input's channels fall into `num_deformable_group` groups, each with offsets of its own.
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


class ModulatedDeformableConvolution(DeformableConvolution):
    """`DeformableConvolution` that also learns a factor between 0 and 2 for each tap."""

    _operator, _numbers_per_tap = "ModulatedDeformableConvolution", 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _guides(self, F: ModuleType, found: NDArray) -> list[NDArray]:
        offsets = F.slice_axis(found, axis=1, begin=0, end=2 * self._taps)
        factors = F.slice_axis(found, axis=1, begin=2 * self._taps, end=None)
        return [offsets, F.sigmoid(factors) * 2]
