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


def is_due(epoch: int, period: int) -> bool:
    """Whether a checkpoint follows this epoch, which counts from 0."""
    return (epoch + 1) % max(1, int(period)) == 0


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
    """Write a symbol to `PREFIX-symbol.json`, and its values to `PREFIX-EPOCH.params`.

    Each file is written whole or not at all, and if the values cannot be written, the old symbol
    file stays.

    Args:
        prefix: The path of the files, up to the dash.
        epoch: The number in the name of the `.params` file, which is written with four digits.
        symbol: The symbol, or None to write only the values.
        arg_params: Values of the parameters, by name.
        aux_params: Values of the auxiliary states, such as BatchNorm's statistics, by name.
        remove_amp_cast: Leave out the casts that mixed precision has put in the graph.
    """
    fname = f"{prefix}-{epoch:04d}.params"
    with contextlib.ExitStack() as files:  # if the values cannot be written, the old graph stays
        if symbol is not None:
            stream = files.enter_context(replacing("save_checkpoint", f"{prefix}-symbol.json"))
            stream.write(symbol.tojson(remove_amp_cast).encode())
        write_params(fname, arg_params, aux_params)
    logging.getLogger(__name__).info('Saved checkpoint to "%s"', fname)


def load_params(prefix: str, epoch: int) -> tuple[Params, Params]:
    """Read the values of a checkpoint, from `PREFIX-EPOCH.params`.

    Args:
        prefix: The path of the files, up to the dash.
        epoch: The number in the name of the `.params` file, which is written with four digits.

    Returns:
        Two dicts of arrays by name: the parameters, and the auxiliary states.
    """
    return read_params(f"{prefix}-{epoch:04d}.params")


def load_checkpoint(prefix: str, epoch: int) -> tuple[Symbol, Params, Params]:
    """Read `PREFIX-symbol.json` and `PREFIX-EPOCH.params`.

    They may come from `save_checkpoint`, from `HybridBlock.export`, or from MXNet.

    Args:
        prefix: The path of the files, up to the dash.
        epoch: The number in the name of the `.params` file, which is written with four digits.

    Returns:
        The symbol, a dict of the parameters by name, and a dict of the auxiliary states.
    """
    return sym.load(f"{prefix}-symbol.json"), *load_params(prefix, epoch)
