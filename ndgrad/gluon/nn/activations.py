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
    """Applies an activation function to each element. The output has the input's shape.

        "relu"      max(x, 0)
        "sigmoid"   1 / (1 + exp(-x))
        "tanh"      tanh(x)
        "softrelu"  log(1 + exp(x))
        "softsign"  x / (1 + abs(x))

    Args:
        activation: One of those names.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> mx.gluon.nn.Activation("relu")(mx.nd.array([-1, 2])).asnumpy()
        array([0., 2.], dtype=float32)
    """

    def __init__(self, activation: str, **naming: Unpack[Naming]) -> None:
        self._act_type = activation
        super().__init__(**naming)

    def _alias(self) -> str:
        return self._act_type

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        """Apply the function to each element.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The input, of any shape.
        """
        return F.Activation(x, self._act_type, name="fwd")

    def __repr__(self) -> str:
        return f"Activation({self._act_type})"


class _Rectifier(Layer):
    def hybrid_forward(self, F: ModuleType, x: NDArray, alpha: NDArray | None = None) -> Any:
        """Apply the function to each element.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The input, of any shape.
            alpha: The learned slopes, which only `PReLU` has.
        """
        return F.LeakyReLU(x, alpha, name="fwd", **self._options)


class LeakyReLU(_Rectifier):
    """Computes `x` where it is positive, and `alpha * x` elsewhere, for an input of any shape.

    Args:
        alpha: The slope for negative inputs.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, alpha: float, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._alpha, self._options = alpha, {"act_type": "leaky", "slope": alpha}


class PReLU(_Rectifier):
    """Computes `x` where it is positive, and `alpha * x` elsewhere, with a learned `alpha`.

    Shapes:
        - Input and output: `(batch, channels, ...)`, or any shape if there is one slope.
        - `alpha`: `(in_channels,)`.

    Args:
        alpha_initializer: The initializer of the slopes. By default they start at 0.25.
        in_channels: The number of channels, for a slope for each; or 1, for one that all share.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
    """Computes `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere, for any shape.

    Args:
        alpha: The magnitude that very negative inputs approach.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, alpha: float = 1.0, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._alpha, self._options = alpha, {"act_type": "elu", "slope": alpha}


class SELU(_Rectifier):
    """The scaled exponential linear unit of self-normalising networks, for any shape.

    It is `scale * x` where `x` is positive, and `scale * alpha * (exp(x) - 1)` elsewhere, with
    `scale` about 1.0507 and `alpha` about 1.6733.

    Args:
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._options = {"act_type": "selu"}


class GELU(_Rectifier):
    """The Gaussian error linear unit, `x * (1 + erf(x / sqrt(2))) / 2`, for any shape.

    Args:
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._options = {"act_type": "gelu"}


class Swish(Layer):
    """Computes `x * sigmoid(beta * x)`, for an input of any shape.

    Args:
        beta: A fixed factor. With 1, this is PyTorch's `SiLU`.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, beta: float = 1.0, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._beta, self._options = beta, {"beta": beta}

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        """Apply the function to each element.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The input, of any shape.
        """
        return x * F.sigmoid(self._beta * x, name="fwd")
