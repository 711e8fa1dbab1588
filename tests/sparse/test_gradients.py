"""Gradients through sparse arrays: the same as dense ones, at the cost of the stored entries."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.core import canonical
from ndgrad.operator.kernels import rows as row_kernels


def variable(values, **options):
    x = nd.array(values)
    x.attach_grad(**options)
    return x


def ring(n):
    """Each node points to the next, and to itself."""
    nodes = np.tile(np.arange(n), 2)
    return nd.sparse.csr_matrix((np.ones(2 * n, "f"), (nodes, (nodes + np.arange(2 * n) // n) % n)))


def peak_megabytes(work):
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def features(n):
    return nd.sin(nd.arange(3 * n)).reshape(n, 3)


USES = {
    "dot": lambda a, x: nd.dot(a, x),
    "transpose_a": lambda a, x: nd.dot(a, x, transpose_a=True),
    "on the right": lambda a, x: nd.dot(x, a, transpose_a=True, forward_stype="default"),
    "transposed": lambda a, x: a.T @ x,
    "vector": lambda a, x: nd.dot(a, x[:, 0]),
    "row-sparse": lambda a, x: nd.dot(a, x.tostype("row_sparse").retain(nd.array([1, 3]))),
    "FullyConnected": lambda a, x: nd.FullyConnected(a, x.T, no_bias=True),
    "as a weight": lambda a, x: nd.FullyConnected(x.T, a, no_bias=True),
    "twice": lambda a, x: nd.dot(a, nd.dot(a, x)),
    "two hops": lambda a, x: nd.dot(nd.dot(a, a), x),
    "symmetric": lambda a, x: nd.dot(a + a.T, x),
    "activated": lambda a, x: nd.dot(nd.tanh(2 * a).astype("float64").astype("float32"), x),
    "scaled rows": lambda a, x: nd.dot(a / (1 + a.square().sum(axis=1, keepdims=True)), x),
    "normalised": lambda a, x: nd.dot(nd.L2Normalization(a), x),
    "sliced": lambda a, x: nd.dot(a[1:], x),
    "taken": lambda a, x: nd.dot(a[nd.arange(len(x) - 1, 0, -1)], x),
    "stacked": lambda a, x: nd.dot(nd.concat(a, a, dim=0), x),
    "reduced": lambda a, x: a.mean(axis=0) + a.norm(axis=1) + a.sum(),
    "entries": lambda a, x: a[nd.array([0, 1, 2]), nd.array([1, 1, 0])],
}


def gradient_through(use, pattern, values, stype):
    v = variable(values)
    with autograd.record():
        a = pattern.with_values(v)
        y = USES[use](a if stype == "csr" else a.tostype(stype), features(len(pattern)))
        loss = y.square().sum()
    loss.backward()
    return v.grad.asnumpy()


@pytest.mark.parametrize("use", USES)
def test_values_get_the_gradient_of_the_dense_computation(use, device):
    values = [1, -2, 0, 3, 0.5, 2, -1, 0, 1, 1]  # a stored zero has a gradient too
    got, wanted = (gradient_through(use, ring(5), values, stype) for stype in ("csr", "default"))
    assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("use", USES)
def test_no_square_is_formed(use):
    pattern = ring(6000)
    assert peak_megabytes(lambda: gradient_through(use, pattern, np.ones(12000), "csr")) < 10


def test_a_learned_scale_of_a_large_adjacency():
    pattern, scale = ring(20_000), variable(np.ones((20_000, 1)))

    def work():
        with autograd.record():
            loss = nd.dot(pattern * scale, nd.ones((20_000, 4))).sum()
        loss.backward()

    assert peak_megabytes(work) < 20
    assert (scale.grad.asnumpy() == 8).all()


def test_a_missing_head_gradient_is_ones_at_a_fixed_pattern():
    x = variable(np.ones((100_000, 1)))
    with autograd.record():
        y = nd.sparse.sddmm(ring(len(x)), x, x)
    y.backward()
    assert (x.grad.asnumpy() == 4).all()


def test_constructors_and_data_are_recorded(device):
    v, dense = variable([1, 2, 4]), variable([[0, 3]])
    with autograd.record():
        a = nd.sparse.csr_matrix((v, [1, 1, 0], [0, 2, 3]), shape=(2, 2), dtype="float64")
        loss = (a.data * nd.array([5, 3], dtype="float64")).sum()
        other = nd.sparse.csr_matrix(dense).data.sum()
    autograd.backward([loss, other])
    assert (a.nnz, v.grad.asnumpy().tolist()) == (2, [5, 5, 3])
    assert_array_equal(dense.grad.asnumpy(), [[0, 1]])


@pytest.mark.parametrize("change", [lambda a: a, lambda a: 2 * a, lambda a: a.T.T + 0 * ring(2)])
def test_zeros_of_a_dense_variable_keep_their_gradient(change):
    x = variable([[1, 0], [0, 0]])
    with autograd.record():
        loss = nd.dot(change(x.tostype("csr")), nd.array([[3], [5]])).sum()
    loss.backward()
    assert_array_equal(x.grad.asnumpy(), np.array([[3, 5], [3, 5]]) * float(loss) / 3)


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
@pytest.mark.parametrize("use", [nd.sum, lambda x: nd.dot(2 * x, nd.ones((3, 1))).sum()])
def test_a_gradient_at_every_entry_of_a_sparse_variable_is_a_fallback(stype, use):
    x = nd.eye(3).tostype(stype)
    x.attach_grad()
    with autograd.record():
        y = use(x)
    with pytest.warns(mx.StorageFallbackWarning, match="every entry"):
        y.backward()
    assert x.grad.asnumpy().all()


def test_a_full_gradient_past_the_limit_is_refused_before_it_is_made():
    x = ring(100_000)
    x.attach_grad()
    with autograd.record():
        y = nd.dot(x, nd.ones((100_000, 1)))
    with pytest.raises(mx.MXNetError, match="over the limit"):
        y.backward()


@pytest.mark.parametrize("coordinates", [[[7, 1_999_999, 7]], [[7, 1_999_999, 7], [0, 3, 0]]])
def test_a_table_read_through_gather_nd(coordinates):
    table = nd.zeros((2_000_000, 4))
    table.attach_grad(stype="row_sparse")

    def work():
        with autograd.record():
            y = nd.gather_nd(table, nd.array(coordinates, dtype="int64"))
        y.backward()

    assert peak_megabytes(work) < 1
    assert_array_equal(table.grad.indices.asnumpy(), [7, 1_999_999])
    assert_array_equal(table.grad.data.asnumpy().max(axis=1), [2, 1])


def test_many_lookups_in_one_table_are_merged_in_linear_work(monkeypatch):
    merged, table = [], variable(np.zeros((5000, 2)), stype="row_sparse")
    ids = np.random.default_rng(0).integers(5000, size=(200, 8))

    def counting(function, rows_of):
        return lambda *args: merged.append(rows_of(*args)) or function(*args)

    adding = counting(canonical.add, lambda xp, a, b: len(a.data) + len(b.data))
    summing = counting(row_kernels.sum_distinct_rows, lambda xp, rows, *_: len(rows))
    monkeypatch.setattr(canonical, "add", adding)
    monkeypatch.setattr(row_kernels, "sum_distinct_rows", summing)
    with autograd.record():
        loss = nd.add_n(*[nd.Embedding(nd.array(each), table).sum() for each in ids])
    loss.backward()
    assert ids.size <= sum(merged) <= 2 * ids.size
    assert_array_equal(table.grad.asnumpy()[:, 0], np.bincount(ids.ravel(), minlength=5000))


def edge_model(pattern):
    net = gluon.Block()
    net.edges = net.params.get("edges", shape=(len(pattern),) * 2, stype="csr")
    net.initialize()
    return net, gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1, "wd": 0.1})


def train_edges(matrix, trainer, steps):
    for _ in range(steps):
        with autograd.record():
            loss = nd.dot(matrix(), features(len(matrix()))).square()
        loss.backward()
        trainer.step(1)
    return matrix()


def test_a_csr_parameter_trains_its_stored_values_and_resumes(device, tmp_path):
    pattern = ring(50_000 if device is mx.cpu() else 50)
    values = gluon.Parameter("values", shape=pattern.nnz, init="ones")
    values.initialize()
    plain = gluon.Trainer([values], "adam", {"learning_rate": 0.1, "wd": 0.1})
    wanted = train_edges(lambda: pattern.with_values(values.data()), plain, 4).data.asnumpy()
    (net, trainer), (resumed, again), (loaded, _) = (edge_model(pattern) for _ in range(3))
    net.edges.set_data(pattern)
    train_edges(net.edges.data, trainer, 2)
    assert (net.edges.grad().stype, net.edges.grad().nnz) == ("csr", pattern.nnz)
    trainer.save_checkpoint(tmp_path)
    again.load_checkpoint(tmp_path)
    train_edges(resumed.edges.data, again, 2)
    resumed.save_parameters(tmp_path / "params")
    loaded.load_parameters(tmp_path / "params")
    assert_allclose(loaded.edges.data().data.asnumpy(), wanted, rtol=1e-6)


def test_how_a_csr_parameter_is_initialized():
    given = gluon.Parameter("a", shape=(4, 4), stype="csr", init=mx.init.Constant(ring(4) * 0))
    given.initialize(ctx=[mx.cpu(0), mx.cpu(1)])
    assert given.data(mx.cpu(1)).nnz == 8
    given.initialize("ones", force_reinit=True)
    given.cast("float64")
    assert_array_equal(given.data().asnumpy(), ring(4).asnumpy())
    full = gluon.Parameter("b", shape=(2, 2), stype="csr", init="ones")
    full.initialize()
    with pytest.warns(mx.StorageFallbackWarning, match="set_data"):
        assert full.data().nnz == 4
