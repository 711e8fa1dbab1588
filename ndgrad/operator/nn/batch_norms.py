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
    """`BatchNorm` of the channels on axis 1, for a layer that `ndev` devices share under `key`.

    A call returns before the next device's begins, so the statistics are those of this call's
    batch. Training with `ndev` above 1 warns of that. Prediction does not depend on it.
    `output_mean_var` gives a list: the result, the mean and the variance.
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
    """`BatchNorm`, and then `relu` of its first result."""
    options = eps, momentum, fix_gamma, use_global_stats, output_mean_var, axis
    found = BatchNorm(data, gamma, beta, moving_mean, moving_var, *options)
    return [relu(found[0]), *found[1:]] if isinstance(found, list) else relu(found)
