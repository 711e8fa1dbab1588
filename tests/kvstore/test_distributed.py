"""Real MPI jobs on this machine, beside one process on the whole batch."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.mpi import needs_mpi, run

JOB = Path(__file__).parent / "programs/job.py"

pytestmark = needs_mpi


def assert_ranks_reach(wanted, result, ranks):
    for rank in range(ranks):
        with np.load(f"{result}-{rank}.npz") as found:
            assert len(found) >= 7
            for name in found:
                np.testing.assert_allclose(found[name], wanted[name], 1e-4, 1e-5, err_msg=name)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    run(1, JOB, "trains", folder / "result", folder / "saved")
    with np.load(folder / "result-0.npz") as found:
        assert found["norms"].max() > 20 > found["norms"].min()  # some steps clip, and some do not
        return dict(found), folder / "saved"


@pytest.mark.parametrize(("ranks", "later"), [(2, 3), (3, 1), (3, 2)])
def test_ranks_reach_the_weights_of_one_process_and_resume_on_another_number(
    alone, tmp_path, ranks, later
):
    run(ranks, JOB, "trains", tmp_path / "whole", tmp_path / "saved")
    assert_ranks_reach(alone[0], tmp_path / "whole", ranks)
    run(later, JOB, "resumes", tmp_path / "resumed", tmp_path / "saved")
    assert_ranks_reach(alone[0], tmp_path / "resumed", later)


def test_a_checkpoint_of_the_first_release_opens(alone, tmp_path):
    run(3, JOB, "resumes", tmp_path / "resumed", Path(__file__).parent / "fixtures/version-1")
    assert_ranks_reach(alone[0], tmp_path / "resumed", 3)


def test_the_last_checkpoint_is_whole_after_a_rank_is_killed_while_saving(alone, tmp_path):
    run(2, JOB, "dies_while_saving", tmp_path / "saved", succeeds=False)
    assert len(list((tmp_path / "saved").glob("save-*"))) == 2
    run(2, JOB, "resumes", tmp_path / "resumed", tmp_path / "saved")
    assert_ranks_reach(alone[0], tmp_path / "resumed", 2)


def test_each_rank_keeps_to_its_share_of_memory_traffic_and_cores(tmp_path):
    run(3, JOB, "keeps_to_its_share", tmp_path)
    assert len(list(tmp_path.glob("save-*/table-0-rank-2-*"))) > 1


def test_an_exception_on_one_rank_ends_the_job_with_its_traceback():
    output = run(3, JOB, "raises", succeeds=False)
    assert "Rank 1 of 3 failed" in output
    assert "ZeroDivisionError: only this rank" in output


def test_a_job_runs_without_threadpoolctl():
    blocked = "import sys; sys.modules['threadpoolctl'] = None; import ndgrad as mx"
    output = run(2, "-c", f"{blocked}; print('ranks:', mx.kv.create('dist_sync').num_workers)")
    assert output.count("ranks:") == 2
    assert "without threadpoolctl" in output


def test_a_rank_that_leaves_early_fails_the_others():
    assert "rank 1 is at 'exit'" in run(2, JOB, "leaves", succeeds=False)


def test_ranks_that_disagree_on_keys_or_shapes_are_told_how():
    output = run(2, JOB, "disagrees")
    assert output.count("rank 1 is at 'init 'key1' default float32 (2,)'") == 2
    assert output.count("rank 1 is at 'init 'same' default float32 (3,)'") == 2


def test_word_vectors_shows_one_progress_bar_and_learns_the_same():
    one, two = (run(n, "-m", "ndgrad.examples.word_vectors", "--steps", "20") for n in (1, 2))
    assert two.count(" 0/20 ") == 1
    (line,) = [line for line in one.splitlines() if line.startswith("Held-out loss after")]
    assert two.count(line) == 1


def test_bool_and_arrays_past_the_limit_of_one_call_are_summed():
    run(2, JOB, "sums_in_pieces")


def test_sharded_bags_hashed_keys_and_edges_train_as_in_one_process(tmp_path):
    run(2, JOB, "trains_bags_keys_and_edges", tmp_path)
