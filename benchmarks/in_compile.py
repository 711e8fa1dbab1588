"""The rows of `in_torch`, under `torch.compile`. A model for prediction has its weights frozen."""

import functools

import torch
from torch._inductor import config

from benchmarks import in_torch

config.freezing = True
in_torch.compiled = functools.partial(torch.compile, dynamic=False)


def __getattr__(name):
    return getattr(in_torch, name)
