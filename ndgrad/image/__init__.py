"""Reading, changing and batching images, which are arrays (height, width, channel) in RGB."""

from ndgrad.image import augmenters, detection, functions, iterators
from ndgrad.image import detection as det
from ndgrad.image.augmenters import *
from ndgrad.image.detection import *
from ndgrad.image.functions import *
from ndgrad.image.iterators import *

__all__ = ["det", "detection"]
__all__ += augmenters.__all__
__all__ += detection.__all__
__all__ += functions.__all__
__all__ += iterators.__all__
