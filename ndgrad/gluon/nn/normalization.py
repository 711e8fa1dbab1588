"""Normalisation layers."""

from __future__ import annotations

from types import ModuleType
from typing import Any, Unpack

from numpy.typing import DTypeLike

from ndgrad.core.dtypes import FLOAT16, FLOAT32, as_dtype
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.nn.layer import Layer, Naming
from ndgrad.gluon.parameter import Parameter
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray

__all__ = ["BatchNorm", "BatchNormReLU", "GroupNorm", "InstanceNorm", "LayerNorm"]


class _Normalization(Layer):
    def _vector(
        self, name: str, size: int, init: InitializerLike, learned: bool, **more: object
    ) -> Parameter:
        return self._parameter(name, (size,), init, grad_req="write" if learned else "null", **more)


class BatchNorm(_Normalization):
    """Batch normalisation: `gamma * (x - mean) / sqrt(var + epsilon) + beta`.

    In training, which is inside `autograd.record()`, `mean` and `var` are each channel's mean and
    biased variance over all other axes, and the call updates the running statistics:

        running_mean = momentum * running_mean + (1 - momentum) * mean
        running_var = momentum * running_var + (1 - momentum) * var

    Outside training, the running statistics are used instead.

    Shapes:
        - Input and output: any shape with `in_channels` on `axis`.
        - `gamma`, `beta`, `running_mean` and `running_var`: `(in_channels,)`.

    Args:
        axis: The channel axis.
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
        in_channels: The number of channels. With 0 it is taken from the first call.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> layer = mx.gluon.nn.BatchNorm()
        >>> layer.initialize()
        >>> with mx.autograd.record():
        ...     y = layer(mx.nd.array([[0], [20]]))
        >>> y.asnumpy().round(3).tolist(), round(float(layer.running_mean.data()), 3)
        ([[-1.0], [1.0]], 1.0)
    """

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        running_mean_initializer: InitializerLike = "zeros",
        running_variance_initializer: InitializerLike = "ones",
        in_channels: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        self.in_channels = in_channels
        self._options = {
            "axis": axis,
            "eps": epsilon,
            "momentum": momentum,
            "fix_gamma": not scale,
            "use_global_stats": use_global_stats,
        }

        def vector(name: str, init: InitializerLike, learned: bool) -> Parameter:
            return self._vector(name, in_channels, init, learned, differentiable=learned)

        self.gamma = vector("gamma", gamma_initializer, scale)
        self.beta = vector("beta", beta_initializer, center)
        self.running_mean = vector("running_mean", running_mean_initializer, False)
        self.running_var = vector("running_var", running_variance_initializer, False)

    def cast(self, dtype: DTypeLike) -> None:
        """Convert the parameters to another dtype, except that for float16 they are float32.

        Args:
            dtype: The dtype that the inputs will have.
        """
        super().cast(FLOAT32 if as_dtype(dtype) == FLOAT16 else dtype)

    def hybrid_forward(
        self,
        F: ModuleType,
        x: NDArray,
        gamma: NDArray,
        beta: NDArray,
        running_mean: NDArray,
        running_var: NDArray,
    ) -> Any:
        """Normalise each channel, then scale and shift it.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: A batch with its channels on `axis`.
            gamma: The scale.
            beta: The shift.
            running_mean: The running mean, which training updates in place.
            running_var: The running variance, which training updates in place.
        """
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._options)


@documented_by(BatchNorm)
class BatchNormReLU(BatchNorm):
    """`BatchNorm` and then a ReLU: `max(gamma * (x - mean) / sqrt(var + epsilon) + beta, 0)`."""

    def hybrid_forward(self, F: ModuleType, x: NDArray, *args: NDArray, **params: NDArray) -> Any:
        """Normalise each channel, scale and shift it, and apply the ReLU.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: A batch with its channels on `axis`.
            *args: The parameters, as `BatchNorm.hybrid_forward` takes them.
            **params: The same, by name.
        """
        return F.relu(super().hybrid_forward(F, x, *args, **params))


class InstanceNorm(_Normalization):
    """Instance normalisation: `gamma * (x - mean) / sqrt(var + epsilon) + beta`.

    Each channel of each example has its own mean and biased variance, over the spatial axes.
    Training and prediction are alike.

    Shapes:
        - Input and output: `(batch, in_channels, *spatial)`, or with the channels on `axis`.
        - `gamma` and `beta`: `(in_channels,)`.

    Args:
        axis: The channel axis.
        epsilon: Added to the variance, to avoid dividing by zero.
        center: Whether `beta` is learned. Otherwise it keeps its first values.
        scale: Whether `gamma` is learned. Otherwise it keeps its first values.
        beta_initializer: The initializer of the shift, `beta`.
        gamma_initializer: The initializer of the scale, `gamma`.
        in_channels: The number of channels. With 0 it is taken from the first call.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        in_channels: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        self._options = {"axis": axis, "eps": epsilon}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: ModuleType, x: NDArray, gamma: NDArray, beta: NDArray) -> Any:
        """Normalise each channel of each example, then scale and shift it.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: A batch with its channels on `axis`.
            gamma: The scale.
            beta: The shift.
        """
        axis, eps = self._options["axis"], self._options["eps"]
        if axis == 1:
            return F.InstanceNorm(x, gamma, beta, eps, name="fwd")
        return F.InstanceNorm(x.swapaxes(1, axis), gamma, beta, eps, name="fwd").swapaxes(1, axis)


class LayerNorm(_Normalization):
    """Layer normalisation: `gamma * (x - mean) / sqrt(var + epsilon) + beta`.

    The mean and the biased variance are taken along one axis, at each position of the others.
    Training and prediction are alike.

    Shapes:
        - Input and output: any shape with `in_channels` on `axis`.
        - `gamma` and `beta`: `(in_channels,)`.

    Args:
        axis: The axis to normalise.
        epsilon: Added to the variance, to avoid dividing by zero.
        center: Whether `beta` is learned. Otherwise it keeps its first values.
        scale: Whether `gamma` is learned. Otherwise it keeps its first values.
        beta_initializer: The initializer of the shift, `beta`.
        gamma_initializer: The initializer of the scale, `gamma`.
        in_channels: The size of that axis. With 0 it is taken from the first call.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._axis, self._epsilon = axis, epsilon
        self._options = {"axis": axis, "eps": epsilon}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: ModuleType, x: NDArray, gamma: NDArray, beta: NDArray) -> Any:
        """Normalise along `axis`, then scale and shift.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: A batch with its channels on `axis`.
            gamma: The scale.
            beta: The shift.
        """
        return F.LayerNorm(x, gamma, beta, **self._options)


class GroupNorm(_Normalization):
    """Group normalisation: `gamma * (x - mean) / sqrt(var + epsilon) + beta`.

    The channels are split into consecutive groups, and each group of each example has its own mean
    and biased variance. Unlike PyTorch's layer, this has one scale and shift for each group, not
    for each channel.

    Shapes:
        - Input and output: `(batch, channels, ...)`.
        - `gamma` and `beta`: `(num_groups,)`.

    Args:
        num_groups: The number of groups, which must divide the number of channels.
        epsilon: Added to the variance, to avoid dividing by zero.
        center: Whether `beta` is learned. Otherwise it keeps its first values.
        scale: Whether `gamma` is learned. Otherwise it keeps its first values.
        beta_initializer: The initializer of the shift, `beta`.
        gamma_initializer: The initializer of the scale, `gamma`.
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._options = {"num_groups": num_groups, "eps": epsilon}
        self.gamma = self._vector("gamma", num_groups, gamma_initializer, scale)
        self.beta = self._vector("beta", num_groups, beta_initializer, center)

    def hybrid_forward(self, F: ModuleType, x: NDArray, gamma: NDArray, beta: NDArray) -> Any:
        """Normalise each group of each example, then scale and shift it.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: A batch of shape `(batch, channels, ...)`.
            gamma: The scale.
            beta: The shift.
        """
        return F.GroupNorm(x, gamma, beta, **self._options)
