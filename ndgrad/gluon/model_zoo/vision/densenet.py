"""DenseNet (Huang and others, 2016)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.core.errors import naming
from ndgrad.gluon import nn
from ndgrad.gluon.block import Block
from ndgrad.gluon.contrib.nn import Identity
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
    """Stages of `block_config[i]` layers, each of which appends `growth_rate` channels.

    A layer first narrows its input to `bn_size * growth_rate` channels. Images are 224 by 224.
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
    """The DenseNet of depth 121, 161, 169 or 201, with its published weights if `pretrained`."""
    with naming("get_densenet"):
        one_of(num_layers, densenet_spec, "num_layers")
    net = DenseNet(*densenet_spec[num_layers], bn_size, dropout, **kwargs)
    return loaded(net, f"densenet{num_layers}", pretrained, ctx, root)


def densenet121(**kwargs: Unpack[DenseNetOptions]) -> DenseNet:
    """DenseNet-121."""
    return get_densenet(121, **kwargs)


def densenet161(**kwargs: Unpack[DenseNetOptions]) -> DenseNet:
    """DenseNet-161."""
    return get_densenet(161, **kwargs)


def densenet169(**kwargs: Unpack[DenseNetOptions]) -> DenseNet:
    """DenseNet-169."""
    return get_densenet(169, **kwargs)


def densenet201(**kwargs: Unpack[DenseNetOptions]) -> DenseNet:
    """DenseNet-201."""
    return get_densenet(201, **kwargs)
