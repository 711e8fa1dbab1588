"""Matrix products, dense and sparse, and linear algebra."""

from ndgrad.operator.linalg.blas import khatri_rao, linalg_gemm, linalg_gemm2, linalg_syrk
from ndgrad.operator.linalg.decompositions import (
    linalg_det,
    linalg_gelqf,
    linalg_inverse,
    linalg_potrf,
    linalg_slogdet,
    linalg_syevd,
)
from ndgrad.operator.linalg.diagonals import (
    linalg_extractdiag,
    linalg_extracttrian,
    linalg_makediag,
    linalg_maketrian,
    linalg_sumlogdiag,
)
from ndgrad.operator.linalg.dot import batch_dot, dot, matmul
from ndgrad.operator.linalg.fully_connected import FullyConnected
from ndgrad.operator.linalg.triangular import linalg_potri, linalg_trmm, linalg_trsm

__all__ = [
    "FullyConnected",
    "batch_dot",
    "dot",
    "khatri_rao",
    "linalg_det",
    "linalg_extractdiag",
    "linalg_extracttrian",
    "linalg_gelqf",
    "linalg_gemm",
    "linalg_gemm2",
    "linalg_inverse",
    "linalg_makediag",
    "linalg_maketrian",
    "linalg_potrf",
    "linalg_potri",
    "linalg_slogdet",
    "linalg_sumlogdiag",
    "linalg_syevd",
    "linalg_syrk",
    "linalg_trmm",
    "linalg_trsm",
    "matmul",
]
