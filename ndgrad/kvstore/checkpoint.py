"""Checkpoints of replicated arrays, sharded tables and optimizer state, atomic as a set.

Each save fills a new subfolder, then rank 0 replaces the manifest that names it. See
`docs/formats.md`.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ndgrad import ndarray as nd
from ndgrad import random
from ndgrad.core.disk import Path, accessing, replacing, sync_folder
from ndgrad.core.errors import naming
from ndgrad.kvstore.table import Table
from ndgrad.kvstore.world import World
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Updater, matching, state_format
from ndgrad.optimizer.matching import Roster
from ndgrad.optimizer.updater import map_state, state_arrays

_VERSION = 2
_MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 1 << 24
_GENERATION = re.compile(r"save-[0-9a-f]{16}")
_CHUNK_ENTRIES = 1 << 22  # of a table in one file, which bounds what loading holds at once


def _split_state(table: Table, state: object) -> tuple[object, list[NDArray]]:
    """The state with no rows left in its per-row arrays; and the shard and those arrays."""
    columns = [table.shard]

    def take_out(array: NDArray) -> NDArray:
        if not all(table.world.agree("save state", len(array) == len(table.shard))):
            return array
        columns.append(array)
        return array[0:0]  # type: ignore[no-any-return]

    return map_state(state, take_out), columns


def _chunk_path(folder: str, table: int, rank: int, start: int) -> str:
    return os.path.join(folder, f"table-{table}-rank-{rank}-row-{start}.params")


def _random_path(folder: str, rank: int) -> str:
    return os.path.join(folder, f"random-rank-{rank}.state")


def save(
    world: World,
    path: Path,
    arrays: Mapping[Any, NDArray],
    tables: Mapping[Any, Table],
    updater: Updater | None,
    roster: Roster | None = None,
) -> None:
    """Save rank 0's `arrays` and every rank's shards in the folder `path`. Collective."""
    generation = world.agree("save_checkpoint", f"save-{os.urandom(8).hex()}")[0]
    states = dict(updater.states) if updater else {}
    columns = {}
    for key, table in tables.items():
        state, columns[key] = _split_state(table, states.get(key))
        if key in states:
            states[key] = state
    chunk_rows = {
        key: max(1, _CHUNK_ENTRIES // (math.prod(t.shape[1:]) or 1)) for key, t in tables.items()
    }
    with accessing("save_checkpoint", path) as root:
        folder = os.path.join(root, generation)
        try:
            with world.together("save_checkpoint"):
                os.makedirs(folder, exist_ok=True)
                for number, (key, table) in enumerate(tables.items()):
                    for start in range(0, len(table.shard) or 1, chunk_rows[key]):
                        chunk = [x[start : start + chunk_rows[key]] for x in columns[key]]
                        nd.save(_chunk_path(folder, number, world.rank, start), chunk)
                with replacing("save_checkpoint", _random_path(folder, world.rank)) as stream:
                    state_format.dump(stream, random.get_state())
                if world.rank == 0:
                    _save_replicated(folder, arrays, updater, states)
        except Exception:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        with world.together("commit checkpoint"):
            if world.rank == 0:
                manifest = {
                    "version": _VERSION,
                    "folder": generation,
                    "ranks": world.size,
                    "arrays": list(arrays),
                    "tables": [[key, t.shape, chunk_rows[key]] for key, t in tables.items()],
                    "optimizer": updater is not None,
                    "parameters": matching.stored(roster),
                }
                _commit(root, manifest)


def _save_replicated(
    folder: str, arrays: Mapping[Any, NDArray], updater: Updater | None, states: dict[Any, Any]
) -> None:
    nd.save(os.path.join(folder, "arrays.params"), list(arrays.values()))
    if updater is not None:
        outline = Updater(updater.optimizer)
        outline.states = states
        outline._save("save_checkpoint", os.path.join(folder, "optimizer.states"), True)


def _commit(root: str, manifest: dict[str, Any]) -> None:
    for folder in (root, os.path.dirname(os.path.abspath(root))):
        sync_folder(folder)  # or the manifest could outlive the folders that it names
    with replacing("save_checkpoint", os.path.join(root, _MANIFEST)) as stream:
        stream.write(json.dumps(manifest).encode())
    for name in os.listdir(root):
        if _GENERATION.fullmatch(name) and name != manifest["folder"]:
            shutil.rmtree(os.path.join(root, name), ignore_errors=True)


@contextlib.contextmanager
def _reading(root: str) -> Iterator[None]:
    with naming(f"load_checkpoint: {root}"):
        try:
            yield
        except (KeyError, RecursionError) as error:
            raise ValueError(f"its manifest is damaged ({error!r})") from error


def load(
    world: World,
    path: Path,
    arrays: Mapping[Any, NDArray | None],
    tables: Mapping[Any, Table],
    updater: Updater | None,
    restore_random: bool,
    roster: Roster | None = None,
    check: Callable[[Mapping[Any, NDArray]], None] | None = None,
) -> dict[Any, NDArray]:
    """Load what `save` wrote, on any number of ranks. A refusal changes nothing. Collective.

    It returns `arrays`, filled. Where one is None, it is the saved one, which `check` has seen.
    """
    with (
        world.together("load_checkpoint"),
        accessing("load_checkpoint", path) as root,
        _reading(root),
    ):
        with (
            accessing("load_checkpoint", os.path.join(root, _MANIFEST)) as name,
            open(name, "rb") as f,
        ):
            manifest = json.loads(f.read(_MAX_MANIFEST_BYTES))
        _check_manifest(manifest, updater)
        folder = os.path.join(root, manifest["folder"])
        found = _load_list(os.path.join(folder, "arrays.params"))
        if len(found) != len(manifest["arrays"]):
            raise ValueError("arrays.params does not hold the arrays that the manifest lists")
        loaded = dict(zip(manifest["arrays"], found, strict=True))
        entries: dict[Any, Any] = {
            key: (i, *rest) for i, (key, *rest) in enumerate(manifest["tables"])
        }
        numbers = None
        if roster is not None:
            shapes = {key: x.shape for key, x in loaded.items()}
            shapes |= {key: tuple(shape) for key, (_, shape, _) in entries.items()}
            if len(shapes) != len(roster.slots):
                raise ValueError(f"it holds {len(shapes)} parameters, not {len(roster.slots)}")
            numbers = matching.match(manifest.get("parameters"), shapes, roster)
            loaded = {numbers.get(key): x for key, x in loaded.items()}
            entries = {numbers.get(key): entry for key, entry in entries.items()}
        saved = set(loaded), {key: tuple(entry[1]) for key, entry in entries.items()}
        if saved != (wanted := (set(arrays), {key: t.shape for key, t in tables.items()})):
            raise ValueError(f"it holds the arrays and tables {saved}, not {wanted}")
        for key, array in arrays.items():
            if array is not None:
                _check_fit(f"array {key}", loaded[key], array.shape, array)
        if check is not None:
            check({key: loaded[key] for key, array in arrays.items() if array is None})
        columns = [
            _load_columns(folder, entries[key][0], manifest["ranks"], entries[key][2], table)
            for key, table in tables.items()
        ]
        set_random_state = None
        if restore_random and manifest["version"] > 1 and manifest["ranks"] == world.size:
            set_random_state = _read_random_state(_random_path(folder, world.rank))
        if updater is not None:
            name = os.path.join(folder, "optimizer.states")
            states, resume_optimizer = updater._read("load_checkpoint", name, numbers)
            for (key, table), (_, *rest) in zip(tables.items(), columns, strict=True):
                _join_state(table, states, key, rest)
    if updater is not None:
        updater._resume(states, resume_optimizer)
    for key, array in arrays.items():
        if array is not None:
            loaded[key] = loaded[key].copyto(array)
    for table, (shard, *_) in zip(tables.values(), columns, strict=True):
        shard.copyto(table.shard)
    if set_random_state is not None:
        set_random_state()
    return loaded


def _load_list(path: str) -> list[NDArray]:
    if not isinstance(found := nd.load(path), list):
        raise ValueError(f"{os.path.basename(path)} holds named arrays, not a list")
    return found


def _read_random_state(path: str) -> Callable[[], None]:
    with accessing("load_checkpoint", path), open(path, "rb") as stream, naming(path):
        state = state_format.load(stream)
        if any(array.stype != "default" for array in state_arrays(state)):  # its shape may be vast
            raise ValueError("the random state holds a sparse array")
        return random._prepared(state)


def _join_state(table: Table, states: dict[Any, Any], key: Any, columns: list[NDArray]) -> None:
    """Put back the per-row arrays that `_split_state` took out."""
    emptied = [array for array in state_arrays(states.get(key)) if not len(array)]
    if [x.shape[1:] for x in emptied] != [x.shape[1:] for x in columns]:
        raise ValueError(f"the files of {table.name} do not go with its optimizer state")
    if columns:
        states[key] = map_state(states[key], lambda array: array if len(array) else columns.pop(0))


def _check_manifest(manifest: Any, updater: Updater | None) -> None:
    if manifest["version"] not in range(1, _VERSION + 1):
        raise ValueError(
            f"it has format version {manifest['version']}; this ndgrad reads up to {_VERSION}"
        )
    if not _GENERATION.fullmatch(manifest["folder"]) or manifest["ranks"] < 1:
        raise ValueError("its manifest is damaged")
    if updater is not None and not manifest["optimizer"]:
        raise ValueError("it holds no optimizer state")


def _check_fit(what: str, found: NDArray, shape: tuple[int, ...], like: NDArray) -> None:
    if found.shape != shape or found.dtype != like.dtype:
        raise ValueError(
            f"{what} is {np.dtype(found.dtype)} {found.shape}, not {np.dtype(like.dtype)} {shape}"
        )


def _empty_columns(folder: str, chunk: list[NDArray], table: Table) -> list[NDArray]:
    """This rank's room for arrays like those of `chunk`, if the folder has the bytes to fill it."""
    rows, ctx = len(table.shard), table.shard.ctx
    size = rows * sum(math.prod(x.shape[1:]) * np.dtype(x.dtype).itemsize for x in chunk)
    with os.scandir(folder) as files:
        if size > sum(file.stat().st_size for file in files):
            raise ValueError(f"{table.name} needs {size:,} bytes, more than its files have")
    return [nd.zeros((rows, *x.shape[1:]), ctx, x.dtype) for x in chunk]


def _load_columns(
    folder: str, number: int, ranks: int, chunk_rows: int, table: Table
) -> list[NDArray]:
    """This rank's rows of a table and of its per-row state, from the chunks that hold any."""
    rank, size = table.world.rank, table.world.size
    if chunk_rows < 1:
        raise ValueError("its manifest is damaged")
    columns: list[NDArray] = []
    shared = math.gcd(ranks, size)
    for saver in range(rank % shared, ranks, shared):
        saved_ids = range(saver, table.shape[0], ranks)
        for start in range(0, len(saved_ids) or 1, chunk_rows):
            chunk = _load_list(path := _chunk_path(folder, number, saver, start))
            ids = saved_ids[start : start + chunk_rows]
            if not chunk or (columns and len(chunk) != len(columns)):
                raise ValueError(f"{os.path.basename(path)} has the wrong number of arrays")
            _check_fit(
                f"a chunk of {table.name}", chunk[0], (len(ids), *table.shape[1:]), table.shard
            )
            columns = columns or _empty_columns(folder, chunk, table)
            # The rows of this rank recur at a fixed step in the chunk, and in the shard.
            step = size // shared
            first = next((i for i, row in enumerate(ids[:step]) if row % size == rank), None)
            for column, part in zip(columns, chunk, strict=True):
                _check_fit(f"a state of {table.name}", part, (len(ids), *column.shape[1:]), column)
                if first is not None:
                    mine = ids[first::step]
                    slots = slice(mine[0] // size, mine[-1] // size + 1, ranks // shared)
                    column[slots] = part[first::step].as_in_context(column.ctx)
    return columns
