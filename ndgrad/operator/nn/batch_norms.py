"""The other names under which exported models call `BatchNorm`."""

from __future__ import annotations

from ndgrad.core.array import A, Array
from ndgrad.core.errors import naming, warn
from ndgrad.core.tape import mode
from ndgrad.operator.arguments import as_int
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.elementwise.activations import relu
from ndgrad.operator.elementwise.arithmetic import power, subtract
from ndgrad.operator.nn.normalization import BatchNorm
from ndgrad.operator.registry import public
from ndgrad.operator.schema import Auxiliary

__all__ = ["BatchNormWithReLU", "BatchNorm_v1", "SyncBatchNorm"]

BatchNorm_v1 = BatchNorm


@public("BatchNorm", "_contrib_SyncBatchNorm")
def SyncBatchNorm(
    data: Array[A],
    gamma: Array[A],
    beta: Array[A],
    moving_mean: Auxiliary[A],
    moving_var: Auxiliary[A],
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    ndev: int = 1,
    key: str = "",
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `BatchNorm` on axis 1, for models that were written to share it among devices.

    The result is `gamma * (data - mean) / sqrt(var + eps) + beta`. The statistics are not
    synchronised: each call uses those of its own batch, and training with `ndev` above 1 warns of
    that. Prediction is not affected.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, ...)`.
        gamma: The scale, of shape `(channels,)`.
        beta: The shift, of shape `(channels,)`.
        moving_mean: The running mean, of shape `(channels,)`.
        moving_var: The running variance, of shape `(channels,)`.
        eps: Added to the variance, to avoid dividing by zero.
        momentum: The share of the running statistics that is kept, from 0 to 1. PyTorch's
            `momentum` is 1 minus this.
        fix_gamma: Whether to overwrite `gamma` with ones and give it a zero gradient. Turn it off
            to learn the scale.
        use_global_stats: Whether to use the running statistics in training too, without updating
            them.
        output_mean_var: Whether to return the statistics as well.
        ndev: The number of devices that share the layer.
        key: The name under which they share it. It has no effect.

    Returns:
        An array with the shape and dtype of `data`. With `output_mean_var`, a list of that, the
        mean and the variance, the last two of shape `(channels,)`.
    """
    with naming("SyncBatchNorm"):
        if as_int(ndev, "ndev", least=1) > 1 and mode.training and not use_global_stats:
            warn(f"SyncBatchNorm: each of the {ndev} devices uses the statistics of its own batch")
    options = eps, momentum, fix_gamma, use_global_stats, output_mean_var
    found = BatchNorm(data, gamma, beta, moving_mean, moving_var, *options, out=out)
    if not isinstance(found, list):
        return found
    target = None if out is None else found[2]
    return [*found[:2], subtract(power(found[2], -2), eps, out=target)]


@public("BatchNorm", "_contrib_BatchNormWithReLU")
def BatchNormWithReLU(
    data: Array[A],
    gamma: Array[A],
    beta: Array[A],
    moving_mean: Auxiliary[A],
    moving_var: Auxiliary[A],
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    name: str | None = None,
) -> Results[A]:
    """Apply `BatchNorm` and then ReLU: `max(gamma * (data - mean) / sqrt(var + eps) + beta, 0)`.

    In training, the statistics are the batch's, and the running ones are updated in place.

    Storage types: dense only.

    Args:
        data: Floats with their channels on `axis`.
        gamma: The scale, of shape `(channels,)`.
        beta: The shift, of shape `(channels,)`.
        moving_mean: The running mean, of shape `(channels,)`.
        moving_var: The running variance, of shape `(channels,)`.
        eps: Added to the variance, to avoid dividing by zero.
        momentum: The share of the running statistics that is kept, from 0 to 1. PyTorch's
            `momentum` is 1 minus this.
        fix_gamma: Whether to overwrite `gamma` with ones and give it a zero gradient. Turn it off
            to learn the scale.
        use_global_stats: Whether to use the running statistics in training too, without updating
            them.
        output_mean_var: Whether to return the statistics as well.
        axis: The channel axis.
        cudnn_off: Accepted for compatibility; it has no effect.

    Returns:
        An array with the shape and dtype of `data`. With `output_mean_var`, a list of that, the
        mean and `1 / sqrt(var + eps)`, the last two of shape `(channels,)`.
    """
    options = eps, momentum, fix_gamma, use_global_stats, output_mean_var, axis
    found = BatchNorm(data, gamma, beta, moving_mean, moving_var, *options)
    return [relu(found[0]), *found[1:]] if isinstance(found, list) else relu(found)
