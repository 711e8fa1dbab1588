"""What MXNet keeps under `gluon.contrib`: more layers, cells and datasets, and a training loop."""

from ndgrad.gluon.contrib import cnn, data, estimator, nn, rnn
from ndgrad.migration import explain_absent_parts

__all__ = ["cnn", "data", "estimator", "nn", "rnn"]

explain_absent_parts(__name__)
