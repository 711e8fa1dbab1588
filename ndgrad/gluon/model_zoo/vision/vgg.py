"""VGG (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.core.errors import naming
from ndgrad.gluon import nn
from ndgrad.gluon.docstrings import documented_by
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
from ndgrad.initializer import Xavier
from ndgrad.operator.arguments import one_of

__all__ = [
    "VGG", "get_vgg", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19",
    "vgg19_bn",
]  # fmt: skip

_WIDTHS = [64, 128, 256, 512, 512]
# By depth: each stage's number of convolutions, and its channels.
vgg_spec = {
    11: ([1, 1, 2, 2, 2], _WIDTHS),
    13: ([2, 2, 2, 2, 2], _WIDTHS),
    16: ([2, 2, 3, 3, 3], _WIDTHS),
    19: ([2, 2, 4, 4, 4], _WIDTHS),
}


class VGGOptions(Weights, total=False):
    batch_norm: bool


class VGG(Classifier):
    """VGG: stages of 3x3 convolutions, each ending in max pooling, and three dense layers.

    It maps images of shape `(batch, 3, height, width)` to scores of shape `(batch, classes)`. The
    first call fixes the size; the published weights are for 224 by 224.

    Args:
        layers: The number of convolutions in each stage.
        filters: The number of channels in each stage.
        classes: The number of classes.
        batch_norm: Whether a `BatchNorm` follows each convolution.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        start = Xavier("gaussian", "out", 2)
        with self.name_scope():
            self.features = chain()
            for count, width in zip(layers, filters, strict=True):
                for _ in range(count):
                    self.features.add(nn.Conv2D(width, 3, padding=1, weight_initializer=start))
                    self.features.add(*([nn.BatchNorm()] if batch_norm else []), relu())
                self.features.add(nn.MaxPool2D(strides=2))
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu", weight_initializer="normal"))
                self.features.add(nn.Dropout(0.5))
            self.output = nn.Dense(classes, weight_initializer="normal")


def get_vgg(
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    batch_norm: bool = False,
    **kwargs: Unpack[Head],
) -> VGG:
    """Make a `VGG` of one of the standard depths.

    Args:
        num_layers: 11, 13, 16 or 19.
        pretrained: Whether to load the published ImageNet weights, which are downloaded if they are
            missing. Otherwise, call `initialize`.
        ctx: The device or devices onto which those weights are loaded; by default the CPU.
        root: Their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
        batch_norm: Whether a `BatchNorm` follows each convolution.
        **kwargs: `classes`, which is 1000 by default; and `prefix` and `params`, as for `Block`.
    """
    with naming("get_vgg"):
        one_of(num_layers, vgg_spec, "num_layers")
    net = VGG(*vgg_spec[num_layers], batch_norm=batch_norm, **kwargs)
    return loaded(net, f"vgg{num_layers}{'_bn' * batch_norm}", pretrained, ctx, root)


@documented_by(Weights)
def vgg11(**kwargs: Unpack[VGGOptions]) -> VGG:
    """Make VGG-11. It also takes `batch_norm`, as `get_vgg` does."""
    return get_vgg(11, **kwargs)


@documented_by(Weights)
def vgg13(**kwargs: Unpack[VGGOptions]) -> VGG:
    """Make VGG-13. It also takes `batch_norm`, as `get_vgg` does."""
    return get_vgg(13, **kwargs)


@documented_by(Weights)
def vgg16(**kwargs: Unpack[VGGOptions]) -> VGG:
    """Make VGG-16. It also takes `batch_norm`, as `get_vgg` does."""
    return get_vgg(16, **kwargs)


@documented_by(Weights)
def vgg19(**kwargs: Unpack[VGGOptions]) -> VGG:
    """Make VGG-19. It also takes `batch_norm`, as `get_vgg` does."""
    return get_vgg(19, **kwargs)


@documented_by(Weights)
def vgg11_bn(**kwargs: Unpack[Weights]) -> VGG:
    """Make VGG-11 with batch normalisation."""
    return get_vgg(11, batch_norm=True, **kwargs)


@documented_by(Weights)
def vgg13_bn(**kwargs: Unpack[Weights]) -> VGG:
    """Make VGG-13 with batch normalisation."""
    return get_vgg(13, batch_norm=True, **kwargs)


@documented_by(Weights)
def vgg16_bn(**kwargs: Unpack[Weights]) -> VGG:
    """Make VGG-16 with batch normalisation."""
    return get_vgg(16, batch_norm=True, **kwargs)


@documented_by(Weights)
def vgg19_bn(**kwargs: Unpack[Weights]) -> VGG:
    """Make VGG-19 with batch normalisation."""
    return get_vgg(19, batch_norm=True, **kwargs)
