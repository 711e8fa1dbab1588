"""Operators that reduce, rank or pick along axes."""

from ndgrad.operator.reduction.extremes import (
    argmax,
    argmax_channel,
    argmin,
    max,
    max_axis,
    min,
    min_axis,
)
from ndgrad.operator.reduction.sums import cumsum, mean, moments, nansum, sum, sum_axis

__all__ = [
    "argmax",
    "argmax_channel",
    "argmin",
    "cumsum",
    "max",
    "max_axis",
    "mean",
    "min",
    "min_axis",
    "moments",
    "nansum",
    "sum",
    "sum_axis",
]
