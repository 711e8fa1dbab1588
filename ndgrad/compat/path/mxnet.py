"""What a new process finds as `mxnet`, when the process that started it was under the alias."""

import sys

import ndgrad

if __name__ == "mxnet":
    sys.modules[__name__] = ndgrad
    ndgrad.alias_as_mxnet()
