"""`hybridize()` leaves a user's attributes alone, and follows changes to the blocks."""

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
