"""`import mxnet` gives ndgrad."""

import sys

import ndgrad

sys.modules[__name__] = ndgrad
ndgrad.alias_as_mxnet()
