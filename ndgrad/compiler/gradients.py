"""Adding up the terms of each gradient, in the form that costs least."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ndgrad.compiler.symbolic import Namespace, Tensor
from ndgrad.core.spec import Spec
from ndgrad.operator.backward import Patch

_THIN = 32  # terms; a product with no more spends as long on its result as on multiplying
_DEEP = 160  # terms, of the thin products that are joined into one


class Gradients:
    """Patches wait, so that one array can take them all. So do thin products, such as a weight
    gets from each step of a recurrent network: side by side, their factors make a deep one."""

    def __init__(self, xp: Namespace, specs: Mapping[int, Spec]) -> None:
        self.xp, self.specs = xp, specs
        self.sums: dict[int, Tensor] = {}
        self.patches: dict[int, list[Patch]] = {}
        self.products: dict[int, list[tuple[Tensor, Tensor]]] = {}

    def add(self, value: int, term: Tensor | Patch) -> None:
        if isinstance(term, Patch):
            self.patches.setdefault(value, []).append(term)
            return
        factors = self.xp.builder.factors.get(term.view)
        if factors is None or factors[1].shape[0] > _THIN or value not in self.sums:
            return self._sum(value, term)
        left, right = (Tensor(self.xp, view) for view in factors)
        self.products.setdefault(value, []).append((left.T, right))
        if sum(len(right) for _, right in self.products[value]) >= _DEEP:
            self._multiply(value)

    def total(self, value: int) -> Tensor | None:
        self._multiply(value)
        for layer in _patched(self.xp, self.specs[value], self.patches.pop(value, ())):
            self._sum(value, layer)
        return self.sums.get(value)

    def _sum(self, value: int, term: Tensor) -> None:
        self.sums[value] = self.sums[value] + term if value in self.sums else term

    def _multiply(self, value: int) -> None:
        if pairs := self.products.pop(value, None):
            sides = zip(*pairs, strict=True)
            left, right = (x[0] if len(x) == 1 else self.xp.concatenate(x) for x in sides)
            self._sum(value, left.T @ right)


def _patched(xp: Namespace, spec: Spec, patches: Sequence[Any]) -> list[Tensor]:
    """Arrays that add up to the patches. Those that do not overlap share one."""
    layers: list[tuple[np.ndarray, list[Any]]] = []
    for key, values in patches:
        if not layers or layers[-1][0][key].any():
            layers.append((np.zeros(spec.shape, bool), []))
        layers[-1][0][key] = True
        layers[-1][1].append((key, values.astype(spec.dtype).view))
    return [Tensor(xp, xp.builder.assemble(spec.shape, pieces)) for _, pieces in layers]
