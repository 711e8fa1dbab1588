"""Dense, embedding, dropout and reshaping layers."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Unpack

from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.gluon.block import Block
from ndgrad.gluon.nn.activations import Activation
from ndgrad.gluon.nn.layer import Layer, Naming
from ndgrad.initializer import InitializerLike
from ndgrad.kvstore.world import job
from ndgrad.ndarray import NDArray

__all__ = ["Dense", "Dropout", "Embedding", "Flatten", "ReflectionPad2D", "ShardedEmbedding"]


class Dense(Layer):
    """`activation(x @ weight.T + bias)`, on the last axis, or all but one if `flatten`."""

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: DTypeLike = "float32",
        weight_initializer: InitializerLike = None,
        bias_initializer: InitializerLike = "zeros",
        in_units: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        self.weight = self._parameter("weight", (units, in_units), weight_initializer, dtype=dtype)
        self.bias = (
            self._parameter("bias", (units,), bias_initializer, dtype=dtype) if use_bias else None
        )
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def hybrid_forward(
        self, F: ModuleType, x: NDArray, weight: NDArray, bias: NDArray | None = None
    ) -> Any:
        y = F.FullyConnected(x, weight, bias, self._units, bias is None, self._flatten, name="fwd")
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        inputs = (self.weight.shape or (0, 0))[1] or None
        return f"Dense({inputs} -> {self._units}, {self.act or 'linear'})"


class Embedding(Layer):
    """The rows of a table, by id. With `sparse_grad`, its gradient holds only the rows in use."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DTypeLike = "float32",
        weight_initializer: InitializerLike = None,
        sparse_grad: bool = False,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        self._options = {
            "input_dim": input_dim,
            "output_dim": output_dim,
            "sparse_grad": sparse_grad,
        }
        stype = "row_sparse" if sparse_grad else "default"
        shape = input_dim, output_dim
        self.weight = self._parameter(
            "weight", shape, weight_initializer, dtype=dtype, grad_stype=stype
        )

    def hybrid_forward(self, F: ModuleType, x: NDArray, weight: NDArray) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._options)


class SparseEmbedding(Block):
    """An `Embedding` whose weight is row-sparse too. A `Trainer` on "dist_sync" shards it."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DTypeLike = "float32",
        weight_initializer: InitializerLike = None,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            init=weight_initializer,
            dtype=dtype,
            stype="row_sparse",
            grad_stype="row_sparse",
        )

    def forward(self, x: NDArray) -> NDArray:
        return nd.Embedding(x, self.weight.row_sparse_data(x), sparse_grad=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(weight={self.weight.shape})"


class ShardedEmbedding(SparseEmbedding):
    """An embedding whose rows are divided among the ranks of the MPI job, from the start.

    A call fetches the rows in use from their owners, so every rank must make it, if only with no
    ids. Without `mpiexec` it is a `SparseEmbedding`.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DTypeLike = "float32",
        weight_initializer: InitializerLike = None,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(input_dim, output_dim, dtype, weight_initializer, **naming)
        self.weight._join(job())


class Dropout(Layer):
    """In training, zeroes a share `rate` of entries, alike along `axes`, and scales the rest."""

    def __init__(self, rate: float, axes: Sequence[int] = (), **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        return F.Dropout(x, self._rate, axes=self._axes, name="fwd")

    def __repr__(self) -> str:
        return f"Dropout(p = {self._rate}, axes={self._axes})"


class Flatten(Layer):
    """Merges all axes after the first."""

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        return F.flatten(x)


class ReflectionPad2D(Layer):
    """Pads height and width with the mirror image: by one number, or by `pad`'s eight."""

    def __init__(self, padding: int | Sequence[int] = 0, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        widths = padding if isinstance(padding, Sequence) else (0,) * 4 + (padding,) * 4
        self._options = {"pad_width": self._per_axis("padding", widths, 8)}

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        return F.pad(x, mode="reflect", **self._options)
