"""VGG (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.core.errors import naming
from ndgrad.gluon import nn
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
    """Stages of `layers[i]` convolutions with `filters[i]` channels, and three dense layers."""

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
    """The VGG of depth 11, 13, 16 or 19, with its published weights if `pretrained`."""
    with naming("get_vgg"):
        one_of(num_layers, vgg_spec, "num_layers")
    net = VGG(*vgg_spec[num_layers], batch_norm=batch_norm, **kwargs)
    return loaded(net, f"vgg{num_layers}{'_bn' * batch_norm}", pretrained, ctx, root)


def vgg11(**kwargs: Unpack[VGGOptions]) -> VGG:
    """VGG-11."""
    return get_vgg(11, **kwargs)


def vgg13(**kwargs: Unpack[VGGOptions]) -> VGG:
    """VGG-13."""
    return get_vgg(13, **kwargs)


def vgg16(**kwargs: Unpack[VGGOptions]) -> VGG:
    """VGG-16."""
    return get_vgg(16, **kwargs)


def vgg19(**kwargs: Unpack[VGGOptions]) -> VGG:
    """VGG-19."""
    return get_vgg(19, **kwargs)


def vgg11_bn(**kwargs: Unpack[Weights]) -> VGG:
    """VGG-11 with batch normalisation."""
    return get_vgg(11, batch_norm=True, **kwargs)


def vgg13_bn(**kwargs: Unpack[Weights]) -> VGG:
    """VGG-13 with batch normalisation."""
    return get_vgg(13, batch_norm=True, **kwargs)


def vgg16_bn(**kwargs: Unpack[Weights]) -> VGG:
    """VGG-16 with batch normalisation."""
    return get_vgg(16, batch_norm=True, **kwargs)


def vgg19_bn(**kwargs: Unpack[Weights]) -> VGG:
    """VGG-19 with batch normalisation."""
    return get_vgg(19, batch_norm=True, **kwargs)
