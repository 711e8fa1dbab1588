"""Whether this thread is recording, and whether it is training."""

from __future__ import annotations

from contextlib import ContextDecorator

from ndgrad.core.tape import mode


class _Scope(ContextDecorator):
    """Sets the modes that are not None, and puts both back afterwards."""

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._recording, self._training = recording, training
        self._outer: list[tuple[bool, bool]] = []

    def _recreate_cm(self) -> _Scope:
        return _Scope(self._recording, self._training)  # threads may share a decorated function

    def __enter__(self) -> None:
        self._outer.append((mode.recording, mode.training))
        if self._recording is not None:
            mode.recording = self._recording
        if self._training is not None:
            mode.training = self._training

    def __exit__(self, *exception: object) -> None:
        mode.recording, mode.training = self._outer.pop()


def record(train_mode: bool = True) -> _Scope:
    """A `with` block in which operators are recorded, so that `backward` can follow them.

    >>> x = mx.nd.array([1, 2])
    >>> x.attach_grad()
    >>> with mx.autograd.record():
    ...     y = x * x
    >>> y.backward()
    >>> x.grad.asnumpy()
    array([2., 4.], dtype=float32)
    """
    return _Scope(True, bool(train_mode))


def pause(train_mode: bool = False) -> _Scope:
    """A `with` block in which nothing is recorded."""
    return _Scope(False, bool(train_mode))


def train_mode() -> _Scope:
    """A `with` block in which `Dropout` and `BatchNorm` behave as in training."""
    return _Scope(None, True)


def predict_mode() -> _Scope:
    """A `with` block in which `Dropout` and `BatchNorm` behave as in inference."""
    return _Scope(None, False)


def is_recording() -> bool:
    """Whether this thread is recording."""
    return mode.recording


def is_training() -> bool:
    """Whether this thread is in training mode."""
    return mode.training


def set_recording(is_recording: bool) -> bool:
    """Turn recording on or off in this thread; return what it was."""
    previous, mode.recording = mode.recording, bool(is_recording)
    return previous


def set_training(train_mode: bool) -> bool:
    """Turn training mode on or off in this thread; return what it was."""
    previous, mode.training = mode.training, bool(train_mode)
    return previous
