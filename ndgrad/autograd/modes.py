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
    """Start a `with` block in which this thread records operators, for `backward` to follow.

    A call is recorded if one of its inputs has a gradient attached, or is the result of a recorded
    call. Both modes are put back at the end of the block. It also works as a decorator.

    Args:
        train_mode: Whether `Dropout` and `BatchNorm` behave as in training within the block.

    Examples:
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
    """Start a `with` block in which this thread records nothing, like PyTorch's `no_grad`.

    Args:
        train_mode: Whether `Dropout` and `BatchNorm` behave as in training within the block. By
            default they do not, even if they did outside it.

    Examples:
        >>> with mx.autograd.record(), mx.autograd.pause():
        ...     mx.autograd.is_recording(), mx.autograd.is_training()
        (False, False)
    """
    return _Scope(False, bool(train_mode))


def train_mode() -> _Scope:
    """Start a `with` block in which `Dropout` and `BatchNorm` behave as in training.

    It does not change whether operators are recorded.
    """
    return _Scope(None, True)


def predict_mode() -> _Scope:
    """Start a `with` block in which `Dropout` and `BatchNorm` behave as in inference.

    It does not change whether operators are recorded.
    """
    return _Scope(None, False)


def is_recording() -> bool:
    """Return whether this thread is recording operators for a backward pass."""
    return mode.recording


def is_training() -> bool:
    """Return whether `Dropout` and `BatchNorm` behave as in training in this thread."""
    return mode.training


def set_recording(is_recording: bool) -> bool:
    """Turn recording on or off in this thread, without a `with` block.

    Args:
        is_recording: Whether to record operators from now on. The training mode is not changed.

    Returns:
        Whether the thread was recording before.
    """
    previous, mode.recording = mode.recording, bool(is_recording)
    return previous


def set_training(train_mode: bool) -> bool:
    """Turn the training mode on or off in this thread, without a `with` block.

    Args:
        train_mode: Whether `Dropout` and `BatchNorm` behave as in training from now on.

    Returns:
        Whether the thread was in training mode before.
    """
    previous, mode.training = mode.training, bool(train_mode)
    return previous
