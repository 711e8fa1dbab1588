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
    """Feeds the same input to each of its blocks, and concatenates their outputs.

    Fill it with `add`, as a `Sequential`.

    Args:
        axis: The axis along which the outputs are joined. Their other sizes must agree.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def forward(self, x: NDArray, *args: NDArray) -> NDArray:
        """Run every block, and concatenate the outputs in order.

        Args:
            x: The input of every block.
            *args: Further inputs of every block.
        """
        results: list[NDArray] = [block(x, *args) for block in self]
        return nd.concat(*results, dim=self.axis)


class HybridConcurrent(HybridSequential, Concurrent):
    """Concatenates the outputs of blocks that get the same input, and can be exported.

    Fill it with `add`, as a `HybridSequential`.

    Args:
        axis: The axis along which the outputs are joined. Their other sizes must agree.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.

    Examples:
        >>> net = mx.gluon.contrib.nn.HybridConcurrent(axis=1)
        >>> net.add(mx.gluon.contrib.nn.Identity(), mx.gluon.nn.Dense(4))
        >>> net.initialize()
        >>> net(mx.nd.ones((2, 3))).shape
        (2, 7)
    """

    forward = HybridSequential.forward

    def hybrid_forward(self, F: ModuleType, x: NDArray, *args: NDArray) -> NDArray:
        """Run every block, and concatenate the outputs in order.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The input of every block.
            *args: Further inputs of every block.
        """
        joined: NDArray = F.concat(*(block(x, *args) for block in self), dim=self.axis)
        return joined


class Identity(Layer):
    """Returns its input, as for the shortcut branch of a `HybridConcurrent`.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Return `x` itself.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: Any array or symbol.
        """
        return x


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` on axis 1, for models that were written to share statistics among devices.

    **The statistics are not synchronised.** In training, each device, and each rank of an MPI job,
    computes `gamma * (x - mean) / sqrt(var + epsilon) + beta` with the mean and variance of its own
    part of the batch, and updates its own running statistics. So results differ from MXNet's on
    several devices, and such training gives a warning.

    A `Trainer` sums the gradients of `gamma` and `beta` as for any parameter. `save_parameters`
    averages the running statistics over this process's devices, but not over ranks.

    Shapes:
        - Input and output: `(batch, in_channels, ...)`.
        - `gamma`, `beta`, `running_mean` and `running_var`: `(in_channels,)`.

    Args:
        in_channels: The number of channels. With 0 it is taken from the first call.
        num_devices: The number of devices that share each batch. It changes no result: above 1, it
            gives the warning. By default the devices and ranks that hold the layer are counted.
        momentum: The share of the running statistics that each step keeps. PyTorch's `momentum` is
            1 minus this.
        epsilon: Added to the variance, to avoid dividing by zero.
        center: Whether `beta` is learned. Otherwise it keeps its first values.
        scale: Whether `gamma` is learned. Otherwise it is 1.
        use_global_stats: Whether to use the running statistics in training too, without updating
            them.
        beta_initializer: The initializer of the shift, `beta`.
        gamma_initializer: The initializer of the scale, `gamma`.
        running_mean_initializer: The initializer of `running_mean`.
        running_variance_initializer: The initializer of `running_var`.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
        self._options.update(ndev=1 if num_devices is None else num_devices, key=self.prefix)
        self._counts_devices = num_devices is None

    def hybrid_forward(
        self,
        F: ModuleType,
        x: NDArray,
        gamma: NDArray,
        beta: NDArray,
        running_mean: NDArray,
        running_var: NDArray,
    ) -> NDArray:
        """Normalise each channel with this device's statistics, then scale and shift it.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: This device's part of the batch, of shape `(batch, in_channels, ...)`.
            gamma: The scale.
            beta: The shift.
            running_mean: The running mean, which training updates in place.
            running_var: The running variance, which training updates in place.
        """
        inputs = x, gamma, beta, running_mean, running_var
        options = dict(self._options)
        if self._counts_devices and isinstance(x, NDArray):  # so that the operator warns
            options["ndev"] = max(len(self.gamma._arrays), 1) * self.gamma._world.size
        y: NDArray = F.contrib.SyncBatchNorm(*inputs, name="fwd", **options)
        return y


class _PixelShuffle(Layer):
    _rank: ClassVar[int]

    def __init__(self, factor: Sizes) -> None:
        super().__init__()
        self._options = {"factor": self._per_axis("factor", factor, self._rank)}

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Move the channels into space.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: A batch with its channels on axis 1.
        """
        # An axis at a time, since MXNet transposes at most six axes in an exported graph.
        for axis, factor in reversed(list(enumerate(self._options["factor"]))):
            spatial = list(range(3, 3 + self._rank))
            order = 0, 1, *spatial[: axis + 1], 2, *spatial[axis + 1 :]
            x = F.transpose(F.reshape(x, (0, -4, -1, factor, -2)), order)
            x = F.reshape(x, (0, 0, *[0] * axis, -3, -2))
        return x


class PixelShuffle1D(_PixelShuffle):
    """Upsamples over a width by moving channels into space.

    Each run of `f` consecutive channels becomes one channel, and fills a block of it in row-major
    order.

    Shapes:
        - Input: `(N, C * f, W)`.
        - Output: `(N, C, W * f)`.

    Args:
        factor: The factor `f`.

    Examples:
        >>> mx.gluon.contrib.nn.PixelShuffle1D(2)(mx.nd.array([[[1, 2], [3, 4]]])).asnumpy()
        array([[[1., 3., 2., 4.]]], dtype=float32)
    """

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Upsamples over height and width by moving channels into space.

    Each run of `f1 * f2` consecutive channels becomes one channel, and fills a block of it in
    row-major order.

    Shapes:
        - Input: `(N, C * f1 * f2, H, W)`.
        - Output: `(N, C, H * f1, W * f2)`.

    Args:
        factor: The factors `(f1, f2)`, or one number for all axes.
    """

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """Upsamples over depth, height and width by moving channels into space.

    Each run of `f1 * f2 * f3` consecutive channels becomes one channel, and fills a block of it in
    row-major order.

    Shapes:
        - Input: `(N, C * f1 * f2 * f3, D, H, W)`.
        - Output: `(N, C, D * f1, H * f2, W * f3)`.

    Args:
        factor: The factors `(f1, f2, f3)`, or one number for all axes.
    """

    _rank = 3
