"""Executors on several devices, each of which takes a part of every batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.core.context import Context
from ndgrad.core.dtypes import Shape
from ndgrad.core.tape import mode
from ndgrad.graph import infer
from ndgrad.io import DataDesc
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_list
from ndgrad.symbol import Symbol
from ndgrad.symbol.allocation import allocated
from ndgrad.symbol.executor import Executor, fill


def split_batch(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """The rows for each device, in proportion to its load."""
    loads = list(itertools.accumulate(work_load_list, initial=0))
    ends = [round(batch_size * load / loads[-1]) for load in loads]
    if len(work_load_list) > 1 and len(set(ends)) < len(ends):
        raise ValueError(f"a batch of {batch_size} is too small for {len(work_load_list)} devices")
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def batch_axis(desc: DataDesc) -> int:
    return DataDesc.get_batch_axis(desc.layout)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return shape if axis < 0 else (*shape[:axis], size, *shape[axis + 1 :])


class DataParallelExecutorGroup:
    """A symbol that is bound for one set of input shapes. Its parameters may be `shared`'s.

    Programs read `execs`, `param_names`, `param_arrays`, `grad_arrays` and `aux_arrays`. The last
    three have, for each variable, a list of its arrays on the devices.
    """

    def __init__(
        self,
        symbol: Symbol,
        contexts: Sequence[Context],
        work_load_list: Sequence[float],
        group2ctxs: Sequence[Mapping[str, Context] | None],
        inputs: Sequence[DataDesc],
        param_names: Sequence[str],
        requests: Mapping[str, str],
        shared: DataParallelExecutorGroup | None,
    ) -> None:
        self.symbol, self.contexts, self.param_names = symbol, contexts, param_names
        self.aux_names, self.grad_req = symbol.list_auxiliary_states(), requests
        self._axes = {desc.name: batch_axis(desc) for desc in inputs}
        sizes = [desc.shape[axis] for desc in inputs if (axis := self._axes[desc.name]) >= 0]
        self.batch_size = sizes[0] if sizes else 1
        if len(contexts) > 1 and len(set(sizes)) > 1:
            raise ValueError(f"the inputs have the batch sizes {sizes}, and cannot be divided")
        self.slices = split_batch(self.batch_size, work_load_list)
        self.execs: list[Executor] = []
        for number, (ctx, rows) in enumerate(zip(contexts, self.slices, strict=True)):
            shapes = {desc.name: tuple(desc.shape) for desc in inputs}
            if len(contexts) > 1:
                size = rows.stop - rows.start
                shapes = {name: resized(x, self._axes[name], size) for name, x in shapes.items()}
            dtypes = {desc.name: desc.dtype for desc in inputs}
            inferred = infer(symbol._graph, symbol._described(shapes, dtypes))
            lending = shared.execs[number] if shared else None, param_names, None
            self.execs.append(
                allocated(symbol, ctx, inferred, requests, group2ctxs[number], *lending)
            )
        self.param_arrays, self.aux_arrays = self.arrays(param_names), self.arrays(self.aux_names)
        self.grad_arrays = self.gradients(param_names)
        self.output_axes = [DataDesc.get_batch_axis(output.attr("__layout__")) for output in symbol]

    def arrays(self, names: Sequence[str]) -> list[list[NDArray]]:
        return [[each._arrays[name] for each in self.execs] for name in names]

    def gradients(self, names: Sequence[str]) -> list[list[Any]]:
        return [[each._gradients.get(name) for each in self.execs] for name in names]

    def _parts(self, array: Any, axis: int) -> list[Any]:
        if isinstance(array, (list, tuple)):  # it has been divided already
            return list(array)
        if len(self.execs) == 1 or axis < 0:
            return [array] * len(self.execs)
        return [array[(*[slice(None)] * axis, rows)] for rows in self.slices]

    def load(self, names: Iterable[str], arrays: Iterable[NDArray | Sequence[NDArray]]) -> None:
        """Copy arrays into the variables that the symbol uses, a part to each device."""
        recording, mode.recording = mode.recording, False
        try:
            for name, array in zip(names, arrays, strict=False):
                if name in self.execs[0]._arrays:
                    parts = self._parts(array, self._axes.get(name, 0))
                    for executor, part in zip(self.execs, parts, strict=True):
                        fill(name, executor._arrays[name], part)
        finally:
            mode.recording = recording

    def merged(self, parts: Sequence[NDArray], axis: int) -> NDArray:
        if len(parts) == 1 or axis < 0:
            return parts[0]
        return nd.concat(*(part.as_in_context(parts[0].context) for part in parts), dim=axis)

    def forward(self, is_train: bool) -> None:
        for executor in self.execs:
            executor._forward(is_train)

    def backward(self, out_grads: Any) -> None:
        if out_grads is None:
            for executor in self.execs:
                executor.backward()
            return
        parts = [
            self._parts(*pair) for pair in zip(as_list(out_grads), self.output_axes, strict=False)
        ]
        for number, executor in enumerate(self.execs):
            executor.backward([each[number] for each in parts])

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        by_device = [[y.detach() for y in each._results] or each.outputs for each in self.execs]
        outputs = list(map(list, zip(*by_device, strict=True)))
        return list(map(self.merged, outputs, self.output_axes)) if merge_multi_context else outputs

    def get_output_shapes(self) -> list[tuple[str, Shape]]:
        shapes = []
        for position, (name, axis) in enumerate(
            zip(self.symbol.list_outputs(), self.output_axes, strict=True)
        ):
            parts = [each._expected[position].shape or () for each in self.execs]
            if len(parts) > 1 and 0 <= axis < len(parts[0]):
                parts[0] = resized(parts[0], axis, sum(part[axis] for part in parts))
            shapes.append((name, tuple(max(size, 0) for size in parts[0])))
        return shapes

    def release(self) -> None:
        """Free the last pass, since another group takes over."""
        for executor in self.execs:
            executor._release()
