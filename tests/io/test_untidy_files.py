"""Files that were cut short or garbled, and indexes and lists as people save them."""

import io

import pytest

import ndgrad as mx
from ndgrad import recordio
from ndgrad.io.image_lists import read_list
from ndgrad.recordio import codec
from ndgrad.recordio.framing import read_index


def test_a_cut_record_is_refused_and_the_earlier_ones_read(tmp_path):
    index, path = tmp_path / "a.idx", tmp_path / "a.rec"
    with recordio.MXIndexedRecordIO(index, path, "w") as writer:
        writer.write_idx(0, b"12345678")
        writer.write_idx(1, b"abcd\x0a\x23\xd7\xceefgh")  # the magic number makes it two parts
    whole = path.read_bytes()
    for size in range(17, len(whole)):
        path.write_bytes(whole[:size])
        with recordio.MXIndexedRecordIO(index, path, "r") as reader:
            assert reader.read() == b"12345678"
            for read in (reader.read, lambda: reader.read_idx(1)):
                with pytest.raises(mx.MXNetError, match=r"a\.rec, record at byte 16: .*cut short"):
                    read()


@pytest.mark.parametrize("text", ["a b\t0\nc\t16", "\ufeffa b \t 0\t\r\n\r\nc   16\r\n"])
def test_forms_of_one_index_agree(tmp_path, text):
    (tmp_path / "a.idx").write_bytes(text.encode())
    assert read_index("", tmp_path / "a.idx", str) == [("a b", 0), ("c", 16)]


@pytest.mark.parametrize(("line", "cause"), [("b\t5 124\n", "needs a key"), ("b\t16", "cut short")])
def test_a_position_that_would_be_misread_is_refused(tmp_path, line, cause):
    (tmp_path / "a.idx").write_text(f"a\t16\n{line}")
    with pytest.raises(mx.MXNetError, match=rf"a\.idx, line 2: .*{cause}"):
        read_index("", tmp_path / "a.idx", str)


def test_keys_in_another_encoding_stay_distinct(tmp_path):
    (tmp_path / "a.idx").write_bytes("é\t0\nè\t16\n".encode("latin-1"))
    assert len(dict(read_index("", tmp_path / "a.idx", str))) == 2


def test_a_repeated_key_earns_a_warning(tmp_path):
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    with recordio.MXIndexedRecordIO(*paths, "w") as writer:
        writer.write_idx(0, b"first")
        writer.write_idx(0, b"last")
    with pytest.warns(UserWarning, match="repeats 1 keys"):
        assert recordio.MXIndexedRecordIO(*paths, "r").read_idx(0) == b"last"


@pytest.mark.parametrize(
    "line", ["img0\t1\ta.jpg", "O,1.5,2,a.jpg", '0,1,"' + "x" * 200_000], ids=len
)
def test_a_garbled_first_row_of_a_list_is_no_heading(tmp_path, line):
    (tmp_path / "a.lst").write_text(f"{line}\n1\t1\tb.jpg\n")
    with pytest.raises(mx.MXNetError, match=r"a\.lst, line 1"):
        read_list("", tmp_path / "a.lst")


def test_a_page_break_is_a_blank_line(tmp_path):
    (tmp_path / "a.libsvm").write_text("\f\n1 0:2\n")
    (batch,) = mx.io.LibSVMIter(data_libsvm=tmp_path / "a.libsvm", data_shape=1, batch_size=1)
    assert batch.data[0].asnumpy().tolist() == [[2]]


def test_mnist_refuses_a_dtype_that_would_make_every_pixel_zero():
    with pytest.raises(mx.MXNetError, match=r"MNISTIter: .*cannot be uint8"):
        mx.io.MNISTIter(dtype="uint8")


@pytest.mark.parametrize(
    ("text", "ending"),
    [("x\n\n-\n1\n", r"line 3: .*pass skip_rows=3\)$"), ("1\n-\n", "line 2: '-' is not a number$")],
)
def test_only_a_first_row_is_suspected_of_being_a_heading(tmp_path, text, ending):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(mx.MXNetError, match=ending):
        list(mx.io.CSVIter(data_csv=tmp_path / "a.csv", data_shape=1, batch_size=1))


def test_a_sound_picture_with_damaged_exif_data_is_read():
    image, stream = pytest.importorskip("PIL.Image").new("L", (3, 2)), io.BytesIO()
    image.save(stream, "JPEG", exif=b"Exif\0\0no TIFF header", dpi=(72, 72))
    record = recordio.pack((0, 1, 0, 0), stream.getvalue())
    assert recordio.unpack_img(record, iscolor=1)[1].shape == (2, 3, 3)
    assert codec.is_portable(stream.getvalue())
