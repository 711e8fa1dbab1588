"""`jit` and `hybridize` take `mx.np` arrays, and give the eager results."""

import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import autograd, gluon, np, npx
from ndgrad.gluon import nn
from tests.numpy.programs import expressions
from tests.numpy.test_export import assert_same

pytestmark = pytest.mark.usefixtures("numpy_mode")


def test_a_hybridized_block_and_a_jit_function_give_the_eager_results():
    block, inputs = expressions.block(mx, expressions.shared), expressions.inputs(mx)
    wanted, jitted = block(*inputs), mx.jit(block)
    for _ in range(2):
        assert_same(jitted(*inputs), wanted)
    block.hybridize()
    for _ in range(3):
        assert_same(block(*inputs), wanted)


def losses(compile):
    npx.seed(0)
    net = nn.Dense(8, in_units=4)
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})

    @compile
    def step(x, labels):
        with autograd.record():
            y = net(x)
            y = np.where(y > 0, y, 0.1 * y) / np.linalg.norm(x)
            loss = ((y.max(axis=1) - labels) ** 2).mean()
        loss.backward()
        trainer.step(1)
        return loss

    return step, [step(np.random.randn(16, 4), np.arange(16, dtype="int32") % 2) for _ in range(5)]


def test_a_training_step_is_replayed_and_fused():
    (step, got), (_, wanted) = losses(mx.jit), losses(lambda function: function)
    assert {(isinstance(x, np.ndarray), x.shape) for x in got} == {(True, ())}
    assert_allclose(np.stack(got), np.stack(wanted), 1e-4)
    assert step.num_traces == 1
    report = step.explain(np.ones((16, 4)), np.ones(16, "int32"))
    assert any({"greater", "where"} <= set(line.operators) for line in report.fused)
