"""A module on two ranks, beside one process on the whole batch."""

from pathlib import Path

from ndgrad import nd
from tests.kvstore.test_distributed import pytestmark, run  # noqa: F401
from tests.module.test_module import assert_same_params


def test_two_ranks_train_as_one_does(tmp_path):
    for ranks in (1, 2):
        run(ranks, Path(__file__).parent / "programs/job.py", tmp_path / str(ranks))
    for rank in (0, 1):
        assert_same_params(nd.load(tmp_path / f"2-{rank}"), nd.load(tmp_path / "1-0"))
