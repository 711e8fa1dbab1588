"""Running measures of a model's predictions."""

from ndgrad.metric.base import (
    CompositeEvalMetric,
    CustomMetric,
    EvalMetric,
    alias,
    check_label_shapes,
    create,
    np,
    register,
)
from ndgrad.metric.classification import (
    F1,
    MCC,
    PCC,
    Accuracy,
    CrossEntropy,
    NegativeLogLikelihood,
    Perplexity,
    TopKAccuracy,
)
from ndgrad.metric.ranking import AUC, MRR, NDCG, Recall
from ndgrad.metric.regression import MAE, MSE, RMSE, Caffe, Loss, PearsonCorrelation, Torch

__all__ = [
    "AUC", "F1", "MAE", "MCC", "MRR", "MSE", "NDCG", "PCC", "RMSE", "Accuracy", "Caffe",
    "CompositeEvalMetric", "CrossEntropy", "CustomMetric", "EvalMetric", "Loss",
    "NegativeLogLikelihood", "PearsonCorrelation", "Perplexity", "Recall", "TopKAccuracy", "Torch",
    "alias", "check_label_shapes", "create", "np", "register",
]  # fmt: skip
