"""Automatic differentiation: record operators, then ask for gradients of any order."""

from ndgrad.autograd.function import Function
from ndgrad.autograd.gradients import backward, grad, mark_variables
from ndgrad.autograd.modes import (
    is_recording,
    is_training,
    pause,
    predict_mode,
    record,
    set_recording,
    set_training,
    train_mode,
)
from ndgrad.autograd.symbols import get_symbol

__all__ = [
    "Function", "backward", "get_symbol", "grad", "is_recording", "is_training", "mark_variables",
    "pause", "predict_mode", "record", "set_recording", "set_training", "train_mode",
]  # fmt: skip
