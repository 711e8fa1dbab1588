"""Checkpoints with weights gate by gate, which fused and unfused cells both load."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ndgrad import model
from ndgrad.rnn.base import BaseRNNCell, Weights
from ndgrad.symbol import Symbol

Cells = BaseRNNCell | Sequence[BaseRNNCell]


def _each(cells: Cells) -> Sequence[BaseRNNCell]:
    return [cells] if isinstance(cells, BaseRNNCell) else cells


def save_rnn_checkpoint(
    cells: Cells, prefix: str, epoch: int, symbol: Symbol, arg_params: Weights, aux_params: Weights
) -> None:
    """`model.save_checkpoint`, with these cells' weights unpacked."""
    for cell in _each(cells):
        arg_params = cell.unpack_weights(arg_params)
    model.save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Cells, prefix: str, epoch: int) -> tuple[Symbol, Weights, Weights]:
    """`model.load_checkpoint`, with the weights packed for these cells."""
    symbol, arg_params, aux_params = model.load_checkpoint(prefix, epoch)
    for cell in _each(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(
    cells: Cells, prefix: str, period: int = 1
) -> Callable[[int, Symbol, Weights, Weights], None]:
    """An `epoch_end_callback` that calls `save_rnn_checkpoint` every `period` epochs."""

    def save(epoch: int, symbol: Symbol, arg_params: Weights, aux_params: Weights) -> None:
        if (epoch + 1) % max(1, int(period)) == 0:
            save_rnn_checkpoint(cells, prefix, epoch + 1, symbol, arg_params, aux_params)

    return save
