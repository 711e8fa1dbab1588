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
    """Five convolutions and three dense layers, for images of 224 by 224."""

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
    """AlexNet, with its published weights if `pretrained`."""
    return loaded(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)
