"""How much work a layer gives a card, forward and backward. These are counts, not timings."""

import re
import tracemalloc

import numpy as np
import pytest

from ndgrad import autograd, nd
from ndgrad.core.dtypes import FLOAT16, FLOAT32
from ndgrad.operator.cuda import launch
from tests.operator.cuda.test_compile import compiled
from tests.support.devices import on_device


@pytest.fixture
def double():
    with on_device("emulated"):
        from tests.support import strict_device

        yield strict_device


def work_of(double, function, *shapes, dtype="float32"):
    inputs = [nd.ones(shape, dtype=dtype) for shape in shapes]
    for x in inputs:
        x.attach_grad()
    for _ in range(2):  # the first call may upload constants
        with double.listing_work() as work, double.listing_waits() as waits:
            with autograd.record():
                y = function(*inputs)
            y.backward()
    assert waits == []
    return work


def batch_norm(x, gamma, beta, **options):
    return nd.BatchNorm(x, gamma, beta, nd.zeros(2), nd.ones(2), fix_gamma=False, **options)


def convolution(**options):
    return lambda x, w: nd.Convolution(
        x, w, None, w.shape[2:], num_filter=4, no_bias=True, **options
    )


def lstm(x, weights, h, c):
    return nd.RNN(x, weights, h, c, state_size=8, num_layers=1, mode="lstm")


BY_CHANNEL = (8, 2, 64, 64), 2, 2  # large enough to be measured in parts
LAYERS = {
    "BatchNorm": (12, batch_norm, *BY_CHANNEL),
    "3x3": (15, convolution(pad=1), (4, 4, 20, 20), (4, 4, 3, 3)),
    "3x3 on small images": (15, convolution(pad=1), (4, 4, 7, 7), (4, 4, 3, 3)),
    "7x7 with stride 2": (15, convolution(pad=3, stride=2), (4, 3, 40, 40), (4, 3, 7, 7)),
    "depthwise": (15, convolution(pad=1, num_group=4), (4, 4, 20, 20), (4, 1, 3, 3)),
    "LSTM": (600, lstm, (100, 2, 8), 4 * 8 * 18, (1, 2, 8), (1, 2, 8)),
    "gelu": (5, lambda x: nd.LeakyReLU(x, act_type="gelu"), (8, 8)),
}
NORMS = {
    "norm": (lambda x: nd.norm(x, axis=1), (8, 8)),
    "L1 norm": (lambda x: nd.norm(x, 1), (1, 40_000)),
    "L2Normalization": (nd.L2Normalization, (8, 8)),
    "LRN": (lambda x: nd.LRN(x, nsize=5), (8, 8)),
    "LayerNorm": (nd.LayerNorm, (8, 8), 8, 8),
    "InstanceNorm": (nd.InstanceNorm, *BY_CHANNEL),
    "GroupNorm": (nd.GroupNorm, BY_CHANNEL[0], 1, 1),
    "BatchNorm": (batch_norm, *BY_CHANNEL),
    "frozen BatchNorm": (lambda *given: batch_norm(*given, use_global_stats=True), *BY_CHANNEL),
}


@pytest.mark.parametrize("name", LAYERS)
def test_launches_of_a_layer(name, double):
    most, *layer = LAYERS[name]
    assert 2 < len(work_of(double, *layer)) <= most


@pytest.mark.parametrize("other", [(8, 8), (8,)])
def test_float16_addition_is_one_launch(other, double):
    a, b = nd.ones((8, 8), dtype="float16"), nd.ones(other, dtype="float16")
    with double.listing_work() as work:
        a + b
    assert work == [("entrywise" if b.ndim == 2 else "entrywise_strided", {"float16"})]


def test_batch_norm_needs_no_large_temporaries(double):
    work_of(double, batch_norm, *BY_CHANNEL)
    tracemalloc.start()
    try:
        work_of(double, batch_norm, *BY_CHANNEL)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / (4 * np.prod(BY_CHANNEL[0])) < 2 + 3  # beside the input and its gradient


@pytest.mark.parametrize("name", NORMS)
def test_float32_norms_touch_no_float64_array(name, double):
    work = work_of(double, *NORMS[name])
    assert work
    assert [launched for launched, dtypes in work if "float64" in dtypes] == []


@pytest.mark.parametrize(
    ("file", "macros", "exempt"),
    [
        ("norms.cu", {"RUNS": 1}, {"csr_column_scales", "csr_column_sums"}),
        ("standardization.cu", {"RUNS": 1, "IN_CHANNEL": 1}, set()),
        ("standardization.cu", {}, set()),
        ("lrn.cu", {}, set()),  # its fallback for entries out of range is a function of its own
        ("softmax.cu", {}, set()),
        ("pooling.cu", {}, set()),
    ],
)
def test_float32_kernels_do_no_arithmetic_in_double(file, macros, exempt):
    assembly = compiled(launch.program(file, FLOAT32, **macros), ptx=True)
    kernels = dict(re.findall(r"\.entry (\w+)\((.*?)^}\n", assembly, re.DOTALL | re.MULTILINE))
    assert kernels.keys() == launch.declarations(launch.source(file)).keys()
    doubled = re.compile(r"\b(add|sub|mul|div|fma|sqrt|rsqrt|rcp)\.[\w.]*f64")
    assert {name for name, body in kernels.items() if doubled.search(body)} <= exempt
    assert not exempt or doubled.search(kernels["csr_column_sums"])


@pytest.mark.parametrize(
    "layer",
    [
        (lambda a, b: nd.batch_dot(a, b, transpose_b=True), (3, 8, 4), (3, 8, 4)),
        (lambda x, w: nd.FullyConnected(x, w, no_bias=True), (8, 4), (3, 4)),
        LAYERS["3x3"][1:],
    ],
)
def test_float16_products_are_not_converted(layer, double):
    products = [each for name, each in work_of(double, *layer, dtype=FLOAT16) if name == "gemm"]
    assert len(products) == 3
    assert all("float16" in dtypes for dtypes in products)
