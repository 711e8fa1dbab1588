"""CSVIter, LibSVMIter and NDArrayIter."""

import tracemalloc

import numpy as np
import pytest

import ndgrad as mx

TABLE = [[1.5, 2, 0], [-4, 0, 6]]


@pytest.fixture
def csv(tmp_path):
    def reader(text, batch_size=2, data_shape=3, **options):
        (path := tmp_path / "rows.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return mx.io.CSVIter(data_csv=path, data_shape=data_shape, batch_size=batch_size, **options)

    return reader


@pytest.fixture
def libsvm(tmp_path):
    def reader(text, batch_size=2, **options):
        (path := tmp_path / "rows.libsvm").write_bytes(text.encode())
        return mx.io.LibSVMIter(data_libsvm=path, data_shape=3, batch_size=batch_size, **options)

    return reader


def rows(reader):
    return [row for batch in reader for row in batch.data[0].asnumpy().tolist()]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1.5,2,0\r\n-4,0,6",
        "1.5;2;0\r-4;0;6\r",
        "Results 2024\n\na\tb\tc\n1.5\t2\t0\n\n-4\t0\t6\n",
        '"1.5", "2", "0",\n,,,\n# a comment\n-4,0,6 # another\n',
        " 1.5  2  0\n-4e0  0  +6\n",
    ],
)
def test_csv_forms_read_like_the_clean_file(csv, text):
    assert rows(csv(text)) == TABLE


def test_csv_options(csv):
    assert rows(csv("1,5;2;0\n-4;0;6\n", decimal=",")) == TABLE
    assert rows(csv("0,1,2\n1.5,2,0\n-4,0,6\n", skip_rows=1, encoding="utf-16")) == TABLE
    assert rows(csv(f"{2**62 + 1}\n", 1, 1, dtype="int64")) == [[2**62 + 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,5\n", "line 2: it has 2 columns"),
        ("1,2,3\n4,,6\n", "line 2: a value is missing"),
        ("x,2,3\n4,5,6\n", "line 1: 'x' is not a number"),
        ("1,2,3\n#N/A,5,6\n", "line 2: '#N/A'"),
        ("1,2,3\na,b,c\n", "line 2: 'a'"),
        ("1;2,5;3\n", "line 1: .*decimal=','"),
        ("1,2,1e39\n", "line 1: '1e39' does not fit float32"),
        ("1,2,1_0\n", "line 1: '1_0'"),
        ("a,b,c\n", "line 1: found only text"),
        ("", "has no rows"),
    ],
)
def test_csv_refusals(csv, text, cause):
    with pytest.raises(mx.MXNetError, match=rf"rows\.csv.*{cause}"):
        rows(csv(text))


@pytest.mark.parametrize("encoding", ["utf-16", "unheard-of"])
def test_wrong_encoding_names_the_file(tmp_path, encoding):
    (path := tmp_path / "rows.csv").write_text("1,2,3\n")
    with pytest.raises(mx.MXNetError, match=r"rows\.csv"):
        mx.io.CSVIter(data_csv=path, data_shape=3, batch_size=1, encoding=encoding)


def test_libsvm_forms(libsvm):
    (batch,) = libsvm("\ufeffMy data\r\n1 qid:7\t1:2 0:1.5 # unsorted\r\n\r\n-1 0:-4;2:6")
    assert (batch.data[0].stype, batch.data[0].asnumpy().tolist()) == ("csr", TABLE)
    assert batch.label[0].asnumpy().tolist() == [1, -1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 3:1", "one-based"),
        ("1 0:1 0:2", "twice"),
        ("1:x 0:1", "not a number"),
        ("1 -1:1", "index:value"),
    ],
)
def test_libsvm_refusals(libsvm, line, cause):
    with pytest.raises(mx.MXNetError, match=rf"rows\.libsvm, line 2: .*{cause}"):
        rows(libsvm(f"1 0:1\n{line}\n"))


@pytest.mark.parametrize("num_parts", [1, 3, 9])
def test_parts_hold_every_row_once(csv, libsvm, num_parts):
    for reader, line in ((csv, "{},0,0\n\n"), (libsvm, "1 0:{}\n")):
        text = "title\n" + "".join(map(line.format, range(7)))
        parts = [rows(reader(text, 1, num_parts=num_parts, part_index=i)) for i in range(num_parts)]
        assert [row[0] for part in parts for row in part] == list(range(7))


@pytest.mark.parametrize(("round_batch", "filling"), [(True, TABLE[0]), (False, [0, 0, 0])])
def test_last_batch_is_filled(csv, round_batch, filling):
    reader = csv("1.5,2,0\n-4,0,6\n", 3, round_batch=round_batch)
    assert [batch.pad for batch in reader] == [1]
    reader.reset()
    assert rows(reader) == [*TABLE, filling]


def test_memory_follows_the_batch(csv, libsvm):
    padding = " " * 2000
    for reader in (csv(f"1,2,3{padding}\n" * 2000, 50), libsvm(f"1 0:1{padding}\n" * 2000, 50)):
        next(reader)
        tracemalloc.start()
        reader.reset()
        count, peak = sum(1 for _ in reader), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 40
        assert peak < 1 << 20


def test_shuffled_csr_rows_keep_their_labels():
    labels = np.arange(1, 7)
    batches = list(mx.io.NDArrayIter(mx.nd.array(np.diag(labels)).tostype("csr"), labels, 4, True))
    assert [(batch.data[0].stype, batch.pad) for batch in batches] == [("csr", 0), ("csr", 2)]
    for batch in batches:
        np.testing.assert_array_equal(batch.data[0].asnumpy().sum(1), batch.label[0].asnumpy())
