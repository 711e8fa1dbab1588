"""Arrays and the operators on them: `mx.ndarray`, or `mx.nd` for short.

An array has at least one axis, so a single number has the shape `(1,)`. The default dtype is
float32. A negative `axis` counts from the last axis.

Most operators take `out`, an array of the result's shape, dtype and device to write the result
into. They also take `name`, which has an effect only on symbols. An operator that is given a
storage type that it does not list makes the input dense, with a `StorageFallbackWarning`.
"""

from types import ModuleType as _Module

from ndgrad.core.context import waitall as waitall
from ndgrad.core.critical import import_late as _import_late
from ndgrad.ndarray import _internal as _internal
from ndgrad.ndarray import contrib as contrib
from ndgrad.ndarray import image as image
from ndgrad.ndarray import linalg as linalg
from ndgrad.ndarray import op as op
from ndgrad.ndarray import random as random
from ndgrad.ndarray.creation import *
from ndgrad.ndarray.files import *
from ndgrad.ndarray.interop import *
from ndgrad.ndarray.ndarray import NDArray as NDArray
from ndgrad.operator.conversion import *
from ndgrad.operator.custom import Custom as Custom
from ndgrad.operator.detection.regions import ROIPooling as ROIPooling
from ndgrad.operator.elementwise.activations import *
from ndgrad.operator.elementwise.arithmetic import *
from ndgrad.operator.elementwise.comparison import *
from ndgrad.operator.elementwise.maths import *
from ndgrad.operator.elementwise.passthrough import *
from ndgrad.operator.elementwise.selection import *
from ndgrad.operator.extras.assigning import *
from ndgrad.operator.indexing.coordinates import *
from ndgrad.operator.indexing.sequences import *
from ndgrad.operator.indexing.taking import *
from ndgrad.operator.linalg.blas import *
from ndgrad.operator.linalg.decompositions import *
from ndgrad.operator.linalg.diagonals import *
from ndgrad.operator.linalg.dot import *
from ndgrad.operator.linalg.fully_connected import *
from ndgrad.operator.linalg.triangular import *
from ndgrad.operator.nn.activations import *
from ndgrad.operator.nn.batch_norms import BatchNorm_v1 as BatchNorm_v1
from ndgrad.operator.nn.cross_entropy import *
from ndgrad.operator.nn.ctc import *
from ndgrad.operator.nn.dropout import *
from ndgrad.operator.nn.normalization import *
from ndgrad.operator.nn.outputs import *
from ndgrad.operator.nn.probabilities import *
from ndgrad.operator.nn.recurrent import *
from ndgrad.operator.norms.l2_normalization import *
from ndgrad.operator.norms.lrn import *
from ndgrad.operator.norms.norm import *
from ndgrad.operator.reduction.extremes import *
from ndgrad.operator.reduction.logsumexp import *
from ndgrad.operator.reduction.ordering import *
from ndgrad.operator.reduction.picking import *
from ndgrad.operator.reduction.product import *
from ndgrad.operator.reduction.retrieval import *
from ndgrad.operator.reduction.sets import *
from ndgrad.operator.reduction.summaries import *
from ndgrad.operator.reduction.sums import *
from ndgrad.operator.sampling.densities import *
from ndgrad.operator.sampling.discrete import *
from ndgrad.operator.sampling.functions import *
from ndgrad.operator.segments.bags import *
from ndgrad.operator.segments.reducing import *
from ndgrad.operator.shape.axes import *
from ndgrad.operator.shape.joining import *
from ndgrad.operator.shape.like import *
from ndgrad.operator.shape.padding import *
from ndgrad.operator.shape.repeats import *
from ndgrad.operator.shape.reshaping import *
from ndgrad.operator.shape.slices import *
from ndgrad.operator.spatial.bitpacked import *
from ndgrad.operator.spatial.convolution import *
from ndgrad.operator.spatial.cropping import *
from ndgrad.operator.spatial.patches import *
from ndgrad.operator.spatial.pooling import *
from ndgrad.operator.spatial.resampling import *
from ndgrad.operator.spatial.spacing import *
from ndgrad.operator.spatial.warping import *
from ndgrad.operator.updates.adaptive import *
from ndgrad.operator.updates.decoupled import *
from ndgrad.operator.updates.descent import *
from ndgrad.operator.updates.multi_descent import *

# isort: split
from ndgrad.ndarray import sparse as sparse

_LATE = {"np": "numpy", "npx": "numpy_extension"}


def __getattr__(name: str) -> _Module:
    """`F.np` and `F.npx`, where `F` is this module."""
    if name not in (*_LATE, *_LATE.values()):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = module = _import_late(f"ndgrad.{_LATE.get(name, name)}")
    return module
