"""CSR parameters, such as the weights of a graph's edges."""

from __future__ import annotations

from typing import Any

from ndgrad import autograd, initializer
from ndgrad import ndarray as nd
from ndgrad.core.context import CPU, Context
from ndgrad.core.errors import naming
from ndgrad.core.storage import check_stype
from ndgrad.gluon.parameter import Parameter
from ndgrad.kvstore.world import World
from ndgrad.ndarray import NDArray
from ndgrad.operator.routes import announce_fallback
from ndgrad.operator.updates.in_place import fix_pattern, values_view


class CsrParameter(Parameter):
    """What `Parameter(stype="csr")` makes. Training changes its stored values, not its pattern.

    It is filled at its first use, so that `set_data` or a file can give it a pattern before that.
    """

    _fills_on_first_use = _is_loaded_whole = True

    def _materialize(self, init: Any, contexts: list[Context]) -> None:
        given = init.value if isinstance(init, initializer.Constant) else None
        if isinstance(given, NDArray) and given.stype == "csr":
            self._check_values(given)
            return self._install(given.copyto(self._zeros(contexts[0])), contexts)
        described = initializer.InitDesc(self.name, {"__init__": init})
        if self._arrays:  # which have a pattern to keep
            pattern = next(iter(self._arrays.values())).as_in_context(contexts[0])
            values = nd.zeros((pattern.nnz, 1), contexts[0], self._dtype)  # type: ignore[attr-defined]
        else:
            pattern = self._zeros(contexts[0])
            announce_fallback(f"Parameter {self.name}", [pattern._spec], "no pattern from set_data")
            values = nd.zeros(pattern.shape, contexts[0], self._dtype)
        init(described, values)
        self._world.broadcast("a parameter", values)
        filled = pattern.with_values(values[:, 0]) if self._arrays else values.tostype("csr")  # type: ignore[attr-defined]
        self._install(filled, contexts)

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
        self._world.agree(f"allreduce {self.name} with {len(values)} stored entries")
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
