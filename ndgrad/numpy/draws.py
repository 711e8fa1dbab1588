"""The random operators of `mx.np`, and the standard draws of which its distributions are made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.array import Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.context import Context
from ndgrad.core.dtypes import FLOAT64, INT64, Shape, ShapeLike, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.numpy import maths
from ndgrad.numpy.creation import asarray
from ndgrad.numpy.operands import (
    BOOL,
    DTypeLike,
    common_dtype,
    device_of,
    into,
    refuse_to_cut,
    retyped,
    sizes_of,
)
from ndgrad.numpy.shapes import broadcast_to
from ndgrad.numpy.variants import Variant
from ndgrad.operator.arguments import as_int
from ndgrad.operator.builtin import builtin
from ndgrad.operator.plan import Effect, Typed
from ndgrad.operator.registry import OPERATORS
from ndgrad.operator.sampling import distributions

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

Size = ShapeLike | None
_TINY = float(np.finfo(np.float64).tiny)
SUM_TOLERANCE = 1e-3  # loose enough for float16 probabilities


def _of_any_rank(name: str) -> Variant:
    """The variant of a random operator whose result may have no axes."""
    check = OPERATORS[name]._check
    assert check is not None

    def check_size(size: Size, dtype: DTypeLike, first: float, second: float) -> tuple[Any, ...]:
        return () if size is None else sizes_of(size), *check(1, dtype, first, second)[1:]

    return Variant(name, check_size)


UNIFORM, NORMAL, RANDINT = map(_of_any_rank, ("random_uniform", "random_normal", "random_randint"))


@builtin("constraint_check", lambda holds, msg: Typed((), BOOL), flat=True)
def constraint_check(xp: Xp, holds: Buffer, msg: str) -> Buffer:
    if not (verdict := holds.all()).item():
        raise ValueError(msg)
    return verdict  # type: ignore[return-value]


class Draws:
    """The shape, dtype and device of some draws, and their parameters as arrays of float64."""

    def __init__(
        self, size: Size, dtype: DTypeLike, ctx: Context | None, out: ndarray | None, *given: Any
    ) -> None:
        self.out, self.ctx = out, ctx or device_of((*given, out))
        typed = [x for x in (*given, out) if isinstance(x, Array)]
        self.dtype = as_dtype(dtype, common_dtype(typed, "f"))
        self.parameters = [asarray(x, FLOAT64, self.ctx) for x in given]
        shape = np.broadcast_shapes(*(x.shape for x in self.parameters))
        self.shape = sizes_of(size) if size is not None else shape if out is None else out.shape
        if np.broadcast_shapes(shape, self.shape) != self.shape:
            raise ValueError(f"parameters of shape {shape} do not broadcast to {self.shape}")

    def require(self, holds: ndarray, rule: str) -> None:
        constraint_check(holds, params=(f"needs {rule}",))

    def uniform(self) -> ndarray:
        """Draws between 0 and 1, which exclude both."""
        return UNIFORM.create(self.ctx, (self.shape, "float64", _TINY, 1))

    def normal(self) -> ndarray:
        return NORMAL.create(self.ctx, (self.shape, "float64", 0, 1))

    def exponential(self) -> ndarray:
        return -maths.log(self.uniform())

    def log_gamma(self, shape: ndarray) -> ndarray:
        """The logarithms of gamma draws. For a small `shape`, the draws themselves underflow."""
        refuse_to_cut("the shape of a gamma distribution", shape)
        self.require(shape > 0, "parameters above 0")
        larger = broadcast_to(shape + 1, self.shape)
        drawn = distributions.gamma.sample(larger, nd.ones_like(larger), params=(None, "float64"))
        return maths.log(drawn) - self.exponential() / shape

    def result(self, values: ndarray) -> ndarray:
        return into(self.out, retyped(values, self.dtype))


@builtin(
    "multinomial",
    lambda pvals, n, size: Typed(size + pvals.shape, INT64),
    effects=Effect.RANDOM,
    flat=True,
)
def count_outcomes(xp: Xp, pvals: Buffer, n: int, size: Shape) -> Buffer:
    backend = backend_of(xp)  # CuPy's generator has no `multinomial`
    shares = backend.download(pvals).astype(FLOAT64)
    if 1 < (total := shares.sum()) < 1 + SUM_TOLERANCE:
        shares /= total
    return backend.upload(np.random.default_rng(backend.draw_seed()).multinomial(n, shares, size))


@count_outcomes.check
def _check_multinomial(pvals: Shaped, n: int, size: Size) -> tuple[int, Shape]:
    if pvals.ndim != 1:
        raise ValueError("pvals must be a vector")
    return as_int(n, "n", least=0), () if size is None else sizes_of(size)
