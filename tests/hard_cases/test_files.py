"""save/load, CSV and LibSVM files as they turn up in practice."""

import numpy as np

import ndgrad as mx
from tests.hard_cases.helpers import (
    attempt,
    close,
    contents,
    disk_full_after,
    drain,
    params_bytes,
    read_csv,
    read_libsvm,
    refused,
    right_or_refused,
    rows,
    same,
    temp_file,
)

CSV = [[1, 2.5], [-3, 4]]
SVM = [[1, 0.5, 0, 2], [-1, 0, 3, 0]]


def test_save_load_is_exact():
    """Dtypes, special values, large integers and non-ASCII names survive a round trip."""
    arrays = {
        "größe": np.array([2**62 + 1, -1], dtype=np.int64),
        "half": np.array([np.nan, -np.inf, -0.0, 6e-8], dtype=np.float16),
        "arg:w": np.array([[1e-310, 0.1]]),
    }
    path = temp_file()
    mx.nd.save(path, {k: mx.nd.array(v, dtype=v.dtype) for k, v in arrays.items()})
    loaded = mx.nd.load(path)
    assert set(loaded) == set(arrays)
    for name, want in arrays.items():
        same(loaded[name], want)


def test_save_array_made_from_a_number():
    """An array made from a plain number loads again, or is refused before it is saved."""
    path = temp_file()
    mx.nd.save(path, [mx.nd.ones((2,))])
    if attempt(lambda: mx.nd.save(path, [mx.nd.array(7.0), mx.nd.ones((2,))]))[0]:
        close(mx.nd.load(path)[0], 7)
        close(mx.nd.load(path)[1], [1, 1])


def test_save_huge_row_sparse():
    """A 50-million-row array is saved and loaded as its stored rows."""
    path = temp_file()
    mx.nd.save(path, [rows(np.ones((1, 256)), [33_554_433], (50_000_000, 256))])
    assert len(contents(path)) < 10_000
    a = mx.nd.load(path)[0]
    assert a.stype == "row_sparse" and a.shape == (50_000_000, 256)
    assert a.indices.asnumpy().tolist() == [33_554_433]


def test_load_truncated_file():
    """A file cut short at any byte is an error."""
    path = temp_file()
    mx.nd.save(path, {"w": mx.nd.array([1, 2, 3])})
    close(mx.nd.load(path)["w"], [1, 2, 3])
    whole = contents(path)
    for size in range(len(whole)):
        refused(lambda size=size: mx.nd.load(temp_file(whole[:size])))


def test_load_something_else():
    """An error page saved under a .params name is an error."""
    close(mx.nd.load(temp_file(params_bytes([1, 2])))[0], [1, 2])
    refused(
        lambda: mx.nd.load(
            temp_file(b"<html><body>404 Not Found</body></html>\n" * 4, "net.params")
        )
    )


def test_load_header_claims_huge_array():
    """A header promising terabytes in a tiny file is an error."""
    close(mx.nd.load(temp_file(params_bytes([1, 2])))[0], [1, 2])
    refused(lambda: mx.nd.load(temp_file(params_bytes([1, 2], length=1 << 40))))


def test_failed_save_keeps_old_file():
    """When the disk fills up, save raises and the previous file is still whole."""
    path, big = temp_file(), mx.nd.ones((100_000,))
    mx.nd.save(path, {"w": mx.nd.array([1, 2])})
    old = contents(path)
    with disk_full_after(4096):
        refused(lambda: mx.nd.save(path, {"w": big}))
    assert contents(path) == old, "lost data: the old file was overwritten"


def test_csv_line_endings():
    """CRLF, blank lines and a missing final newline are all fine."""
    for text in (b"1,2.5\r\n-3,4\r\n", b"1,2.5\n-3,4", b"1,2.5\n\n-3,4\n\n"):
        close(read_csv(text, 2), CSV)


def test_csv_byte_order_mark():
    """The mark a spreadsheet puts first does not spoil the first number."""
    close(read_csv(b"\xef\xbb\xbf1,2.5\r\n-3,4\r\n", 2), CSV)


def test_csv_header_row():
    """Column names are skipped or refused, never read as zeros."""
    close(read_csv(b"1,2.5\n-3,4\n", 2), CSV)
    right_or_refused(lambda: read_csv(b"width,height\n1,2.5\n-3,4\n", 2), CSV)


def test_csv_short_row():
    """A row with too few columns is an error."""
    close(read_csv(b"1,2.5\n-3,4\n", 2), CSV)
    refused(lambda: read_csv(b"1,2.5\n-3\n5,6\n", 2))


def test_csv_every_row_once():
    """Ten rows in batches of three come out once each and in order."""
    table = np.arange(20).reshape(10, 2)
    close(read_csv(b"".join(b"%d,%d\n" % tuple(r) for r in table.tolist()), 2, batch_size=3), table)


def test_csv_fewer_labels_than_rows():
    """A label file shorter than the data is an error."""

    def read(labels):
        return drain(
            mx.io.CSVIter(
                data_csv=temp_file(b"1\n2\n3\n"),
                data_shape=(1,),
                label_csv=temp_file(labels),
                label_shape=(1,),
                batch_size=1,
            )
        )[1].ravel()

    close(read(b"7\n8\n9\n"), [7, 8, 9])
    refused(lambda: read(b"7\n8\n"))


def test_libsvm_whitespace():
    """CRLF, trailing spaces, blank lines and a missing final newline are all fine."""
    for text in (
        b"1 0:0.5 2:2\r\n-1 1:3\r\n",
        b"+1 0:0.5 2:2 \n-1 1:3 \n",
        b"1 0:0.5 2:2\n\n-1 1:3",
    ):
        close(read_libsvm(text, 3), SVM)


def test_libsvm_comments():
    """Comment lines and trailing comments, numbers and all, are not data."""
    close(read_libsvm(b"# written by tool 1.4\n#\n1 0:0.5 2:2 # was 1:9\n-1 1:3\n", 3), SVM)


def test_libsvm_unsorted_features():
    """Features out of order give a well-formed batch, or are refused."""

    def first_column(text):
        batch = next(mx.io.LibSVMIter(data_libsvm=temp_file(text), data_shape=(3,), batch_size=1))
        return mx.nd.slice(batch.data[0], (0, 0), (1, 1)).asnumpy()

    close(first_column(b"1 0:0.5 2:2\n"), 0.5)
    right_or_refused(lambda: first_column(b"1 2:2 0:0.5\n"), 0.5)


def test_libsvm_feature_beyond_width():
    """A one-based file whose last feature equals the width is an error."""
    close(read_libsvm(b"1 0:0.5 2:2\n-1 1:3\n", 3, batch_size=2), SVM)
    refused(lambda: read_libsvm(b"1 1:0.5 3:2\n-1 2:3\n", 3, batch_size=2))
