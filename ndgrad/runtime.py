"""What this installation can do, under the names of MXNet's build options."""

from __future__ import annotations

import importlib.util
from typing import NamedTuple

import numpy as np

from ndgrad.core.context import num_gpus
from ndgrad.core.errors import InvalidValueError

__all__ = ["Feature", "Features", "feature_list"]

# By NumPy's names for them.
_INSTRUCTIONS = {
    "CPU_SSE": "SSE", "CPU_SSE2": "SSE2", "CPU_SSE3": "SSE3", "CPU_SSE4_1": "SSE41",
    "CPU_SSE4_2": "SSE42", "CPU_AVX": "AVX", "CPU_AVX2": "AVX2", "F16C": "F16C",
}  # fmt: skip
_BLAS = {
    "BLAS_OPEN": "openblas", "BLAS_ATLAS": "atlas", "BLAS_MKL": "mkl", "BLAS_APPLE": "accelerate",
}  # fmt: skip
_NEVER = (
    "CUDNN", "NCCL", "TENSORRT", "CPU_SSE4A", "OPENMP", "SSE", "JEMALLOC", "MKLDNN", "CAFFE",
    "CXX14", "SIGNAL_HANDLER", "DEBUG", "TVM_OP",
)  # fmt: skip


class Feature(NamedTuple):
    """One of MXNet's build options, and whether what it stands for works here.

    Args:
        name: The option's name, such as "CUDA" or "BLAS_OPEN".
        enabled: Whether it works.
    """

    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """List a `Feature` for each of MXNet's build options.

    "CUDA" says that a GPU is usable, "OPENCV" that Pillow is there to read images, and
    "DIST_KVSTORE" that mpi4py is installed. The `CPU_*` ones describe this processor, and the
    `BLAS_*` ones NumPy's library.
    """
    instructions = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]["name"].lower()
    enabled = {
        **dict.fromkeys(("CUDA", "CUDA_RTC"), num_gpus() > 0),
        **{name: instructions.get(own, False) for name, own in _INSTRUCTIONS.items()},
        **{name: library in blas for name, library in _BLAS.items()},
        **dict.fromkeys(("LAPACK", "PROFILER", "INT64_TENSOR_SIZE"), True),
        "OPENCV": importlib.util.find_spec("PIL") is not None,
        "DIST_KVSTORE": importlib.util.find_spec("mpi4py") is not None,
        **dict.fromkeys(_NEVER, False),
    }
    return [Feature(*item) for item in enabled.items()]


class Features(dict[str, Feature]):
    """A dict of what `feature_list` gives, by name.

    Examples:
        >>> mx.runtime.Features().is_enabled("int64_tensor_size")
        True
    """

    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def __repr__(self) -> str:
        return repr(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """Say whether a feature works here.

        Args:
            feature_name: Its name, in any case. An unknown one is an error.
        """
        if feature_name.upper() not in self:
            raise InvalidValueError(f"is_enabled: {feature_name!r} is not one of {', '.join(self)}")
        return self[feature_name.upper()].enabled
