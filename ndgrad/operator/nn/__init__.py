"""Neural-network layers and losses that do not slide a window."""

from ndgrad.operator.nn.activations import Activation, LeakyReLU
from ndgrad.operator.nn.cross_entropy import picked_log_softmax as picked_log_softmax
from ndgrad.operator.nn.cross_entropy import softmax_cross_entropy
from ndgrad.operator.nn.dropout import Dropout
from ndgrad.operator.nn.normalization import BatchNorm, GroupNorm, InstanceNorm, LayerNorm
from ndgrad.operator.nn.probabilities import SoftmaxActivation, log_softmax, softmax, softmin

__all__ = [
    "Activation",
    "BatchNorm",
    "Dropout",
    "GroupNorm",
    "InstanceNorm",
    "LayerNorm",
    "LeakyReLU",
    "SoftmaxActivation",
    "log_softmax",
    "softmax",
    "softmax_cross_entropy",
    "softmin",
]
