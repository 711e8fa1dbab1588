"""A click model with a growing table and exact lazy updates, on two ranks, against NumPy."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import expit

from ndgrad import nd
from tests.support.mpi import needs_mpi, run
from tests.trials import clicks_job as job

pytestmark = needs_mpi


@pytest.fixture(scope="module")
def wanted():
    """Each key's row, and the head, after standard updates on whole batches."""
    rows, sightings = {}, Counter()  # a row comes with its momentum; the oldest use is first
    head = np.stack([job.HEAD[0], np.zeros(job.WIDTH)])
    evictions, norms = 0, []
    for step in range(job.STEPS):
        bags, labels = job.impressions(step)
        keys = [*np.concatenate(bags), *[job.PADDING] * job.MIN_COUNT]
        sightings.update(key for key in keys if key not in rows)
        for key in keys:
            if sightings[key] >= job.MIN_COUNT:
                del sightings[key]
                rows[key] = np.array([[job.FIRST_VALUE], [0]]).repeat(job.WIDTH, axis=1)
            if key in rows:
                rows[key] = rows.pop(key)
        while len(rows) > job.CAPACITY:
            del rows[next(iter(rows))]
            evictions += 1

        counts = np.array([[(bag == key).sum() for key in rows] for bag in bags])
        pooled = counts @ np.array([row[0] for row in rows.values()])
        errors = expit(pooled @ head[0]) - labels
        gradients = np.vstack([np.outer(errors @ counts, head[0]), errors @ pooled])
        norms.append(np.linalg.norm(gradients))
        gradients *= job.MAX_NORM / max(norms[-1], job.MAX_NORM) / job.BATCH
        for (weight, momentum), gradient in zip([*rows.values(), head], gradients, strict=True):
            momentum *= job.MOMENTUM
            momentum -= job.rate(step + 1) * (gradient + job.DECAY * weight)
            weight += momentum
    assert evictions > 5
    assert min(norms) < job.MAX_NORM < max(norms)
    return {key: row[0] for key, row in rows.items()}, head[:1]


def assert_serves(wanted, folder, ranks):
    rows, head = wanted
    for mode in job.MODES:
        for rank in range(ranks):
            path = folder / f"{mode}-{rank}.params"
            net = job.Clicks()
            net.load_parameters(path)
            path.unlink()
            assert set(net.table.keys.asnumpy()) == set(rows), path
            found = net.table(nd.array([*rows, 12345], dtype="int64")).asnumpy()
            np.testing.assert_allclose(found[:-1], list(rows.values()), 1e-4, 1e-6, err_msg=mode)
            assert not found[-1].any()
            np.testing.assert_allclose(net.head.weight.data().asnumpy(), head, 1e-4, 1e-6)


def test_two_ranks_train_as_numpy_does_and_one_rank_resumes(wanted, tmp_path):
    run(2, job.__file__, tmp_path, "train")
    assert_serves(wanted, tmp_path, 2)
    run(1, job.__file__, tmp_path, "resume")
    assert_serves(wanted, tmp_path, 1)
