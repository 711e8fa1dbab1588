"""Activation layers."""

from __future__ import annotations

from types import ModuleType
from typing import Any, Unpack

from ndgrad import initializer
from ndgrad.gluon.nn.layer import Layer, Naming
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray

__all__ = ["ELU", "GELU", "SELU", "Activation", "LeakyReLU", "PReLU", "Swish"]


class Activation(Layer):
    """One of "relu", "sigmoid", "tanh", "softrelu" and "softsign"."""

    def __init__(self, activation: str, **naming: Unpack[Naming]) -> None:
        self._act_type = activation
        super().__init__(**naming)

    def _alias(self) -> str:
        return self._act_type

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        return F.Activation(x, self._act_type, name="fwd")

    def __repr__(self) -> str:
        return f"Activation({self._act_type})"


class _Rectifier(Layer):
    def hybrid_forward(self, F: ModuleType, x: NDArray, alpha: NDArray | None = None) -> Any:
        return F.LeakyReLU(x, alpha, name="fwd", **self._options)


class LeakyReLU(_Rectifier):
    """`x` where it is positive, and `alpha * x` elsewhere."""

    def __init__(self, alpha: float, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._alpha, self._options = alpha, {"act_type": "leaky", "slope": alpha}


class PReLU(_Rectifier):
    """`LeakyReLU` with a learned slope, which starts at 0.25: one, or one for each channel."""

    def __init__(
        self,
        alpha_initializer: InitializerLike = None,
        in_channels: int = 1,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        self._options = {"act_type": "prelu"}
        init = alpha_initializer or initializer.Constant(0.25)
        self.alpha = self._parameter("alpha", (in_channels,), init)


class ELU(_Rectifier):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._alpha, self._options = alpha, {"act_type": "elu", "slope": alpha}


class SELU(_Rectifier):
    """The scaled ELU of self-normalising networks."""

    def __init__(self, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._options = {"act_type": "selu"}


class GELU(_Rectifier):
    """`x` times the standard normal distribution function of `x`."""

    def __init__(self, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._options = {"act_type": "gelu"}


class Swish(Layer):
    """`x * sigmoid(beta * x)`."""

    def __init__(self, beta: float = 1.0, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._beta, self._options = beta, {"beta": beta}

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        return x * F.sigmoid(self._beta * x, name="fwd")
