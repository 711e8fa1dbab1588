"""A training loop, and the handlers that it calls as it goes."""

from ndgrad.gluon.contrib.estimator.batch_processor import BatchProcessor
from ndgrad.gluon.contrib.estimator.estimator import Estimator
from ndgrad.gluon.contrib.estimator.event_handler import *
from ndgrad.gluon.contrib.estimator.event_handler import __all__ as _handlers

__all__ = ["BatchProcessor", "Estimator"]
__all__ += _handlers
