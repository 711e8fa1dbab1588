"""The operator samples and MXNet's recorded calls, through the CUDA kernels that they reach."""

import pytest

from ndgrad.operator import tiers
from tests.conformance import test_recorded as recorded
from tests.operator import test_samples as table

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::ndgrad.StorageFallbackWarning"
)


def reaches_a_kernel(function, *args):
    before = tiers.tally.tuned_calls
    function(*args)
    return tiers.tally.tuned_calls > before


@pytest.mark.parametrize("family", ["linalg", "nn", "norms", "shape", "spatial", "updates"])
def test_samples(family, card):
    reached = [
        sample
        for name, sample in table.TABLE.items()
        if name.startswith(f"{family}-")
        and reaches_a_kernel(
            table.both_ways, sample, table.arrays(table.draw(sample, sample.dtypes[-1]))
        )
    ]
    assert reached
    for sample in reached:
        table.test_every_dtype_and_tier_agrees_with_the_widest_portable(sample, card)
        if not sample.random:
            table.test_sparse_inputs_and_head_gradients_agree_with_dense(sample, card)


@pytest.mark.parametrize("group", ["indexing", "nn", "norm", "optimizer", "sparse"])
def test_recorded_calls(group, card, tmp_path):
    names = [name for name in recorded.CASES if name.startswith(f"{group}/")]
    replay = recorded.test_agrees_with_mxnet
    assert sum(reaches_a_kernel(replay, name, card, tmp_path) for name in names)
