"""What an `Estimator` does with one batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from ndgrad import autograd
from ndgrad.core.context import Context
from ndgrad.gluon.utils import split_and_load
from ndgrad.ndarray import NDArray

if TYPE_CHECKING:
    from ndgrad.gluon.contrib.estimator.estimator import Estimator

Parts: TypeAlias = list[NDArray]  # one for each device


class BatchProcessor:
    """Runs a batch of data and labels. A subclass may handle batches of another kind.

    Each method gives the data, labels, predictions and losses, as lists with one for each device.
    """

    def _get_data_and_label(
        self, batch: Sequence[NDArray], ctx: Sequence[Context], batch_axis: int = 0
    ) -> tuple[Parts, Parts]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(
        self, estimator: Estimator, val_batch: Sequence[NDArray], batch_axis: int = 0
    ) -> tuple[Parts, Parts, Parts, Parts]:
        """The forward pass of `val_net` and `val_loss`."""
        data, label = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        pred = list(map(estimator.val_net, data))
        return data, label, pred, list(map(estimator.val_loss, pred, label))

    def fit_batch(
        self, estimator: Estimator, train_batch: Sequence[NDArray], batch_axis: int = 0
    ) -> tuple[Parts, Parts, Parts, Parts]:
        """The forward and backward passes. A handler takes the step."""
        data, label = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            pred = list(map(estimator.net, data))
            loss = list(map(estimator.loss, pred, label))
        autograd.backward(loss)
        return data, label, pred, loss
