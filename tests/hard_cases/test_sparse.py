"""CSR and row_sparse arrays: malformed parts, structure of results, gradients and size."""

import numpy as np
import pytest
import scipy.sparse

import ndgrad as mx
from tests.hard_cases.helpers import (
    close,
    csr,
    noise,
    refused,
    right_or_refused,
    rows,
    variable,
    within_memory,
)

TABLE = np.array([[0, 3, 0, -4], [0, 0, 0, 0], [1, 0, 2, 2.0]])


def test_csr_unsorted_columns():
    """Columns out of order are understood or refused, also by slicing."""
    close(csr([2, 3, 1], [0, 1, 3], [0, 3], (1, 4)), [[2, 3, 0, 1]])
    right_or_refused(
        lambda: mx.nd.slice(csr([1, 2, 3], [3, 0, 1], [0, 3], (1, 4)), (0, 0), (1, 2)), [[2, 3]]
    )


def test_csr_duplicate_columns():
    """Entries given twice are summed, as in SciPy, or refused."""
    close(mx.nd.norm(csr([3, 4], [1, 2], [0, 2], (1, 3))), 5)
    right_or_refused(lambda: mx.nd.norm(csr([3, 4], [1, 1], [0, 2], (1, 3))), 7)


def test_csr_column_out_of_range():
    """A column equal to the width is an error, not an entry of the next row."""
    close(csr([5], [2], [0, 1, 1], (2, 3)), [[0, 0, 5], [0, 0, 0]])
    refused(lambda: csr([5], [3], [0, 1, 1], (2, 3)))


def test_csr_decreasing_indptr():
    """An indptr that goes backwards is an error."""
    close(csr([1, 2], [0, 1], [0, 1, 2, 2], (3, 2)), [[1, 0], [0, 2], [0, 0]])
    refused(lambda: csr([1, 2], [0, 1], [0, 2, 1, 2], (3, 2)))


def test_row_sparse_unsorted_rows():
    """Rows out of order add up correctly or are refused."""
    other = rows([[10], [20]], [0, 2], (3, 1))
    close(other + other, [[20], [0], [40]])
    right_or_refused(lambda: rows([[1], [2]], [2, 0], (3, 1)) + other, [[12], [0], [21]])


def test_row_sparse_row_out_of_range():
    """A row past the end is an error."""
    close(rows([[1, 2]], [1], (2, 2)), [[0, 0], [1, 2]])
    refused(lambda: rows([[1, 2]], [2], (2, 2)))


def test_row_sparse_more_indices_than_rows():
    """Data and indices of different lengths are an error."""
    close(rows([[1, 2]], [0], (3, 2)), [[1, 2], [0, 0], [0, 0]])
    refused(lambda: rows([[1, 2]], [0, 2], (3, 2)))


def test_scipy_source_is_left_alone():
    """Converting an unsorted SciPy matrix neither changes it nor shares its memory."""
    source = scipy.sparse.csr_matrix((np.float32([1, 2]), [2, 0], [0, 2]), shape=(1, 3))
    a = mx.nd.sparse.array(source)
    close(source.indices, [2, 0])
    source.data[:] = 9
    close(a, [[2, 0, 1]])


def test_csr_product_structure():
    """The product of two CSR arrays has well-formed data, indices and indptr."""
    a, b = np.array([[2.0, 3, 4, 0, 0, 0]]), np.array([[0.0, 5, 6, 7, 8, 0]])
    c = mx.nd.array(a).tostype("csr") * mx.nd.array(b).tostype("csr")
    close(c, a * b)
    assert c.stype == "csr"
    indices, indptr = c.indices.asnumpy(), c.indptr.asnumpy()
    assert c.data.shape[0] == len(indices) == indptr[-1], (
        "wrong value: data and indptr disagree in length"
    )
    assert (np.diff(indices) > 0).all(), "wrong value: columns are not sorted"


def test_csr_with_no_entries():
    """A CSR array with nothing stored behaves as zeros."""
    z = mx.nd.sparse.zeros("csr", (2, 3))
    close(mx.nd.elemwise_add(z, z), np.zeros((2, 3)))
    close(mx.nd.norm(z), 0)
    close(mx.nd.dot(z, mx.nd.ones((3, 2))), np.zeros((2, 2)))
    close(mx.nd.sum(z, axis=1), [0, 0])


def test_csr_needs_two_dimensions():
    """A vector keeps its values as CSR or is refused."""
    close(mx.nd.array([[1, 0, 2]]).tostype("csr"), [[1, 0, 2]])
    right_or_refused(lambda: mx.nd.array([1, 0, 2]).tostype("csr").asnumpy().ravel(), [1, 0, 2])


def test_csr_row_past_the_end():
    """Negative rows count from the end; a row past the end is an error."""
    a = mx.nd.array(TABLE).tostype("csr")
    close(a[-1], TABLE[2:])
    refused(lambda: a[3])


def test_csr_norm_by_axis():
    """Norms of a CSR array along either axis match the dense ones."""
    a = mx.nd.array(TABLE).tostype("csr")
    for order in (1, 2):
        for axis in (0, 1, -1):
            close(mx.nd.norm(a, ord=order, axis=axis), np.linalg.norm(TABLE, order, axis))


def test_sparse_norm_huge_entries():
    """The sparse norm is as safe from overflow as the dense one."""
    close(mx.nd.norm(rows([[3e25, 4e25]], [1], (3, 2))), 5e25)
    close(mx.nd.norm(csr([3e25, 4e25], [0, 2], [0, 2], (1, 3))), 5e25)


@pytest.mark.filterwarnings("ignore::ndgrad.StorageFallbackWarning")
def test_operators_that_move_zero():
    """Where f(0) is not 0, the entries that are not stored change too."""
    for stype in ("csr", "row_sparse"):
        a = mx.nd.array(TABLE).tostype(stype)
        close(a + 1, TABLE + 1)
        close(mx.nd.cos(a), np.cos(TABLE))
        close(mx.nd.clip(a, 1, 2), np.clip(TABLE, 1, 2))
        close(a == 0, TABLE == 0)


def test_inplace_scale_reaches_every_name():
    """`*=` on a sparse array changes that array, as it does for a dense one."""
    a = mx.nd.array(TABLE).tostype("row_sparse")
    alias = a
    a *= 2
    close(alias, 2 * TABLE)
    assert alias.stype == "row_sparse"


def test_dot_gradient_is_row_sparse():
    """The weight gradient of dot(csr, w) stores only the used columns, afresh on each pass."""
    w = variable(noise(5, 2), stype="row_sparse")
    for columns in ([0, 3], [1, 4]):
        with mx.autograd.record():
            y = mx.nd.dot(csr([2, 3], columns, [0, 1, 2], (2, 5)), w)
        y.backward()
        assert w.grad.stype == "row_sparse"
        close(w.grad.indices, columns)
        close(w.grad.data, [[2, 2], [3, 3]])


def test_row_sparse_gradient_accumulates():
    """grad_req='add' on a row_sparse gradient sums over batches."""
    w = variable(noise(4, 1), grad_req="add", stype="row_sparse")
    for columns in ([0, 2], [2, 3]):
        with mx.autograd.record():
            y = mx.nd.dot(csr([1, 2], columns, [0, 2], (1, 4)), w)
        y.backward()
    close(w.grad, [[1], [0], [3], [2]])


def test_norm_gradient_of_row_sparse():
    """norm can be differentiated with respect to a row_sparse array."""
    x = mx.nd.array(TABLE).tostype("row_sparse")
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.norm(x)
    y.backward()
    close(x.grad, TABLE / np.linalg.norm(TABLE))


def test_fifty_million_rows_stay_sparse():
    """norm, scaling, adding and clipping cost memory for the stored rows only."""
    shape = (50_000_000, 32)

    def work():
        a = rows(np.full((2, 32), 3), [7, 49_999_999], shape)
        b = rows(np.full((2, 32), -1), [7, 16_777_217], shape)
        close(mx.nd.norm(a), 24)
        c = mx.nd.clip(a * 2 + b, -0.5, 5.5)
        assert c.stype == "row_sparse" and c.shape == shape
        assert c.indices.asnumpy().tolist() == [7, 16_777_217, 49_999_999]
        close(c.data, np.repeat([[5], [-0.5], [5.5]], 32, axis=1))

    within_memory(40, work)


def test_wide_csr_row_norms_stay_sparse():
    """Row norms of a very wide CSR array do not make it dense."""

    def work():
        a = csr([3, 4], [5, 49_999_999], [0] + [2] * 1000, (1000, 50_000_000))
        close(mx.nd.norm(a, axis=1), [5] + [0] * 999)

    within_memory(40, work)
