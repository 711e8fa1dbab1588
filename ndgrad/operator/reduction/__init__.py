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
from ndgrad.operator.reduction.ordering import argsort, sort, topk
from ndgrad.operator.reduction.picking import choose_element_0index, pick
from ndgrad.operator.reduction.product import nanprod, prod
from ndgrad.operator.reduction.summaries import (
    all_finite,
    histogram,
    multi_all_finite,
    multi_sum_sq,
)
from ndgrad.operator.reduction.sums import cumsum, mean, moments, nansum, sum, sum_axis

__all__ = [
    "all_finite",
    "argmax",
    "argmax_channel",
    "argmin",
    "argsort",
    "choose_element_0index",
    "cumsum",
    "histogram",
    "max",
    "max_axis",
    "mean",
    "min",
    "min_axis",
    "moments",
    "multi_all_finite",
    "multi_sum_sq",
    "nanprod",
    "nansum",
    "pick",
    "prod",
    "sort",
    "sum",
    "sum_axis",
    "topk",
]
