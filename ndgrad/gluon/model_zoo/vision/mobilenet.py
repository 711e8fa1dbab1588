"""MobileNet (Howard and others, 2017) and MobileNetV2 (Sandler and others, 2018)."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.gluon import nn
from ndgrad.gluon.block import Block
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
    """Clips to between 0 and 6."""

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        clipped: NDArray = F.clip(x, 0, 6, name="relu6")
        return clipped


class LinearBottleneck(HybridBlock):
    """Widens `t` times, filters each channel and narrows; it adds its input if that fits."""

    def __init__(
        self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(**kwargs)
        self.use_shortcut, wide = stride == 1 and in_channels == channels, in_channels * t
        with self.name_scope():
            self.out = chain(*_unit(wide), RELU6(), prefix=None)
            self.out.add(*_unit(wide, 3, stride, wide), RELU6(), *_unit(channels))

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        y: NDArray = self.out(x)
        return y + x if self.use_shortcut else y


class MobileNet(Classifier):
    """Depthwise separable convolutions, with all widths scaled by `multiplier`."""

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
    """`LinearBottleneck`s, with all widths scaled by `multiplier`."""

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
    """MobileNet. Weights were published for the multipliers 1, 0.75, 0.5 and 0.25."""
    net = MobileNet(multiplier, **kwargs)
    return loaded(net, f"mobilenet{float(multiplier)}", pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Unpack[Head],
) -> MobileNetV2:
    """MobileNetV2. Weights were published for the multipliers 1, 0.75, 0.5 and 0.25."""
    net = MobileNetV2(multiplier, **kwargs)
    return loaded(net, f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)


def mobilenet1_0(**kwargs: Unpack[Weights]) -> MobileNet:
    """MobileNet of width 1.0."""
    return get_mobilenet(1.0, **kwargs)


def mobilenet0_75(**kwargs: Unpack[Weights]) -> MobileNet:
    """MobileNet of width 0.75."""
    return get_mobilenet(0.75, **kwargs)


def mobilenet0_5(**kwargs: Unpack[Weights]) -> MobileNet:
    """MobileNet of width 0.5."""
    return get_mobilenet(0.5, **kwargs)


def mobilenet0_25(**kwargs: Unpack[Weights]) -> MobileNet:
    """MobileNet of width 0.25."""
    return get_mobilenet(0.25, **kwargs)


def mobilenet_v2_1_0(**kwargs: Unpack[Weights]) -> MobileNetV2:
    """MobileNetV2 of width 1.0."""
    return get_mobilenet_v2(1.0, **kwargs)


def mobilenet_v2_0_75(**kwargs: Unpack[Weights]) -> MobileNetV2:
    """MobileNetV2 of width 0.75."""
    return get_mobilenet_v2(0.75, **kwargs)


def mobilenet_v2_0_5(**kwargs: Unpack[Weights]) -> MobileNetV2:
    """MobileNetV2 of width 0.5."""
    return get_mobilenet_v2(0.5, **kwargs)


def mobilenet_v2_0_25(**kwargs: Unpack[Weights]) -> MobileNetV2:
    """MobileNetV2 of width 0.25."""
    return get_mobilenet_v2(0.25, **kwargs)
