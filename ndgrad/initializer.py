"""Ways to give parameters their first values; also `ndgrad.init`."""

from __future__ import annotations

import json
import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ndgrad import ndarray as nd
from ndgrad import registry
from ndgrad.core.disk import Path
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import InvalidValueError, UnsupportedError, naming
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of
from ndgrad.operator.nn import flat_weights

__all__ = [
    "Bilinear", "Constant", "FusedRNN", "InitDesc", "Initializer", "LSTMBias", "Load", "MSRAPrelu",
    "Mixed", "Normal", "One", "Orthogonal", "Uniform", "Xavier", "Zero", "alias", "create",
    "register",
]  # fmt: skip

InitializerLike: TypeAlias = str | Mapping[str, object] | Callable[..., None] | None


def register(klass: registry.Class) -> registry.Class:
    """Register an initializer class under its name, in any case. Use it as a decorator.

    `create`, and so every `init` argument, then accepts that name.

    Args:
        klass: A subclass of `Initializer`.

    Returns:
        The class.
    """
    registry.TABLES[Initializer][klass.__name__.lower()] = klass
    return klass


def create(init: InitializerLike, **kwargs: Any) -> Any:
    """Make an initializer from its name or its description.

    Args:
        init: A registered name such as "xavier", the JSON from `Initializer.dumps`, or a dict of
            arguments with the name under "initializer". An initializer, or a function
            `(name, array)`, is returned as it is.
        **kwargs: Arguments for the class.

    Examples:
        >>> mx.init.create("normal", sigma=0.5).dumps()
        '["normal", {"sigma": 0.5}]'
    """
    if callable(init) and not isinstance(init, type) and not kwargs:
        return init
    with naming("init.create"):
        klass, settings = registry.look_up(Initializer, "initializer", init)
    return klass(**settings | kwargs)


class InitDesc(str):
    """A parameter's name, as a string with details for the initializer that gets it.

    If the array to fill is one rank's part of a table, the attribute `shape` is that of the whole
    table, and `rows` is the slice of it that the array holds.

    Args:
        name: The parameter's name.
        attrs: Its variable's attributes. An initializer under "__init__" is used instead of the one
            that is called.
        global_init: The initializer of the whole model, on which `FusedRNN` falls back.
    """

    attrs: Mapping[str, Any]
    global_init: Any
    shape: Shape | None = None
    rows = slice(None)

    def __new__(
        cls, name: str, attrs: Mapping[str, object] | None = None, global_init: object = None
    ) -> Self:
        described = super().__new__(cls, name)
        described.attrs, described.global_init = attrs or {}, global_init
        return described


def _handed_on(desc: str, caller: Initializer) -> InitDesc:
    """`desc` for its own initializer, which may pass it to another without being called back."""
    handed = InitDesc(desc)
    vars(handed).update(vars(desc))
    handed.attrs = {key: value for key, value in handed.attrs.items() if key != "__init__"}
    handed.global_init = handed.global_init or caller
    return handed


def _whole_shape(name: str, arr: NDArray) -> Shape:
    return getattr(name, "shape", None) or arr.shape


def _assign(name: str, arr: NDArray, values: NDArray | ArrayLike) -> None:
    """Fill `arr` from values for the whole parameter, which may broadcast."""
    values = values.asnumpy() if isinstance(values, NDArray) else np.asarray(values)
    with naming(f"initializing {name}"):
        part = np.broadcast_to(values, _whole_shape(name, arr))[getattr(name, "rows", slice(None))]
    arr[:] = nd.array(part, arr.context, arr.dtype)


def _same(a: Mapping[str, object], b: Mapping[str, object]) -> bool:
    return a.keys() == b.keys() and all(
        np.array_equal(np.asarray(a[k]), np.asarray(b[k])) for k in a
    )


class Initializer:
    """The base class of initializers, which fill parameters with their first values.

    A subclass defines `_init_weight(name, arr)`, which writes into `arr`. Gluon uses that for every
    parameter that has no initializer of its own.

    Called directly as `init(name, arr)`, as `Module` does, an initializer goes by the end of the
    name:

    - "weight" is filled by `_init_weight`.
    - "bias" and "beta" get zeros and "gamma" gets ones, unless the subclass defines `_init_bias`,
      `_init_beta` or `_init_gamma`.
    - "moving_mean", "running_mean" and "min" get zeros; "moving_var", "running_var" and "max" get
      ones.
    - Any other name is an error, unless the subclass defines `_init_default`.

    Args:
        **kwargs: The subclass's own arguments, which `dumps` records.

    Examples:
        >>> class Identity(mx.init.Initializer):
        ...     def _init_weight(self, name, arr):
        ...         arr[:] = mx.nd.eye(*arr.shape)
        >>> layer = mx.gluon.nn.Dense(2, in_units=2)
        >>> layer.initialize(Identity())
        >>> layer.weight.data().asnumpy()
        array([[1., 0.],
               [0., 1.]], dtype=float32)
    """

    _verbose = False
    _print_func: Callable[[NDArray], str] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None
    ) -> Self:
        """Turn logging of each filled array on or off, and return this initializer.

        Args:
            verbose: Whether to log, at the level INFO.
            print_func: Makes the text for an array. By default it gives the root mean square.
        """
        self._verbose, self._print_func = verbose, print_func
        return self

    def dumps(self) -> str:
        """The JSON from which `create` makes the same initializer."""
        description = [type(self).__name__.lower(), self._kwargs]
        return json.dumps(description, default=lambda array: np.asarray(array).tolist())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Initializer) or type(other) is not type(self):
            return NotImplemented
        # A subclass may keep its settings to itself, and is then equal only to itself.
        described = type(self).__module__ == __name__ or getattr(self, "_kwargs", None)
        return self is other or bool(described and _same(self._kwargs, other._kwargs))

    def __hash__(self) -> int:
        return hash(type(self))

    def __call__(self, desc: str, arr: NDArray) -> None:
        if own := getattr(desc, "attrs", {}).get("__init__"):
            fill(create(own), _handed_on(desc, self), arr)
        elif desc.endswith("weight"):
            self._init_weight(desc, arr)
        elif role := re.search("(bias|beta|gamma)$", desc):
            getattr(self, f"_init_{role[0]}")(desc, arr)
        elif desc.endswith(("min", "moving_mean", "running_mean")):
            self._init_zero(desc, arr)
        elif desc.endswith(("max", "moving_var", "running_var")):
            self._init_one(desc, arr)
        else:
            self._init_default(desc, arr)
        if self._verbose:
            summary = self._print_func or (lambda x: str(float(x.norm()) / math.sqrt(x.size or 1)))
            logging.getLogger(__name__).info("Initialized %s: %s", desc, summary(arr))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise UnsupportedError(f"{type(self).__name__} has no _init_weight method")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        arr[:] = 0

    def _init_one(self, name: str, arr: NDArray) -> None:
        arr[:] = 1

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise InvalidValueError(
            f"{type(self).__name__}: the name {name!r} does not end in weight, bias, gamma or beta"
        )


def fill(init: Any, name: str, arr: NDArray) -> None:
    """Fill `arr` with this initializer, whatever its name is."""
    getattr(init, "_init_weight", init)(name, arr)


@register
class Constant(Initializer):
    """Fills a parameter with given values.

    Args:
        value: A number, or an array that broadcasts to the parameter's shape.
    """

    def __init__(self, value: NDArray | ArrayLike) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if np.isscalar(self.value):
            arr[:] = self.value
        else:
            _assign(name, arr, self.value)


alias = registry.get_alias_func(Initializer, "initializer")


@register
@alias("zeros")
class Zero(Constant):
    """Fills a parameter with zeros. Its name is "zeros" or "zero"."""

    def __init__(self) -> None:
        self.value, self._kwargs = 0, {}


@register
@alias("ones")
class One(Constant):
    """Fills a parameter with ones. Its name is "ones" or "one"."""

    def __init__(self) -> None:
        self.value, self._kwargs = 1, {}


def _draw(kind: str, scale: float, arr: NDArray) -> None:
    """Fill `arr` a block of rows at a time, so that a large table is never held twice."""
    step = max(1, (1 << 22) // max(1, math.prod(arr.shape[1:])))
    blocks = (
        [arr[at : at + step] for at in range(0, len(arr), step)]
        if arr.stype == "default"
        else [arr]
    )
    for block in blocks:
        sample, low = (nd.random.uniform, -scale) if kind == "uniform" else (nd.random.normal, 0)
        dtype = "float64" if block.dtype == np.float64 else "float32"
        sample(low, scale, block.shape, dtype, block.context).copyto(block)


@register
class Uniform(Initializer):
    """Draws each value uniformly between `-scale` and `scale`. It is Gluon's default.

    Args:
        scale: The bound on the values' magnitude.
    """

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw("uniform", self.scale, arr)


@register
class Normal(Initializer):
    """Draws each value from a normal distribution with mean 0.

    Args:
        sigma: The standard deviation.
    """

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw("gaussian", self.sigma, arr)


@register
class Xavier(Initializer):
    """Draws values whose scale keeps the variance of signals alike from layer to layer.

    For a weight of shape `(outputs, inputs, *kernel)`, which needs two axes or more:

        fan_in = inputs * prod(kernel)
        fan_out = outputs * prod(kernel)
        scale = sqrt(magnitude / fan)

    The defaults give Glorot's uniform initializer, with `scale = sqrt(6 / (fan_in + fan_out))`.

    Args:
        rnd_type: "uniform" draws between `-scale` and `scale`; "gaussian" draws with mean 0 and
            standard deviation `scale`.
        factor_type: Which `fan` to use: "in", "out", or "avg" for the mean of the two.
        magnitude: The numerator of the scale.

    Examples:
        >>> layer = mx.gluon.nn.Dense(4, in_units=20)
        >>> layer.initialize(mx.init.Xavier())
        >>> float(layer.weight.data().abs().max()) <= 0.5
        True
    """

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        with naming(type(self).__name__):
            one_of(rnd_type, ("uniform", "gaussian"), "rnd_type")
            one_of(factor_type, ("avg", "in", "out"), "factor_type")
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        shape = _whole_shape(name, arr)
        if len(shape) < 2:
            raise InvalidValueError(f"Xavier: {name} has shape {shape}, but needs two axes or more")
        fan_out, fan_in = (size * math.prod(shape[2:]) for size in shape[:2])
        fan = {"avg": (fan_in + fan_out) / 2, "in": fan_in, "out": fan_out}[self.factor_type]
        _draw(self.rnd_type, math.sqrt(self.magnitude / fan), arr)


@register
class MSRAPrelu(Xavier):
    """He's (Kaiming's) normal initializer, for layers that a ReLU or PReLU follows.

    The values have mean 0 and standard deviation `sqrt(2 / ((1 + slope**2) * fan))`. For a weight
    of shape `(outputs, inputs, *kernel)`, the fan in is `inputs * prod(kernel)` and the fan out is
    `outputs * prod(kernel)`.

    Args:
        factor_type: Which `fan` to use: "in", "out", or "avg" for the mean of the two.
        slope: The activation's slope for negative inputs; 0 for a ReLU.
    """

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Orthogonal(Initializer):
    """Fills a weight with a random orthogonal matrix, times `scale`.

    The weight is seen as a matrix with all axes after the first merged. Its rows are orthonormal
    before scaling, or its columns if there are fewer of those. A sharded table is refused.

    Args:
        scale: The factor for the matrix.
        rand_type: "uniform" or "normal": the distribution of the random matrix whose singular
            vectors are taken.
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        with naming("Orthogonal"):
            one_of(rand_type, ("uniform", "normal"), "rand_type")
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if _whole_shape(name, arr) != arr.shape:
            raise UnsupportedError(f"Orthogonal: {name} is sharded, so no rank sees all its rows")
        noise = nd.zeros((len(arr), math.prod(arr.shape[1:])), arr.context, "float64")
        _draw(self.rand_type, 1, noise)
        left, _, right = np.linalg.svd(noise.asnumpy(), full_matrices=False)
        basis = left if left.shape == noise.shape else right
        _assign(name, arr, self.scale * basis.reshape(arr.shape))


@register
class Bilinear(Initializer):
    """Fills a weight with the kernel by which a transposed convolution upsamples bilinearly.

    The weight has four axes, and every `(height, width)` slice gets the same kernel. That is the
    outer product of two vectors, which for a size `n` are

        f = ceil(n / 2)
        v[i] = 1 - abs(i - (2 * f - 1 - f % 2) / 2) / f
    """

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 4:
            raise InvalidValueError(f"Bilinear: {name} has shape {arr.shape}, but needs four axes")

        def tent(size: int) -> Any:
            reach = math.ceil(size / 2)
            return 1 - np.abs(np.arange(size) - (reach - 0.5 - reach % 2 / 2)) / reach

        _assign(name, arr, np.outer(tent(arr.shape[2]), tent(arr.shape[3])))


@register
class LSTMBias(Initializer):
    """Fills an LSTM's bias with zeros, except for the forget gate.

    The bias has shape `(4 * hidden_size,)`, and the forget gate is its second quarter.

    Args:
        forget_bias: The value for the forget gate.
    """

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _assign(name, arr, np.repeat([0, self.forget_bias, 0, 0], len(arr) // 4))


@register
class FusedRNN(Initializer):
    """Fills the flat parameter vector of the `RNN` operator, one gate's weight or bias at a time.

    Args:
        init: The initializer for each piece. With None it is the model's initializer, or else
            `Uniform(0.07)`.
        num_hidden: The operator's `state_size`.
        num_layers: The number of layers.
        mode: "lstm", "gru", "rnn_tanh" or "rnn_relu".
        bidirectional: Whether each layer has two directions.
        forget_bias: The value for both biases of each forget gate of an LSTM.
    """

    def __init__(
        self,
        init: InitializerLike,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = None if init is None else create(init)
        if isinstance(self._init, FusedRNN):  # each level would double the length of `dumps`
            raise InvalidValueError("FusedRNN: init is for one gate, and cannot be a FusedRNN")
        sizes = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode}
        described = self._init and self._init.dumps()
        super().__init__(
            init=described, **sizes, bidirectional=bidirectional, forget_bias=forget_bias
        )
        self._design, self._forget_bias = (mode, num_hidden, num_layers, bidirectional), forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        outer = getattr(name, "global_init", None)  # in Gluon, this very initializer
        init = self._init or (Uniform() if outer is None or outer is self else outer)
        with naming(f"initializing {name}"):
            spans = flat_weights.spans(*self._design, arr.size)
        for piece, (part, shape) in spans.items():
            if piece.endswith("_f_bias"):
                arr[part] = self._forget_bias
            else:
                init(InitDesc(piece), arr[part].reshape(shape))


class Load:
    """Fills parameters with saved values, by their full names.

    In Gluon, a parameter that has its own initializer, as a layer's bias does, keeps using that.
    `Block.load_parameters` loads them all.

    Args:
        param: A file of named arrays, or a dict of them. "arg:" or "aux:" before a name is dropped.
            Shapes must match exactly.
        default_init: The initializer for names that `param` lacks. Without it they are an error.
        verbose: Whether to log how each parameter was filled, at the level INFO.
    """

    def __init__(
        self,
        param: Path | Mapping[str, NDArray],
        default_init: Callable[[str, NDArray], None] | None = None,
        verbose: bool = False,
    ) -> None:
        arrays = param if isinstance(param, Mapping) else nd.load(param)
        if not isinstance(arrays, Mapping):
            raise InvalidValueError(f"Load: the arrays in {param} have no names")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        shape = _whole_shape(name, arr)
        if name not in self.param and self.default_init is not None:
            self.default_init(name, arr)
        elif name not in self.param or self.param[name].shape != shape:
            raise InvalidValueError(f"Load: there is no array {name!r} of shape {shape}")
        else:
            _assign(name, arr, self.param[name])
        if self.verbose:
            how = "loading" if name in self.param else "default"
            logging.getLogger(__name__).info("Initialized %s by %s", name, how)


class Mixed:
    """Chooses an initializer for each parameter by its name.

    Args:
        patterns: Regular expressions, tried in order at the start of the full name. A name that
            matches none is an error, so the last is usually `".*"`.
        initializers: An initializer, or the name of one, for each pattern.

    Examples:
        >>> init, bias = mx.init.Mixed([".*bias", ".*"], ["ones", "xavier"]), mx.nd.zeros(2)
        >>> init("fc_bias", bias)
        >>> bias.asnumpy()
        array([1., 1.], dtype=float32)
    """

    def __init__(self, patterns: Sequence[str], initializers: Sequence[InitializerLike]) -> None:
        with naming("Mixed"):
            self.map = list(zip(map(re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: NDArray) -> None:
        for pattern, init in self.map:
            if pattern.match(name):
                return fill(create(init), name, arr)
        raise InvalidValueError(f"Mixed: no pattern matches {name!r}; end the list with '.*'")
