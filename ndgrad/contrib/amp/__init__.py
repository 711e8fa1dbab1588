"""Automatic mixed precision: float16 where it is safe, with a scaled loss."""

from ndgrad.contrib.amp.amp import init
from ndgrad.contrib.amp.conversion import convert_hybrid_block, convert_model, convert_symbol
from ndgrad.contrib.amp.policy import (
    list_conditional_fp32_ops,
    list_fp32_ops,
    list_loss_output_functions,
    list_lp16_fp32_ops,
    list_lp16_ops,
    list_widest_type_cast,
)
from ndgrad.contrib.amp.scaling import LossScaler, init_trainer, scale_loss, unscale

__all__ = [
    "LossScaler", "convert_hybrid_block", "convert_model", "convert_symbol", "init", "init_trainer",
    "list_conditional_fp32_ops", "list_fp32_ops", "list_loss_output_functions",
    "list_lp16_fp32_ops", "list_lp16_ops", "list_widest_type_cast", "scale_loss", "unscale",
]  # fmt: skip
