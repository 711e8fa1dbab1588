"""DenseNet (Huang and others, 2016)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.core.errors import naming
from ndgrad.gluon import nn
from ndgrad.gluon.block import Block
from ndgrad.gluon.contrib.nn import Identity
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.model_zoo.vision.parts import (
    Classifier,
    Head,
    Weights,
    branches,
    chain,
    large_stem,
    loaded,
    relu,
)
from ndgrad.gluon.nn.layer import Naming
from ndgrad.gluon.parameter import Contexts
from ndgrad.operator.arguments import one_of

__all__ = [
    "DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "get_densenet",
]  # fmt: skip

# By depth: the first channels, the growth rate, and each stage's number of layers.
densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


class DenseNetOptions(Weights, total=False):
    bn_size: int
    dropout: float


def _unit(channels: int, size: int) -> list[Block]:
    return [nn.BatchNorm(), relu(), nn.Conv2D(channels, size, padding=size // 2, use_bias=False)]


class DenseNet(Classifier):
    """DenseNet: stages in which each layer appends new channels to its input.

    Between stages, the channels, height and width are halved. With four stages, it maps images of
    shape `(batch, 3, 224, 224)` to scores of shape `(batch, classes)`.

    Args:
        num_init_features: The number of channels of the first convolution.
        growth_rate: The number of channels that each layer appends.
        block_config: The number of layers in each stage.
        bn_size: Each layer first narrows its input to `bn_size * growth_rate` channels.
        dropout: The probability of dropout after each layer.
        classes: The number of classes.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features, channels = chain(*large_stem(num_init_features)), num_init_features
            for number, count in enumerate(block_config, 1):
                stage = chain(prefix=f"stage{number}_")
                with stage.name_scope():
                    for _ in range(count):
                        new = chain(*_unit(bn_size * growth_rate, 1), *_unit(growth_rate, 3))
                        if dropout:
                            new.add(nn.Dropout(dropout))
                        stage.add(branches(Identity(), new))
                self.features.add(stage)
                if number < len(block_config):
                    channels = (channels + count * growth_rate) // 2
                    self.features.add(chain(*_unit(channels, 1), nn.AvgPool2D(2, 2)))
            self.features.add(nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


def get_densenet(
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    bn_size: int = 4,
    dropout: float = 0,
    **kwargs: Unpack[Head],
) -> DenseNet:
    """Make a `DenseNet` of one of the standard depths, for images of 224 by 224.

    Args:
        num_layers: 121, 161, 169 or 201.
        pretrained: Whether to load the published ImageNet weights, which are downloaded if they are
            missing. Otherwise, call `initialize`.
        ctx: The device or devices onto which those weights are loaded; by default the CPU.
        root: Their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
        bn_size: Each layer first narrows its input to `bn_size * growth_rate` channels.
        dropout: The probability of dropout after each layer.
        **kwargs: `classes`, which is 1000 by default; and `prefix` and `params`, as for `Block`.
    """
    with naming("get_densenet"):
        one_of(num_layers, densenet_spec, "num_layers")
    net = DenseNet(*densenet_spec[num_layers], bn_size, dropout, **kwargs)
    return loaded(net, f"densenet{num_layers}", pretrained, ctx, root)


@documented_by(Weights)
def densenet121(**kwargs: Unpack[DenseNetOptions]) -> DenseNet:
    """Make DenseNet-121, for images of 224 by 224.

    It also takes `bn_size` and `dropout`, as `get_densenet` does.
    """
    return get_densenet(121, **kwargs)


@documented_by(Weights)
def densenet161(**kwargs: Unpack[DenseNetOptions]) -> DenseNet:
    """Make DenseNet-161, for images of 224 by 224.

    It also takes `bn_size` and `dropout`, as `get_densenet` does.
    """
    return get_densenet(161, **kwargs)


@documented_by(Weights)
def densenet169(**kwargs: Unpack[DenseNetOptions]) -> DenseNet:
    """Make DenseNet-169, for images of 224 by 224.

    It also takes `bn_size` and `dropout`, as `get_densenet` does.
    """
    return get_densenet(169, **kwargs)


@documented_by(Weights)
def densenet201(**kwargs: Unpack[DenseNetOptions]) -> DenseNet:
    """Make DenseNet-201, for images of 224 by 224.

    It also takes `bn_size` and `dropout`, as `get_densenet` does.
    """
    return get_densenet(201, **kwargs)
