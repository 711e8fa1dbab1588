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
    """The base class of an `Estimator`'s handlers.

    A handler inherits from one or more of `TrainBegin`, `EpochBegin`, `BatchBegin`, `BatchEnd`,
    `EpochEnd` and `TrainEnd`, and overrides their methods. Handlers of one event run in the order
    of their attribute `priority`, lowest first; it is 0 by default.
    """

    priority: float = 0


Handlers: TypeAlias = EventHandler | Iterable[EventHandler] | None


class TrainBegin(EventHandler):
    """A handler of the start of `fit`."""

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        """Called once, before the first epoch.

        Args:
            estimator: The `Estimator` that is running.
            *args: The inputs.
        """


class TrainEnd(EventHandler):
    """A handler of the end of `fit`."""

    def train_end(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        """Called once, after the last epoch.

        Args:
            estimator: The `Estimator` that is running.
            *args: The inputs.
        """


class EpochBegin(EventHandler):
    """A handler of the start of each epoch."""

    def epoch_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        """Called before the first batch of each epoch.

        Args:
            estimator: The `Estimator` that is running.
            *args: The inputs.
        """


class EpochEnd(EventHandler):
    """A handler of the end of each epoch."""

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: object) -> bool | None:
        """Called after the last batch of each epoch.

        Args:
            estimator: The `Estimator` that is running.
            *args: The inputs.

        Returns:
            True to end the training.
        """
        return False


class BatchBegin(EventHandler):
    """A handler of the start of each batch."""

    def batch_begin(self, estimator: Estimator, *args: object, **kwargs: Any) -> None:
        """Called before each batch.

        Args:
            estimator: The `Estimator` that is running.
            *args: The inputs.
            **kwargs: `batch`, as the data gave it.
        """


class BatchEnd(EventHandler):
    """A handler of the end of each batch."""

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Any) -> bool | None:
        """Called after each batch.

        Args:
            estimator: The `Estimator` that is running.
            *args: The inputs.
            **kwargs: `batch`, as the data gave it; and `pred`, `label` and `loss`, each a list with
                one array for each device.

        Returns:
            True to end the epoch. To end the training too, also return True from `epoch_end`.
        """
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
