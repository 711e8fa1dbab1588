"""`nd.contrib`: the operators that MXNet keeps under that name."""

from ndgrad.operator.control_flow import cond, foreach, while_loop
from ndgrad.operator.detection.boxes import box_decode, box_encode, box_iou
from ndgrad.operator.detection.matching import bipartite_matching
from ndgrad.operator.detection.multibox import MultiBoxDetection, MultiBoxPrior, MultiBoxTarget
from ndgrad.operator.detection.proposals import MultiProposal, Proposal
from ndgrad.operator.detection.regions import PSROIPooling, ROIAlign
from ndgrad.operator.detection.suppression import box_nms, box_non_maximum_suppression
from ndgrad.operator.elementwise.comparison import isfinite, isinf, isnan
from ndgrad.operator.elementwise.passthrough import div_sqrt_dim
from ndgrad.operator.extras.entrywise import (
    allclose,
    gradientmultiplier,
    quadratic,
    round_ste,
    sign_ste,
)
from ndgrad.operator.extras.signals import count_sketch, fft, ifft
from ndgrad.operator.extras.sparse import SparseEmbedding, getnnz
from ndgrad.operator.indexing.coordinates import index_copy
from ndgrad.operator.indexing.taking import boolean_mask
from ndgrad.operator.nn.attention import (
    interleaved_matmul_encdec_qk,
    interleaved_matmul_encdec_valatt,
    interleaved_matmul_selfatt_qk,
    interleaved_matmul_selfatt_valatt,
)
from ndgrad.operator.nn.batch_norms import BatchNormWithReLU, SyncBatchNorm
from ndgrad.operator.nn.ctc import CTCLoss, ctc_loss
from ndgrad.operator.sampling.candidates import rand_zipfian
from ndgrad.operator.shape.like import arange_like, index_array
from ndgrad.operator.spatial.deformable import DeformableConvolution, ModulatedDeformableConvolution
from ndgrad.operator.spatial.resampling import AdaptiveAvgPooling2D, BilinearResize2D
from ndgrad.operator.updates.adaptive import group_adagrad_update
from ndgrad.operator.updates.decoupled import adamw_update, mp_adamw_update
from ndgrad.operator.updates.multi_decoupled import (
    multi_adamw_update,
    multi_lamb_update,
    multi_mp_adamw_update,
    multi_mp_lamb_update,
)

__all__ = [
    "AdaptiveAvgPooling2D", "BatchNormWithReLU", "BilinearResize2D", "CTCLoss",
    "DeformableConvolution", "ModulatedDeformableConvolution", "MultiBoxDetection", "MultiBoxPrior",
    "MultiBoxTarget", "MultiProposal", "PSROIPooling", "Proposal", "ROIAlign", "SparseEmbedding",
    "SyncBatchNorm", "adamw_update", "allclose", "arange_like", "bipartite_matching",
    "boolean_mask", "box_decode", "box_encode", "box_iou", "box_nms", "box_non_maximum_suppression",
    "cond", "count_sketch", "ctc_loss", "div_sqrt_dim", "fft", "foreach", "getnnz",
    "gradientmultiplier", "group_adagrad_update", "ifft", "index_array", "index_copy",
    "interleaved_matmul_encdec_qk", "interleaved_matmul_encdec_valatt",
    "interleaved_matmul_selfatt_qk", "interleaved_matmul_selfatt_valatt", "isfinite", "isinf",
    "isnan", "mp_adamw_update", "multi_adamw_update", "multi_lamb_update", "multi_mp_adamw_update",
    "multi_mp_lamb_update", "quadratic", "rand_zipfian", "round_ste", "sign_ste", "while_loop",
]  # fmt: skip
