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
    """Runs one batch for an `Estimator`.

    It takes a batch as `(data, label)`. For batches of another kind, or a model with several
    inputs, override both methods.
    """

    def _get_data_and_label(
        self, batch: Sequence[NDArray], ctx: Sequence[Context], batch_axis: int = 0
    ) -> tuple[Parts, Parts]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(
        self, estimator: Estimator, val_batch: Sequence[NDArray], batch_axis: int = 0
    ) -> tuple[Parts, Parts, Parts, Parts]:
        """Run the estimator's `val_net` and `val_loss` on a batch, without recording.

        Args:
            estimator: The `Estimator` that is running.
            val_batch: The data and the labels.
            batch_axis: The axis along which a batch is split among the devices.

        Returns:
            The data, labels, predictions and losses, each as a list with one array for each device.
        """
        data, label = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        pred = list(map(estimator.val_net, data))
        return data, label, pred, list(map(estimator.val_loss, pred, label))

    def fit_batch(
        self, estimator: Estimator, train_batch: Sequence[NDArray], batch_axis: int = 0
    ) -> tuple[Parts, Parts, Parts, Parts]:
        """Run the forward and backward passes. `GradientUpdateHandler` then takes the step.

        Args:
            estimator: The `Estimator` that is running.
            train_batch: The data and the labels.
            batch_axis: The axis along which a batch is split among the devices.

        Returns:
            The data, labels, predictions and losses, each as a list with one array for each device.
        """
        data, label = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            pred = list(map(estimator.net, data))
            loss = list(map(estimator.loss, pred, label))
        autograd.backward(loss)
        return data, label, pred, loss
