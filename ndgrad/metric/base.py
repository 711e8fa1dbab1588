"""What every metric shares, and metrics made of other metrics or of functions."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from numpy import asarray
from numpy.typing import ArrayLike
from numpy.typing import NDArray as HostArray

from ndgrad.core.capture import replayed
from ndgrad.core.errors import InvalidValueError, UnsupportedError, naming
from ndgrad.ndarray import NDArray

Names: TypeAlias = Sequence[str] | None
Arrays: TypeAlias = NDArray | ArrayLike | Sequence[object] | None
Values: TypeAlias = HostArray[Any]
M = TypeVar("M", bound="type[EvalMetric]")

_CLASSES: dict[str, type[EvalMetric]] = {}


def register(klass: M, name: str | None = None) -> M:
    """Let `create` find a metric class by name. It also serves as a class decorator.

    Args:
        klass: A subclass of `EvalMetric`, which is returned.
        name: The name, in which case does not matter; by default that of the class.
    """
    _CLASSES[(name or klass.__name__).lower()] = klass
    return klass


def alias(*aliases: str) -> Callable[[M], M]:
    """A class decorator that lets `create` find a metric under more names, and under its own.

    Args:
        *aliases: The further names.
    """

    def define(klass: M) -> M:
        for name in aliases:
            register(klass, name)
        return register(klass)

    return define


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """Make a metric from a name, a function, a list or a saved configuration.

    Args:
        metric: A class's name or alias, such as "acc"; a function for `CustomMetric`; a metric,
            which is returned as it is; a list of any of these, for a `CompositeEvalMetric`; the
            result of `get_config`, as a dict or as JSON; or the JSON `[name, options]`.
        *args: Arguments for the metric's constructor.
        **kwargs: Keyword arguments for it.

    Examples:
        >>> mx.metric.create(["acc", "mse"]).get()
        (['accuracy', 'mse'], [nan, nan])
    """
    if isinstance(metric, str) and metric.startswith(("{", "[")):
        with naming("metric.create"):
            match json.loads(metric):
                case [str(name), dict(options)]:
                    metric = {**options, "metric": name}
                case described:
                    metric = described
    if isinstance(metric, dict) and "metric" in metric:
        options = metric | kwargs
        return create(options.pop("metric"), *args, **options)
    if isinstance(metric, EvalMetric) and not args and not kwargs:
        return metric
    if isinstance(metric, list):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if callable(metric):
        return CustomMetric(metric, *args, **kwargs)
    if not isinstance(metric, str) or metric.lower() not in _CLASSES:
        raise InvalidValueError(f"metric.create: {metric!r} is not one of {', '.join(_CLASSES)}")
    return _CLASSES[metric.lower()](*args, **kwargs)


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> Any:
    """Raise a `ValueError` unless labels and predictions match in length, and return the pair.

    Args:
        labels: An array of labels, or a list with one for each of the model's outputs.
        preds: An array of predictions, or a list with one for each array of labels.
        wrap: Whether to return a lone array as a list of one.
        shape: Whether to compare the shapes of two arrays, and not only their lengths.
    """
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if sizes[0] != sizes[1]:
        raise InvalidValueError(f"labels {sizes[0]} do not match predictions {sizes[1]}")
    return (listed(labels), listed(preds)) if wrap else (labels, preds)


def listed(arrays: Any) -> list[NDArray | float | str]:
    return list(arrays) if isinstance(arrays, (list, tuple)) else [arrays]


def on_host(array: Any) -> Values:
    return array.asnumpy() if isinstance(array, NDArray) else asarray(array)


class EvalMetric:
    """The base class of metrics, which collect a running score batch by batch.

    A subclass's `update` adds to `sum_metric` and `num_inst`, and `get` reports their ratio. It may
    also add to `global_sum_metric` and `global_num_inst`, which `reset_local` leaves alone.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
        **kwargs: A subclass's own arguments, which `get_config` reports. `has_global_stats=True`
            says that it keeps the global pair.
    """

    def __init__(
        self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name: Any = str(name)
        self.output_names, self.label_names = output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    @replayed
    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Add a batch to the running score.

        Args:
            labels: An array of labels, or a list with one for each of the model's outputs.
            preds: An array of predictions, or a list with one for each array of labels.
        """
        raise UnsupportedError(f"{type(self).__name__} has no update method")

    @replayed
    def update_dict(self, label: Mapping[str, object], pred: Mapping[str, object]) -> None:
        """Add a batch, of the arrays that `label_names` and `output_names` select.

        Args:
            label: The batch's labels, by name.
            pred: The model's outputs, by name.
        """
        self.update(
            [label[name] for name in self.label_names or label],
            [pred[name] for name in self.output_names or pred],
        )

    @replayed
    def reset(self) -> None:
        """Forget all batches so far."""
        self.sum_metric: Any = 0.0
        self.global_sum_metric: Any = 0.0
        self.num_inst: Any = 0
        self.global_num_inst: Any = 0

    @replayed
    def reset_local(self) -> None:
        """Forget what `get` reports, but not what `get_global` does."""
        self.sum_metric, self.num_inst = 0.0, 0

    def _value(self, total: float, count: int) -> float:
        return total / count

    def get(self) -> tuple[Any, Any]:
        """The metric's name, and its value since the last reset. With no batch the value is NaN."""
        return self.name, self._value(self.sum_metric, self.num_inst) if self.num_inst else math.nan

    def get_global(self) -> tuple[str, float]:
        """The metric's name, and its value since the last `reset`, whatever `reset_local` did."""
        if not self._has_global_stats:
            return self.get()
        total, count = self.global_sum_metric, self.global_num_inst
        return self.name, self._value(total, count) if count else math.nan

    def get_name_value(self) -> list[tuple[str, float]]:
        """The result of `get`, as a list of `(name, value)` pairs."""
        return list(zip(*map(listed, self.get()), strict=True))

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """The result of `get_global`, as a list of `(name, value)` pairs."""
        return list(zip(*map(listed, self.get_global()), strict=True))

    def get_config(self) -> dict[str, Any]:
        """Keyword arguments from which `create` makes the same metric."""
        names = {"output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, "name": self.name, **names}

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"


class PairMetric(EvalMetric):
    """A metric that scores each array of predictions against its labels, on the host."""

    def __init__(self, name: str, output_names: Names, label_names: Names, **config: Any) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, **config)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        """What to add to `sum_metric` and to `num_inst`."""
        raise NotImplementedError

    def _of_batch(self, scores: list[tuple[Any, int]]) -> list[tuple[Any, int]]:
        """What one update adds, from the scores of its pieces."""
        return scores

    def _merged(self, total: Any, count: int, more: Any) -> Any:
        return total + more

    @replayed
    def update(self, labels: Arrays, preds: Arrays) -> None:
        with naming(type(self).__name__):
            pairs = zip(*check_label_shapes(listed(labels), listed(preds)), strict=True)
            scores = [self._score(on_host(label), on_host(pred)) for label, pred in pairs]
        for total, count in self._of_batch(scores):
            self.sum_metric = self._merged(self.sum_metric, self.num_inst, total)
            self.global_sum_metric = self._merged(
                self.global_sum_metric, self.global_num_inst, total
            )
            self.num_inst += count
            self.global_num_inst += count


@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics that are updated together. `get` gives a list of names and one of values.

    Args:
        metrics: Metrics, or anything else that `create` takes, such as their names.
        name: The name of the group, which `get_config` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names, has_global_stats=True)
        for metric in metrics or ():
            self.add(metric)

    def add(self, metric: object) -> None:
        """Add a metric to the group.

        Args:
            metric: A metric, or anything else that `create` takes.
        """
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """One metric of the group.

        Args:
            index: Its position, in the order in which they were added.
        """
        return self.metrics[index]

    @replayed
    def update(self, labels: Arrays, preds: Arrays) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    @replayed
    def update_dict(self, label: Mapping[str, object], pred: Mapping[str, object]) -> None:
        label = {name: label[name] for name in self.label_names or label}
        pred = {name: pred[name] for name in self.output_names or pred}
        for metric in self.metrics:
            metric.update_dict(label, pred)

    @replayed
    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    @replayed
    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _unzipped([pair for each in self.metrics for pair in each.get_name_value()])

    def get_global(self) -> tuple[Any, Any]:
        return _unzipped([pair for each in self.metrics for pair in each.get_global_name_value()])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": [each.get_config() for each in self.metrics]}


def _unzipped(pairs: Sequence[tuple[str, float]]) -> tuple[list[str], list[float]]:
    return [name for name, _ in pairs], [value for _, value in pairs]


@register
class CustomMetric(PairMetric):
    """A metric that a function of NumPy arrays computes.

    Args:
        feval: Called as `f(label, pred)`, with NumPy arrays. It gives the batch's score, and scores
            are averaged; or `(total, count)`, and the totals are divided by the counts.
        name: The name that `get` reports; by default the function's.
        allow_extra_outputs: Whether to ignore predictions beyond the number of label arrays.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.

    Examples:
        >>> worst = mx.metric.CustomMetric(lambda y, p: float(abs(y - p).max()), "worst")
        >>> worst.update(mx.nd.array([1, 2]), mx.nd.array([1, 5]))
        >>> worst.get()
        ('worst', 3.0)
    """

    def __init__(
        self,
        feval: Callable[..., Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        name = name or (f"custom({feval.__name__})" if "<" in feval.__name__ else feval.__name__)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs
        config = {"feval": feval, "allow_extra_outputs": allow_extra_outputs}
        super().__init__(name, output_names, label_names, **config)

    @replayed
    def update(self, labels: Arrays, preds: Arrays) -> None:
        count = len(listed(labels)) if self._allow_extra_outputs else None
        super().update(labels, listed(preds)[:count])

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        score = self._feval(label, pred)
        return score if isinstance(score, tuple) else (score, 1)


def np(
    numpy_feval: Callable[..., Any], name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """Make a `CustomMetric` of a function of NumPy arrays.

    Args:
        numpy_feval: Called as `f(label, pred)`, with NumPy arrays. It gives the batch's score, and
            scores are averaged; or `(total, count)`, and the totals are divided by the counts.
        name: The name that `get` reports; by default the function's.
        allow_extra_outputs: Whether to ignore predictions beyond the number of label arrays.
    """
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
