"""MobileNet (Howard and others, 2017) and MobileNetV2 (Sandler and others, 2018)."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.gluon import nn
from ndgrad.gluon.block import Block
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.model_zoo.vision.parts import (
    Classifier,
    Head,
    Weights,
    chain,
    loaded,
    relu,
)
from ndgrad.gluon.nn.layer import Naming
from ndgrad.gluon.parameter import Contexts
from ndgrad.ndarray import NDArray

__all__ = [
    "RELU6",
    "LinearBottleneck",
    "MobileNet",
    "MobileNetV2",
    "get_mobilenet",
    "get_mobilenet_v2",
    "mobilenet0_5",
    "mobilenet0_25",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
]  # fmt: skip

# The channels, number of blocks and first stride of each stage.
_STAGES_V1 = (64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)
_STAGES_V2 = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)


def _unit(channels: int, size: int = 1, stride: int = 1, groups: int = 1) -> list[Block]:
    convolution = nn.Conv2D(channels, size, stride, size // 2, groups=groups, use_bias=False)
    return [convolution, nn.BatchNorm()]


def _blocks(
    stages: Sequence[tuple[int, int, int]], multiplier: float
) -> list[tuple[int, int, int]]:
    """The input channels, output channels and stride of each block."""
    widths = [int(width * multiplier) for width, count, _ in stages for _ in range(count)]
    strides = [1 if i else stride for _, count, stride in stages for i in range(count)]
    return list(zip([int(32 * multiplier), *widths[:-1]], widths, strides, strict=True))


class RELU6(HybridBlock):
    """Computes `min(max(x, 0), 6)`, for an input of any shape.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Clip each element to between 0 and 6.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The input, of any shape.
        """
        clipped: NDArray = F.clip(x, 0, 6, name="relu6")
        return clipped


class LinearBottleneck(HybridBlock):
    """MobileNetV2's block, the inverted residual.

    A 1x1 convolution widens the input, a 3x3 one filters each channel, and a 1x1 one narrows it.
    Each has a `BatchNorm`, and the first two a `RELU6`. The input is added to the result if
    `stride` is 1 and the channels agree.

    Args:
        in_channels: The number of input channels.
        channels: The number of output channels.
        t: The factor by which the input is widened.
        stride: The stride of the 3x3 convolution, which divides the height and width.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def __init__(
        self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(**kwargs)
        self.use_shortcut, wide = stride == 1 and in_channels == channels, in_channels * t
        with self.name_scope():
            self.out = chain(*_unit(wide), RELU6(), prefix=None)
            self.out.add(*_unit(wide, 3, stride, wide), RELU6(), *_unit(channels))

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Compute the block's output, of shape `(batch, channels, new_height, new_width)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: Features of shape `(batch, in_channels, height, width)`.
        """
        y: NDArray = self.out(x)
        return y + x if self.use_shortcut else y


class MobileNet(Classifier):
    """MobileNet: a stack of depthwise separable convolutions.

    It maps images of shape `(batch, 3, height, width)` to scores of shape `(batch, classes)`.

    Args:
        multiplier: A factor for the number of channels in the layers.
        classes: The number of classes.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def __init__(
        self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(*_unit(int(32 * multiplier), 3, 2), relu())
            for before, after, stride in _blocks(_STAGES_V1, multiplier):
                self.features.add(*_unit(before, 3, stride, before), relu(), *_unit(after), relu())
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """MobileNetV2: a stack of `LinearBottleneck` blocks.

    It maps images of shape `(batch, 3, height, width)` to scores of shape `(batch, classes)`.

    Args:
        multiplier: A factor for the number of channels in the layers.
        classes: The number of classes.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def __init__(
        self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features, head = chain(prefix="features_"), chain(prefix="output_")
        with self.features.name_scope():
            self.features.add(*_unit(int(32 * multiplier), 3, 2), RELU6())
            for i, (before, after, stride) in enumerate(_blocks(_STAGES_V2, multiplier)):
                self.features.add(LinearBottleneck(before, after, 6 if i else 1, stride))
            self.features.add(*_unit(int(1280 * max(multiplier, 1))), RELU6(), nn.GlobalAvgPool2D())
        with head.name_scope():
            head.add(nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())
        self.output = head


def get_mobilenet(
    multiplier: float,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Unpack[Head],
) -> MobileNet:
    """Make a `MobileNet` of any width.

    Args:
        multiplier: A factor for the number of channels. Weights were published for 1, 0.75, 0.5 and
            0.25.
        pretrained: Whether to load the published ImageNet weights, which are downloaded if they are
            missing. Otherwise, call `initialize`.
        ctx: The device or devices onto which those weights are loaded; by default the CPU.
        root: Their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
        **kwargs: `classes`, which is 1000 by default; and `prefix` and `params`, as for `Block`.
    """
    net = MobileNet(multiplier, **kwargs)
    return loaded(net, f"mobilenet{float(multiplier)}", pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Unpack[Head],
) -> MobileNetV2:
    """Make a `MobileNetV2` of any width.

    Args:
        multiplier: A factor for the number of channels. Weights were published for 1, 0.75, 0.5 and
            0.25.
        pretrained: Whether to load the published ImageNet weights, which are downloaded if they are
            missing. Otherwise, call `initialize`.
        ctx: The device or devices onto which those weights are loaded; by default the CPU.
        root: Their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
        **kwargs: `classes`, which is 1000 by default; and `prefix` and `params`, as for `Block`.
    """
    net = MobileNetV2(multiplier, **kwargs)
    return loaded(net, f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)


@documented_by(Weights)
def mobilenet1_0(**kwargs: Unpack[Weights]) -> MobileNet:
    """Make MobileNet with its channels multiplied by 1.0."""
    return get_mobilenet(1.0, **kwargs)


@documented_by(Weights)
def mobilenet0_75(**kwargs: Unpack[Weights]) -> MobileNet:
    """Make MobileNet with its channels multiplied by 0.75."""
    return get_mobilenet(0.75, **kwargs)


@documented_by(Weights)
def mobilenet0_5(**kwargs: Unpack[Weights]) -> MobileNet:
    """Make MobileNet with its channels multiplied by 0.5."""
    return get_mobilenet(0.5, **kwargs)


@documented_by(Weights)
def mobilenet0_25(**kwargs: Unpack[Weights]) -> MobileNet:
    """Make MobileNet with its channels multiplied by 0.25."""
    return get_mobilenet(0.25, **kwargs)


@documented_by(Weights)
def mobilenet_v2_1_0(**kwargs: Unpack[Weights]) -> MobileNetV2:
    """Make MobileNetV2 with its channels multiplied by 1.0."""
    return get_mobilenet_v2(1.0, **kwargs)


@documented_by(Weights)
def mobilenet_v2_0_75(**kwargs: Unpack[Weights]) -> MobileNetV2:
    """Make MobileNetV2 with its channels multiplied by 0.75."""
    return get_mobilenet_v2(0.75, **kwargs)


@documented_by(Weights)
def mobilenet_v2_0_5(**kwargs: Unpack[Weights]) -> MobileNetV2:
    """Make MobileNetV2 with its channels multiplied by 0.5."""
    return get_mobilenet_v2(0.5, **kwargs)


@documented_by(Weights)
def mobilenet_v2_0_25(**kwargs: Unpack[Weights]) -> MobileNetV2:
    """Make MobileNetV2 with its channels multiplied by 0.25."""
    return get_mobilenet_v2(0.25, **kwargs)
