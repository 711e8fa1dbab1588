"""Arrays and the operators on them; also `ndgrad.nd`."""

from ndgrad.core.context import waitall as waitall
from ndgrad.ndarray import contrib as contrib
from ndgrad.ndarray import linalg as linalg
from ndgrad.ndarray import random as random
from ndgrad.ndarray.creation import *
from ndgrad.ndarray.files import *
from ndgrad.ndarray.interop import *
from ndgrad.ndarray.ndarray import NDArray as NDArray
from ndgrad.operator.conversion import *
from ndgrad.operator.custom import Custom as Custom
from ndgrad.operator.elementwise import *
from ndgrad.operator.indexing import *
from ndgrad.operator.linalg import *
from ndgrad.operator.nn import *
from ndgrad.operator.norms import *
from ndgrad.operator.reduction import *
from ndgrad.operator.sampling import *
from ndgrad.operator.shape import *
from ndgrad.operator.spatial import *
from ndgrad.operator.updates import *

# isort: split
from ndgrad.ndarray import sparse as sparse
