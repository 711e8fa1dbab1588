"""Parallel branches, pixel shuffles, and the layers of `gluon.nn` that MXNet keeps here."""

from __future__ import annotations

from types import ModuleType
from typing import ClassVar, Unpack

from ndgrad import ndarray as nd
from ndgrad.gluon.nn import BatchNorm, HybridSequential, Sequential
from ndgrad.gluon.nn.basic import SparseEmbedding
from ndgrad.gluon.nn.layer import Layer, Naming, Sizes
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray

__all__ = [
    "Concurrent", "HybridConcurrent", "Identity", "PixelShuffle1D", "PixelShuffle2D",
    "PixelShuffle3D", "SparseEmbedding", "SyncBatchNorm",
]  # fmt: skip


class Concurrent(Sequential):
    """Feeds one input to each of its blocks, and joins their results along `axis`."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def forward(self, x: NDArray, *args: NDArray) -> NDArray:
        results: list[NDArray] = [block(x, *args) for block in self]
        return nd.concat(*results, dim=self.axis)


class HybridConcurrent(HybridSequential, Concurrent):
    """`Concurrent`, as a `HybridBlock`."""

    forward = HybridSequential.forward

    def hybrid_forward(self, F: ModuleType, x: NDArray, *args: NDArray) -> NDArray:
        joined: NDArray = F.concat(*(block(x, *args) for block in self), dim=self.axis)
        return joined


class Identity(Layer):
    """Returns its input."""

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        return x


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` on axis 1, by `contrib.SyncBatchNorm`, which says what `num_devices` does."""

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        running_mean_initializer: InitializerLike = "zeros",
        running_variance_initializer: InitializerLike = "ones",
        **naming: Unpack[Naming],
    ) -> None:
        learned = beta_initializer, gamma_initializer
        running = running_mean_initializer, running_variance_initializer
        switches = center, scale, use_global_stats
        super().__init__(1, momentum, epsilon, *switches, *learned, *running, in_channels, **naming)
        del self._options["axis"]
        self._options.update(ndev=num_devices or 1, key=self.prefix)

    def hybrid_forward(
        self,
        F: ModuleType,
        x: NDArray,
        gamma: NDArray,
        beta: NDArray,
        running_mean: NDArray,
        running_var: NDArray,
    ) -> NDArray:
        inputs = x, gamma, beta, running_mean, running_var
        y: NDArray = F.contrib.SyncBatchNorm(*inputs, name="fwd", **self._options)
        return y


class _PixelShuffle(Layer):
    _rank: ClassVar[int]

    def __init__(self, factor: Sizes) -> None:
        super().__init__()
        self._options = {"factor": self._per_axis("factor", factor, self._rank)}

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        # An axis at a time, since MXNet transposes at most six axes in an exported graph.
        for axis, factor in reversed(list(enumerate(self._options["factor"]))):
            spatial = list(range(3, 3 + self._rank))
            order = 0, 1, *spatial[: axis + 1], 2, *spatial[axis + 1 :]
            x = F.transpose(F.reshape(x, (0, -4, -1, factor, -2)), order)
            x = F.reshape(x, (0, 0, *[0] * axis, -3, -2))
        return x


class PixelShuffle1D(_PixelShuffle):
    """Spreads channels over the width: (N, C * f, W) becomes (N, C, W * f)."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Spreads channels over a plane: (N, C * f1 * f2, H, W) becomes (N, C, H * f1, W * f2)."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """`PixelShuffle2D`, with three factors and a depth."""

    _rank = 3
