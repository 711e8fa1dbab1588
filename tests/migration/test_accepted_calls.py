"""Unusual calls that MXNet 1.9.1 accepts, and that stricter checks must not refuse."""

import numpy
import pytest

import ndgrad as mx
from ndgrad import gluon, nd, np

X = numpy.float32([[0, 1, 4], [0, 2, numpy.nan]])


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("float_power", (X, 2), {"dtype": "float64"}),
        ("heaviside", (X, 2), {"casting": "unsafe"}),
        ("modf", (X,), {"dtype": "float64"}),
        ("isin", (X, X[0]), {"kind": "sort"}),
        ("nanvar", (X,), {"correction": 1}),
        ("nanstd", (X,), {"mean": 0.0}),
        ("nanquantile", (X[0], 0.5), {"weights": X[0], "method": "inverted_cdf"}),
    ],
)
def test_functions_that_numpy_computes_take_its_keywords(name, args, options):
    found = getattr(np, name)(np.array(args[0]), *args[1:], **options)
    numpy.testing.assert_array_equal(found, getattr(numpy, name)(*args, **options))


def test_keywords_that_numpy_has_dropped():
    x = np.array([0, 1, 4])
    assert np.corrcoef(x, x, bias=True, ddof=1).shape == (2, 2)
    assert np.histogram2d(x, x, 1, normed=True)[0].item() == 1 / 16
    assert x.as_in_ctx(ctx=mx.cpu(1)).ctx == mx.cpu(1)


def test_a_layout_may_name_all_axes():
    cell, stack = gluon.rnn.RNNCell(4), gluon.rnn.SequentialRNNCell()
    stack.add(cell=cell)
    stack.initialize()
    x = nd.arange(30).reshape(2, 5, 3) / 30
    wanted = stack.unroll(5, x, merge_outputs=True)[0].asnumpy()
    found = stack.unroll(5, x.swapaxes(1, 2), layout="NCT", merge_outputs=True)[0]
    numpy.testing.assert_array_equal(found.swapaxes(1, 2).asnumpy(), wanted)

    images, cell = nd.ones((3, 2, 1, 5)), gluon.contrib.rnn.Conv1DRNNCell((1, 5), 4, 1, 1)
    cell.initialize()
    unroll = gluon.contrib.rnn.rnn_cell.dynamic_unroll
    found = unroll(cell, images, cell.begin_state(2), layout="TNCW")[0]
    wanted = cell.unroll(3, images, layout="TNCW", merge_outputs=True)[0]
    numpy.testing.assert_allclose(found.asnumpy(), wanted.asnumpy(), 1e-6)


def test_an_empty_ctx_means_none():
    assert nd.contrib.arange_like(nd.ones(2), ctx="").asnumpy().tolist() == [0, 1]


def test_the_default_rate_of_a_module_is_not_reported_as_unused(caplog):
    module = mx.mod.Module(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1), label_names=[])
    module.bind([("data", (1, 1))])
    module.init_params()
    module.init_optimizer(optimizer="adadelta")
    assert not caplog.records
