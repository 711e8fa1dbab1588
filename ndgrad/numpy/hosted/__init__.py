"""The functions that NumPy itself computes, on the CPU and with no gradient."""

from ndgrad.numpy.hosted import curves, entrywise, finance, selecting, statistics
from ndgrad.numpy.hosted.curves import *
from ndgrad.numpy.hosted.entrywise import *
from ndgrad.numpy.hosted.finance import *
from ndgrad.numpy.hosted.selecting import *
from ndgrad.numpy.hosted.statistics import *

__all__: list[str] = []
__all__ += curves.__all__
__all__ += entrywise.__all__
__all__ += finance.__all__
__all__ += selecting.__all__
__all__ += statistics.__all__
