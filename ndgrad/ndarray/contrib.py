"""`nd.contrib`: the operators that MXNet keeps under that name."""

from ndgrad.operator.elementwise.comparison import isfinite, isinf, isnan
from ndgrad.operator.elementwise.passthrough import div_sqrt_dim
from ndgrad.operator.indexing.coordinates import index_copy
from ndgrad.operator.indexing.taking import boolean_mask
from ndgrad.operator.nn.ctc import CTCLoss, ctc_loss
from ndgrad.operator.shape.like import arange_like, index_array
from ndgrad.operator.spatial.resampling import AdaptiveAvgPooling2D, BilinearResize2D
from ndgrad.operator.updates.adaptive import group_adagrad_update
from ndgrad.operator.updates.decoupled import adamw_update, mp_adamw_update
from ndgrad.operator.updates.multi_tensor import (
    multi_adamw_update,
    multi_lamb_update,
    multi_mp_adamw_update,
    multi_mp_lamb_update,
)

__all__ = [
    "AdaptiveAvgPooling2D", "BilinearResize2D", "CTCLoss", "adamw_update", "arange_like",
    "boolean_mask", "ctc_loss", "div_sqrt_dim", "group_adagrad_update", "index_array", "index_copy",
    "isfinite", "isinf", "isnan", "mp_adamw_update", "multi_adamw_update", "multi_lamb_update",
    "multi_mp_adamw_update", "multi_mp_lamb_update",
]  # fmt: skip
