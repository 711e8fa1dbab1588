import functools

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator.nn.cross_entropy import picked_log_softmax
from ndgrad.operator.nn.recurrent import rnn_param_concat
from tests.operator.sample import Sample, fixed, normal, positive, uniform


def seeded(function):
    """With the same random draws in each call, so that differences can be taken."""

    @functools.wraps(function)
    def call(*inputs, **params):
        mx.random.seed(0)
        return function(*inputs, **params)

    return call


def with_gradient(function):
    """Output layers do not have their result's gradient, so it is compared as a second result."""

    def call(x, *label, **params):
        x = x.detach()
        x.attach_grad()
        with autograd.record():
            y = function(x, *label, **params)
        y.backward()
        return y, x.grad

    call.__name__ = function.__name__
    return call


def rnn(mode, count, *rest, layers=1, directions=1, emitted=3, function=nd.RNN, **params):
    states = [normal(layers * directions, 2, emitted)]
    states += [normal(layers * directions, 2, 3)] * (mode == "lstm")
    inputs = normal(4, 2, 2), uniform(-0.6, 0.6, count), *states, *rest
    design = {"state_size": 3, "num_layers": layers, "bidirectional": directions == 2}
    return Sample(function, *inputs, order=1, label=mode, mode=mode, **design, **params)


AFFINE = normal(4), normal(4)
MOVING = fixed([0.5, -1, 0, 2]), fixed([1, 2, 0.5, 3])
LENGTHS = fixed([4, 2], "int32")

SAMPLES = [
    *(Sample(nd.Activation, normal(3, 4), act_type=kind) for kind in ("softrelu", "tanh")),
    *(Sample(nd.LeakyReLU, normal(3, 4), act_type=k) for k in ("leaky", "elu", "selu", "gelu")),
    Sample(nd.LeakyReLU, normal(2, 3, 2), normal(3), act_type="prelu"),
    Sample(nd.LeakyReLU, normal(2, 3), normal(1), act_type="prelu"),
    Sample(nd.LeakyReLU, normal(3), normal(3), act_type="prelu"),
    Sample(seeded(nd.LeakyReLU), normal(3, 4), act_type="rrelu", random=True),
    *(
        Sample(function, normal(2, 3, 4), axis=axis, temperature=temperature)
        for function in (nd.softmax, nd.log_softmax, nd.softmin)
        for axis, temperature in ((-1, None), (1, 0.7))
    ),
    Sample(nd.softmax, normal(3, 4), fixed([2, 0, 9], "int32"), use_length=True),
    Sample(nd.softmax, normal(3, 2), fixed([2, 3]), use_length=True, axis=0, temperature=2),
    *(Sample(nd.SoftmaxActivation, normal(2, 3, 2), mode=m) for m in ("instance", "channel")),
    Sample(picked_log_softmax, normal(3, 4), fixed([-1, 2, 7])),
    Sample(picked_log_softmax, normal(2, 3, 2), fixed([[0, 2], [1, 1]], "int32"), axis=1),
    Sample(nd.softmax_cross_entropy, normal(3, 4), fixed([3, 0, 1])),
    *(Sample(seeded(nd.Dropout), normal(3, 4), p=0.3, axes=a, random=True) for a in ((), (0,))),
    *(
        Sample(nd.BatchNorm, normal(*shape), *AFFINE, *MOVING, **params)
        for shape, params in [
            ((3, 4), {"fix_gamma": False}),
            ((2, 4, 3), {}),
            ((2, 4, 17), {"fix_gamma": False, "output_mean_var": True}),
            ((2, 3, 4), {"fix_gamma": False, "use_global_stats": True, "axis": -1}),
            ((2, 4, 17), {"use_global_stats": True}),
        ]
    ),
    Sample(nd.LayerNorm, normal(3, 4), *AFFINE),
    Sample(nd.LayerNorm, normal(2, 4, 3), *AFFINE, axis=1, eps=0.1, output_mean_var=True),
    Sample(nd.InstanceNorm, normal(2, 4, 3), *AFFINE),
    Sample(nd.GroupNorm, normal(2, 8, 3), *AFFINE, num_groups=4, output_mean_var=True),
    Sample(with_gradient(nd.SoftmaxOutput), normal(3, 4), fixed([3, 0, 1]), order=0),
    Sample(
        with_gradient(nd.SoftmaxOutput),
        normal(2, 3, 2),
        fixed([[2, -1], [0, 1]]),
        order=0,
        multi_output=True,
        use_ignore=True,
        normalization="valid",
    ),
    *(
        Sample(with_gradient(function), normal(3, 2), positive(3, 2), order=0, grad_scale=2)
        for function in (
            nd.LinearRegressionOutput,
            nd.LogisticRegressionOutput,
            nd.MAERegressionOutput,
        )
    ),
    *(
        Sample(
            with_gradient(nd.SVMOutput), normal(3, 4), fixed([3, 0, 1]), order=0, use_linear=each
        )
        for each in (False, True)
    ),
    Sample(nd.contrib.interleaved_matmul_selfatt_qk, normal(3, 2, 12), heads=2),
    Sample(
        nd.contrib.interleaved_matmul_selfatt_valatt, normal(3, 2, 12), normal(4, 3, 3), heads=2
    ),
    Sample(nd.contrib.interleaved_matmul_encdec_qk, normal(5, 2, 6), normal(3, 2, 12), heads=2),
    Sample(nd.contrib.interleaved_matmul_encdec_valatt, normal(3, 2, 12), normal(4, 5, 3), heads=2),
    Sample(with_gradient(nd.MakeLoss), normal(3, 2), order=0, normalization="valid"),
    Sample(nd.ctc_loss, normal(5, 2, 4), fixed([[1, 1, 3], [2, 0, 0]]), order=1),
    Sample(
        nd.ctc_loss,
        normal(5, 2, 4),
        fixed([[0, 1], [2, 2]]),
        LENGTHS,
        fixed([2, 1]),
        order=1,
        use_data_lengths=True,
        use_label_lengths=True,
        blank_label="last",
    ),
    rnn("rnn_tanh", 21),
    rnn("rnn_relu", 42, LENGTHS, directions=2, use_sequence_length=True),
    rnn("gru", 324, LENGTHS, layers=2, directions=2, state_outputs=True, use_sequence_length=True),
    rnn("lstm", 432, LENGTHS, layers=2, directions=2, state_outputs=True, use_sequence_length=True),
    rnn("lstm", 180, layers=2, p=0.4, function=seeded(nd.RNN), random=True),
    rnn("lstm", 156, layers=2, emitted=2, projection_size=2, state_outputs=True),
    rnn("lstm", 84, lstm_state_clip_min=-0.25, lstm_state_clip_max=0.5),
    Sample(rnn_param_concat, normal(2, 3), normal(4)),
]
