"""The handlers that watch a metric: to keep the best model, or to stop early."""

from __future__ import annotations

import contextlib
import math
import os
import re
from typing import TYPE_CHECKING, Any

from ndgrad.core.disk import Path, accessing
from ndgrad.core.errors import InvalidValueError, naming, warn
from ndgrad.gluon.contrib.estimator.events import BatchEnd, EpochEnd, TrainBegin, TrainEnd, is_due
from ndgrad.metric import EvalMetric
from ndgrad.operator.arguments import as_int, one_of

if TYPE_CHECKING:
    from ndgrad.gluon.contrib.estimator.estimator import Estimator

_HIGHER_IS_BETTER = re.compile("acc|f1|mcc|pcc|pearson", re.IGNORECASE)


class _Monitoring:
    def _watch(self, monitor: EvalMetric | None, mode: str) -> None:
        one_of(mode, ("auto", "min", "max"), "mode")
        if not isinstance(monitor, EvalMetric):
            raise ValueError("monitor must be one of the estimator's train_metrics or val_metrics")
        rises = _HIGHER_IS_BETTER.search(monitor.name) if mode == "auto" else mode == "max"
        self.monitor, self._sign = monitor, 1 if rises else -1
        self.best = -self._sign * math.inf

    def _has_improved(self, margin: float = 0) -> bool | None:
        """Whether the metric beats `best`, which it then becomes. None if it has no value."""
        name, value = self.monitor.get()
        if math.isnan(value):
            warn(f"{type(self).__name__}: {name} has no value; is anything updating it?")
            return None
        if improved := bool(self._sign * (value - self.best) > margin):
            self.best = value
        return improved


class EarlyStoppingHandler(_Monitoring, TrainBegin, EpochEnd, TrainEnd):
    """Ends the training once a metric has stopped improving.

    Args:
        monitor: One of the estimator's `train_metrics` or `val_metrics`, read after each epoch.
        min_delta: An epoch improves only if it beats the best value so far by more than this.
        patience: After how many epochs in a row without improvement to stop; 0 acts as 1.
        mode: "min" or "max", for whether lower or higher is better. "auto" is "max" if the metric's
            name contains acc, f1, mcc, pcc or pearson, and otherwise "min".
        baseline: A value to count as the best so far, from the start.
    """

    def __init__(
        self,
        monitor: EvalMetric,
        min_delta: float = 0,
        patience: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
    ) -> None:
        with naming("EarlyStoppingHandler"):
            self._watch(monitor, mode)
        self.min_delta, self.patience, self.baseline = min_delta, patience, baseline
        self._restart()

    def _restart(self) -> None:
        self.wait = self.stopped_epoch = self.current_epoch = 0
        self.stop_training = False
        self.best = -self._sign * math.inf if self.baseline is None else self.baseline

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        self._restart()

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: object) -> bool:
        if (improved := self._has_improved(abs(self.min_delta))) is not None:
            self.wait = 0 if improved else self.wait + 1
            if not improved and self.wait >= self.patience:
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        if self.stop_training:
            name = self.monitor.name
            estimator.logger.info(
                f"[Epoch {self.stopped_epoch}] Stopped early: {name} is no better"
            )


class CheckpointHandler(_Monitoring, TrainBegin, BatchEnd, EpochEnd):
    """Saves the parameters and the trainer's state at regular intervals, and can resume.

    The files are `PREFIX-epochEbatchB.params` and `.states`, for `Block.load_parameters` and
    `Trainer.load_states`.

    Args:
        model_dir: The folder, which is made if it is missing.
        model_prefix: The start of each file's name.
        monitor: The metric for `save_best`: one of the estimator's `train_metrics` or
            `val_metrics`.
        verbose: Whether to log each save.
        save_best: Whether the checkpoint with the best value of `monitor` is also kept as
            `PREFIX-best`. Each `fit` starts that comparison anew, even if it resumes.
        mode: "min" or "max", for whether lower or higher is better. "auto" is "max" if the metric's
            name contains acc, f1, mcc, pcc or pearson, and otherwise "min".
        epoch_period: The number of epochs between saves, or None for none by epochs.
        batch_period: The number of batches between saves, or None for none by batches.
        max_checkpoints: How many of its own checkpoints it keeps, beside the best.
        resume_from_checkpoint: Whether to load the folder's latest checkpoint first, and count its
            epochs or batches towards those that `fit` was given. Training goes on with the next
            epoch, even if the checkpoint is from the middle of one.
    """

    def __init__(
        self,
        model_dir: Path,
        model_prefix: str = "model",
        monitor: EvalMetric | None = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        with naming("CheckpointHandler"):
            self.max_checkpoints = as_int(max_checkpoints, "max_checkpoints", least=1)
            if save_best:
                self._watch(monitor, mode)
        with accessing("CheckpointHandler", model_dir) as self.model_dir:
            os.makedirs(self.model_dir, exist_ok=True)
        self.model_prefix, self.verbose, self.save_best = model_prefix, verbose, save_best
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.resume_from_checkpoint = resume_from_checkpoint
        self.saved_checkpoints: list[str] = []
        self.current_epoch = self.current_batch = 0

    def _paths(self, stem: str) -> list[str]:
        return [os.path.join(self.model_dir, f"{stem}.{kind}") for kind in ("params", "states")]

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        self.current_epoch = self.current_batch = 0
        if self.save_best:
            self.best = -self._sign * math.inf
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def _resume(self, estimator: Estimator) -> None:
        # The states are written last, so they mark a whole checkpoint.
        pattern = re.compile(rf"({re.escape(self.model_prefix)}-epoch(\d+)batch(\d+))\.states")
        matches = filter(None, map(pattern.fullmatch, os.listdir(self.model_dir)))
        if not (found := [(int(each[2]), int(each[3]), each[1]) for each in matches]):
            estimator.logger.info("There is no checkpoint to resume from")
            return
        epoch, batch, stem = max(found)
        epochs, batches = estimator.max_epoch, estimator.max_batch
        if (epochs or math.inf) <= epoch + 1 or (batches or math.inf) <= batch + 1:
            raise InvalidValueError(f"CheckpointHandler: {stem} has had all the training asked for")
        params, states = self._paths(stem)
        estimator.net.load_parameters(params, ctx=estimator.context)
        estimator.trainer.load_states(states)
        self.current_epoch, self.current_batch = epoch + 1, batch + bool(batches)
        estimator.max_epoch = epochs and epochs - self.current_epoch
        estimator.max_batch = batches and batches - self.current_batch
        estimator.logger.info(f"Resumed from {stem}")

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Any) -> None:
        if is_due(self.current_batch + 1, self.batch_period):
            self._checkpoint(estimator)
        self.current_batch += 1

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        if is_due(self.current_epoch + 1, self.epoch_period):
            self._checkpoint(estimator)
        self.current_epoch += 1

    def _save(self, estimator: Estimator, stem: str) -> None:
        params, states = self._paths(stem)
        estimator.net.save_parameters(params)
        estimator.trainer.save_states(states)
        if self.verbose:
            estimator.logger.info(f"[Epoch {self.current_epoch}] Saved {params}")

    def _checkpoint(self, estimator: Estimator) -> None:
        stem = f"{self.model_prefix}-epoch{self.current_epoch}batch{self.current_batch}"
        self._save(estimator, stem)
        self.saved_checkpoints = [*(each for each in self.saved_checkpoints if each != stem), stem]
        while len(self.saved_checkpoints) > self.max_checkpoints:
            for path in reversed(self._paths(self.saved_checkpoints.pop(0))):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(path)
        if self.save_best and self._has_improved():
            self._save(estimator, f"{self.model_prefix}-best")
