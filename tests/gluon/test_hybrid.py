"""`hybridize()` leaves a user's attributes alone, and follows changes to the blocks."""

import copy
import functools

import pytest

from ndgrad import gluon, nd
from ndgrad.gluon import nn


@pytest.mark.parametrize("on_class", [False, True])
def test_a_subclass_keeps_its_own_private_attributes(on_class):
    class Own(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x

    names = "active", "flags", "in_format", "out_format", "first_call", "is_watched", "hybridized"
    block = Own()
    for name in names:
        setattr(Own if on_class else block, f"_{name}", name)
    for active in (True, False):
        block.hybridize(active, static_alloc=True)
        assert float(block(nd.ones(1))) == 1
        assert tuple(getattr(block, f"_{name}") for name in names) == names


def test_libraries_can_read_whether_and_how_it_was_hybridized():
    block = nn.Flatten()
    assert (block._active, dict(block._flags)) == (False, {})
    block.hybridize(static_alloc=True)
    assert (block._active, dict(block._flags)) == (True, {"static_alloc": True})
    block.hybridize(False)
    assert (block._active, dict(block._flags)) == (False, {})


def settled():
    """A model that maps `ones((1, 1))` to `[[3]]`, and has run often enough to skip its Python."""
    net = nn.HybridSequential()
    net.add(nn.Dense(3), nn.Dense(1))
    net.initialize("ones")
    net.hybridize()
    assert [float(net(nd.ones((1, 1)))) for _ in range(3)] == [3, 3, 3]
    return net


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (nn.Dense, "hybrid_forward"),
        (nn.Dense, "__call__"),
        (gluon.HybridBlock, "forward"),
        (gluon.Parameter, "data"),
    ],
)
def test_a_patched_class_is_noticed(kind, method):
    net, x, original = settled(), nd.ones((1, 1)), getattr(kind, method)

    @functools.wraps(original)
    def scaled(*args, **kwargs):
        return original(*args, **kwargs) * factors[-1]

    eager, factors = settled(), []
    eager.hybridize(False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kind, method, scaled)
        for factor in (2, 3, 4, 5):  # its Python must run at every call
            factors.append(factor)
            assert float(net(x)) == float(eager(x)) > 3
    assert float(net(x)) == 3


def test_a_slice_or_a_copy_does_not_replay_the_original():
    net, x = settled(), nd.ones((1, 1))
    assert net[:1](x).asnumpy().tolist() == [[1, 1, 1]]
    hidden = net[0](x)
    assert [float(net[1](hidden)) for _ in range(3)] == [3, 3, 3]
    twin = copy.copy(net[1])
    twin.hybrid_forward = lambda F, x, **params: -x.sum()
    assert float(twin(hidden)) == -3
    assert float(net(x)) == 3
