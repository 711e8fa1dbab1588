"""ResNet (He and others, 2015), and its second version with the activations first (2016)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.gluon import nn
from ndgrad.gluon.block import Block
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.model_zoo.vision.parts import (
    Classifier,
    Head,
    Weights,
    chain,
    large_stem,
    loaded,
    relu,
)
from ndgrad.gluon.nn.layer import Naming
from ndgrad.gluon.parameter import Contexts
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of

__all__ = [
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "ResNetV1",
    "ResNetV2",
    "get_resnet",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
]  # fmt: skip

_NARROW, _WIDE = [64, 64, 128, 256, 512], [64, 256, 512, 1024, 2048]
# By depth: the kind of block, each stage's number of blocks, and the stem's and stages' channels.
resnet_spec = {
    18: ("basic_block", [2, 2, 2, 2], _NARROW),
    34: ("basic_block", [3, 4, 6, 3], _NARROW),
    50: ("bottle_neck", [3, 4, 6, 3], _WIDE),
    101: ("bottle_neck", [3, 4, 23, 3], _WIDE),
    152: ("bottle_neck", [3, 8, 36, 3], _WIDE),
}


class ResNetOptions(Weights, total=False):
    thumbnail: bool


def _conv(channels: int, size: int, stride: int = 1, in_channels: int = 0) -> nn.Conv2D:
    return nn.Conv2D(channels, size, stride, size // 2, use_bias=False, in_channels=in_channels)


class _BlockV1(HybridBlock):
    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        self.body = chain(*self._layers(channels, stride, in_channels), nn.BatchNorm())
        self.downsample = (
            chain(_conv(channels, 1, stride, in_channels), nn.BatchNorm()) if downsample else None
        )

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[Block]:
        raise NotImplementedError

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Compute the block's output, of shape `(batch, channels, new_height, new_width)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: Features of shape `(batch, in_channels, height, width)`.
        """
        total = self.body(x) + (x if self.downsample is None else self.downsample(x))
        y: NDArray = F.Activation(total, act_type="relu")
        return y


class BasicBlockV1(_BlockV1):
    """The block of ResNet-18 and 34: `relu(body(x) + shortcut(x))`.

    The body is two 3x3 convolutions, each followed by a `BatchNorm`, with a ReLU between them.

    Args:
        channels: The number of output channels.
        stride: The stride by which the height and width are divided.
        downsample: Whether the shortcut is a 1x1 convolution instead of the input itself. It is
            needed if the channels or the size change.
        in_channels: The number of input channels. With 0 it is taken from the first call.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[Block]:
        first = _conv(channels, 3, stride, in_channels)
        return [first, nn.BatchNorm(), relu(), _conv(channels, 3, 1, channels)]


class BottleneckV1(_BlockV1):
    """The block of ResNet-50 and deeper: `relu(body(x) + shortcut(x))`.

    The body is a 1x1 convolution to `channels // 4`, which has the stride, a 3x3 one, and a 1x1 one
    to `channels`. Each is followed by a `BatchNorm`, and the first two by a ReLU.

    Args:
        channels: The number of output channels.
        stride: The stride by which the height and width are divided.
        downsample: Whether the shortcut is a 1x1 convolution instead of the input itself. It is
            needed if the channels or the size change.
        in_channels: The number of input channels. With 0 it is taken from the first call.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[Block]:
        inner = channels // 4
        return [
            *(nn.Conv2D(inner, 1, stride), nn.BatchNorm(), relu()),
            *(_conv(inner, 3, 1, inner), nn.BatchNorm(), relu()),
            nn.Conv2D(channels, 1),
        ]


class _BlockV2(HybridBlock):
    """Its children are `bn1`, `conv1`, `bn2`, `conv2` and so on."""

    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        layers = self._layers(channels, stride, in_channels)
        for number, convolution in enumerate(layers, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", convolution)
        self._depth = len(layers)
        self.downsample = _conv(channels, 1, stride, in_channels) if downsample else None

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[Block]:
        raise NotImplementedError

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Compute the block's output, of shape `(batch, channels, new_height, new_width)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: Features of shape `(batch, in_channels, height, width)`.
        """
        shortcut = x
        for number in range(1, self._depth + 1):
            x = F.Activation(getattr(self, f"bn{number}")(x), act_type="relu")
            if number == 1 and self.downsample is not None:
                shortcut = self.downsample(x)
            x = getattr(self, f"conv{number}")(x)
        return x + shortcut


class BasicBlockV2(_BlockV2):
    """The pre-activation block of ResNet-18 and 34: `body(x) + shortcut(x)`.

    The body is two 3x3 convolutions, each after a `BatchNorm` and a ReLU.

    Args:
        channels: The number of output channels.
        stride: The stride by which the height and width are divided.
        downsample: Whether the shortcut is a 1x1 convolution instead of the input itself. It is
            needed if the channels or the size change.
        in_channels: The number of input channels. With 0 it is taken from the first call.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[Block]:
        return [_conv(channels, 3, stride, in_channels), _conv(channels, 3, 1, channels)]


class BottleneckV2(_BlockV2):
    """The pre-activation block of ResNet-50 and deeper: `body(x) + shortcut(x)`.

    The body is a 1x1 convolution to `channels // 4`, a 3x3 one, which has the stride, and a 1x1 one
    to `channels`. Each comes after a `BatchNorm` and a ReLU.

    Args:
        channels: The number of output channels.
        stride: The stride by which the height and width are divided.
        downsample: Whether the shortcut is a 1x1 convolution instead of the input itself. It is
            needed if the channels or the size change.
        in_channels: The number of input channels. With 0 it is taken from the first call.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[Block]:
        inner = channels // 4
        return [_conv(inner, 1), _conv(inner, 3, stride, inner), _conv(channels, 1)]


class _ResNet(Classifier):
    def __init__(
        self,
        block: Callable[..., Block],
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        if len(channels) != len(layers) + 1:
            raise InvalidValueError(
                f"{type(self).__name__}: needs one more of channels than layers"
            )
        with self.name_scope():
            self.features = chain(*self._entry())
            self.features.add(*([_conv(channels[0], 3)] if thumbnail else large_stem(channels[0])))
            for i, count in enumerate(layers):
                stage, (before, width) = chain(prefix=f"stage{i + 1}_"), channels[i : i + 2]
                with stage.name_scope():
                    stride = 2 if i else 1
                    stage.add(block(width, stride, width != before, in_channels=before, prefix=""))
                    for _ in range(count - 1):
                        stage.add(block(width, 1, False, in_channels=width, prefix=""))
                self.features.add(stage)
            self.features.add(*self._exit())
            self.output = nn.Dense(classes, in_units=channels[-1])

    def _entry(self) -> list[Block]:
        return []

    def _exit(self) -> list[Block]:
        return [nn.GlobalAvgPool2D()]


class ResNetV1(_ResNet):
    """ResNet: stages of residual blocks, global average pooling and a dense layer.

    It maps images of shape `(batch, 3, height, width)` to scores of shape `(batch, classes)`.

    Args:
        block: The class of the blocks: `BasicBlockV1` or `BottleneckV1`.
        layers: The number of blocks in each stage. Each stage after the first halves the height and
            width.
        channels: The number of channels of the first convolution, and then of each stage.
        classes: The number of classes.
        thumbnail: Whether to start with one 3x3 convolution, for small images, instead of a 7x7
            convolution and pooling that quarter the height and width.
        **kwargs: `prefix` and `params`, as for `Block`.
    """


class ResNetV2(_ResNet):
    """The pre-activation ResNet, which also normalises its input with a `BatchNorm`.

    It maps images of shape `(batch, 3, height, width)` to scores of shape `(batch, classes)`.

    Args:
        block: The class of the blocks: `BasicBlockV2` or `BottleneckV2`.
        layers: The number of blocks in each stage. Each stage after the first halves the height and
            width.
        channels: The number of channels of the first convolution, and then of each stage.
        classes: The number of classes.
        thumbnail: Whether to start with one 3x3 convolution, for small images, instead of a 7x7
            convolution and pooling that quarter the height and width.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def _entry(self) -> list[Block]:
        return [nn.BatchNorm(scale=False, center=False)]

    def _exit(self) -> list[Block]:
        return [nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten()]


resnet_net_versions: list[type[_ResNet]] = [ResNetV1, ResNetV2]
resnet_block_versions: list[dict[str, type[Block]]] = [
    {"basic_block": BasicBlockV1, "bottle_neck": BottleneckV1},
    {"basic_block": BasicBlockV2, "bottle_neck": BottleneckV2},
]


def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    thumbnail: bool = False,
    **kwargs: Unpack[Head],
) -> Classifier:
    """Make a ResNet of one of the standard depths.

    Args:
        version: 1 for `ResNetV1`, or 2 for the pre-activation `ResNetV2`.
        num_layers: 18, 34, 50, 101 or 152.
        pretrained: Whether to load the published ImageNet weights, which are downloaded if they are
            missing. Otherwise, call `initialize`.
        ctx: The device or devices onto which those weights are loaded; by default the CPU.
        root: Their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
        thumbnail: Whether to start with one 3x3 convolution, for small images, instead of a 7x7
            convolution and pooling that quarter the height and width.
        **kwargs: `classes`, which is 1000 by default; and `prefix` and `params`, as for `Block`.
    """
    with naming("get_resnet"):
        one_of(version, (1, 2), "version")
        one_of(num_layers, resnet_spec, "num_layers")
    kind, layers, channels = resnet_spec[num_layers]
    block = resnet_block_versions[version - 1][kind]
    net = resnet_net_versions[version - 1](block, layers, channels, thumbnail=thumbnail, **kwargs)
    return loaded(net, f"resnet{num_layers}_v{version}", pretrained, ctx, root)


@documented_by(Weights)
def resnet18_v1(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-18 as a `ResNetV1`. It also takes `thumbnail`, as `get_resnet` does."""
    return get_resnet(1, 18, **kwargs)


@documented_by(Weights)
def resnet34_v1(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-34 as a `ResNetV1`. It also takes `thumbnail`, as `get_resnet` does."""
    return get_resnet(1, 34, **kwargs)


@documented_by(Weights)
def resnet50_v1(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-50 as a `ResNetV1`. It also takes `thumbnail`, as `get_resnet` does."""
    return get_resnet(1, 50, **kwargs)


@documented_by(Weights)
def resnet101_v1(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-101 as a `ResNetV1`. It also takes `thumbnail`, as `get_resnet` does."""
    return get_resnet(1, 101, **kwargs)


@documented_by(Weights)
def resnet152_v1(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-152 as a `ResNetV1`. It also takes `thumbnail`, as `get_resnet` does."""
    return get_resnet(1, 152, **kwargs)


@documented_by(Weights)
def resnet18_v2(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-18 as a pre-activation `ResNetV2`.

    It also takes `thumbnail`, as `get_resnet` does.
    """
    return get_resnet(2, 18, **kwargs)


@documented_by(Weights)
def resnet34_v2(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-34 as a pre-activation `ResNetV2`.

    It also takes `thumbnail`, as `get_resnet` does.
    """
    return get_resnet(2, 34, **kwargs)


@documented_by(Weights)
def resnet50_v2(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-50 as a pre-activation `ResNetV2`.

    It also takes `thumbnail`, as `get_resnet` does.
    """
    return get_resnet(2, 50, **kwargs)


@documented_by(Weights)
def resnet101_v2(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-101 as a pre-activation `ResNetV2`.

    It also takes `thumbnail`, as `get_resnet` does.
    """
    return get_resnet(2, 101, **kwargs)


@documented_by(Weights)
def resnet152_v2(**kwargs: Unpack[ResNetOptions]) -> Classifier:
    """Make ResNet-152 as a pre-activation `ResNetV2`.

    It also takes `thumbnail`, as `get_resnet` does.
    """
    return get_resnet(2, 152, **kwargs)
