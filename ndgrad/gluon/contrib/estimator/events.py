"""The moments at which an `Estimator` calls its handlers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from ndgrad.core.errors import InvalidValueError
from ndgrad.metric import CompositeEvalMetric, EvalMetric

if TYPE_CHECKING:
    from ndgrad.gluon.contrib.estimator.estimator import Estimator

T = TypeVar("T")
Metrics: TypeAlias = EvalMetric | Iterable[EvalMetric] | None


class EventHandler:
    """The base class. Handlers run in the order of their `priority`, lowest first."""

    priority: float = 0


Handlers: TypeAlias = EventHandler | Iterable[EventHandler] | None


class TrainBegin(EventHandler):
    """A handler of the start of `fit`."""

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        """Called before the first epoch."""


class TrainEnd(EventHandler):
    """A handler of the end of `fit`."""

    def train_end(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        """Called after the last epoch."""


class EpochBegin(EventHandler):
    """A handler of the start of each epoch."""

    def epoch_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        """Called before its first batch."""


class EpochEnd(EventHandler):
    """A handler of the end of each epoch."""

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: object) -> bool | None:
        """Called after its last batch. A true result ends the training."""
        return False


class BatchBegin(EventHandler):
    """A handler of the start of each batch."""

    def batch_begin(self, estimator: Estimator, *args: object, **kwargs: Any) -> None:
        """Called with `batch`."""


class BatchEnd(EventHandler):
    """A handler of the end of each batch."""

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Any) -> bool | None:
        """Called with `batch`, `pred`, `label` and `loss`. A true result ends the epoch."""
        return False


def listed(given: object, kind: type[T]) -> list[T]:
    items = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(item, kind) for item in items):
        raise InvalidValueError(f"needs an {kind.__name__} or a list of them, not {given!r}")
    return cast(list[T], items)


def flat_metrics(given: Metrics) -> list[EvalMetric]:
    return [
        part
        for metric in listed(given, EvalMetric)
        for part in (
            flat_metrics(metric.metrics) if isinstance(metric, CompositeEvalMetric) else [metric]
        )
    ]


def is_due(count: int, period: int | None) -> bool:
    return bool(period and count % period == 0)
