"""Contexts, and moving arrays between them."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import ndgrad as mx
from ndgrad import autograd, nd


def test_contexts_are_values():
    ctx = mx.cpu(1)
    assert ctx == mx.Context("cpu", 1) == mx.Context(ctx) == copy.deepcopy(ctx)
    assert pickle.loads(pickle.dumps(ctx)) == ctx
    assert len({ctx, mx.cpu(1), mx.cpu(), mx.gpu(1)}) == 3
    assert (str(ctx), ctx.device_type, ctx.device_id) == ("cpu(1)", "cpu", 1)


def test_the_default_nests_survives_errors_and_belongs_to_a_thread():
    with mx.cpu(1), ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError), mx.cpu(2):
            assert nd.ones(1).context == mx.cpu(2)
            raise KeyError
        assert mx.current_context() == mx.cpu(1)
        assert pool.submit(mx.current_context).result() == mx.cpu()
    assert mx.current_context() == mx.cpu()


def test_impossible_devices_are_refused():
    for make in (lambda: mx.Context("tpu"), lambda: mx.cpu(-1), lambda: nd.ones(1, ctx="cpu")):
        with pytest.raises(mx.MXNetError):
            make()
    with pytest.raises(mx.MXNetError, match=r"gpu\(99\)"):
        nd.ones(1, mx.gpu(99))
    with pytest.raises(mx.MXNetError, match="as_in_context"):
        nd.ones(1) + nd.ones(1, mx.cpu(1))


@pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])
def test_moving_copies_and_gradients_come_back(device, stype):
    x = nd.array([[0, 0], [3, 4]]).tostype(stype)
    assert x.as_in_context(device) is x
    x.attach_grad()
    with autograd.record():
        there = x.as_in_context(mx.cpu(1))
        length = there.norm()
    length.backward()
    assert (there.context, there.stype, x.grad.context) == (mx.cpu(1), stype, device)
    assert x.grad.asnumpy().ravel() == pytest.approx([0, 0, 0.6, 0.8])
    there *= 2
    assert x.asnumpy().tolist() == [[0, 0], [3, 4]]
