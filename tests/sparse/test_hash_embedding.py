"""`HashEmbedding` against a dict of rows, each with an optimizer state of its own."""

import copy
from collections import Counter

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn

LOW, HIGH = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def keys(values):
    return nd.array(values, dtype="int64")


def layer(*args, init="ones", **options):
    table = nn.HashEmbedding(2, *args, **options)
    table.initialize(init)
    return table


def learn(table, values):
    with autograd.train_mode():
        return table(keys(values))


def batch(step, size=40, spread=700):
    numbers = (spread * np.random.default_rng(step).random(size) ** 2).astype(np.int64)
    return (numbers - 5) << 52


def train(table, trainer, steps, **sizes):
    for step in steps:
        first, second = np.split(batch(step, **sizes), 2)
        with autograd.record():  # the second lookup may grow the table under the first
            loss = table(keys(first)).square().sum() + table(keys(second)).square().sum()
        loss.backward()
        trainer.step(1)


def contents(table):
    stored = table.keys
    return dict(zip(stored.asnumpy().tolist(), table(stored).asnumpy()[:, 0], strict=True))


@pytest.mark.parametrize(("capacity", "min_count"), [(None, 1), (None, 3), (45, 1), (45, 2)])
def test_it_follows_a_dict_that_evicts_the_least_recent(capacity, min_count, device):
    table = layer(capacity, min_count)
    trainer = gluon.Trainer([table.weight], "sgd", {"learning_rate": 0.01, "momentum": 0.5})
    train(table, trainer, range(25))
    rows, seen = {}, Counter()
    for step in range(25):
        uses = Counter()
        for part in np.split(batch(step), 2):
            part = part.tolist()
            seen.update(key for key in part if key not in rows)
            for key in part:
                if key in rows or seen[key] >= min_count:
                    rows[key] = rows.pop(key, (1.0, 0.0))
                    uses[key] += 1
                    del seen[key]
            for key in list(rows)[: -(capacity or len(rows))]:
                del rows[key]
        for key, count in uses.items():
            momentum = 0.5 * rows[key][1] - 0.01 * 2 * count * rows[key][0]
            rows[key] = rows[key][0] + momentum, momentum
    assert contents(table) == pytest.approx({key: row[0] for key, row in rows.items()}, abs=1e-5)


def test_any_int64_is_a_key_and_prediction_changes_nothing(device):
    table, given = layer(init=mx.init.Normal(1)), [[LOW, HIGH, -1], [0, 2**32, HIGH - 1]]
    rows = learn(table, given).asnumpy()
    assert rows.shape == (2, 3, 2)
    assert len(np.unique(rows[..., 0])) == 6
    before = table.key_table.data().asnumpy()
    assert_array_equal(table(keys([[5, LOW]])).asnumpy(), [[[0, 0], rows[0, 0]]])
    table.weight.grad_req = "null"
    assert not learn(table, [6]).asnumpy().any()
    assert_array_equal(table.key_table.data().asnumpy(), before)
    assert table(keys([])).shape == (0, 2)


def test_many_keys_keep_their_own_rows_as_the_table_grows(device):
    table, given = layer(init=mx.init.Normal(1)), np.arange(-3000, 3000) << 40
    first = [learn(table, part).asnumpy() for part in np.split(given, 10)]
    assert_array_equal(table(keys(given)).asnumpy(), np.concatenate(first))


@pytest.mark.parametrize(
    ("init", "law"),
    [(mx.init.Normal(2), scipy.stats.norm(0, 2)), (mx.init.Uniform(2), scipy.stats.uniform(-2, 4))],
)
def test_new_rows_follow_their_initializer(init, law, device):
    mx.random.seed(0)
    table = layer(init=init)
    first, second = (
        learn(table, part).asnumpy().ravel() for part in np.arange(6002).reshape(2, -1)
    )
    assert scipy.stats.kstest(np.append(first, second), law.cdf).pvalue > 1e-4
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


@pytest.mark.parametrize("after_backward", [False, True])
def test_a_new_key_inherits_no_gradient(after_backward):
    table = layer(2)
    trainer = gluon.Trainer(table.collect_params(), "sgd", {"learning_rate": 1})
    with autograd.record():
        loss = table(keys([1, 2])).sum()
    if after_backward:
        loss.backward()
    learn(table, [3])
    if not after_backward:
        loss.backward()
    trainer.step(1)
    assert contents(table) == {3: 1, 2: 0}


@pytest.mark.filterwarnings("ignore:.*float16 rounds")
@pytest.mark.parametrize(
    ("name", "options", "dtype"),
    [
        ("adamw", {"wd": 0.1, "lazy_update": "exact"}, "float32"),
        ("groupadagrad", {}, "float16"),
        ("dcasgd", {"momentum": 0.5, "lazy_update": True}, "float32"),
        ("adam", {"multi_precision": True}, "float16"),
    ],
)
@pytest.mark.parametrize("whole", [False, True])
def test_training_resumes_with_its_keys_counts_and_states(name, options, dtype, whole, tmp_path):
    def start():
        table = layer(300, 2, dtype=dtype, init=mx.init.Normal(1))
        return table, gluon.Trainer([table.weight], name, {"learning_rate": 0.05, **options})

    (table, trainer), (resumed, again) = start(), start()
    train(table, trainer, range(6), size=200)
    if whole:
        trainer.save_checkpoint(tmp_path)
        again.load_checkpoint(tmp_path)
    else:
        table.save_parameters(tmp_path / "params")
        trainer.save_states(tmp_path / "states")
        again.load_states(tmp_path / "states")
        resumed.load_parameters(tmp_path / "params")
    for pair in (table, trainer), (resumed, again):
        mx.random.seed(1)
        train(*pair, range(6, 16), size=200)
    assert len(table.keys) == 300
    assert contents(resumed) == contents(table)


def test_exact_updates_match_standard_ones_through_growth_and_eviction():
    ends = []
    for lazy_update in "exact", False:
        table, options = layer(280), {"momentum": 0.9, "wd": 0.1, "lazy_update": lazy_update}
        train(table, gluon.Trainer([table.weight], "nag", options), range(40))
        ends.append(contents(table))
    assert ends[0] == pytest.approx(ends[1], abs=1e-5)


def test_an_empty_table_loads_and_copies_are_apart(tmp_path):
    table = layer()
    table.save_parameters(tmp_path / "empty")
    learn(table, [4, 9])
    twin, sharer = copy.deepcopy(table), nn.HashEmbedding(2, params=table.params)
    learn(sharer, [1])
    assert (len(table.keys), len(twin.keys)) == (3, 2)
    table.save_parameters(tmp_path / "full")
    fresh = nn.HashEmbedding(2)
    fresh.load_parameters(tmp_path / "full")
    assert contents(fresh) == contents(table)
    table.load_parameters(tmp_path / "empty")
    assert contents(table) == {}
    assert_allclose(learn(table, [2]).asnumpy(), 1)


def test_the_stored_layout_stays_readable(tmp_path):
    table, lines = layer(2, 3), keys([[8, 5, 0], [-4, 2, 0], [6, -1, 2]])
    nd.save(tmp_path / "old", {"weight": nd.array([[2, 2], [3, 3]]), "key_table": lines})
    table.load_parameters(tmp_path / "old")
    assert contents(table) == {8: 2, -4: 3}
    learn(table, [6])  # its third sighting, so it takes the row of the older key
    assert contents(table) == {8: 2, 6: 1}


def test_two_devices_stay_alike():
    table, devices = nn.HashEmbedding(2), [mx.cpu(0), mx.cpu(1)]
    table.initialize(ctx=devices)
    trainer = gluon.Trainer(table.collect_params(), "adam")
    for step in range(8):
        with autograd.record():
            losses = [table(keys(batch(step + 9 * c.device_id)).copyto(c)).sum() for c in devices]
        autograd.backward(losses)
        trainer.step(1)
    assert_array_equal(*(array.asnumpy() for array in table.weight.list_data()))


def test_bad_keys_and_files_are_refused_and_change_nothing(tmp_path):
    table = layer(3)
    learn(table, [1, 2])
    before = table.key_table.data().asnumpy()
    for given, reason in [([1.5], "whole"), ([2.0**30], "int64"), ([1, 5, 6, 7], "capacity is 3")]:
        with pytest.raises(mx.MXNetError, match=reason), autograd.train_mode():
            table(nd.array(given))
    line = [[7, 0, 0]]
    for arrays, reason in [
        ({"weight": nd.ones((2, 2)), "key_table": keys(line)}, "2 rows"),
        ({"weight": nd.ones((2, 2)), "key_table": keys(line * 2)}, "repeat"),
        ({"weight": nd.ones((1, 3)), "key_table": keys(line)}, "shape"),
        ({"weight": nd.ones((4, 2)), "key_table": keys([[i, i, 0] for i in range(4)])}, "capacity"),
        ({"weight": nd.ones((2, 2))}, "together"),
    ]:
        nd.save(tmp_path / "bad", arrays)
        with pytest.raises(mx.MXNetError, match=reason):
            table.load_parameters(tmp_path / "bad", allow_missing=True)
    assert_array_equal(table.key_table.data().asnumpy(), before)
