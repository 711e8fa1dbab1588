"""What the networks share. Their attributes and prefixes are fixed by the published files."""

from __future__ import annotations

from types import ModuleType
from typing import TypeVar

from ndgrad.core.context import CPU
from ndgrad.core.disk import Path
from ndgrad.gluon import nn
from ndgrad.gluon.block import Block
from ndgrad.gluon.contrib.nn import HybridConcurrent
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.model_zoo.model_store import get_model_file
from ndgrad.gluon.nn.layer import Naming
from ndgrad.gluon.parameter import Contexts
from ndgrad.ndarray import NDArray

Net = TypeVar("Net", bound=Block)


class Head(Naming, total=False):
    """The keyword arguments that every network takes."""

    classes: int


class Weights(Head, total=False):
    """The keyword arguments of the functions that are named after one network.

    The network maps images of shape `(batch, 3, height, width)` to scores of shape
    `(batch, classes)`. Its attribute `features` is the body, and `output` is the last stage. The
    keyword arguments are:

    - `pretrained`: whether to load the published ImageNet weights, which are downloaded if they are
      missing. Otherwise, call `initialize`.
    - `ctx`: the device or devices onto which they are loaded; by default the CPU.
    - `root`: their folder; by default `models` under `MXNET_HOME`, or under `~/.mxnet`.
    - `classes`: the number of classes; by default 1000, which the published weights need.
    - `prefix` and `params`: as for `Block`.
    """

    pretrained: bool
    ctx: Contexts
    root: Path | None


class Classifier(HybridBlock):
    """`features`, then `output`: from images (batch, 3, height, width) to (batch, classes)."""

    features: nn.HybridSequential
    output: HybridBlock

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Compute `output(features(x))`: scores before softmax, of shape `(batch, classes)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: Images of shape `(batch, 3, height, width)`.
        """
        scores: NDArray = self.output(self.features(x))
        return scores


def chain(*blocks: Block, prefix: str | None = "") -> nn.HybridSequential:
    joined = nn.HybridSequential(prefix)
    joined.add(*blocks)
    return joined


def branches(*blocks: Block, prefix: str = "") -> HybridConcurrent:
    joined = HybridConcurrent(1, prefix)
    joined.add(*blocks)
    return joined


def relu() -> nn.Activation:
    return nn.Activation("relu")


def large_stem(channels: int) -> list[Block]:
    """The start of ResNet and DenseNet, which quarters the height and width."""
    first = nn.Conv2D(channels, 7, 2, 3, use_bias=False)
    return [first, nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1)]


def loaded(net: Net, name: str, pretrained: bool, ctx: Contexts, root: Path | None) -> Net:
    if pretrained:
        net.load_parameters(get_model_file(name, root), CPU if ctx is None else ctx)
    return net
