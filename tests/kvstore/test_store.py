import json

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd


def trained(name="local"):
    store = mx.kv.create(name)
    store.init("w", nd.ones(3))
    store.init_table("table", (9, 2), mx.init.One())
    store.set_optimizer(mx.optimizer.Adam(learning_rate=0.1))
    step(store)
    return store


def step(store):
    store.push(["w", "table"], [nd.arange(3), nd.sparse.row_sparse_array(([[1, -2]], [4]), (9, 2))])


def contents(store):
    dense, rows = nd.zeros(3), nd.sparse.zeros("row_sparse", (9, 2))
    store.pull("w", dense)
    store.row_sparse_pull("table", rows, row_ids=nd.arange(9))
    return dense.asnumpy().tolist(), rows.asnumpy().tolist()


def test_push_sums_over_devices_and_pull_fills_each(device):
    store, places = mx.kv.create("device"), [device, mx.cpu(1)]
    store.init(3, nd.zeros(2))
    store.push(3, [nd.array([1, 2], ctx) for ctx in places])
    outs = [nd.zeros(2, ctx) for ctx in places]
    store.pull(3, outs)
    assert [x.asnumpy().tolist() for x in outs] == [[2, 4]] * 2


def test_a_huge_row_sparse_value_is_pulled_by_rows():
    store, shape = mx.kv.create(), (5_000_000_000, 4)
    store.init("table", nd.sparse.row_sparse_array((np.ones((1, 4), "float32"), [2**32]), shape))
    out = nd.sparse.zeros("row_sparse", shape)
    store.row_sparse_pull("table", out, row_ids=nd.array([2**32, 7, 7], dtype="int64"))
    assert out.indices.asnumpy().tolist() == [7, 2**32]
    assert out.data.asnumpy().tolist() == [[0] * 4, [1] * 4]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda store: store.push(["w", "other"], [nd.ones(3), nd.ones(3)]),
            "not been initialized",
        ),
        (lambda store: store.push(["w", "table"], [nd.ones(3), nd.ones(3)]), r"has shape \(9, 2\)"),
        (lambda store: store.push("w", nd.ones(3, dtype="float64")), "has dtype float32"),
        (lambda store: store.init("w", nd.ones(3)), "already been initialized"),
        (
            lambda store: store.row_sparse_pull(
                "table", nd.zeros((9, 2), stype="row_sparse"), row_ids=nd.array([9])
            ),
            "row 9 is out of range",
        ),
        (lambda store: mx.kv.create("dist_async"), "dist_sync"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(call, cause):
    store = trained()
    before = contents(store)
    with pytest.raises(mx.MXNetError, match=cause):
        call(store)
    assert contents(store) == before


def test_a_checkpoint_resumes_exactly_and_replaces_the_last(tmp_path, device):
    store, other = trained(), trained()
    for _ in range(2):
        step(store)
        store.save_checkpoint(tmp_path)
    other.load_checkpoint(tmp_path)
    step(store), step(other)
    assert contents(other) == contents(store)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "value", [None, -1, 0, 10**12, "../..", [], [[]], [["table", [9, 2], 0]], {}, 1.5]
)
@pytest.mark.parametrize("field", ["version", "folder", "ranks", "arrays", "tables"])
def test_a_damaged_manifest_is_refused_and_changes_nothing(tmp_path, field, value):
    store = trained()
    store.save_checkpoint(tmp_path)
    step(store)
    before, manifest = contents(store), tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {field: value}))
    with pytest.raises(mx.MXNetError, match=tmp_path.name):
        store.load_checkpoint(tmp_path)
    assert contents(store) == before


def test_a_checkpoint_with_any_file_cut_short_is_refused_and_changes_nothing(tmp_path):
    store = trained()
    store.save_checkpoint(tmp_path)
    step(store)
    before = contents(store)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        whole = path.read_bytes()
        path.write_bytes(whole[:-3])
        with pytest.raises(mx.MXNetError, match=tmp_path.name):
            store.load_checkpoint(tmp_path)
        path.write_bytes(whole)
    assert contents(store) == before


@pytest.mark.parametrize(
    "kind", ["local_update_cpu", "local_allreduce_cpu", "local_allreduce_device"]
)
def test_older_names_of_the_local_store(kind):
    assert (mx.kv.create(kind).type, mx.kv.create(kind).num_workers) == (kind, 1)


@pytest.mark.parametrize(
    ("pattern", "change", "cause"),
    [
        ("arrays.params", lambda found: {"a": found[0]}, "named arrays"),
        ("table-*", lambda found: found[:-1], "do not go with its optimizer state"),
        (
            "table-*",
            lambda found: [found[0], nd.sparse.zeros("row_sparse", (len(found[0]), 2**40))],
            "more than its files have",
        ),
    ],
)
def test_a_checkpoint_whose_files_disagree_is_refused(tmp_path, pattern, change, cause):
    store = trained()
    store.save_checkpoint(tmp_path)
    step(store)
    before, (path,) = contents(store), tmp_path.rglob(pattern)
    nd.save(path, change(nd.load(path)))
    with pytest.raises(mx.MXNetError, match=cause):
        store.load_checkpoint(tmp_path)
    assert contents(store) == before
