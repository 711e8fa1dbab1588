"""Saving and resuming an updater."""

import collections
import json
import pickle
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndgrad as mx
from ndgrad import lr_scheduler, nd, optimizer
from ndgrad.optimizer import state_format
from tests.optimizer.common import array, every_variant, noise, only_rows, trained, updater
from tests.support.devices import strict_cards

W = only_rows(noise(5, 2), [0, 3])
GRADS = [only_rows(noise(5, 2, seed=i), [i % 4, 3]) for i in range(1, 7)]
SAVED = (Path(__file__).parent / "adam-format-1.states").read_bytes()


def assert_resumes(make, make_fresh, dump, stypes=("default", "default"), index=0, dtype="float32"):
    grads, first = [grad.astype(dtype) for grad in GRADS], make()
    halfway = trained(first, W.astype(dtype), grads[:3], stypes, index)
    saved = first.get_states(dump)
    wanted = trained(first, halfway, grads[3:], stypes, index)
    second = make_fresh()
    kept = second.optimizer
    mx.random.seed(1)
    second.set_states(saved)
    assert second.optimizer is kept
    assert_array_equal(trained(second, halfway, grads[3:], stypes, index), wanted)


@every_variant
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_training_resumes_bit_for_bit(variant, stype):
    def make():
        schedule = lr_scheduler.CosineScheduler(8, warmup_steps=2)
        return updater(variant, lr_scheduler=schedule, multi_precision=True)

    stypes = stype, "row_sparse"
    assert_resumes(make, make, False, stypes)
    assert_resumes(make, lambda: updater(variant, wd=0.9), True, stypes, "table", "float16")


def test_settings_are_restored_only_if_they_were_dumped_and_parameters_never():
    source, target = updater("adam", wd=0.5), updater("adam", param_dict={"mine": 1})
    target.set_states(source.get_states())
    assert target.optimizer.wd == 0.1
    target.set_states(source.get_states(dump_optimizer=True))
    assert (target.optimizer.wd, target.optimizer.param_dict) == (0.5, {"mine": 1})


def test_states_and_counts_follow_the_weight_to_another_device():
    first, second = updater("adam"), updater("adam")
    with strict_cards():
        with mx.gpu(0):
            halfway = trained(first, W, GRADS[:3])
            second.set_states(first.get_states())
        with mx.gpu(1):
            got = trained(second, halfway, GRADS[3:])
    assert_array_equal(got, trained(updater("adam"), W, GRADS))


class CosineScheduler(lr_scheduler.LRScheduler):
    """Has the name of a built-in, counts its calls, and holds another schedule and a function."""

    def __init__(self):
        super().__init__()
        self.calls, self.inner, self.squash = 0, [lr_scheduler.PolyScheduler(9)], np.tanh

    def __call__(self, num_update):
        self.calls += 1
        return float(self.squash(self.inner[0](self.calls)))


class Own(optimizer.Optimizer):
    def __init__(self, **options):
        super().__init__(**options)
        self.seen = collections.defaultdict(np.float32)

    def create_state(self, index, weight):
        return [0.5, None, (weight.copy(), {"name": "x", 3: np.arange(2.0)}), 2**70, np.inf]

    def update(self, index, weight, grad, state):
        self._update_count(index)
        self.seen[index] += 1
        state[0] *= 0.9
        state[2][0][:] += grad * state[2][1][3][1]
        weight[:] -= self._get_lr(index) * state[0] / self.seen[index] * state[2][0]


def test_a_users_optimizer_and_schedule_resume():
    def make():
        return optimizer.get_updater(Own(lr_scheduler=CosineScheduler()))

    assert_resumes(make, make, True)
    update = make()
    trained(update, W, GRADS)
    saved = update.get_states(True)
    update.set_states(saved)
    assert update.get_states(True) == saved
    assert type(update.optimizer.seen) is collections.defaultdict
    with pytest.raises(mx.MXNetError, match="CosineScheduler, which cannot be built"):
        optimizer.get_updater(Own()).set_states(saved)


def test_a_function_may_be_the_schedule():
    def make():
        return updater("adam", lr_scheduler=lambda t: 1 / t)

    assert_resumes(make, make, True)


def test_what_cannot_be_saved_is_named():
    update = updater("sgd")
    update.optimizer.tags = {"a"}
    with pytest.warns(UserWarning, match="holds a set"):
        update.get_states(True)
    update.states[0] = [object()]
    with pytest.raises(mx.MXNetError, match="cannot hold a object"):
        update.get_states()
    update.states[0][0] = update.states[0]
    with pytest.raises(mx.MXNetError, match="nested"):
        update.get_states()


def test_the_first_format_still_opens():
    update = optimizer.get_updater(optimizer.Adam())
    update.set_states(SAVED)
    adam = update.optimizer
    assert (adam.beta1, adam.learning_rate, adam._index_update_count) == (0.5, 0.25, {0: 1, "e": 1})
    assert update.states[0][0].asnumpy().tolist() == [1, 2]
    assert update.states["e"][0].indices.asnumpy().tolist() == [2]


def parts(data):
    size = struct.unpack_from("<Q", data, 16)[0]
    return data[24 : 24 + size], data[24 + size :]


def sealed(text, blob=None, version=1):
    blob = blob or parts(SAVED)[1]
    return (
        SAVED[:8] + struct.pack("<IIQ", version, zlib.crc32(text + blob), len(text)) + text + blob
    )


def altered(old, new):
    return sealed(parts(SAVED)[0].replace(old, new))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps({0: None}), "pickle.*run any code.*nd.save"),
        (b"", "not from get_states"),
        ("text", "bytes-like"),
        (SAVED[:-1], "cut short"),
        (sealed(b"null", version=3), "format 3"),
        (SAVED[:16] + struct.pack("<Q", state_format.MAX_TREE_BYTES + 1), "may take"),
        (sealed(b'["list",' * 40 + b"0" + b"]" * 40), "nested"),
        (sealed(b"[" * 100_000), "malformed"),
        (sealed(b'["numpy","object",null,[0]]'), "no known kind"),
        (altered(b'"Adam"', b'"SGD"'), "of SGD, but the optimizer is Adam"),
        (altered(b'"beta1"', b'"update"'), "'update' does not suit"),
        (altered(b'"beta1",0.5', b'"beta1","x"'), "'beta1' does not suit"),
        (altered(b"ndgrad.FactorScheduler", b"os.system"), "cannot be built"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_bytes_are_explained(data, message):
    with pytest.raises(mx.MXNetError, match=f"set_states: .*{message}"):
        updater("adam").set_states(data)


def mutated(node, rng):
    if isinstance(node, list) and node and rng.random() < 0.85:
        at = rng.randrange(len(node))
        return [
            *node[:at],
            *([mutated(node[at], rng)] if rng.random() < 0.9 else []),
            *node[at + 1 :],
        ]
    return rng.choice(
        [
            None,
            -1,
            10**30,
            0.5,
            "x",
            [],
            {},
            ["array", 0],
            ["array", 99],
            ["dict"],
            ["object", "x", None],
        ]
    )


def test_fuzzed_bytes_load_or_are_refused_with_nothing_changed():
    rng, (text, blob), refusals = random.Random(0), parts(SAVED), 0

    def flipped(data):
        at = rng.randrange(len(data))
        return data[:at] + bytes([data[at] ^ rng.randrange(1, 256)]) + data[at + 1 :]

    for _ in range(100):
        tree = json.dumps(mutated(json.loads(text), rng)).encode()
        for data in (
            flipped(SAVED),
            sealed(flipped(text)),
            sealed(text, flipped(blob)),
            sealed(tree),
        ):
            update = updater("adam", lr_scheduler=lr_scheduler.FactorScheduler(3))
            update(0, array(W), nd.ones(W.shape))
            before = update.get_states(True)
            try:
                update.set_states(data)
            except mx.MXNetError:
                refusals += 1
                assert update.get_states(True) == before
    assert refusals > 240
