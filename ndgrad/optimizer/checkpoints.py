"""What `get_states` saves, and how `set_states` puts it back into a live optimizer."""

from __future__ import annotations

import copy
import inspect
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, BinaryIO

from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import call_site
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import SCALAR_TYPES
from ndgrad.optimizer import matching, schedules, state_format
from ndgrad.optimizer.matching import Roster
from ndgrad.optimizer.optimizer import Index, Optimizer
from ndgrad.optimizer.state_format import Described

_NOT_SETTINGS = {
    "param_dict",
    "_declared",
    "_all_index_update_counts",
    "_index_update_count",
    "_resumed_counts",
}
_BY_INDEX = {"idx2name", "lr_mult", "wd_mult", "_rates"}
_BLANK_SCHEDULES: dict[str, Callable[[], object]] = {  # those that saved attributes can fill in
    "ndgrad.FactorScheduler": lambda: schedules.FactorScheduler(1),
    "ndgrad.MultiFactorScheduler": lambda: schedules.MultiFactorScheduler([1]),
    "ndgrad.PolyScheduler": lambda: schedules.PolyScheduler(1),
    "ndgrad.CosineScheduler": lambda: schedules.CosineScheduler(1),
}

Writes = list[tuple[object, dict[str, Any]]]  # attributes to set once nothing can be refused


def save(
    stream: BinaryIO,
    optimizer: Optimizer,
    states: dict[Index, Any],
    with_settings: bool,
    roster: Roster | None = None,
) -> None:
    _check_plain(states, 0)

    def describe(value: object) -> Described:
        kind = _kind(value)
        is_schedule = isinstance(value, schedules.LRScheduler) or value is optimizer.lr_scheduler
        if is_schedule and hasattr(value, "__dict__") and not inspect.isroutine(value):
            return Described(kind, vars(value))
        if not (callable(value) or value is optimizer):
            message = f"get_states: the optimizer holds a {kind}, which is not saved"
            warnings.warn(message, stacklevel=call_site()[1])
        return Described(kind, None)

    names = vars(optimizer) if with_settings else optimizer._progress
    attributes = {name: getattr(optimizer, name) for name in names if name not in _NOT_SETTINGS}
    tree = {
        "states": states,
        "counts": optimizer._furthest_counts(),
        "optimizer": Described(type(optimizer).__name__, attributes),
        "settings": bool(with_settings),
        "parameters": matching.stored(roster),
    }
    state_format.dump(stream, tree, describe)


def read(
    stream: BinaryIO, optimizer: Optimizer, renumber: Roster | dict[int, int] | None = None
) -> tuple[dict[Index, Any], Callable[[], None]]:
    """The states, and a function that gives `optimizer` its saved attributes and counts.

    `renumber` gives the index now for each saved one, or the roster from which to work that out.
    """
    match tree := state_format.load(stream):
        case {
            "states": dict(states),
            "counts": dict(counts),
            "optimizer": Described(kind, dict(attributes)),
            "settings": bool(with_settings),
        } if all(map(_is_count, (attributes.get("num_update"), *counts.values()))):
            _check_plain(states, 0)
        case _:
            raise ValueError("the states are malformed: a part is missing or of the wrong kind")
    if not with_settings:
        attributes = {name: attributes[name] for name in optimizer._progress if name in attributes}
    elif kind != type(optimizer).__name__:
        raise ValueError(
            f"the states are of {kind}, but the optimizer is {type(optimizer).__name__}"
        )
    if isinstance(renumber, Roster):
        renumber = matching.match(tree.get("parameters"), _shapes(states), renumber)
    if renumber is not None:
        for name, value in attributes.items():
            # Users' optimizers keep such tables too.
            if type(value) is dict and (name in _BY_INDEX or value.keys() == states.keys()):
                attributes[name] = _renumbered(value, renumber)
        states, counts = _renumbered(states, renumber), _renumbered(counts, renumber)
    writes: Writes = []
    _plan_writes(optimizer, attributes, writes)

    def resume() -> None:
        for target, values in writes:
            vars(target).update(values)
        optimizer._resume_counts(counts)

    return states, resume


def _renumbered(table: dict[Index, Any], numbers: dict[int, int]) -> dict[Index, Any]:
    kept = {key: value for key, value in table.items() if not isinstance(key, int)}
    return {new: table[old] for old, new in numbers.items() if old in table} | kept


def _shapes(states: dict[Index, Any]) -> dict[int, Shape]:
    """The weights' shapes, as far as their states show them."""
    shapes = {}
    for index, state in states.items():
        while isinstance(state, (tuple, list)) and state:
            state = state[-1]
        if isinstance(index, int) and isinstance(state, NDArray):
            shapes[index] = state.shape
    return shapes


def _kind(value: object) -> str:
    """The name of its class. Users' schedules often have the names of ours."""
    own = type(value).__module__ == schedules.__name__
    return "ndgrad." * own + type(value).__name__


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) < 2**63


def _check_plain(state: Any, depth: int) -> None:
    """Unlike the optimizer's attributes, states have no live objects to be restored into."""
    state_format.check_depth(depth)
    if type(state) in (tuple, list, dict):
        for part in (*state, *state.values()) if type(state) is dict else state:
            _check_plain(part, depth + 1)
    elif not state_format.is_leaf(state):
        raise TypeError(
            f"a state cannot hold a {type(state).__name__}: only arrays, numbers, text and None, "
            "in tuples, lists and dicts"
        )


def _plan_writes(target: object, attributes: dict[Any, Any], writes: Writes) -> None:
    values = {}
    for name, saved in attributes.items():
        if isinstance(saved, Described) and saved.attributes is None and name != "lr_scheduler":
            continue
        if not isinstance(name, str) or name in _NOT_SETTINGS or not _fits(target, name, saved):
            raise ValueError(f"the saved {name!r} does not suit {type(target).__name__}")
        values[name] = _merged(saved, vars(target).get(name), writes)
    writes.append((target, values))


def _fits(target: object, name: str, saved: object) -> bool:
    if name not in vars(target):
        return not (name.startswith("__") or callable(getattr(type(target), name, None)))
    live = vars(target)[name]
    if name == "lr_scheduler":
        return saved is None or isinstance(saved, Described)
    if name == "lazy_update" and isinstance(saved, str):
        return saved == "exact"
    if isinstance(live, SCALAR_TYPES):
        return not isinstance(saved, (str, tuple, list, dict, Described))
    return isinstance(saved, dict) or not isinstance(live, dict)


def _merged(saved: object, live: object, writes: Writes) -> Any:
    """The saved value, with the live objects in place of their descriptions."""
    if isinstance(saved, Described):
        return _revived(saved, live, writes)
    if isinstance(saved, NDArray) and isinstance(live, NDArray):
        return saved.as_in_context(live.context)
    if isinstance(saved, dict):
        live = live if isinstance(live, dict) else {}
        merged = copy.copy(live)  # a defaultdict stays one
        merged.clear()
        merged.update({key: _merged(part, live.get(key), writes) for key, part in saved.items()})
        return merged
    if isinstance(saved, (tuple, list)):
        parts = dict(enumerate(live)) if isinstance(live, (tuple, list)) else {}
        return type(saved)(_merged(part, parts.get(i), writes) for i, part in enumerate(saved))
    return saved


def _revived(saved: Described, live: object, writes: Writes) -> Any:
    if _kind(live) != saved.kind:
        if saved.kind not in _BLANK_SCHEDULES:
            raise ValueError(
                f"the saved optimizer holds a {saved.kind}, which cannot be built from bytes; "
                "make the optimizer with one, and load again"
            )
        live = _BLANK_SCHEDULES[saved.kind]()
    if saved.attributes is not None:
        _plan_writes(live, saved.attributes, writes)
    return live
