"""What all recurrent cells share: first states, and unrolling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.core.errors import InvalidValueError, UnsupportedError
from ndgrad.gluon.block import Block
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.ndarray import NDArray

States = list[NDArray]


class Stateful(Block):
    """A block that carries state from step to step."""

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """The "shape" and "__layout__" of each state."""
        raise UnsupportedError(f"{type(self).__name__} has no state_info method")

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., NDArray] = nd.zeros, **kwargs: Any
    ) -> States:
        """The first states, each made by `func(shape=..., **kwargs)`."""
        return [func(**{"shape": info["shape"], **kwargs}) for info in self.state_info(batch_size)]


class RecurrentCell(Stateful):
    """One step of a recurrence: `cell(input, states)` gives `(output, new_states)`."""

    def reset(self) -> None:
        """Forget what it remembers of the last sequence, apart from the states."""
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def unroll(
        self,
        length: int,
        inputs: NDArray | Sequence[NDArray],
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: NDArray | None = None,
    ) -> tuple[Any, States]:
        """The outputs and last states for a sequence, given as one array or as a list of steps.

        The outputs are one array if `merge_outputs`, and a list if it is false. With `valid_length`
        they are zero past each sequence's end, and the states are those at its end.
        """
        name = type(self).__name__
        if layout not in ("NTC", "TNC"):
            raise InvalidValueError(f"{name}: layout must be NTC or TNC, not {layout!r}")
        axis = layout.index("T")
        merged = isinstance(inputs, NDArray)
        steps = list(inputs.swapaxes(0, axis) if isinstance(inputs, NDArray) else inputs)
        if not steps or length not in (None, len(steps)):
            raise InvalidValueError(f"{name}: length is {length}, but there are {len(steps)} steps")
        self.reset()
        if begin_state is None:
            begin_state = self.begin_state(
                batch_size=len(steps[0]), ctx=steps[0].ctx, dtype=steps[0].dtype
            )
        outputs, states = self._run(steps, list(begin_state), valid_length)
        if valid_length is not None:
            outputs = list(nd.SequenceMask(nd.stack(*outputs), valid_length, True))
        if merge_outputs is None:
            merge_outputs = merged and self._keeps_merged_inputs()
        return nd.stack(*outputs, axis=axis) if merge_outputs else outputs, states

    def _keeps_merged_inputs(self) -> bool:
        """Whether MXNet gives one array for one array when `merge_outputs` is None."""
        return False

    def _run(
        self, steps: list[NDArray], states: States, valid_length: NDArray | None
    ) -> tuple[list[NDArray], States]:
        outputs, history = [], []
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
            history.append(states)
        if valid_length is not None:
            by_state = zip(*history, strict=True)
            states = [nd.SequenceLast(nd.stack(*each), valid_length, True) for each in by_state]
        return outputs, states


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that defines `hybrid_forward(F, inputs, states, **params)`."""
