"""The operator samples and MXNet's recorded calls, through the CUDA kernels that they reach."""

import copy

import pytest

from ndgrad.operator import tiers
from tests.conformance import test_recorded as recorded
from tests.operator import test_samples as table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def reaches_a_kernel(function, *args):
    before = tiers.tally.tuned_calls
    function(*args)
    return tiers.tally.tuned_calls > before


def run(sample):
    table.both_ways(sample, table.arrays(table.draw(sample, sample.dtypes[-1])))


def samples_of(family):
    return [sample for name, sample in table.TABLE.items() if name.startswith(f"{family}-")]


@pytest.mark.filterwarnings("ignore::ndgrad.StorageFallbackWarning")
@pytest.mark.parametrize("family", ["indexing", "nn", "norms", "reduction", "spatial"])
def test_samples(family, card):
    reached = [sample for sample in samples_of(family) if reaches_a_kernel(run, sample)]
    assert reached
    for sample in reached:
        table.test_every_dtype_and_tier_agrees_with_the_widest_portable(sample, card)
        if not sample.random:
            table.test_sparse_inputs_and_head_gradients_agree_with_dense(sample, card)
        if not sample.random and "float32" in sample.dtypes:
            table.test_all_tiers_agree_on_where_nan_and_inf_appear(sample, card)


def test_samples_of_updates(card):
    """In one dtype, because each formula is a program of its own."""
    reached = 0
    for sample in map(copy.copy, samples_of("updates")):
        sample.dtypes = ["float32"] if "float32" in sample.dtypes else sample.dtypes
        check = table.test_every_dtype_and_tier_agrees_with_the_widest_portable
        reached += reaches_a_kernel(check, sample, card)
    assert reached


@pytest.mark.parametrize("group", ["indexing", "nn", "norm", "optimizer", "reduce", "sparse"])
def test_recorded_calls(group, card, tmp_path):
    names = [name for name in recorded.CASES if name.startswith(f"{group}/")]
    replay = recorded.test_agrees_with_mxnet
    assert sum(reaches_a_kernel(replay, name, card, tmp_path) for name in names)


def test_entrywise_formulas(card):
    """Each formula is a program of its own, so this runs those with most to get wrong."""
    wanted = (
        "relu",
        "sigmoid",
        "round",
        "arcsinh",
        "smooth_l1",
        "clip",
        "_mod_scalar",
        "_power_scalar",
    )
    chosen = {
        sample.label: copy.copy(sample)
        for sample in samples_of("elementwise")
        if len(sample.inputs) == 1
    }
    for sample in map(chosen.get, wanted):
        sample.dtypes = ["float16", "float32"] if sample.label == "sigmoid" else ["float32"]
        assert reaches_a_kernel(
            table.test_every_dtype_and_tier_agrees_with_the_widest_portable, sample, card
        )
        table.test_all_tiers_agree_on_where_nan_and_inf_appear(sample, card)
