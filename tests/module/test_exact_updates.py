"""Modules under `lazy_update="exact"`, whose executors read views of the weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import nd, sym
from ndgrad.operator.updates.backlog import as_it_stands

ROWS = 5000


def regression(length):
    rows = sym.Embedding(sym.var("data"), input_dim=ROWS, output_dim=1, sparse_grad=True, name="e")
    return sym.LinearRegressionOutput(rows.tanh().sum(axis=1), sym.var("y")), ["data"], ["y"]


def batch(ids):
    shapes = {"provide_data": [("data", ids.shape)], "provide_label": [("y", (len(ids), 1))]}
    labels = nd.ones((len(ids), 1))
    return mx.io.DataBatch([nd.array(ids)], [labels], bucket_key=ids.shape[1], **shapes)


def trained(is_bucketed, lazy):
    module = mx.mod.BucketingModule(regression, 3) if is_bucketed else mx.mod.Module(*regression(3))
    module.bind([("data", (2, 3))], [("y", (2, 1))])
    module.init_params(mx.init.One())
    options = {"learning_rate": 0.1, "wd": 0.1, "momentum": 0.9, "lazy_update": lazy}
    module.init_optimizer(optimizer="sgd", optimizer_params=options)
    rng, outputs = np.random.default_rng(0), []
    for step in range(12):
        module.forward_backward(batch(rng.integers(20, size=(2, 2 + step % 2))))
        module.update()
        outputs.append(module.get_outputs()[0].asnumpy())
        module.forward(batch(rng.integers(20, size=(2, 3))), is_train=False)
        outputs.append(module.get_outputs()[0].asnumpy())
    return module, outputs


@pytest.mark.parametrize("is_bucketed", [False, True])
def test_outputs_and_weights_are_those_of_the_standard_update(is_bucketed):
    (exact, got), (standard, expected) = trained(is_bucketed, "exact"), trained(is_bucketed, False)
    assert_allclose(got, expected, atol=1e-5)
    weights = [module.get_params()[0]["e_weight"].asnumpy() for module in (exact, standard)]
    assert_allclose(*weights, atol=1e-5)


def test_rows_that_no_batch_reads_still_wait():
    module, _ = trained(False, "exact")
    module.forward_backward(batch(np.zeros((2, 3))))
    module.update()
    weight = module._exec_group.param_arrays[0][0]
    module.forward(batch(np.zeros((2, 3))))
    assert as_it_stands(weight)[-1].asscalar() > weight[-1].asscalar()
