"""`nd.linalg`: the operators `nd.linalg_*`, without the prefix."""

from ndgrad.operator.linalg.blas import linalg_gemm as gemm
from ndgrad.operator.linalg.blas import linalg_gemm2 as gemm2
from ndgrad.operator.linalg.blas import linalg_syrk as syrk
from ndgrad.operator.linalg.decompositions import linalg_det as det
from ndgrad.operator.linalg.decompositions import linalg_gelqf as gelqf
from ndgrad.operator.linalg.decompositions import linalg_inverse as inverse
from ndgrad.operator.linalg.decompositions import linalg_potrf as potrf
from ndgrad.operator.linalg.decompositions import linalg_slogdet as slogdet
from ndgrad.operator.linalg.decompositions import linalg_syevd as syevd
from ndgrad.operator.linalg.diagonals import linalg_extractdiag as extractdiag
from ndgrad.operator.linalg.diagonals import linalg_extracttrian as extracttrian
from ndgrad.operator.linalg.diagonals import linalg_makediag as makediag
from ndgrad.operator.linalg.diagonals import linalg_maketrian as maketrian
from ndgrad.operator.linalg.diagonals import linalg_sumlogdiag as sumlogdiag
from ndgrad.operator.linalg.triangular import linalg_potri as potri
from ndgrad.operator.linalg.triangular import linalg_trmm as trmm
from ndgrad.operator.linalg.triangular import linalg_trsm as trsm

__all__ = [
    "det", "extractdiag", "extracttrian", "gelqf", "gemm", "gemm2", "inverse", "makediag",
    "maketrian", "potrf", "potri", "slogdet", "sumlogdiag", "syevd", "syrk", "trmm", "trsm",
]  # fmt: skip
