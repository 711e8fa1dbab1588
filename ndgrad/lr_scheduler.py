"""Learning-rate schedules, where MXNet keeps them."""

from ndgrad.optimizer.schedules import (
    CosineScheduler,
    FactorScheduler,
    LRScheduler,
    MultiFactorScheduler,
    PolyScheduler,
)

__all__ = [
    "CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler",
]  # fmt: skip
