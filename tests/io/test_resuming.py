"""Iterators over images go on from a saved random state as if the run had never stopped."""

import random
import threading

import numpy as np
import pytest

import ndgrad as mx

pytest.importorskip("PIL")


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("records") / "a.rec", np.random.default_rng(0)
    with mx.recordio.MXRecordIO(path, "w") as file:
        for key in range(7):
            header = mx.recordio.IRHeader(0, [2, 5, key, 0.1, 0.2, 0.7, 0.9], key, 0)
            pixels = rng.integers(256, size=(8, 8, 3), dtype=np.uint8)
            file.write(mx.recordio.pack_img(header, pixels, img_fmt=".png"))
    return {"path_imgrec": path, "data_shape": (3, 6, 6), "batch_size": 3, "shuffle": True}


ITERATORS = {
    "records": lambda given: mx.io.ImageRecordIter(**given, label_width=7, rand_crop=True),
    "record boxes": lambda given: mx.io.ImageDetRecordIter(**given, rand_mirror_prob=0.5),
    "images": lambda given: mx.image.ImageIter(**given, label_width=7, rand_crop=True),
    "rolling": lambda given: mx.image.ImageIter(
        **given, label_width=7, brightness=0.5, last_batch_handle="roll_over"
    ),
    "rolling boxes": lambda given: mx.image.ImageDetIter(
        **given, rand_mirror=True, last_batch_handle="roll_over"
    ),
}


def contents(batches):
    return [(b.data[0].asnumpy().tolist(), b.label[0].asnumpy().tolist(), b.pad) for b in batches]


def after_reset(batches):
    batches.reset()
    return contents(batches)


@pytest.mark.parametrize("kind", ITERATORS)
@pytest.mark.parametrize("reset", ["before the save", "after the load", "only in the first run"])
def test_the_next_passes_are_those_of_an_uninterrupted_run(records, kind, reset):
    random.seed(0)
    batches = ITERATORS[kind](records)
    contents(batches), after_reset(batches)
    if reset == "before the save":
        batches.reset()
    state = mx.random.get_state()
    wanted = (contents if reset == "before the save" else after_reset)(batches)
    wanted = wanted, after_reset(batches)
    resumed = ITERATORS[kind](records)
    mx.random.set_state(state)
    mx.random.set_state(mx.random.get_state())  # as when it saves again at once
    found = (after_reset if reset == "after the load" else contents)(resumed)
    assert (found, after_reset(resumed)) == wanted


@pytest.mark.parametrize("kind", ["records", "rolling"])
def test_a_prefetched_iterator_resumes(records, kind):
    random.seed(0)
    batches = mx.io.PrefetchingIter(ITERATORS[kind](records))
    after_reset(batches), after_reset(batches)
    state, wanted = mx.random.get_state(), after_reset(batches)
    resumed = mx.io.PrefetchingIter(ITERATORS[kind](records))
    mx.random.set_state(state)
    assert after_reset(resumed) == wanted


@pytest.mark.parametrize("kind", ["records", "images"])
def test_a_pass_that_is_under_way_goes_on_to_its_end(records, kind):
    random.seed(0)
    batches = ITERATORS[kind](records)
    state = mx.random.get_state()
    batches = ITERATORS[kind](records)
    first = next(batches)
    mx.random.set_state(state)
    keys = [row[2] for _, labels, _ in contents([first, *batches]) for row in labels]
    assert sorted(keys[:7]) == list(range(7))


def test_the_draws_of_worker_threads_do_not_depend_on_their_timing():
    def draws(first):
        started = threading.Event()

        def draw(index):
            assert index == first or started.wait(60)
            found = mx.random.uniform()
            started.set()
            return found

        mx.random.seed(0)
        dataset = mx.gluon.data.SimpleDataset([0, 1]).transform(draw)
        loader = mx.gluon.data.DataLoader(dataset, 1, num_workers=2, thread_pool=True)
        return [float(x) for x in loader] + [float(mx.random.uniform())]

    assert draws(0) == draws(1)
    assert len(set(draws(0))) == 3
