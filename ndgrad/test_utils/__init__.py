"""Helpers for users' own tests."""

from ndgrad.test_utils import arrays, comparing, gradients, sampling, settings, symbols
from ndgrad.test_utils.arrays import *
from ndgrad.test_utils.comparing import *
from ndgrad.test_utils.gradients import *
from ndgrad.test_utils.sampling import *
from ndgrad.test_utils.settings import *
from ndgrad.test_utils.symbols import *

__all__ = []
__all__ += arrays.__all__
__all__ += comparing.__all__
__all__ += gradients.__all__
__all__ += sampling.__all__
__all__ += settings.__all__
__all__ += symbols.__all__
