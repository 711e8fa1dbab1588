"""CSR parameters, such as the weights of a graph's edges."""

from __future__ import annotations

from ndgrad import autograd, initializer
from ndgrad import ndarray as nd
from ndgrad.core.context import CPU, Context
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import naming
from ndgrad.core.spec import spec_of
from ndgrad.core.storage import check_stype
from ndgrad.gluon.parameter import Parameter
from ndgrad.initializer import InitializerLike
from ndgrad.kvstore.world import World
from ndgrad.ndarray import NDArray
from ndgrad.operator.routes import announce_fallback
from ndgrad.operator.updates.in_place import fix_pattern, values_view
from ndgrad.sparse import CSRNDArray


class CsrParameter(Parameter):
    """What `Parameter(stype="csr")` makes. Training changes its stored values, not its pattern.

    It is filled at its first use, so that `set_data` or a file can give it a pattern before that.
    """

    _fills_on_first_use = _is_loaded_whole = True

    def _materialize(self, init: InitializerLike, contexts: list[Context]) -> None:
        ctx, given = contexts[0], init.value if isinstance(init, initializer.Constant) else None
        if isinstance(given, CSRNDArray):
            self._check_values(given)
            matrix = given.copyto(self._zeros(ctx))
        elif isinstance(old := next(iter(self._arrays.values()), None), CSRNDArray):
            values = self._drawn(init, (old.nnz, 1), old.context)[:, 0]
            matrix = old.with_values(values)
        else:
            spec = spec_of(self._shape or (), self._dtype, "csr", ctx)
            announce_fallback(f"Parameter {self.name}", [spec], "no pattern from set_data")
            matrix = self._drawn(init, spec.shape, ctx).tostype("csr")
        self._install(matrix, contexts)

    def _drawn(self, init: InitializerLike, shape: Shape, ctx: Context) -> NDArray:
        values = nd.zeros(shape, ctx, self._dtype)
        initializer.fill(init, initializer.InitDesc(self.name), values)
        self._world.broadcast("a parameter", values)
        return values

    def _zeros(self, ctx: Context) -> NDArray:
        return nd.zeros(self._shape or (), ctx, self._dtype, "csr")

    def _check_values(self, values: NDArray) -> None:
        super()._check_values(values)
        with naming(f"Parameter {self.name}"):
            check_stype("csr", values.shape)

    def _replica(self, ctx: Context | None) -> NDArray:
        array = super()._replica(ctx)
        fix_pattern(array)  # here, since any write may have changed it
        return array

    def _operands(self, array: NDArray) -> tuple[NDArray, NDArray]:
        return values_view(array.grad, array), values_view(array, array)

    def _summand(self, gradient: NDArray) -> NDArray:
        values: NDArray = values_view(gradient, self._replica(gradient.context))
        self._world.agree(f"allreduce {self._shared_name} with {len(values)} stored entries")
        return values

    @autograd.pause()
    def _join(self, world: World) -> None:
        self._world = world
        if self._arrays and world.size > 1:
            first = next(iter(self._arrays.values()))
            matrix = world.agree(
                "broadcast a CSR parameter", None if world.rank else first.copyto(CPU)
            )
            self._load(matrix[0], self.list_ctx())

    def _reduce(self) -> NDArray:
        return self.list_data()[0].detach()
