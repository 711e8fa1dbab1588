"""Neural-network layers and losses that do not slide a window."""

from ndgrad.operator.nn.activations import Activation, LeakyReLU
from ndgrad.operator.nn.cross_entropy import picked_log_softmax as picked_log_softmax
from ndgrad.operator.nn.cross_entropy import softmax_cross_entropy
from ndgrad.operator.nn.ctc import CTCLoss, ctc_loss
from ndgrad.operator.nn.dropout import Dropout
from ndgrad.operator.nn.normalization import BatchNorm, GroupNorm, InstanceNorm, LayerNorm
from ndgrad.operator.nn.outputs import (
    LinearRegressionOutput,
    LogisticRegressionOutput,
    MAERegressionOutput,
    MakeLoss,
    Softmax,
    SoftmaxOutput,
)
from ndgrad.operator.nn.probabilities import SoftmaxActivation, log_softmax, softmax, softmin
from ndgrad.operator.nn.recurrent import RNN
from ndgrad.operator.nn.recurrent import rnn_param_concat as rnn_param_concat

__all__ = [
    "RNN",
    "Activation",
    "BatchNorm",
    "CTCLoss",
    "Dropout",
    "GroupNorm",
    "InstanceNorm",
    "LayerNorm",
    "LeakyReLU",
    "LinearRegressionOutput",
    "LogisticRegressionOutput",
    "MAERegressionOutput",
    "MakeLoss",
    "Softmax",
    "SoftmaxActivation",
    "SoftmaxOutput",
    "ctc_loss",
    "log_softmax",
    "softmax",
    "softmax_cross_entropy",
    "softmin",
]
