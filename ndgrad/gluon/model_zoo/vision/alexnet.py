"""AlexNet (Krizhevsky, 2014)."""

from __future__ import annotations

from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.gluon import nn
from ndgrad.gluon.model_zoo.vision.parts import (
    Classifier,
    Head,
    chain,
    loaded,
)
from ndgrad.gluon.nn.layer import Naming
from ndgrad.gluon.parameter import Contexts

__all__ = ["AlexNet", "alexnet"]


class AlexNet(Classifier):
    """AlexNet: five convolutions and three dense layers.

    It maps images of shape `(batch, 3, 224, 224)` to scores of shape `(batch, classes)`.

    Args:
        classes: The number of classes.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, classes: int = 1000, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                nn.Conv2D(64, 11, 4, 2, activation="relu"),
                nn.MaxPool2D(3, 2),
                nn.Conv2D(192, 5, padding=2, activation="relu"),
                nn.MaxPool2D(3, 2),
                *(nn.Conv2D(width, 3, padding=1, activation="relu") for width in (384, 256, 256)),
                nn.MaxPool2D(3, 2),
                nn.Flatten(),
            )
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu"), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


def alexnet(
    pretrained: bool = False, ctx: Contexts = None, root: Path | None = None, **kwargs: Unpack[Head]
) -> AlexNet:
    """Make an `AlexNet`, for images of 224 by 224.

    Args:
        pretrained: Whether to load the published ImageNet weights, which are downloaded if they are
            missing. Otherwise, call `initialize`.
        ctx: The device or devices onto which those weights are loaded; by default the CPU.
        root: Their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
        **kwargs: `classes`, which is 1000 by default; and `prefix` and `params`, as for `Block`.
    """
    return loaded(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)
