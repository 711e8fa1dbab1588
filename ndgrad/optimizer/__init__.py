"""Optimizers, learning-rate schedules and gradient clipping."""

from ndgrad.optimizer import contrib
from ndgrad.optimizer.adaptive import AdaDelta, AdaGrad, Ftrl, GroupAdaGrad, RMSProp
from ndgrad.optimizer.clipping import clip_global_norm
from ndgrad.optimizer.descent import DCASGD, LARS, NAG, SGD, SGLD, Signum, Test, ccSGD
from ndgrad.optimizer.large_batch import LBSGD
from ndgrad.optimizer.moments import FTML, LAMB, Adam, Adamax, AdamW, Nadam
from ndgrad.optimizer.optimizer import Optimizer, create, register
from ndgrad.optimizer.updater import Updater, get_updater

__all__ = [
    "DCASGD", "FTML", "LAMB", "LARS", "LBSGD", "NAG", "SGD", "SGLD", "AdaDelta", "AdaGrad", "Adam",
    "AdamW", "Adamax", "Ftrl", "GroupAdaGrad", "Nadam", "Optimizer", "RMSProp", "Signum", "Test",
    "Updater", "ccSGD", "clip_global_norm", "contrib", "create", "get_updater", "register",
]  # fmt: skip
