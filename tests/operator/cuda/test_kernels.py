"""The CUDA kernels against the portable ones, at sizes that cross packs, warps and blocks."""

import functools
import itertools
from unittest import mock

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator import tiers
from ndgrad.operator.nn import recurrent
from ndgrad.operator.spatial import correlation
from tests.support.devices import on_device

TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-11}
every_dtype = pytest.mark.parametrize("dtype", TOLERANCES)

# Shapes whose slices run along axis 1.
SLICES = [
    *((300, 1), (70, 3), (67, 16), (9, 33), (5, 512), (3, 1000), (2, 8200), (1, 40_001)),
    *((2, 33_000), (5, 7, 3), (2, 1, 40), (2, 300, 37), (1, 2100, 33), (1, 17_000, 2)),
]


def normal(shape, dtype, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def skewed(size, count):
    return np.floor(size * np.random.default_rng(0).random(count) ** 3).astype("int64")


def placed(values, offset=0):
    """On the default device, `offset` entries into its allocation."""
    flat = nd.array(np.append(np.zeros(offset, values.dtype), values), dtype=values.dtype)
    return flat[offset:].reshape(values.shape)


def both_ways(function, inputs, offset=0):
    arrays = [placed(values, offset) for values in inputs]
    marked = [x for x in arrays if np.dtype(x.dtype).kind == "f"]
    for x in marked:
        x.attach_grad()
    with autograd.record():
        y = function(*arrays)
    y.backward(placed(normal(y.shape, y.dtype, 1), offset))
    return [y.asnumpy(), *(x.grad.asnumpy() for x in marked)]


def compare(compute, kernels, rowwise=False):
    """`compute()` gives on the card, with at least so many tuned `kernels`, what it does portably.

    Errors are measured against the largest entry: of each row if `rowwise`, or of the array.
    """
    before = tiers.tally.tuned_calls
    got = compute()
    assert tiers.tally.tuned_calls - before >= kernels
    with on_device("portable"):
        wanted = compute()
    for a, b in zip(got, wanted, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype == np.float32:  # a card flushes its subnormal numbers
            a, b = (np.where(abs(x) < np.finfo(x.dtype).tiny, 0, x) for x in (a, b))
        tolerance, a, b = TOLERANCES[b.dtype.name], a.astype(float), b.astype(float)
        sizes = np.where(np.isfinite(b), abs(b), 0)
        scale = sizes.max(axis=tuple(range(rowwise, b.ndim)), keepdims=True, initial=0)
        scale[scale == 0] = 1
        np.testing.assert_allclose(a / scale, b / scale, tolerance, tolerance)


def check(function, *inputs, offset=0, rowwise=False):
    compare(lambda: both_ways(function, inputs, offset), 2, rowwise)


def layer_norm(x, eps=1e-5):
    gamma, beta = (placed(normal(x.shape[1], x.dtype, seed)) for seed in (2, 3))
    return nd.LayerNorm(x, gamma, beta, axis=1, eps=eps)


ALONG_SLICES = {
    "norm": lambda x: nd.norm(x, axis=1),
    "sum": lambda x: nd.sum(x, axis=1) * nd.norm(x, axis=1),
    "norm1": lambda x: nd.norm(x, 1, axis=1),
    "unit": lambda x: nd.L2Normalization(x, 0.5, "channel"),
    "clamped": lambda x: nd.l2_normalize(x, 1, eps=x.shape[1] / 1.1),
    "softmax": lambda x: nd.softmax(x, axis=1, temperature=0.7),
    "softmin": lambda x: nd.softmin(x, axis=1),
    "log_softmax": lambda x: nd.log_softmax(x, axis=1),
    "layer_norm": layer_norm,
}


@every_dtype
@pytest.mark.parametrize("name", ALONG_SLICES)
def test_slices_of_awkward_sizes(name, dtype, card):
    for shape in SLICES:
        check(ALONG_SLICES[name], normal(shape, dtype))
    check(ALONG_SLICES[name], normal((5, 64), dtype), offset=1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ALONG_SLICES)
def test_slices_that_hold_zeros_nan_and_infinities(name, dtype, card):
    x = normal((8, 700), dtype)
    x[0], x[1, 5], x[2, 699], x[3, 40], x[4, :600], x[5] = 0, np.nan, np.inf, *[-np.inf] * 3
    check(ALONG_SLICES[name], x, rowwise=True)


@pytest.mark.parametrize(
    ("dtype", "size"), [("float16", 100), ("float32", 1e30), ("float64", 1e290)]
)
@pytest.mark.parametrize(
    "function",
    [
        ALONG_SLICES["norm"],
        lambda x: nd.L2Normalization(x, 0, "channel"),
        lambda x: nd.L2Normalization(x, 1e-10, "channel"),
        lambda x: layer_norm(x, 0),
        lambda x: nd.LRN(x, 1, 0.5, 0, 5),
        lambda x: nd.LRN(x, 1e-4, 0.75, 2, 5),
    ],
)
def test_squares_neither_overflow_nor_underflow(function, dtype, size, card):
    for shape in ((3, 50), (3, 1100, 17)):
        x = normal(shape, "float64")
        x[0] *= size
        x[1] /= size
        x[2, 45] *= size / 8
        check(function, x.astype(dtype), rowwise=True)


@pytest.mark.parametrize("axis", [None, 0, (0, 1), (1, 2), (1, 3), 2])
def test_norms_over_other_axes(axis, card):
    x = normal((40, 9, 1, 70), "float32")
    if axis == 2:  # a lone entry's gradient cancels to 0, but for a rounding of dy / x
        x = x.astype("float64") + np.sign(x)
    check(lambda x: nd.l2_normalize(x, axis) * nd.norm(x), x)


@every_dtype
@pytest.mark.parametrize("shape", [(5, 40), (2, 9000), (3, 20, 5)])
def test_softmax_with_lengths_and_cross_entropy(shape, dtype, card):
    x, rng = normal(shape, dtype), np.random.default_rng(0)
    picks = rng.integers(shape[1], size=shape[:1] + shape[2:])
    picks.flat[0] = 0
    check(lambda x, n: nd.softmax(x, n, axis=1, use_length=True), x, picks.astype("int32"))
    if len(shape) == 2:
        check(nd.softmax_cross_entropy, x, picks)


@every_dtype
@pytest.mark.parametrize("shape", [(1, 5), (70, 24), (1500, 33), (9, 6, 5)])
def test_layer_norm_parameters_and_a_large_mean(shape, dtype, card):
    x = normal(shape, dtype) + {"float16": 30, "float32": 1e4, "float64": 1e12}[dtype]
    parameters = normal(shape[1], dtype, 2), normal(shape[1], dtype, 3)
    check(lambda *inputs: nd.LayerNorm(*inputs, axis=1), x, *parameters)
    check(lambda *both: nd.LayerNorm(placed(x), *both, axis=1), *parameters)


@pytest.mark.parametrize(
    ("dtype", "nsize"), [*((dtype, 5) for dtype in TOLERANCES), ("float32", 1), ("float32", 9)]
)
def test_lrn(dtype, nsize, card):
    for shape in ((3, 1, 5), (2, 16, 33), (2, 17, 3, 4), (2, 50, 7), (9, 35)):
        check(lambda x: nd.LRN(x, 1.5, 0.6, 0.8, nsize), normal(shape, dtype))
    check(lambda x: nd.LRN(x, 0, 0.6, 0.8, nsize), normal((2, 20), dtype))


@every_dtype
@pytest.mark.parametrize("shape", [(300, 40), (3, 9000)])
def test_csr_norms_sums_and_products(shape, dtype, card):
    size = {"float16": 1, "float32": 1e25, "float64": 1e250}[dtype]
    x = normal(shape, dtype) * (normal(shape, dtype, 1) > 0) * size
    x[1] = x[:, 2] = 0
    other = normal((shape[1], 5), dtype)

    def compute():
        matrix = placed(x).tostype("csr")
        norms = [nd.norm(matrix, ord, axis) for ord in (1, 2) for axis in (0, 1)]
        sums = [nd.sum(matrix, axis) for axis in (0, 1)]
        return [y.asnumpy() for y in (*norms, *sums, nd.dot(matrix, placed(other)))]

    compare(compute, 7)


@every_dtype
@pytest.mark.parametrize("pool_type", ["max", "avg"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 4, 6, 9), {"kernel": 2, "stride": 2}),
        ((2, 3, 9, 11), {"kernel": 3, "stride": 2, "pad": 1, "count_include_pad": False}),
        ((2, 9, 8, 5), {"kernel": (2, 3), "stride": (3, 1), "layout": "NHWC"}),
        ((2, 3, 10), {"kernel": 2, "stride": 3, "pad": 2, "pooling_convention": "full"}),
        ((2, 3, 7, 7), {"global_pool": True}),
    ],
)
def test_pooling(shape, options, pool_type, dtype, card):
    x = normal(shape, dtype).round()  # with ties
    x.flat[7:9], x.flat[30:50] = np.nan, -np.inf
    check(lambda x: nd.Pooling(x, pool_type=pool_type, **options), x)


@every_dtype
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize(("rows", "count", "width"), [(50, 3000, 7), (1, 128, 1), (900, 63, 40)])
def test_embedding_gradients_of_skewed_ids(rows, count, width, stype, dtype, card):
    def compute():
        table = nd.zeros((rows, width), dtype=dtype)
        table.attach_grad(stype=stype)
        with autograd.record():
            y = nd.Embedding(placed(skewed(rows, count)), table, rows, width, dtype)
        y.backward(placed(normal(y.shape, dtype)))
        return [table.grad.asnumpy()]

    compare(compute, 1)
    np.testing.assert_array_equal(compute(), compute())


@every_dtype
@pytest.mark.parametrize(
    ("update", "states"), [(nd.sgd_mom_update, 1), (nd.adam_update, 2), ("adagrad_update", 1)]
)
def test_updates(update, states, dtype, card):
    update = getattr(nd.sparse, update) if isinstance(update, str) else update

    def compute(shape, stype, offset):
        grad = normal(shape, dtype, 1)
        grad[::3] = 0
        grad.flat[-1] = np.nan
        arrays = [placed(abs(normal(shape, dtype, 2 + k)), offset) for k in range(1 + states)]
        grad = placed(grad).tostype(stype)
        update(arrays[0], grad, *arrays[1:], lr=0.1, clip_gradient=1, out=arrays[0])
        return [x.asnumpy() for x in arrays]

    for shape, offset in (((70, 64), 0), ((70, 64), 1), ((101, 13), 0)):
        for stype in ("default", "row_sparse"):
            compare(lambda: compute(shape, stype, offset), 1)  # noqa: B023


@every_dtype
@pytest.mark.parametrize(
    "shape", [(40, 3), (5, 4, 3), (3, 2, 32), (2, 3, 7, 7), (9, 2, 2000), (3, 1, 50), (1, 5, 9)]
)
def test_normalisation_by_channel(shape, dtype, card):
    x = normal(shape, dtype) + {"float16": 30, "float32": 1e4, "float64": 1e12}[dtype]
    inputs = x, normal(shape[1], dtype, 2), normal(shape[1], dtype, 3)
    known = x.mean(axis=(0, *range(2, x.ndim)), dtype="float64"), abs(inputs[1]) + 1

    def batch_norm(**options):
        moving = [placed(each.astype(dtype)) for each in known]
        layer = lambda *given: nd.BatchNorm(*given, *moving, fix_gamma=False, **options)  # noqa: E731
        return [*both_ways(layer, inputs), *(each.asnumpy() for each in moving)]

    compare(batch_norm, 2)
    compare(lambda: batch_norm(use_global_stats=True), 2)
    if len(shape) > 2:
        check(nd.InstanceNorm, *inputs)
        check(nd.GroupNorm, x, inputs[1][:1], inputs[2][:1])


def test_an_outlier_in_first_place_costs_no_accuracy(card):
    x = normal((2, 60_000), "float32")
    x[:, 0] = 1e6
    check(layer_norm, x)


def test_a_norm_in_float64_holds_what_float32_cannot(card):
    x = placed(np.full((2, 4), 3e38, "float32"))
    for given in (x, x.tostype("csr")):
        for ord, factor in ((1, 4), (2, 2)):
            found = nd.norm(given, ord, 1, out_dtype="float64").asnumpy()
            np.testing.assert_allclose(found, float(np.float32(3e38)) * factor, 1e-14)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((70, 33), (70, 33)),
        ((70, 33), (33,)),
        ((5, 1, 300), (5, 7, 1)),
        ((2, 1, 3, 1), (1, 4, 1, 5)),
        ((1, 1), (1,)),
    ],
)
def test_formulas_that_broadcast(shapes, dtype, card):
    inputs = [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    for offset in (0, 1):
        compare(lambda: both_ways(nd.broadcast_hypot, inputs, offset), 2)  # noqa: B023


@every_dtype
@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_products(transpose_a, transpose_b, dtype, card):
    options = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    for lead, (m, k, n) in itertools.product(((), (3,), (2, 2)), ((5, 7, 3), (1, 4, 1), (6, 1, 2))):
        a = normal(lead + ((k, m) if transpose_a else (m, k)), dtype)
        b = normal(lead + ((n, k) if transpose_b else (k, n)), dtype, 2)
        check(functools.partial(nd.batch_dot if lead else nd.dot, **options), a, b)


def test_float16_products_are_summed_in_float32(card):
    ones = nd.ones((2, 60_000), dtype="float16")
    assert (nd.dot(ones, ones, transpose_b=True).asnumpy() == 60_000).all()


@every_dtype
@pytest.mark.parametrize("workspace", [1 << 26, 2000])
@pytest.mark.parametrize(
    ("shape", "filters", "options"),
    [
        ((3, 2, 17, 18), 4, {"kernel": (3, 3), "pad": 1}),
        ((3, 4, 9, 8), 6, {"kernel": (2, 3), "stride": (3, 2), "dilate": (2, 1), "num_group": 2}),
        ((2, 3, 20, 20), 5, {"kernel": (1, 1)}),
        ((2, 4, 5, 5), 6, {"kernel": (1, 1), "num_group": 2}),
        ((2, 3, 7, 7), 2, {"kernel": (1, 1), "stride": 2}),
        ((2, 3, 9, 11), 6, {"kernel": (3, 3), "pad": 1, "stride": 2, "num_group": 3}),
        ((9, 2, 700), 2, {"kernel": (3,), "dilate": 2, "num_group": 2}),
        ((1, 2, 4, 5, 6), 3, {"kernel": (2, 3, 3), "pad": (1, 0, 2)}),
    ],
)
def test_convolutions(shape, filters, options, workspace, dtype, card):
    split = shape[1] // options.get("num_group", 1)
    x, weight = normal(shape, dtype), normal((filters, split, *options["kernel"]), dtype, 2)
    forward = functools.partial(nd.Convolution, num_filter=filters, **options)
    reverse = functools.partial(nd.Deconvolution, num_filter=shape[1], no_bias=False, **options)
    with mock.patch.object(correlation, "_CARD_WORKSPACE", workspace):
        check(forward, x, weight, normal(filters, dtype, 3))
        y = normal(forward(placed(x), placed(weight), no_bias=True).shape, dtype)
        check(reverse, y, weight, normal(shape[1], dtype, 3))


@pytest.mark.parametrize(
    ("mode", "dtype", "options"),
    [
        ("lstm", "float32", {}),
        ("lstm", "float64", {"projection_size": 3}),
        ("lstm", "float16", {"lstm_state_clip_min": -0.3, "lstm_state_clip_max": 0.4}),
        ("gru", "float32", {}),
        ("gru", "float32", {"use_sequence_length": True}),
        ("rnn_tanh", "float32", {}),
    ],
)
def test_recurrent_layers(mode, dtype, options, card):
    emitted = options.get("projection_size", 70)
    shapes = recurrent._Network(mode, 70, 2, 2, emitted % 70, 6).shapes(5)
    inputs = [normal((4, 5, 6), dtype), *(normal(s, dtype, k) / 8 for k, s in shapes.items())]

    def network(*given):
        if "use_sequence_length" in options:
            given = *given, nd.array([4, 1, 3, 4, 2])
        design = {"state_size": 70, "num_layers": 2, "bidirectional": True, "mode": mode}
        results = nd.RNN(*given, state_outputs=True, **design, **options)
        return nd.concat(*(each.reshape(-1) for each in results), dim=0)

    check(network, *inputs[: 4 if mode == "lstm" else 3])


@every_dtype
@pytest.mark.parametrize(("count", "segments"), [(900, 200), (3000, 2), (5, 9)])
def test_segments(count, segments, dtype, card):
    x, ids = normal((count, 5), dtype).round(), skewed(segments, count)  # with ties
    x[3, 1], x[4, 2] = np.nan, -np.inf
    for mode in ("sum", "mean", "max"):
        reduce = functools.partial(nd.segment_reduce, num_segments=segments, mode=mode)
        compare(lambda: both_ways(reduce, (x, ids)), 1)  # noqa: B023
    check(functools.partial(nd.segment_softmax, num_segments=segments), x, ids)


@every_dtype
@pytest.mark.parametrize("width", [3, 8, 150])
def test_attention_over_edges_with_several_heads(width, dtype, card):
    edges = (normal((6, 200), "float32") > 0).astype(dtype)
    edges[2] = 0

    def attend(x, y):
        graph = placed(edges).tostype("csr")
        return nd.sparse.dot(graph, y, values=nd.sparse.sddmm(graph, x, y))

    check(attend, normal((6, 2, width), dtype) / 4, normal((200, 2, width), dtype, 2) / 4)


def test_offsets_beyond_32_bits(request):
    if request.config.getoption("ctx") != "gpu" or mx.context.gpu_memory_info()[0] < 20 << 30:
        pytest.skip("needs a real card with 20 GiB free")
    with on_device("gpu-tuned") as ctx:
        x = nd.ones((2**21 + 1, 1024), dtype="float16")
        x[-1] = 2
        assert nd.norm(x, axis=1)[-2:].asnumpy().tolist() == [32, 64]
        assert (nd.L2Normalization(x)[-1].asnumpy() == 1 / 32).all()
        del x
        ctx.empty_cache()
