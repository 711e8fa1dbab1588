"""MXNet's checkpoints: `PREFIX-symbol.json`, and `PREFIX-EPOCH.params` for each epoch."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Mapping
from typing import TypeAlias

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad.core.disk import Path, replacing
from ndgrad.core.errors import InvalidValueError
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol

Params: TypeAlias = dict[str, NDArray]


def write_params(
    fname: Path, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]
) -> None:
    groups = ("arg", arg_params), ("aux", aux_params)
    nd.save(fname, {f"{role}:{name}": x for role, group in groups for name, x in group.items()})


def read_params(fname: Path) -> tuple[Params, Params]:
    arrays = nd.load(fname) or {}
    groups: dict[str, Params] = {"arg": {}, "aux": {}}
    if not isinstance(arrays, dict) or not all(key[:4] in ("arg:", "aux:") for key in arrays):
        raise InvalidValueError(f"{fname}: its names do not all start with arg: or aux:")
    for key, array in arrays.items():
        groups[key[:3]][key[4:]] = array
    return groups["arg"], groups["aux"]


def save_checkpoint(
    prefix: str,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write `PREFIX-symbol.json`, unless `symbol` is None, and, say, `PREFIX-0003.params`."""
    fname = f"{prefix}-{epoch:04d}.params"
    with contextlib.ExitStack() as files:  # if the values cannot be written, the old graph stays
        if symbol is not None:
            stream = files.enter_context(replacing("save_checkpoint", f"{prefix}-symbol.json"))
            stream.write(symbol.tojson(remove_amp_cast).encode())
        write_params(fname, arg_params, aux_params)
    logging.getLogger(__name__).info('Saved checkpoint to "%s"', fname)


def load_params(prefix: str, epoch: int) -> tuple[Params, Params]:
    """The arguments and the auxiliary states of a checkpoint, by name."""
    return read_params(f"{prefix}-{epoch:04d}.params")


def load_checkpoint(prefix: str, epoch: int) -> tuple[Symbol, Params, Params]:
    """The symbol, the arguments and the auxiliary states from `save_checkpoint` or `export`."""
    return sym.load(f"{prefix}-symbol.json"), *load_params(prefix, epoch)
