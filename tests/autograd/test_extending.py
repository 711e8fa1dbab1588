"""The three ways for users to add an operator."""

import pytest

import ndgrad as mx
from ndgrad import autograd, nd


def variable(values, stype="default"):
    x = nd.array(values).tostype(stype)
    x.attach_grad()
    return x


def listed(array):
    return array.asnumpy().tolist()


class SumAndProduct(autograd.Function):
    def forward(self, a, b):
        self.save_for_backward(a, b)
        return a + b, a * b

    def backward(self, d_sum, d_product):
        a, b = self.saved_tensors
        return d_sum + d_product * b, d_sum + d_product * a


def test_a_function_gets_zeros_for_an_unused_result(device):
    a, b = variable([2]), variable([5])
    with autograd.record():
        y = SumAndProduct()(a, b)[1] * 3
    y.backward()
    assert (float(y), float(a.grad), float(b.grad)) == (30, 15, 6)


def test_a_function_refuses_what_would_be_wrong():
    class Misshapen(SumAndProduct):
        def backward(self, *heads):
            return nd.ones(7), None

    a, used = variable([2]), SumAndProduct()
    with autograd.record():
        stale, first_order, misshapen = (f(a, a)[1] for f in (used, SumAndProduct(), Misshapen()))
        with pytest.raises(mx.MXNetError, match="each call"):
            used(a, a)
        with pytest.raises(mx.MXNetError, match="SumAndProduct"):
            autograd.grad(first_order, [a], create_graph=True)[0].backward()
    with pytest.raises(mx.MXNetError, match=r"\(7,\)"):
        misshapen.backward()
    a += 1
    with pytest.raises(mx.MXNetError, match="SumAndProduct"):
        stale.backward()


class Scaled(mx.operator.CustomOp):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, is_train, req, in_data, out_data, aux):
        aux[0] += int(is_train)
        self.assign(out_data[0], req[0], in_data[0].asnumpy() * self.factor)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * self.factor)


@mx.operator.register("counted_scaling")
class ScaledProp(mx.operator.CustomOpProp):
    def __init__(self, factor):
        super().__init__()
        self.factor = float(factor)

    def list_auxiliary_states(self):
        return ["count"]

    def create_operator(self, ctx, shapes, dtypes):
        return Scaled(self.factor)


def test_a_custom_operator_with_a_parameter_and_a_state(device):
    x, count = variable([1, 2]), nd.zeros(1)
    with autograd.record():
        y = nd.Custom(x, count=count, factor=3, op_type="counted_scaling") * x
    y.backward()
    out = nd.zeros(2)
    assert nd.Custom(x, count, factor=2, op_type="counted_scaling", out=out) is out
    assert (listed(y), listed(x.grad), listed(out), int(count)) == ([3, 12], [6, 12], [2, 4], 1)
    with pytest.raises(mx.MXNetError, match="data, count"):
        nd.Custom(x, factor=2, op_type="counted_scaling")
    with pytest.raises(mx.MXNetError, match="registered"):
        nd.Custom(x, op_type="unheard_of")


@mx.operator.register("scaled_cube")
def cube(xp, x, factor):
    return factor * x**3


@cube.route("csr", gives="csr")
def cube_csr(xp, x, factor):
    return x.with_data(factor * x.data**3)


@cube.backward(saves=(0,))
def backward_cube(xp, wrt, dy, x, factor):
    return 3 * factor * dy * x**2


@backward_cube.route("default", "csr", gives="csr")
def backward_cube_csr(xp, wrt, dy, x, factor):
    return x.with_data(3 * factor * dy[x.positions(xp)] * x.data**2)


def test_a_registered_operator_has_sparse_routes_both_ways(device):
    x = variable([[0, 2], [0, 0]], "csr")
    assert mx.operator.explain("scaled_cube", x, factor=2).stype == "csr"
    with autograd.record():
        y = cube(x, params=(2,))
    y.backward(nd.ones((2, 2)))
    assert (listed(y.data), listed(x.grad.data)) == ([16], [24])
    with pytest.warns(mx.StorageFallbackWarning, match="scaled_cube.*factor=2"):
        cube(x.tostype("row_sparse"), params=(2,))


def test_a_registered_operator_has_higher_derivatives(device):
    x = variable([2])
    with autograd.record():
        (slope,) = autograd.grad(cube(x, params=(2,)), [x], create_graph=True)
    slope.backward()
    assert (float(slope), float(x.grad)) == (24, 24)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(mx.MXNetError, match="already"):
        mx.operator.register("norm")(lambda xp, x: x)
