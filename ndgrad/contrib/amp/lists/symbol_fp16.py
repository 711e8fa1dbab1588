"""The operators that run in float16, and those that run in float32."""

FP16_FUNCS = ["Convolution", "Deconvolution", "FullyConnected", "RNN"]
LOSS_OUTPUT_FUNCTIONS = [
    "SoftmaxOutput", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput",
]  # fmt: skip
# Their results leave float16's range, or are long sums. All of `linalg` joins them.
FP32_FUNCS = [
    *LOSS_OUTPUT_FUNCTIONS,
    "exp", "expm1", "log", "log2", "log10", "log1p", "sinh", "cosh", "tan", "arcsin",
    "arccos", "arctanh", "erfinv", "gamma", "gammaln", "square", "reciprocal", "rsqrt", "rcbrt",
    "_rdiv_scalar", "broadcast_power", "_power_scalar", "_rpower_scalar", "broadcast_hypot",
    "_hypot_scalar", "sum", "nansum", "mean", "prod", "nanprod", "norm", "moments", "khatri_rao",
    "argsort", "topk", "softmax", "softmin", "log_softmax", "softmax_with_length",
    "picked_log_softmax", "SoftmaxActivation", "softmax_cross_entropy", "CTCLoss", "smooth_l1",
    "MakeLoss", "make_loss", "InstanceNorm", "LayerNorm", "GroupNorm", "L2Normalization", "LRN",
    "Custom",
]  # fmt: skip
CONDITIONAL_FP32_FUNCS = [
    ("Activation", "act_type", ["softrelu"]),
    ("LeakyReLU", "act_type", ["elu", "selu"]),
]
