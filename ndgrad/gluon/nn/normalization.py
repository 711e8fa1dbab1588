"""Normalisation layers."""

from __future__ import annotations

from types import ModuleType
from typing import Any, Unpack

from numpy.typing import DTypeLike

from ndgrad.core.dtypes import FLOAT16, FLOAT32, as_dtype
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
    """Standardises each channel over the batch in training, and by running statistics otherwise.

    It then multiplies by `gamma` if `scale`, and adds `beta`, which is learned if `center`.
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
        """As for any block, but float16 data keeps float32 statistics."""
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
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._options)


class BatchNormReLU(BatchNorm):
    """`BatchNorm`, then ReLU."""

    def hybrid_forward(self, F: ModuleType, x: NDArray, *args: NDArray, **params: NDArray) -> Any:
        return F.relu(super().hybrid_forward(F, x, *args, **params))


class InstanceNorm(_Normalization):
    """Standardises each example's channels. `gamma` is learned if `scale`, `beta` if `center`."""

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
        axis, eps = self._options["axis"], self._options["eps"]
        if axis == 1:
            return F.InstanceNorm(x, gamma, beta, eps, name="fwd")
        return F.InstanceNorm(x.swapaxes(1, axis), gamma, beta, eps, name="fwd").swapaxes(1, axis)


class LayerNorm(_Normalization):
    """Standardises along one axis. `gamma` is learned if `scale`, and `beta` if `center`."""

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
        return F.LayerNorm(x, gamma, beta, **self._options)


class GroupNorm(_Normalization):
    """Standardises each group of channels of each example, with a `gamma` and `beta` a group."""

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
        return F.GroupNorm(x, gamma, beta, **self._options)
