"""Activations, softmax, losses, dropout and the normalisations, against plain formulas."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator.nn.cross_entropy import picked_log_softmax


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def array(values, dtype="float64"):
    return nd.array(values, dtype=dtype)


def both_ways(function, values, head=None, dtype="float64"):
    x = array(values, dtype)
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward(None if head is None else array(head, y.dtype))
    return y.asnumpy(), x.grad.asnumpy()


@pytest.mark.parametrize(
    ("function", "kind", "lowest"),
    [
        (nd.Activation, "softrelu", 0),
        (nd.LeakyReLU, "gelu", 0),
        (nd.LeakyReLU, "elu", -0.25),
    ],
)
def test_activations_at_the_extremes(function, kind, lowest, device):
    x = [-np.inf, -1e30, 1e30, np.inf, np.nan]
    y, dx = both_ways(lambda x: function(x, act_type=kind), x, dtype="float32")
    assert_allclose(y, [lowest, lowest, 1e30, np.inf, np.nan], 1e-6)
    assert_array_equal(dx, [0, 0, 1, 1, np.nan])


def test_rrelu_draws_its_slopes_only_in_training(device):
    def rrelu(x):
        return nd.LeakyReLU(x, act_type="rrelu", lower_bound=0.25, upper_bound=0.75)

    assert_array_equal(rrelu(array([-2, 2])).asnumpy(), [-1, 2])
    y, dx = both_ways(rrelu, -np.ones(1000))
    assert_array_equal(dx, -y)
    assert 0.25 <= dx.min() < 0.3 and 0.7 < dx.max() <= 0.75


def test_softmax_of_extreme_scores(device):
    x = [[3e38, -3e38, -np.inf], [-np.inf] * 3, [0, np.nan, 1], [-3e38] * 3]
    wanted = [[1, 0, 0], [np.nan] * 3, [np.nan] * 3, [1 / 3] * 3]
    assert_allclose(nd.softmax(nd.array(x)).asnumpy(), wanted, 1e-6)
    assert_allclose(nd.softmin(-nd.array(x).T, axis=0).asnumpy().T, wanted, 1e-6)
    assert_allclose(np.exp(nd.log_softmax(nd.array(x)).asnumpy()), wanted, 1e-6)


def test_softmax_never_reads_past_a_length(device):
    x = [[0, 0, np.nan], [np.nan] * 3]
    y, dx = both_ways(
        lambda x: nd.softmax(x, nd.array([2, 0]), use_length=True),
        x,
        [[1, 0, np.nan], [np.nan] * 3],
        "float32",
    )
    assert_array_equal(y, [[0.5, 0.5, 0], [0, 0, 0]])
    assert_array_equal(dx, [[0.25, -0.25, 0], [0, 0, 0]])


def test_softmax_computes_in_a_wider_dtype_if_asked(device):
    x = noise(3, 5).astype("float16")
    y, dx = both_ways(lambda x: nd.log_softmax(x, dtype="float64"), x, dtype="float16")
    assert_allclose(y, special.log_softmax(x.astype(float), axis=1), 1e-12)
    assert dx.dtype == np.float16
    assert_allclose(dx, 1 - 5 * np.exp(y), 1e-3)


def test_picked_log_softmax_clips_its_labels(device):
    x = noise(4, 3)
    got = picked_log_softmax(array(x), nd.array([-5, 1.9, 1e30, 2])).asnumpy()
    assert_allclose(got, special.log_softmax(x, axis=1)[range(4), [0, 1, 2, 2]][:, None])


def test_output_layers_predict_without_a_label_but_do_not_train(device):
    assert_allclose(nd.SoftmaxOutput(nd.zeros((1, 2, 2))).asnumpy(), np.full((1, 2, 2), 0.25))
    assert_array_equal(nd.LogisticRegressionOutput(nd.zeros(1)).asnumpy(), [0.5])
    for layer in (nd.SoftmaxOutput, nd.LinearRegressionOutput):
        with pytest.raises(mx.MXNetError, match="needs a label"):
            both_ways(layer, noise(2, 2))


def test_softmax_output_uses_the_head_gradient_only_if_asked(device):
    for out_grad, wanted in ((False, [[-0.5, 0.5]]), (True, [[-1, 2]])):
        layer = lambda x, asked=out_grad: nd.SoftmaxOutput(x, nd.zeros(1), out_grad=asked)  # noqa: E731
        assert_array_equal(both_ways(layer, [[0, 0]], [[2, 4]])[1], wanted)


@pytest.mark.parametrize(
    ("normalization", "wanted"), [("null", 3), ("batch", 1.5), ("valid", 0.75)]
)
def test_make_loss_ignores_the_head_gradient(normalization, wanted, device):
    x = [[0, 1, 2], [1, 1, 0]]
    y, dx = both_ways(lambda x: nd.MakeLoss(x, 3, 0.5, normalization), x, noise(2, 3))
    assert_array_equal(y, x)
    assert_array_equal(dx, np.full((2, 3), wanted))


def test_dropout_keeps_the_expectation_and_draws_independently(device):
    y, dx = both_ways(lambda x: nd.Dropout(x, p=0.25), np.ones((200, 200)))
    assert_array_equal(dx, y)
    assert_allclose(np.unique(y), [0, 4 / 3])
    again = nd.Dropout(nd.ones((200, 200)), p=0.25, mode="always").asnumpy()
    for product in (y, y[1:] * y[:-1], y[:, 1:] * y[:, :-1], y * again):
        assert product.mean() == pytest.approx(1, abs=0.04)


def test_dropout_shares_draws_along_axes_and_may_drop_everything(device):
    y = nd.Dropout(nd.ones((3, 100)), axes=(0,), mode="always").asnumpy()
    assert (y == y[0]).all() and set(y[0]) == {0, 2}
    assert_array_equal(nd.Dropout(nd.array([1, np.inf]), p=1, mode="always").asnumpy(), [0, 0])


def ones_and_zeros(size, dtype):
    return nd.ones(size, dtype=dtype), nd.zeros(size, dtype=dtype)


def batch_norm(x):
    gamma, beta = ones_and_zeros(2, x.dtype)
    return nd.BatchNorm(x, gamma, beta, beta.copy(), gamma.copy(), eps=1e-5)


NORMS = {
    "layer": (lambda x: nd.LayerNorm(x, *ones_and_zeros(40, x.dtype)), (2,)),
    "instance": (lambda x: nd.InstanceNorm(x, *ones_and_zeros(2, x.dtype), eps=1e-5), (2,)),
    "group": (lambda x: nd.GroupNorm(x, *ones_and_zeros(1, x.dtype)), (1, 2)),
    "batch": (batch_norm, (0, 2)),
}


@pytest.mark.parametrize("kind", NORMS)
@pytest.mark.parametrize(
    ("dtype", "mean", "scale"),
    [("float32", 2**23, 1), ("float32", 0, 2**124), ("float64", 2**52, 1), ("float64", 0, 2**1020)],
    ids=["float32-mean", "float32-huge", "float64-mean", "float64-huge"],
)
def test_normalisations_are_accurate_for_large_entries(kind, dtype, mean, scale, device):
    function, axes = NORMS[kind]
    small, head = np.random.default_rng(0).integers(-15, 16, (3, 2, 40)), noise(3, 2, 40) * 2**20
    std = np.sqrt(small.var(axes, keepdims=True) + 1e-5 / scale / scale)
    wanted = (small - small.mean(axes, keepdims=True)) / std
    along = (head * wanted).mean(axes, keepdims=True)
    slope = (head - head.mean(axes, keepdims=True) - wanted * along) / std
    y, dx = both_ways(function, small * float(scale) + mean, head, dtype)
    tolerance = 1e-6 if dtype == "float32" else 1e-13
    assert_allclose(y, wanted, 0, tolerance)
    assert_allclose(dx.astype(float) * float(scale), slope, 0, tolerance * 2**20)


@pytest.mark.parametrize("kind", NORMS)
def test_normalisations_of_constant_and_empty_data(kind, device):
    for x in (np.full((3, 2, 40), 1e300), np.zeros((0, 2, 40))):
        y, dx = both_ways(NORMS[kind][0], x)
        assert_array_equal(y, np.zeros(x.shape))
        assert_allclose(dx, np.zeros(x.shape), atol=1e-9)


@pytest.mark.parametrize("first", [{}, {"use_global_stats": True}, {"fix_gamma": False}])
def test_a_later_training_pass_leaves_a_recorded_batch_norm_valid(first, device):
    def gradient(disturb):
        x, (gamma, beta) = array(noise(4, 2)), (array([2, 3]), array([0, 1]))
        inputs = x, gamma, beta, array([0, 0]), array([1, 1])
        x.attach_grad()
        gamma.attach_grad()
        with autograd.record():
            y = nd.BatchNorm(*inputs, **first)
            if disturb:
                nd.BatchNorm(*inputs, fix_gamma=first.get("fix_gamma", True))
        moved = inputs[3].asnumpy()
        y.backward(array(noise(4, 2, seed=1)))
        assert_array_equal(inputs[3].asnumpy(), moved)
        return x.grad.asnumpy()

    assert_array_equal(gradient(True), gradient(False))


def test_batch_norm_announces_its_writes(device):
    x, mean, weight = nd.array(noise(4, 2)), nd.zeros(2), nd.ones(2)
    weight.attach_grad()
    with autograd.record():
        y = weight * mean
        nd.BatchNorm(x, nd.ones(2), nd.zeros(2), mean, nd.ones(2))
    with pytest.raises(mx.MXNetError, match="was written to"):
        y.backward()


def enumerated_ctc(x, label, blank):
    """The loss by listing every path."""
    p = special.softmax(x, axis=1)
    total = sum(
        p[range(len(x)), path].prod()
        for path in itertools.product(range(x.shape[1]), repeat=len(x))
        if [step for step, _ in itertools.groupby(path) if step != blank] == label
    )
    return -np.log(total)


@pytest.mark.parametrize(("blank_label", "blank", "pad"), [("first", 0, 0), ("last", 3, -1)])
def test_ctc_loss_sums_over_every_alignment(blank_label, blank, pad, device):
    x, labels, steps = noise(4, 4, 4), [[1, 2, 1], [2, 2], [1], []], [4, 3, 2, 3]
    padded = nd.array([label + [pad] * (3 - len(label)) for label in labels])
    wanted = [enumerated_ctc(x[: steps[i], i], labels[i], blank) for i in range(4)]
    options = {"use_data_lengths": True, "blank_label": blank_label}
    assert_allclose(nd.ctc_loss(array(x), padded, nd.array(steps), **options).asnumpy(), wanted)


def test_ctc_loss_of_labels_that_do_not_fit(device):
    y, dx = both_ways(lambda x: nd.ctc_loss(x, nd.array([[1, 1], [1, 2]])), noise(2, 2, 3))
    assert y[0] == np.inf and np.isfinite(y[1])
    assert (dx[:, 0] == 0).all() and (dx[:, 1] != 0).all()


def z(*shape):
    return nd.zeros(shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.Activation(z(2), "swish"), "act_type must be one of"),
        (lambda: nd.LeakyReLU(z(2, 3), z(3)), "belongs to act_type 'prelu'"),
        (lambda: nd.LeakyReLU(z(2, 3), z(2), act_type="prelu"), "gamma must have"),
        (lambda: nd.softmax(z(2), temperature=0), "temperature must be positive"),
        (lambda: nd.softmax(z(2), dtype="int32"), "floating-point"),
        (lambda: nd.softmax(z(2, 3), z(2)), "set use_length"),
        (lambda: nd.softmax(z(2, 3), z(3), use_length=True), r"length must have shape \(2,\)"),
        (lambda: nd.log_softmax(z(2), use_length=True), "only softmax takes"),
        (lambda: nd.softmax_cross_entropy(z(1, 2), z(1) + 2), "labels must be from 0 to 1"),
        (lambda: nd.SoftmaxOutput(z(1, 2), z(1) - 1), "labels must be from 0 to 1"),
        (lambda: nd.SoftmaxOutput(z(2, 2), z(3)), "label must have 2 entries"),
        (lambda: nd.MAERegressionOutput(z(2, 3), z(3, 2)), "an entry for each"),
        (lambda: nd.Dropout(z(2), p=1.5), "p must be at most 1"),
        (lambda: nd.LayerNorm(z(2, 3), z(2), z(3)), r"gamma must have shape \(3,\)"),
        (lambda: nd.LayerNorm(z(3).astype("int32"), z(3), z(3)), "floating-point"),
        (lambda: nd.BatchNorm(z(2, 3), z(3), z(3), z(3), z(1)), "moving_var must have shape"),
        (lambda: nd.InstanceNorm(z(2, 3), z(3), z(3)), "at least 3 axes"),
        (lambda: nd.GroupNorm(z(2, 3, 1), z(2), z(2), num_groups=2), "divide into 2 groups"),
        (lambda: nd.ctc_loss(z(2, 1, 3), z(1, 1) + 3), "labels must be from 0 to 2"),
        (lambda: nd.ctc_loss(z(2, 1, 3), z(1, 1) + 2, blank_label="last"), "is the blank"),
        (lambda: nd.ctc_loss(z(2, 1, 3), z(1, 1), z(1) + 3, None, True), "from 0 to 2"),
        (lambda: nd.ctc_loss(z(2, 1, 3), z(1, 1), z(1)), "use_data_lengths=True"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()
