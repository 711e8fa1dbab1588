"""Inception v3 (Szegedy and others, 2015)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Unpack

from ndgrad.core.disk import Path
from ndgrad.gluon import nn
from ndgrad.gluon.block import Block
from ndgrad.gluon.model_zoo.vision.parts import (
    Classifier,
    Head,
    branches,
    chain,
    loaded,
    relu,
)
from ndgrad.gluon.nn.layer import Naming, Sizes
from ndgrad.gluon.parameter import Contexts

__all__ = ["Inception3", "inception_v3"]


def _unit(channels: int, size: Sizes = 1, stride: int = 1, padded: bool = True) -> Block:
    """A convolution that keeps the size, unless it has a stride or is not `padded`."""
    sizes = size if isinstance(size, Sequence) else (size, size)
    padding = [n // 2 if padded and stride == 1 else 0 for n in sizes]
    convolution = nn.Conv2D(channels, size, stride, padding, use_bias=False)
    return chain(convolution, nn.BatchNorm(epsilon=0.001), relu())


def _averaged(channels: int) -> Block:
    return chain(nn.AvgPool2D(3, 1, 1), _unit(channels))


def _module_a(pooled: int) -> list[Block]:
    return [
        chain(_unit(64)),
        chain(_unit(48), _unit(64, 5)),
        chain(_unit(64), _unit(96, 3), _unit(96, 3)),
        _averaged(pooled),
    ]


def _module_b() -> list[Block]:
    return [
        chain(_unit(384, 3, 2)),
        chain(_unit(64), _unit(96, 3), _unit(96, 3, 2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _module_c(inner: int) -> list[Block]:
    wide, tall = (1, 7), (7, 1)
    return [
        chain(_unit(192)),
        chain(_unit(inner), _unit(inner, wide), _unit(192, tall)),
        chain(*(_unit(inner, size) for size in (1, tall, wide, tall)), _unit(192, wide)),
        _averaged(192),
    ]


def _module_d() -> list[Block]:
    return [
        chain(_unit(192), _unit(320, 3, 2)),
        chain(_unit(192), _unit(192, (1, 7)), _unit(192, (7, 1)), _unit(192, 3, 2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _module_e() -> list[Block]:
    def forked(*trunk: Block) -> Block:
        return chain(chain(*trunk), branches(chain(_unit(384, (1, 3))), chain(_unit(384, (3, 1)))))

    return [
        chain(_unit(320)),
        forked(_unit(384)),
        forked(_unit(448), _unit(384, 3)),
        _averaged(192),
    ]


class Inception3(Classifier):
    """Inception v3, without its auxiliary classifier.

    It maps images of shape `(batch, 3, 299, 299)` to scores of shape `(batch, classes)`.

    Args:
        classes: The number of classes.
        **kwargs: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, classes: int = 1000, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_unit(32, 3, 2), _unit(32, 3, padded=False), _unit(64, 3))
            self.features.add(nn.MaxPool2D(3, 2), _unit(80), _unit(192, 3, padded=False))
            self.features.add(nn.MaxPool2D(3, 2))
            for number, pooled in enumerate((32, 64, 64), 1):
                self._add(f"A{number}_", _module_a, pooled)
            self._add("B_", _module_b)
            for number, inner in enumerate((128, 160, 160, 192), 1):
                self._add(f"C{number}_", _module_c, inner)
            self._add("D_", _module_d)
            self._add("E1_", _module_e)
            self._add("E2_", _module_e)
            self.features.add(nn.AvgPool2D(8), nn.Dropout(0.5))
            self.output = nn.Dense(classes)

    def _add(self, prefix: str, make: Callable[..., list[Block]], *widths: int) -> None:
        module = branches(prefix=prefix)
        with module.name_scope():
            module.add(*make(*widths))
        self.features.add(module)


def inception_v3(
    pretrained: bool = False, ctx: Contexts = None, root: Path | None = None, **kwargs: Unpack[Head]
) -> Inception3:
    """Make an `Inception3`, for images of 299 by 299.

    Args:
        pretrained: Whether to load the published ImageNet weights, which are downloaded if they are
            missing. Otherwise, call `initialize`.
        ctx: The device or devices onto which those weights are loaded; by default the CPU.
        root: Their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
        **kwargs: `classes`, which is 1000 by default; and `prefix` and `params`, as for `Block`.
    """
    return loaded(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)
