"""A run that is loaded goes on as if it had never stopped, with each state on its own parameter."""

import itertools
import random

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from tests.hard_cases.helpers import within_memory


def test_a_resumed_run_equals_the_uninterrupted_one(tmp_path):
    def start(seed):
        mx.random.seed(seed), np.random.seed(seed), random.seed(seed)
        net = nn.Sequential()
        net.add(nn.Dense(8, in_units=4), nn.Dropout(0.5), nn.Dense(1, in_units=8))
        net.initialize()
        rows = nd.arange(48).reshape(12, 4) / 48
        loader = gluon.data.DataLoader(gluon.data.ArrayDataset(rows), 4, shuffle=True)
        batches = mx.io.NDArrayIter(rows, batch_size=4, shuffle=True)
        return net, gluon.Trainer(net.collect_params(), "adam"), loader, batches

    def epoch(net, trainer, loader, batches):
        batches.reset()
        for x, batch in zip(loader, batches, strict=True):
            with autograd.record():
                loss = (net(x + batch.data[0] ** 2) - random.random()).square().sum()
            loss.backward()
            trainer.step(4)
        return [p.data().asnumpy().tolist() for p in net.collect_params().values()]

    run = start(0)
    epoch(*run)
    run[1].save_checkpoint(tmp_path)
    wanted = epoch(*run)
    run = start(1)
    run[1].load_checkpoint(tmp_path)
    assert epoch(*run) == wanted


def test_the_random_state_goes_back_on_every_device(device):
    nd.random.normal()
    state = mx.random.get_state()
    first = nd.random.normal(shape=3).asnumpy()
    with pytest.raises(mx.MXNetError, match="set_state"):
        mx.random.set_state(state | {"host": {}})
    mx.random.set_state(state)
    assert (nd.random.normal(shape=3).asnumpy() == first).all()


def test_optimizer_state_is_streamed(tmp_path):
    net = nn.Dense(1000, in_units=2500)
    net.initialize("ones")
    trainer = gluon.Trainer(net.collect_params(), "adam")
    with autograd.record():
        y = net(nd.ones((1, 2500)))
    y.backward()
    trainer.step(1)
    within_memory(5, lambda: trainer.save_states(tmp_path / "states"))
    within_memory(25, lambda: trainer.load_states(tmp_path / "states"))  # the states take 20


def idle_trainer():
    net = nn.Dense(1, in_units=1)
    net.initialize()
    return gluon.Trainer(net.collect_params(), "sgd")


@pytest.mark.parametrize("handle", ["pad", "discard", "roll_over"])
@pytest.mark.parametrize("loop", ["reset read save", "read reset save", "read save reset"])
@pytest.mark.parametrize("shuffle", [True, False])
def test_an_iterator_resumes_wherever_it_is_reset(tmp_path, handle, loop, shuffle):
    def passes(epochs):
        np.random.seed(epochs.start)
        rows = mx.io.NDArrayIter(nd.arange(11), None, 4, shuffle, handle)
        trainer, seen = idle_trainer(), []
        if epochs.start:
            trainer.load_checkpoint(tmp_path)
        for epoch, action in itertools.product(epochs, loop.split()):
            if action == "reset":
                rows.reset()
            elif action == "read":
                seen.append([(batch.data[0].asnumpy().tolist(), batch.pad) for batch in rows])
            elif epoch == 1:
                trainer.save_checkpoint(tmp_path)
        return seen

    assert passes(range(4))[2:] == passes(range(2, 4))


def test_a_loader_resumes_with_the_rows_that_rolled_over():
    def start():
        return gluon.data.DataLoader(np.arange(11), 4, True, last_batch="rollover")

    loader = start()
    list(loader)
    state = mx.random.get_state()
    wanted = [batch.asnumpy().tolist() for batch in loader]
    loader = start()
    mx.random.set_state(state)
    assert [batch.asnumpy().tolist() for batch in loader] == wanted


def test_iterators_that_have_no_hash_resume_too():
    class Sampler(gluon.data.BatchSampler):
        __hash__ = None

    class Rows(mx.io.NDArrayIter):
        __hash__ = None

    sampler, rows = Sampler(range(5), 2, "rollover"), Rows(nd.arange(9), None, 9, shuffle=True)

    def next_pass():
        rows.reset()
        return list(sampler), [batch.data[0].asnumpy().tolist() for batch in rows]

    state, wanted = mx.random.get_state(), next_pass()
    mx.random.set_state(state)
    assert next_pass() == wanted


def test_going_back_within_a_pass_does_not_start_it_again(tmp_path):
    rows, trainer = mx.io.NDArrayIter(nd.arange(6), shuffle=True), idle_trainer()
    trainer.save_checkpoint(tmp_path)
    seen = []
    for batch in itertools.islice(rows, 20):
        seen.append(int(batch.data[0]))
        trainer.load_checkpoint(tmp_path)
    assert sorted(seen) == [*range(6)]


@pytest.mark.parametrize("restore", [True, False])
def test_own_seeds_can_be_kept(tmp_path, restore):
    trainer, drawn = idle_trainer(), set()
    trainer.save_checkpoint(tmp_path)
    for seed in range(2):
        np.random.seed(seed)
        trainer.load_checkpoint(tmp_path, restore_random=restore)
        drawn.add(np.random.rand())
    assert len(drawn) == (1 if restore else 2)


def test_numpys_kind_of_generator_is_part_of_the_state():
    state, wanted = mx.random.get_state(), np.random.rand()
    np.random.set_bit_generator(np.random.PCG64(1))
    mx.random.set_state(state)
    assert np.random.rand() == wanted


def weights(*names):
    """By name, parameters that hold their places."""
    made = {name: gluon.Parameter(name, shape=(1,)) for name in names}
    for place, param in enumerate(made.values()):
        param.initialize(mx.init.Constant(place))
    return made


def loaded(folder, saved, params):
    gluon.Trainer(saved, "sgd").save_checkpoint(folder)
    gluon.Trainer(params, "sgd").load_checkpoint(folder)
    return [int(p.data()) for p in (params.values() if isinstance(params, dict) else params)]


def test_a_dicts_own_keys_outrank_automatic_names(tmp_path):
    saved, now = (weights("dense0_weight", "dense1_weight").values() for _ in range(2))
    saved, now = dict(zip("ab", saved, strict=True)), dict(zip("ba", now, strict=True))
    assert loaded(tmp_path, saved, now) == [1, 0]


def test_a_list_goes_by_the_names_that_its_author_chose(tmp_path):
    saved, now = weights("user", "item"), weights("item", "user")
    assert loaded(tmp_path, [*saved.values()], [*now.values()]) == [1, 0]


def test_a_list_of_sorted_names_goes_by_their_numbers(tmp_path):
    saved, now = (
        weights("dense0_weight", "dense1_weight"),
        weights("dense10_weight", "dense9_weight"),
    )
    assert loaded(tmp_path, [*saved.values()], [*now.values()]) == [1, 0]


def test_a_match_that_is_in_doubt_earns_a_warning(tmp_path):
    saved, now = (
        weights("dense0_weight", "dense1_weight"),
        weights("dense1_weight", "dense0_weight"),
    )
    with pytest.warns(match="may be wrong"):
        assert loaded(tmp_path, [*saved.values()], [*now.values()]) == [0, 1]
    with pytest.warns(match="may be wrong"):
        assert loaded(tmp_path, saved, now) == [1, 0]
    with pytest.warns(match="may be wrong"):
        assert loaded(tmp_path, weights("old_a", "old_b"), weights("new_b", "new_a")) == [0, 1]


def test_shapes_settle_a_match_under_other_names(tmp_path):
    saved = {name: gluon.Parameter(name, shape=(size,)) for name, size in [("a", 1), ("b", 2)]}
    now = {name: gluon.Parameter(name, shape=(size,)) for name, size in [("d", 2), ("c", 1)]}
    for param in *saved.values(), *now.values():
        param.initialize(mx.init.Normal())
    gluon.Trainer(saved, "sgd").save_checkpoint(tmp_path)
    gluon.Trainer(now, "sgd").load_checkpoint(tmp_path)
    assert (now["d"].data() == saved["b"].data()).asnumpy().all()


def test_a_checkpoint_gives_a_new_model_its_unknown_shapes(tmp_path):
    def start():
        net = nn.Sequential()
        net.add(nn.Dense(3), nn.BatchNorm(), nn.Dense(1))
        net.initialize()
        return net, gluon.Trainer(net.collect_params(), "adam")

    def step(net, trainer):
        with autograd.record():
            loss = net(nd.arange(8).reshape(4, 2)).square()
        loss.backward()
        trainer.step(4)
        return [p.data().asnumpy().tolist() for p in net.collect_params().values()]

    mx.random.seed(0)
    run, resumed = start(), start()
    with pytest.raises(mx.MXNetError, match="incomplete shape"):
        run[1].save_checkpoint(tmp_path)
    step(*run)
    run[1].save_checkpoint(tmp_path)
    resumed[1].load_checkpoint(tmp_path)
    assert step(*resumed) == step(*run)
