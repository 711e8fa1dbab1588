"""SqueezeNet (Iandola and others, 2016)."""

from __future__ import annotations

from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.core.errors import naming
from ndgrad.gluon import nn
from ndgrad.gluon.block import Block
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.model_zoo.vision.parts import (
    Classifier,
    Head,
    Weights,
    branches,
    chain,
    loaded,
    relu,
)
from ndgrad.gluon.nn.layer import Naming
from ndgrad.gluon.parameter import Contexts
from ndgrad.operator.arguments import one_of

__all__ = ["SqueezeNet", "get_squeezenet", "squeezenet1_0", "squeezenet1_1"]

# By version: the first convolution's channels and size, and the squeezed widths in each stage.
_VERSIONS = {
    "1.0": (96, 7, [(16, 16, 32), (32, 48, 48, 64), (64,)]),
    "1.1": (64, 3, [(16, 16), (32, 32), (48, 48, 64, 64)]),
}


def _fire(squeezed: int) -> nn.HybridSequential:
    def unit(channels: int, size: int) -> Block:
        return chain(nn.Conv2D(channels, size, padding=size // 2), relu())

    return chain(unit(squeezed, 1), branches(unit(4 * squeezed, 1), unit(4 * squeezed, 3)))


class SqueezeNet(Classifier):
    """SqueezeNet: modules that narrow with 1x1 convolutions, and widen with 1x1 and 3x3 ones.

    It maps images of shape `(batch, 3, 224, 224)` to scores of shape `(batch, classes)`.

    Args:
        version: "1.0", or "1.1", which needs less computation.
        classes: The number of classes.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, version: str, classes: int = 1000, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        with naming("SqueezeNet"):
            one_of(version, _VERSIONS, "version")
        channels, size, stages = _VERSIONS[version]
        with self.name_scope():
            self.features = chain(nn.Conv2D(channels, size, 2), relu())
            for widths in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths))
            self.features.add(nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten())


def get_squeezenet(
    version: str,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Unpack[Head],
) -> SqueezeNet:
    """Make a `SqueezeNet`, for images of 224 by 224.

    Args:
        version: "1.0", or "1.1", which needs less computation.
        pretrained: Whether to load the published ImageNet weights, which are downloaded if they are
            missing. Otherwise, call `initialize`.
        ctx: The device or devices onto which those weights are loaded; by default the CPU.
        root: Their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
        **kwargs: `classes`, which is 1000 by default; and `prefix` and `params`, as for `Block`.
    """
    return loaded(SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root)


@documented_by(Weights)
def squeezenet1_0(**kwargs: Unpack[Weights]) -> SqueezeNet:
    """Make SqueezeNet 1.0, for images of 224 by 224."""
    return get_squeezenet("1.0", **kwargs)


@documented_by(Weights)
def squeezenet1_1(**kwargs: Unpack[Weights]) -> SqueezeNet:
    """Make SqueezeNet 1.1, for images of 224 by 224."""
    return get_squeezenet("1.1", **kwargs)
