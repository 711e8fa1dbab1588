"""Dense, embedding, dropout and reshaping layers."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Unpack

from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.gluon.block import Block
from ndgrad.gluon.nn.activations import Activation
from ndgrad.gluon.nn.layer import Layer, Naming, refuse_symbol
from ndgrad.initializer import InitializerLike
from ndgrad.kvstore.world import job
from ndgrad.ndarray import NDArray

__all__ = ["Dense", "Dropout", "Embedding", "Flatten", "ReflectionPad2D", "ShardedEmbedding"]


class Dense(Layer):
    """A fully connected layer: `activation(x @ weight.T + bias)`.

    Shapes:
        - Input: `(batch, ...)`, whose later sizes multiply to `in_units`; or without `flatten`,
          `(..., in_units)`.
        - Output: `(batch, units)`; or without `flatten`, `(..., units)`.
        - `weight`: `(units, in_units)`.
        - `bias`: `(units,)`.

    Args:
        units: The number of outputs.
        activation: The name of an `Activation` to apply to the result, such as "relu"; by default
            none.
        use_bias: Whether to add a learned bias.
        flatten: Whether all axes after the first are merged into one. If false, the layer acts on
            the last axis, as PyTorch's `Linear` does.
        dtype: The dtype of the parameters.
        weight_initializer: The initializer of the weight. By default it is the one given to
            `initialize`.
        bias_initializer: The initializer of the bias.
        in_units: The number of inputs. With 0 it is taken from the first call.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> layer = mx.gluon.nn.Dense(4, activation="relu")
        >>> layer.initialize()
        >>> layer(mx.nd.ones((2, 3, 5))).shape, layer.weight.shape
        ((2, 4), (4, 15))
    """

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
        """Compute `activation(x @ weight.T + bias)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The input, of shape `(batch, ...)`.
            weight: The layer's weight.
            bias: The layer's bias, if it has one.
        """
        y = F.FullyConnected(x, weight, bias, self._units, bias is None, self._flatten, name="fwd")
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        inputs = (self.weight.shape or (0, 0))[1] or None
        return f"Dense({inputs} -> {self._units}, {self.act or 'linear'})"


class Embedding(Layer):
    """Looks up a learned vector for each id: `weight[x]`.

    An id out of range is clipped to the table, except that with `sparse_grad` it is an error while
    recording.

    Shapes:
        - Input: ids of any shape, as integers or as floats.
        - Output: that shape, and then `output_dim`.
        - `weight`: `(input_dim, output_dim)`.

    Args:
        input_dim: The number of rows in the table.
        output_dim: The length of each row.
        dtype: The dtype of the parameters.
        weight_initializer: The initializer of the weight. By default it is the one given to
            `initialize`.
        sparse_grad: Whether the gradient is row-sparse, holding only the rows in use. The weight
            stays dense.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> table = mx.gluon.nn.Embedding(100, 8)
        >>> table.initialize()
        >>> table(mx.nd.array([[3, 1, 4], [1, 5, 9]])).shape
        (2, 3, 8)
    """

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
        """Look up the row of each id.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: Ids of any shape.
            weight: The table.
        """
        return F.Embedding(x, weight, name="fwd", **self._options)


class SparseEmbedding(Block):
    """Looks up `weight[x]` in a table whose weight and gradient are both row-sparse.

    A call fetches only the rows in use, and an id out of range is an error. A `Trainer` with
    `kvstore="dist_sync"` divides the rows among the ranks. Read the weight with
    `weight.row_sparse_data(ids)`. The layer has no graph, so it cannot be exported.

    Shapes:
        - Input: ids of any shape.
        - Output: that shape, and then `output_dim`. It is dense.
        - `weight`: `(input_dim, output_dim)`.

    Args:
        input_dim: The number of rows in the table.
        output_dim: The length of each row.
        dtype: The dtype of the parameters.
        weight_initializer: The initializer of the weight. By default it is the one given to
            `initialize`.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
        """Fetch the rows in use, and look up the row of each id.

        Args:
            x: Ids of any shape.
        """
        refuse_symbol(self, x)
        return nd.Embedding(x, self.weight.row_sparse_data(x), sparse_grad=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(weight={self.weight.shape})"


class ShardedEmbedding(SparseEmbedding):
    """Looks up `weight[x]` in a table whose rows are divided among the ranks of the MPI job.

    The table is divided from the start, so it may be too large for one rank. A call fetches the
    rows in use from their owners, so every rank must make it, if only with no ids. Train it with
    `kvstore="dist_sync"`. Without `mpiexec` it is a `SparseEmbedding`.

    Shapes:
        - Input: ids of any shape. One that is out of range is an error.
        - Output: that shape, and then `output_dim`.
        - `weight`: `(input_dim, output_dim)`, row-sparse.

    Args:
        input_dim: The number of rows in the table.
        output_dim: The length of each row.
        dtype: The dtype of the parameters.
        weight_initializer: The initializer of the weight. By default it is the one given to
            `initialize`.
        **naming: `prefix` and `params`, as for `Block`.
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
    """In training, sets random elements to 0 and multiplies the others by `1 / (1 - rate)`.

    Training means inside `autograd.record()` or `autograd.train_mode()`. Otherwise the output
    equals the input. Either way it has the input's shape.

    Args:
        rate: The probability that an element is dropped.
        axes: Axes along which one choice is shared. For images of shape `(N, C, H, W)`, `(2, 3)`
            drops whole channels.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, rate: float, axes: Sequence[int] = (), **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        """Drop random elements in training, and change nothing otherwise.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The input, of any shape.
        """
        return F.Dropout(x, self._rate, axes=self._axes, name="fwd")

    def __repr__(self) -> str:
        return f"Dropout(p = {self._rate}, axes={self._axes})"


class Flatten(Layer):
    """Merges all axes after the first: `(batch, a, b, ...)` becomes `(batch, a * b * ...)`.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        """Reshape the input to a matrix with one row for each example.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The input, of shape `(batch, ...)`.
        """
        return F.flatten(x)


class ReflectionPad2D(Layer):
    """Pads images with their mirror image, without repeating the edge.

    Shapes:
        - Input: `(batch, channels, height, width)`.
        - Output: `(batch, channels, top + height + bottom, left + width + right)`.

    Args:
        padding: One number for all four sides, or the eight numbers
            `(0, 0, 0, 0, top, bottom, left, right)`. Each must be less than the size that it pads.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, padding: int | Sequence[int] = 0, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        widths = padding if isinstance(padding, Sequence) else (0,) * 4 + (padding,) * 4
        self._options = {"pad_width": self._per_axis("padding", widths, 8)}

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        """Pad the height and the width.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: Images of shape `(batch, channels, height, width)`.
        """
        return F.pad(x, mode="reflect", **self._options)
