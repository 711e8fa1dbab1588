"""The helpers for users' tests."""

import bz2
import gzip
import os
import shutil
import struct
import sys
import zipfile

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd, sym, test_utils


def test_comparisons():
    assert test_utils.almost_equal(nd.array([1, 2]), [1.00001, 2])
    assert not test_utils.almost_equal([np.nan], [np.nan])
    assert test_utils.almost_equal([np.nan], [np.nan], equal_nan=True)
    assert not test_utils.almost_equal([2**60], [2**60 + 1])
    assert not test_utils.almost_equal(nd.ones(2), nd.ones(3))
    assert not test_utils.same(nd.ones(2), nd.ones((1, 2)))
    with pytest.raises(AssertionError, match=r"1 of 2 entries(.|\n)*at \(1,\): 2.0 and 3"):
        test_utils.assert_almost_equal(nd.array([1, 2]), [1, 3])


@pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])
@pytest.mark.parametrize("density", [0, 0.3, 1])
def test_random_arrays(stype, density):
    np.random.seed(0)
    array = test_utils.rand_ndarray((400, 5), stype, density, "float64", shuffle_csr_indices=True)
    assert (array.stype, array.dtype) == (stype, np.float64)
    assert (array.asnumpy() != 0).mean() == pytest.approx(density, abs=0.07)


def test_numeric_gradient_finds_a_wrong_one():
    inputs = [nd.array([[1, 0], [2, 3]]).tostype("csr"), nd.array([[1], [2]])]
    test_utils.check_numeric_gradient(nd.dot, inputs)
    with pytest.raises(AssertionError, match="gradient of input 0"):
        test_utils.check_numeric_gradient(lambda x: x * x.detach(), [[1.0, 2.0]])


def test_a_random_sparse_array_comes_with_its_components():
    np.random.seed(0)
    csr, (indptr, indices, data) = test_utils.rand_sparse_ndarray((9, 7), "csr", 0.5)
    rebuilt = nd.sparse.csr_matrix((data, indices, indptr), csr.shape)
    assert csr.asnumpy().any() and test_utils.same(csr, rebuilt)
    rows, parts = test_utils.rand_sparse_ndarray((9, 7), "row_sparse", rsp_indices=[2, 5])
    assert rows.indices.asnumpy().tolist() == [2, 5]
    assert test_utils.same(rows, nd.sparse.row_sparse_array(parts, rows.shape))


def test_random_shapes_cover_their_range():
    np.random.seed(0)
    assert set(test_utils.rand_shape_nd(100, dim=3)) == {1, 2, 3}
    assert set(test_utils.rand_shape_nd(100, dim=3, allow_zero_size=True)) == {0, 1, 2, 3}


def test_the_default_context_is_the_current_one(device):
    assert test_utils.default_context() == device


@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_symbolic_checks_pass_what_is_right_and_fail_the_rest(grad_req):
    np.random.seed(0)
    x, values = sym.var("x"), np.array([[1.0, -2.0]])
    test_utils.check_symbolic_forward(x * x, [values], [values**2])
    test_utils.check_symbolic_backward(
        x * x, [values], [values], [2 * values**2], grad_req=grad_req
    )
    test_utils.check_numeric_gradient(sym=x * x, location=[values], grad_nodes={"x": grad_req})
    with pytest.raises(AssertionError, match="expected"):
        test_utils.check_symbolic_forward(x * x, [values], [values])
    with pytest.raises(AssertionError, match="gradient of x"):
        test_utils.check_symbolic_backward(x * x, [values], [values], [values], grad_req=grad_req)
    with pytest.raises(AssertionError, match="central differences"):
        test_utils.check_numeric_gradient(x * sym.BlockGrad(x), [values])


def test_a_numeric_gradient_restores_auxiliary_states():
    np.random.seed(0)
    net, location = (
        sym.BatchNorm(sym.var("x"), fix_gamma=False),
        test_utils.random_arrays((4, 2), (2,), (2,)),
    )
    test_utils.check_numeric_gradient(net, location, [np.zeros(2), np.ones(2)], 1e-3, 1e-2)


def test_consistency_compares_dtypes_and_symbols():
    np.random.seed(0)
    net = sym.FullyConnected(sym.var("x"), num_hidden=2, name="f")
    runs = [{"ctx": mx.cpu(), "x": (3, 4), "type_dict": {"x": t}} for t in ("float64", "float16")]
    assert test_utils.check_consistency(net, runs)["f_weight"].dtype == np.float64
    with pytest.raises(AssertionError, match="run 1"):
        test_utils.check_consistency([net, net * 2], runs)


def test_statistical_checks():
    rng = np.random.default_rng(0)
    buckets, probs = test_utils.gen_buckets_probs_with_ppf(lambda p: p, 4)
    test_utils.verify_generator(rng.random, buckets, probs, 5000)
    with pytest.raises(AssertionError, match="p-values"):
        test_utils.verify_generator(lambda n: rng.random(n) ** 2, buckets, probs, 5000)
    assert test_utils.mean_check(rng.standard_normal, 0, 1, 5000)
    assert not test_utils.var_check(rng.standard_normal, 1.2, 5000)


def test_optimizers_and_hybridized_blocks_are_compared():
    np.random.seed(0)
    slow, fast = (mx.optimizer.SGD(learning_rate=rate, momentum=0.5) for rate in (0.1, 0.2))
    test_utils.compare_optimizer(slow, slow, (9, 2), "float32", "row_sparse", "row_sparse")
    with pytest.raises(AssertionError):
        test_utils.compare_optimizer(slow, fast, (9, 2), "float32")
    check = test_utils.check_gluon_hybridize_consistency
    check(lambda: mx.gluon.nn.Activation("tanh"), [nd.ones(2)], np.tanh)
    with pytest.raises(AssertionError):
        check(lambda: mx.gluon.nn.Activation("tanh"), [nd.ones(2)], np.sin)


def test_small_helpers():
    np.random.seed(0)
    values, array = np.arange(24.0).reshape(2, 3, 4), nd.ones(2)
    assert test_utils.same(
        test_utils.np_reduce(values, (0, -1), True, np.sum), values.sum((0, 2), keepdims=True)
    )
    assert test_utils.same(
        test_utils.collapse_sum_like(values, (3, 1)), values.sum((0, 2))[:, None]
    )
    assert test_utils.same_array(array, array.detach()) and not test_utils.same_array(array, +array)
    assert not np.linalg.eigvals(test_utils.new_matrix_with_real_eigvals_nd((2, 4, 4))).imag.any()
    test_utils.assert_almost_equal_with_err([1.0, 2.0], [1.0, 3.0], etol=0.5)
    test_utils.assert_exception(
        test_utils.assert_almost_equal_with_err, AssertionError, [1.0], [3.0]
    )
    with test_utils.environment("NDGRAD_TEST_VALUE", "1"):
        assert os.environ["NDGRAD_TEST_VALUE"] == "1"
    assert "NDGRAD_TEST_VALUE" not in os.environ


def test_head_gradients_go_by_name_and_each_expected_output_is_checked():
    x = sym.var("x")
    both = sym.Group([sym.identity(x, name="a"), sym.negative(x, name="b")])
    test_utils.check_symbolic_backward(both, [[1]], {"b_output": [1], "a_output": [5]}, [[4]])
    with pytest.raises(AssertionError, match="2 outputs were expected"):
        test_utils.check_symbolic_forward(x * 2, [[1]], [[2], [3]])


def test_small_helpers_for_symbols():
    x, point = sym.var("x"), np.array([1.0, -2.0])
    assert test_utils.simple_forward(x * x, x=point).tolist() == [1, 4]
    executor = (x * x).simple_bind(mx.cpu(), x=(2,), type_dict={"x": "float64"})
    np.testing.assert_allclose(test_utils.numeric_grad(executor, {"x": point})["x"], [2, -4])
    assert test_utils.same_symbol_structure(x.exp(), sym.var("y").exp())
    assert not test_utils.same_symbol_structure(x.exp(), x.log())
    assert test_utils.check_speed(x * x, N=1, x=(2,)) > 0
    with pytest.raises(ValueError, match="typ must be"):
        test_utils.check_speed(x * x, typ="backward", x=(2,))


def test_tolerances_follow_the_narrower_dtype():
    half, double = np.ones(1, "float16"), np.ones(1)
    assert test_utils.get_tols(half, double, None, None) == (1e-2, 1e-1)
    assert test_utils.get_tols(double, double, 0.5, {double.dtype: 2}) == (0.5, 2)
    assert (test_utils.get_rtol(None, "int32"), test_utils.get_atol(0.5)) == (0, 0.5)


@pytest.mark.parametrize(
    ("check", "first", "alike", "unlike"),
    [
        ("assert_almost_equal_ignore_nan", [1, np.nan], [1, 2], [2, 2]),
        ("checkShapes", nd.ones(2), nd.zeros(2), nd.ones((2, 1))),
        ("compare_ndarray_tuple", (None, (nd.ones(1),)), (3, ([1],)), (3, ([2],))),
    ],
)
def test_a_check_passes_and_fails(check, first, alike, unlike):
    getattr(test_utils, check)(first, alike)
    with pytest.raises(AssertionError):
        getattr(test_utils, check)(first, unlike)


def test_special_arrays():
    rows = test_utils.create_sparse_array(
        (4, 2), "row_sparse", 3, [2, 0], modifier_func=np.negative
    )
    assert rows.asnumpy()[:, 0].tolist() == [-3, 0, -3, 0]
    assert test_utils.create_sparse_array_zd((4, 2), "csr", 0).data.size == 0
    assert test_utils.create_2d_tensor(2, 3).asnumpy().tolist() == [[0, 0, 0], [1, 1, 1]]
    assert test_utils.same(test_utils.get_identity_mat_batch(2), [np.eye(2)] * 2)
    assert test_utils.assign_each([1, 4], np.sqrt).tolist() == [1, 2]
    assert test_utils.assign_each2([1, 4], [2, 3], max).tolist() == [2, 4]
    assert sorted(test_utils.random_sample("abc", 3)) == ["a", "b", "c"]
    assert {test_utils.rand_shape_3d(1, 2, 1) for _ in range(60)} == {(1, 1, 1), (1, 2, 1)}
    basis = test_utils.new_orthonormal_matrix_2d(3)
    np.testing.assert_allclose(basis @ basis.T, np.eye(3), atol=1e-12)
    assert not np.linalg.eigvals(test_utils.new_matrix_with_real_eigvals_2d(4)).imag.any()
    stack = test_utils.new_sym_matrix_with_real_eigvals_nd((2, 3, 3))
    assert test_utils.same(stack, stack.swapaxes(1, 2))


def test_retry_and_discard_stderr(capsys):
    tries = []

    def third_time():
        tries.append(print("noise", file=sys.stderr))
        assert len(tries) % 3 == 0

    with test_utils.discard_stderr():
        test_utils.retry(3)(third_time)()
        with pytest.raises(AssertionError):
            test_utils.retry(2)(third_time)()
    assert (len(tries), capsys.readouterr().err) == (5, "")


def test_archives_are_fetched_once_and_unpacked(tmp_path, monkeypatch):
    (tmp_path / "a.bz2").write_bytes(bz2.compress(b"first"))
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("b", "second")
    (folder := tmp_path / "data").mkdir()
    monkeypatch.setattr(mx.gluon.utils, "download", lambda url, to, *_, **__: shutil.move(url, to))
    for _ in range(2):
        test_utils.get_bz2_data(str(folder), "a", str(tmp_path / "a.bz2"), "a.bz2")
        test_utils.get_zip_data(str(folder), str(tmp_path / "b.zip"), "b.zip")
    assert sorted(os.listdir(folder)) == ["a", "b", "b.zip"]
    assert [(folder / name).read_text() for name in "ab"] == ["first", "second"]


@pytest.fixture
def digits(tmp_path, monkeypatch):
    """MNIST's four files, with 7 and 4 images. Each image's first pixel is its label."""
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    (folder := tmp_path / "datasets/mnist").mkdir(parents=True)
    rng, written = np.random.default_rng(0), {}
    for part, stem, count in (("train", "train", 7), ("test", "t10k", 4)):
        written[part] = images = rng.integers(256, size=(count, 28, 28), dtype=np.uint8)
        images[:, 0, 0] = np.arange(count)
        for kind, x in (("images", images), ("labels", images[:, 0, 0])):
            content = struct.pack(f">{1 + x.ndim}I", 0x800 + x.ndim, *x.shape) + x.tobytes()
            (folder / f"{stem}-{kind}-idx{x.ndim}-ubyte.gz").write_bytes(gzip.compress(content))
    return written


def test_get_mnist_scales_the_images_and_puts_channels_first(digits):
    found = test_utils.get_mnist()
    assert len(found) == 4
    for part, images in digits.items():
        assert found[f"{part}_data"].dtype == np.float32
        np.testing.assert_allclose(found[f"{part}_data"], images[:, None] / 255, 1e-6)
        assert found[f"{part}_label"].tolist() == list(range(len(images)))


@pytest.mark.parametrize("shape", [(784,), (1, 28, 28)])
def test_mnist_iterators_give_whole_batches_of_their_part(digits, shape):
    def labels(batches):
        found = []
        for batch in batches:
            images, label = batch.data[0].asnumpy(), batch.label[0].asnumpy()
            assert images.shape == (2, *shape)
            np.testing.assert_allclose(images.reshape(2, -1)[:, 0] * 255, label, 1e-6)
            found += label.tolist()
        return found

    np.random.seed(0)
    train, test = map(labels, test_utils.get_mnist_iterator(2, shape))
    assert len(set(train)) == len(train) == 6 and train != sorted(train) and test == [0, 1, 2, 3]
    train, test = map(labels, test_utils.get_mnist_iterator(2, shape, 2, 0))
    assert (sorted(train), test) == ([0, 2, 4, 6], [0, 2])


@pytest.mark.parametrize(
    ("arguments", "cause"), [(((784,), 2, 2), "part_index"), (((14, 14),), "reshape")]
)
def test_mnist_iterators_refuse_a_wrong_part_or_shape(digits, arguments, cause):
    with pytest.raises(mx.MXNetError, match=f"get_mnist_iterator: .*{cause}"):
        test_utils.get_mnist_iterator(2, *arguments)


def test_check_speed_takes_values_or_shapes():
    product = sym.var("x") * sym.var("y")
    assert test_utils.check_speed(product, {"x": np.ones(2)}, N=1, y=(2,)) > 0
