"""Loss scaling, which keeps small float16 gradients from becoming zero."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.core.capture import replayed
from ndgrad.core.errors import InvalidTypeError, MXNetError
from ndgrad.gluon import Parameter, Trainer
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Optimizer

Loss = TypeVar("Loss", NDArray, list[NDArray])
_SAVED = "_loss_scaling"


class LossScaler:
    """A factor on the loss, which keeps small float16 gradients from becoming zero.

    It starts at `2**16`, halves when a gradient overflows, and doubles after 2,000 steps without
    that, up to `2**24`. A change takes effect one step after the step that caused it.
    `init_trainer` makes one, and the trainer's checkpoints and state files include its scale.
    """

    def __init__(self) -> None:
        # Programs save, restore and set these under MXNet's names.
        self._loss_scale = self._next_loss_scale = 2.0**16
        self._max_loss_scale, self._scale_seq_len, self._unskipped = 2.0**24, 2000, 0
        self._carried = 1.0  # the factor that is in the gradients now

    @property
    def loss_scale(self) -> float:
        """What the next loss is multiplied by."""
        return self._loss_scale

    @autograd.pause()
    def has_overflow(self, params: Iterable[Parameter]) -> bool:
        """Say whether any gradient holds inf or NaN. This counts as a step, and adjusts the scale.

        Args:
            params: The parameters whose gradients are checked.
        """
        trained = [param for param in params if param.grad_req != "null"]
        found = not _are_finite([gradient for param in trained for gradient in param.list_grad()])
        if trained:  # a rank sees only its own rows of a sharded table
            found = any(trained[0]._world.agree("allreduce overflow", found))
        self._loss_scale = self._next_loss_scale
        self._unskipped = 0 if found else self._unskipped + 1
        if found:
            self._schedule(self._loss_scale / 2)
        elif self._unskipped >= self._scale_seq_len:
            self._unskipped = 0
            self._schedule(min(2 * self._loss_scale, self._max_loss_scale))
        return found

    def _schedule(self, scale: float) -> None:
        self._next_loss_scale = scale
        logging.getLogger(__name__).info("The loss scale becomes %g", scale)

    def _end_step(self, params: Sequence[Parameter]) -> float | None:
        carried, self._carried = self._carried, 1.0
        return None if self.has_overflow(params) else carried

    @replayed
    def _scaled(self, losses: list[NDArray]) -> list[NDArray]:
        self._carried = self.loss_scale
        return [_times(loss, self._carried) for loss in losses]

    @contextlib.contextmanager
    def _saved_with(self, optimizer: Optimizer) -> Iterator[None]:
        """An optimizer's attributes are saved with it, so the scale is one of them meanwhile."""
        scales = float(self._loss_scale), float(self._next_loss_scale)
        vars(optimizer)[_SAVED] = *scales, int(self._unskipped)
        try:
            yield
        finally:
            del vars(optimizer)[_SAVED]

    def _resume_from(self, optimizer: Optimizer) -> None:
        """Take the scale that was loaded into an optimizer, if any was."""
        match vars(optimizer).pop(_SAVED, None):
            case float(scale), float(following), int(unskipped):
                self._loss_scale, self._next_loss_scale = scale, following
                self._unskipped = unskipped


def _are_finite(arrays: Sequence[NDArray]) -> bool:
    """It waits once for each device."""
    values: dict[object, list[NDArray]] = {}
    for array in arrays:
        values.setdefault(array.ctx, []).append(array)
    return all(nd.multi_all_finite(*group) for group in values.values())


def _checked(caller: str, trainer: Trainer) -> Trainer:
    if not isinstance(trainer, Trainer):
        raise InvalidTypeError(f"{caller}: needs a gluon.Trainer, not {type(trainer).__name__}")
    return trainer


def _scaler_of(caller: str, trainer: Trainer) -> LossScaler:
    if not isinstance(scaler := _checked(caller, trainer)._amp_loss_scaler, LossScaler):
        raise MXNetError(f"{caller}: call amp.init_trainer first")
    return scaler


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Give a trainer a `LossScaler`. It then skips any step whose gradients are not finite.

    Args:
        optimizer_or_trainer: A `gluon.Trainer`. A bare optimizer is refused.
    """
    trainer = _checked("init_trainer", optimizer_or_trainer)
    trainer._amp_loss_scaler = LossScaler()
    trainer._amp_loss_scaler._resume_from(trainer.optimizer)


@contextlib.contextmanager
def scale_loss(loss: Loss, optimizer_or_trainer: Trainer) -> Iterator[Loss]:
    """Multiply a loss by the trainer's scale, which its next step divides out of the gradients.

    Use it as a `with` block while recording, and call `backward` on what it gives.

    Args:
        loss: An array, or a list of them.
        optimizer_or_trainer: A `gluon.Trainer` that was given to `init_trainer`.

    Yields:
        The scaled loss or list of losses. A float16 loss becomes float32.
    """
    scaler = _scaler_of("scale_loss", optimizer_or_trainer)
    yield scaler._scaled([loss])[0] if isinstance(loss, NDArray) else scaler._scaled(list(loss))


def _times(loss: NDArray, scale: float) -> NDArray:
    # float16 cannot hold the first scale itself.
    return (loss.astype("float32") if loss.dtype.__name__ == "float16" else loss) * scale


@replayed
@autograd.pause()
def unscale(optimizer_or_trainer: Trainer) -> None:
    """Divide the gradients by the loss scale now, so that they can be read or clipped.

    The trainer's next step then does not divide them again.

    Args:
        optimizer_or_trainer: A `gluon.Trainer` that was given to `init_trainer`.
    """
    scaler = _scaler_of("unscale", optimizer_or_trainer)
    for _, param in optimizer_or_trainer._trained():
        for gradient in param.list_grad():
            gradient *= 1 / scaler._carried
    scaler._carried = 1.0
