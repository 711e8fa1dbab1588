"""An output layer trains its input even if no gradient reaches it, as in MXNet."""

import pytest

import ndgrad as mx


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("flat", [mx.nd.BlockGrad, lambda y: y.argmax(1)])
@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (mx.nd.make_loss, [2, 2]),
        (lambda x: mx.nd.SoftmaxOutput(x, mx.nd.zeros(1)), [-1, 1]),
        (lambda x: mx.nd.LinearRegressionOutput(x, mx.nd.zeros((1, 2))), [2, 2]),
    ],
)
def test_the_gradient_of_a_blocked_loss(layer, expected, flat, hybridize):
    net = mx.gluon.nn.HybridLambda(lambda F, x: flat(layer(2 * x) + 1) * 3)
    net.hybridize(hybridize)
    x = mx.nd.ones((1, 2))
    x.attach_grad()
    for _ in range(3):
        with mx.autograd.record():
            y = net(x)
        y.backward()
        assert x.grad.asnumpy().tolist() == [expected]
