"""The dense updates of one optimizer step, as one native call."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from ndgrad.compiler import primitives as ops
from ndgrad.compiler.building import Builder
from ndgrad.compiler.calls import Numbers
from ndgrad.compiler.executable import owned
from ndgrad.compiler.observing import is_intercepted, is_observed
from ndgrad.compiler.schedule import Schedule, single_loop
from ndgrad.compiler.symbolic import Namespace, Tensor
from ndgrad.compiler.targets import Executable, target_of
from ndgrad.core.array import Array
from ndgrad.core.context import CPU
from ndgrad.core.spec import Spec
from ndgrad.core.tape import count_write
from ndgrad.operator.dispatch import Params
from ndgrad.operator.routes import Kernel
from ndgrad.operator.updates.update_operator import UpdateOperator

# Its name; its formula; whether it clips; its count of numbers; its arrays' spec, and their count.
_Update: TypeAlias = tuple[str, Kernel, bool, int, Spec, int]

_LARGE = 1 << 14  # entries; the update of such a weight would be compiled in any case


class _Within(threading.local):
    jit = False


within = _Within()


class Updates:
    """Collects the updates of parameters until `run`. Nothing may read them meanwhile."""

    def __init__(self) -> None:
        self.updates: list[_Update] = []
        self.buffers: list[Any] = []
        self.written: list[Any] = []
        self.numbers: list[float] = []
        self._last: tuple[object, Any] = None, None  # most weights get the same numbers

    @classmethod
    def if_worthwhile(cls, weights: Iterable[Array]) -> Updates | None:
        """Outside `jit`, small arrays never wait for a compiler, and a profiler sees each call."""
        if not within.jit and (is_observed() or all(x.size < _LARGE for x in weights)):
            return None
        return None if is_intercepted() or target_of(CPU) is None else cls()

    @staticmethod
    def may_take(weight: Array) -> bool:
        return _is_plain(weight._spec)

    def add(self, operator: UpdateOperator, inputs: Sequence[Any], params: Params) -> bool:
        """Take a call of `operator.in_place`, if it applies one formula to like arrays."""
        weight, grad, _, *states = inputs
        spec = weight._spec
        for x in (grad, *states):
            if x._spec is not spec:
                return False
        if self._last[0] != (key := (operator, spec.dtype, params)):
            self._last = key, operator.formula_for(spec, params)
        if self._last[1] is None:
            return False
        formula, numbers = self._last[1]
        written = []
        for x in (weight, *states):
            count_write(x._version)
            written.append(x._data)
        self.buffers += grad._data, *written
        self.written += written
        self.numbers += numbers
        clips = numbers[1] != math.inf
        self.updates.append((operator.name, formula, clips, len(numbers), spec, 2 + len(states)))
        return True

    def run(self) -> None:
        if self.updates:
            _compiled(tuple(self.updates))(
                self.buffers + Numbers(self.numbers).buffers, self.written
            )


@functools.lru_cache(1 << 12)
def _is_plain(weight: Spec) -> bool:
    is_dense = weight.stype == "default" and weight.ctx is CPU
    return is_dense and min(weight.shape, default=0) > 0 and weight.dtype in Numbers.DTYPES


@functools.lru_cache(64)
def _compiled(updates: tuple[_Update, ...]) -> Executable:
    """Each update is one loop, in which every entry is read before any is written."""
    target: Any = target_of(CPU)
    xp, total = Namespace(Builder(target)), sum(update[3] for update in updates)
    vectors = {x: Tensor(xp, xp.builder.input((total,), x, ops.NUMBERS)) for x in Numbers.DTYPES}
    inputs, outputs, launches, first = [], [], [], 0
    for name, formula, clips, count, spec, arrays in updates:
        xp.builder.name = name
        given = [Tensor(xp, xp.builder.input(spec.shape, spec.dtype)) for _ in range(arrays)]
        numbers: list[Any] = [vectors[spec.dtype][first + i] for i in range(count)]
        numbers[1], first = numbers[1] if clips else math.inf, first + count
        new = owned([x.view for x in formula(xp, *given, *numbers)])
        inputs += [x.view.node for x in given]
        outputs += new
        launches.append(single_loop(new))
    inputs += [vector.view.node for vector in vectors.values()]
    return target.load(Schedule(inputs, outputs, launches, in_place=True), CPU)  # type: ignore[no-any-return]
