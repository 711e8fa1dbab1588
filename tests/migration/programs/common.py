"""What the programs share. Each is plain MXNet code that defines `results()`."""

import zlib

import numpy as np
from mxnet import nd


def noise(*shape, seed=0):
    return nd.array(np.random.RandomState(seed).standard_normal(shape))


def ids(count, *shape, seed=0):
    return nd.array(np.random.RandomState(seed).randint(count, size=shape))


def same_weights(block, scale=0.2):
    """Give each parameter values that follow from its name, so both libraries start alike."""
    for name, param in block.collect_params().items():
        values = noise(*param.shape, seed=zlib.crc32(name.encode())) * scale
        values = values.abs() + 0.5 if name.endswith(("_var", "gamma")) else values
        param.set_data(values.tostype(param._stype))


def digest(value):
    """Shapes and a few weighted sums, which are small enough to record."""
    if isinstance(value, (list, tuple)):
        return [digest(item) for item in value]
    values = value.asnumpy().astype(float)
    weights = np.cos(np.arange(values.size) + 1.0)
    return {"shape": list(values.shape), "sums": [np.abs(values).sum(), values.ravel() @ weights]}
