"""Checkpoints with weights gate by gate, which fused and unfused cells both load."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ndgrad.module.checkpoints import is_due, load_checkpoint, save_checkpoint
from ndgrad.rnn.base import BaseRNNCell, Weights
from ndgrad.symbol import Symbol

Cells = BaseRNNCell | Sequence[BaseRNNCell]


def _each(cells: Cells) -> Sequence[BaseRNNCell]:
    return [cells] if isinstance(cells, BaseRNNCell) else cells


def save_rnn_checkpoint(
    cells: Cells, prefix: str, epoch: int, symbol: Symbol, arg_params: Weights, aux_params: Weights
) -> None:
    """Write a checkpoint with an array for each gate, which fused and unfused cells both load.

    Args:
        cells: A cell, or a list of the cells whose weights are in the checkpoint.
        prefix: The path of the files, up to the dash.
        epoch: The number in the name of the `.params` file.
        symbol: The symbol, for `PREFIX-symbol.json`.
        arg_params: Values of the parameters, by name. The dict is not changed.
        aux_params: Values of the auxiliary states, by name.
    """
    for cell in _each(cells):
        arg_params = cell.unpack_weights(arg_params)
    save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Cells, prefix: str, epoch: int) -> tuple[Symbol, Weights, Weights]:
    """Read a checkpoint from `save_rnn_checkpoint`, and pack its weights for some cells.

    Args:
        cells: A cell, or a list of the cells whose weights are in the checkpoint.
        prefix: The path of the files, up to the dash.
        epoch: The number in the name of the `.params` file.

    Returns:
        The symbol, a dict of the parameters by name, and a dict of the auxiliary states.
    """
    symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
    for cell in _each(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(
    cells: Cells, prefix: str, period: int = 1
) -> Callable[[int, Symbol, Weights, Weights], None]:
    """Make an `epoch_end_callback` that calls `save_rnn_checkpoint`.

    A checkpoint's number is the count of epochs done.

    Args:
        cells: A cell, or a list of the cells whose weights are in the checkpoint.
        prefix: The path of the files, up to the dash.
        period: The number of epochs between checkpoints.
    """

    def save(epoch: int, symbol: Symbol, arg_params: Weights, aux_params: Weights) -> None:
        if is_due(epoch, period):
            save_rnn_checkpoint(cells, prefix, epoch + 1, symbol, arg_params, aux_params)

    return save
