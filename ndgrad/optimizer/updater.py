"""An optimizer together with the states of the weights that it updates."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence, ValuesView
from typing import Any, NamedTuple

from ndgrad.core.capture import replayed
from ndgrad.core.context import Context
from ndgrad.core.disk import Path, accessing, replacing
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, naming
from ndgrad.ndarray import NDArray, ones
from ndgrad.optimizer import checkpoints
from ndgrad.optimizer.matching import Roster
from ndgrad.optimizer.optimizer import Index, Optimizer


class RowState(NamedTuple):
    """An array of a state with a row for each of its weight's, and its place in `state_arrays`."""

    array: NDArray
    position: int
    starts_at_zero: bool


class Updater:
    """An optimizer together with the state of each weight that it updates.

    Call it as `updater(index, grad, weight)` to update `weight` in place, or with three lists to
    update several. `index` is an int or a name that tells the weights apart. The dict `states`
    holds each weight's state under its index, from its first update on.

    Args:
        optimizer: Gives the rule and its settings.

    Examples:
        >>> updater = mx.optimizer.Updater(mx.optimizer.SGD(momentum=0.9, learning_rate=1))
        >>> updater("w", mx.nd.ones(2), mx.nd.zeros(2))
        >>> updater.states["w"].asnumpy()
        array([-1., -1.], dtype=float32)
    """

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise InvalidTypeError(f"Updater: needs an Optimizer, not {optimizer!r}")
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}
        self.states_synced: dict[Index, bool] = {}  # whether a state is on its weight's device
        self._layouts: dict[Index, list[tuple[int, bool]]] = {}  # see `RowState`

    @replayed
    def __call__(self, index: Index | Sequence[Index], grad: Any, weight: Any) -> None:
        if isinstance(index, (list, tuple)):
            lists = isinstance(grad, (list, tuple)) and isinstance(weight, (list, tuple))
            if not (lists and len(index) == len(grad) == len(weight)):
                raise InvalidValueError("Updater: each index needs one gradient and one weight")
            for each in zip(index, grad, weight, strict=True):
                self._update(*each)
        else:
            self._update(index, grad, weight)

    def _update(self, index: Any, grad: NDArray, weight: NDArray) -> None:
        if not (isinstance(weight, NDArray) and isinstance(grad, NDArray)):
            given = f"{type(grad).__name__} and {type(weight).__name__}"
            raise InvalidTypeError(f"Updater: grad and weight must be NDArrays, not {given}")
        if not weight.ndim:  # states are arrays of `nd`, so they have an axis
            weight, grad = weight.as_nd_ndarray(), grad.as_nd_ndarray()
        optimizer, ctx = self.optimizer, weight.context
        optimizer._set_current_context(ctx.device_id)
        if index not in self.states:
            state = optimizer.create_state_multi_precision(index, weight)
        elif self.states_synced.get(index):
            optimizer.update_multi_precision(index, weight, grad, self.states[index])
            return
        else:
            state = self.sync_state_context(self.states[index], ctx)
        optimizer.update_multi_precision(index, weight, grad, state)
        self.states[index], self.states_synced[index] = state, True

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """Give a state with its arrays on one device, copying those that are elsewhere.

        Args:
            state: An array, or tuples, lists and dicts of them. Other values are kept.
            context: The device.
        """
        return map_state(state, lambda array: array.as_in_context(context))

    def _rows_of_state(self, index: Index, weight: NDArray) -> list[RowState]:
        """The arrays of a weight's state that have its rows, for a weight that may grow."""
        if not self.states_synced.get(index, True):
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
            self.states_synced[index] = True
        if not (arrays := state_arrays(self.states.get(index))):
            return []
        if index not in self._layouts:
            rows = sum(weight.shape[1:]) + 2  # which no other axis has
            trial = ones((rows, *weight.shape[1:]), weight.context, weight.dtype)
            made = enumerate(
                state_arrays(self.optimizer.create_state_multi_precision(index, trial))
            )
            self._layouts[index] = [(i, not x.asnumpy().any()) for i, x in made if len(x) == rows]
        return [RowState(arrays[i], i, is_zero) for i, is_zero in self._layouts[index]]

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """Give the states and step counts as bytes, for `set_states`.

        Args:
            dump_optimizer: Also store the attributes of the optimizer and of its schedule, such as
                the learning rate.
        """
        with naming("get_states"), io.BytesIO() as stream:
            checkpoints.save(stream, self.optimizer, self.states, dump_optimizer)
            return stream.getvalue()

    def set_states(self, states: bytes) -> None:
        """Resume from saved states, with the optimizer that this updater has.

        Loading runs no code from the bytes, so MXNet's pickled states are refused. A refusal
        changes nothing. Each state moves to its weight's device at the next update.

        Args:
            states: What `get_states` gave.
        """
        with naming("set_states"):
            stream = io.BytesIO(memoryview(states) if type(states) is not bytes else states)
            self._resume(*checkpoints.read(stream, self.optimizer))

    def _resume(self, states: dict[Index, Any], resume_optimizer: Callable[[], None]) -> None:
        resume_optimizer()
        self.states, self.states_synced, self._layouts = states, dict.fromkeys(states, False), {}

    def _save(
        self, caller: str, fname: Path, dump_optimizer: bool, roster: Roster | None = None
    ) -> None:
        """`get_states`, streamed to a file."""
        with naming(caller), replacing(caller, fname) as stream:
            checkpoints.save(stream, self.optimizer, self.states, dump_optimizer, roster)

    def _load(
        self, caller: str, fname: Path, renumber: Roster | dict[int, int] | None = None
    ) -> None:
        """`set_states`, streamed from a file."""
        self._resume(*self._read(caller, fname, renumber))

    def _read(
        self, caller: str, fname: Path, renumber: Roster | dict[int, int] | None
    ) -> tuple[dict[Index, Any], Callable[[], None]]:
        """Check a file, and give the arguments of `_resume`. It changes nothing."""
        with accessing(caller, fname) as path, open(path, "rb") as f, naming(f"{caller}: {path}"):
            return checkpoints.read(f, self.optimizer, renumber)


def map_state(state: Any, change: Callable[[NDArray], NDArray]) -> Any:
    """The state with each of its arrays changed, however they are nested."""
    if isinstance(state, NDArray):
        return change(state)
    if type(state) is dict:
        return {key: map_state(part, change) for key, part in state.items()}
    if type(state) in (tuple, list):
        return type(state)(map_state(part, change) for part in state)
    return state


def state_arrays(state: object) -> list[NDArray]:
    """The arrays in a state, however they are nested."""
    parts = state.values() if isinstance(state, dict) else state
    if isinstance(parts, (tuple, list, ValuesView)):
        return [array for part in parts for array in state_arrays(part)]
    return [state] if isinstance(state, NDArray) else []


def get_updater(optimizer: Optimizer) -> Updater:
    """Make an `Updater`, which is called as `updater(index, grad, weight)` and keeps the states.

    Args:
        optimizer: Gives the rule and its settings.
    """
    return Updater(optimizer)
