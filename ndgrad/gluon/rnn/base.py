"""What all recurrent cells share: first states, and unrolling."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from ndgrad import ndarray as nd
from ndgrad import symbol
from ndgrad.core.errors import InvalidValueError, UnsupportedError
from ndgrad.core.numpy_mode import as_active
from ndgrad.gluon.block import Block
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol

States = list[NDArray]
ActivationLike = str | Callable[[NDArray], NDArray]


def namespace_of(x: object) -> ModuleType:
    """`sym` for a symbol, and otherwise `nd`."""
    return symbol if isinstance(x, Symbol) else nd


def steps_of(sequence: Any, axis: int, length: int) -> list[Any]:
    """The slices of an array or a symbol along its axis of time."""
    if isinstance(sequence, Symbol):
        return list(symbol.split(sequence, length, axis, squeeze_axis=True))
    others = (each for each in range(sequence.ndim) if each != axis)
    return list(sequence.transpose((axis, *others)) if axis else sequence)


class Stateful(Block):
    """A block that carries state from step to step."""

    _init_counter = -1  # the number in the name of the last first state

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """Describe the states that are carried from step to step.

        Args:
            batch_size: The number of sequences in a batch.

        Returns:
            For each state, a dict with its "shape" and the names of its axes, "__layout__".
        """
        raise UnsupportedError(f"{type(self).__name__} has no state_info method")

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any
    ) -> States:
        """Make the states with which a sequence starts.

        Args:
            batch_size: The number of sequences in a batch. For symbols, 0 leaves it to be inferred.
            func: Called as `func(shape=..., **kwargs)` for each state, and with a `name` if it
                takes one. For symbols, pass `mx.sym.zeros`.
            **kwargs: Further arguments of `func`, such as `ctx` and `dtype`.

        Returns:
            A list of states, with the shapes that `state_info` gives.
        """
        is_symbolic = getattr(func, "__module__", "").startswith(symbol.__name__)
        is_named = func is not nd.zeros and (is_symbolic or _takes_name(func))
        states = []
        for info in self.state_info(batch_size):
            described = dict(info) if is_symbolic else {"shape": info["shape"]}
            if is_named:
                self._init_counter += 1
                described["name"] = f"{self.prefix}begin_state_{self._init_counter}"
            states.append(func(**described | kwargs))
        return as_active(states)

    def _zero_state(self, example: Any, batch_axis: int) -> States:
        """The first states for the batch of `example`."""
        if isinstance(example, Symbol):
            dtypes = (param.dtype for param in self.collect_params().values())
            return self.begin_state(func=symbol.zeros, dtype=next(dtypes, None))
        batch_size = example.shape[batch_axis]
        return self.begin_state(batch_size=batch_size, ctx=example.ctx, dtype=example.dtype)


def _takes_name(func: Callable[..., object]) -> bool:
    return inspect.isfunction(func) and "name" in inspect.signature(func).parameters


class RecurrentCell(Stateful):
    """The base class of cells, which compute one step of a recurrence.

    `cell(inputs, states)` returns `(output, new_states)`, where the states are a list of arrays;
    `unroll` runs a whole sequence. A subclass defines `state_info` and `forward`.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    _counter = -1  # the number of the step, in the names of symbols
    _modified = False  # whether a `ModifierCell` wraps it

    def _get_activation(
        self, F: ModuleType, inputs: Any, activation: ActivationLike, **kwargs: Any
    ) -> Any:
        """`inputs` after an activation, which is a name or a block."""
        if isinstance(activation, str):
            return F.Activation(inputs, activation, **kwargs)
        return activation(inputs)

    def reset(self) -> None:
        """Forget what the cell keeps from the last sequence, such as dropout masks.

        `unroll` calls this. Call it yourself before each sequence if you take single steps.
        """
        vars(self).update(_counter=-1, _init_counter=-1)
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
        """Run the cell over a sequence.

        Args:
            length: The number of time steps.
            inputs: One array in `layout`, or a list with an array of shape `(batch, ...)` for each
                step.
            begin_state: The first states; by default zeros.
            layout: "NTC" for `(batch, time, ...)`, or "TNC" for `(time, batch, ...)`. Only the
                place of T matters, so "NTCHW" and "NCT" also work. N must be first among the rest.
            merge_outputs: True for one array in `layout`, or False for a list of steps. None gives
                a list, except that dropout cells may keep one array as one.
            valid_length: The length of each sequence, with shape `(batch,)`. The outputs past it
                are zeros, and the states returned are those at its end.

        Returns:
            The outputs, and the list of last states.

        Examples:
            >>> cell = mx.gluon.rnn.LSTMCell(8)
            >>> cell.initialize()
            >>> outputs, (h, c) = cell.unroll(5, mx.nd.ones((2, 5, 3)), merge_outputs=True)
            >>> outputs.shape, h.shape
            ((2, 5, 8), (2, 8))
        """
        name = type(self).__name__
        if "T" not in layout or not layout.replace("T", "", 1).startswith("N"):
            raise InvalidValueError(f"{name}: layout must be like NTC or TNC, not {layout!r}")
        axis = layout.index("T")
        merged = isinstance(inputs, NDArray) or (isinstance(inputs, Symbol) and len(inputs) == 1)
        steps = steps_of(inputs, axis, length) if merged else list(inputs)
        if not steps or length not in (None, len(steps)):
            raise InvalidValueError(f"{name}: length is {length}, but there are {len(steps)} steps")
        self.reset()
        if begin_state is None:
            begin_state = self._zero_state(steps[0], 0)
        F = namespace_of(steps[0])
        outputs, states = self._run(steps, list(begin_state), valid_length)
        if valid_length is not None:
            outputs = steps_of(F.SequenceMask(F.stack(*outputs), valid_length, True), 0, len(steps))
        if merge_outputs is None:
            merge_outputs = merged and self._keeps_merged_inputs()
        return F.stack(*outputs, axis=axis) if merge_outputs else outputs, states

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
            F, by_state = namespace_of(valid_length), zip(*history, strict=True)
            states = [F.SequenceLast(F.stack(*each), valid_length, True) for each in by_state]
        return outputs, states


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """The base class of cells that can be hybridized and exported.

    A subclass defines `state_info`, and `hybrid_forward(F, inputs, states, **params)`, which
    returns `(output, new_states)`.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        self.__dict__["_counter"] = self._counter + 1
        return super().forward(*args, **kwargs)
