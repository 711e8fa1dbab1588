"""Record files: their bytes, their damage, and sharing them."""

import pickle
import struct
import tracemalloc

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import recordio
from ndgrad.gluon.data import DataLoader, vision
from ndgrad.recordio import codec
from tests.image import cases


def test_files_are_byte_for_byte_mxnets(tmp_path):
    cases.write_awkward(mx, tmp_path)
    for name in "awkward.rec", "awkward.idx":
        assert (tmp_path / name).read_bytes() == (cases.FIXTURES / name).read_bytes()


def test_mxnets_file_reads_in_order_and_by_key():
    paths = cases.FIXTURES / "awkward.idx", cases.FIXTURES / "awkward.rec"
    with recordio.MXIndexedRecordIO(*paths, "r") as reader:
        assert list(iter(reader.read, None))[:5] == cases.AWKWARD
        assert recordio.unpack(reader.read_idx(1)) == ((0, 2.5, 3, 2**40), b"one label")
        reader.seek(21)
        with pickle.loads(pickle.dumps(reader)) as copy:
            assert copy.read() == reader.read() == cases.AWKWARD[3]
        with pytest.raises(KeyError, match=r"awkward\.idx has no key 5"):
            reader.read_idx(5)
    with pytest.raises(mx.MXNetError, match="not open for reading"):
        reader.read()


def test_records_with_magic_numbers_anywhere_come_back(tmp_path):
    rng, pieces = np.random.default_rng(0), [cases.MAGIC, b"a", b"bcde"]
    contents = [b"".join(pieces[i] for i in rng.integers(3, size=n % 9)) for n in range(300)]
    writer = recordio.MXRecordIO(tmp_path / "a.rec", "w")
    for content in contents:
        writer.write(content)
    assert list(iter(recordio.MXRecordIO(tmp_path / "a.rec", "r").read, None)) == contents


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:19], "ends at byte 19"),
        (lambda data: data[:16] + b"junk" + data[20:], "no valid header"),
        (lambda data: data[:20] + struct.pack("<I", 2**29 - 1) + data[24:], "claims 536870911"),
        (lambda data: data[:20] + struct.pack("<I", 1 << 29 | 8) + data[24:], "ends at byte 32"),
    ],
)
def test_damage_is_reported_with_its_position_and_costs_no_memory(tmp_path, damage, cause):
    path = tmp_path / "a.rec"
    with recordio.MXRecordIO(path, "w") as writer:
        writer.write(b"12345678")
        writer.write(b"abcdefgh")
    path.write_bytes(damage(path.read_bytes()))
    reader = recordio.MXRecordIO(path, "r")
    assert reader.read() == b"12345678"
    tracemalloc.start()
    with pytest.raises(mx.MXNetError, match=rf"a\.rec, record at byte 16: .*{cause}"):
        reader.read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_bad_headers_keys_and_indices_are_refused(tmp_path):
    with pytest.raises(mx.MXNetError, match="too few for 4000000000 labels"):
        recordio.unpack(struct.pack("<IfQQ", 4_000_000_000, 0, 0, 0))
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    with recordio.MXIndexedRecordIO(*paths, "w", key_type=str) as writer:
        writer.write_idx("a b", b"1")
        with pytest.raises(mx.MXNetError, match="would not read back"):
            writer.write_idx("c\n0", b"2")
    assert recordio.MXIndexedRecordIO(*paths, "r", key_type=str).keys == ["a b"]
    with pytest.raises(mx.MXNetError, match=r"a\.idx, line 1"):
        recordio.MXIndexedRecordIO(*paths, "r")


def test_packed_images_are_bgr():
    rgb = cases.picture(mx, "uint8").asnumpy()
    record = recordio.pack_img((0, 1, 2, 0), rgb[..., ::-1], img_fmt=".png")
    np.testing.assert_array_equal(mx.image.imdecode(recordio.unpack(record)[1]).asnumpy(), rgb)
    np.testing.assert_array_equal(recordio.unpack_img(record)[1], rgb[..., ::-1])
    assert recordio.unpack_img(record, 0)[1].shape == rgb.shape[:2]
    lossy = recordio.unpack_img(recordio.pack_img((0, 1, 2, 0), rgb[..., 0]))[1]
    assert np.abs(lossy.astype(int) - rgb[..., 0]).max() < 8


@pytest.mark.parametrize("name", ["rgb.jpg", "pal.png", "rgb.bmp"])
def test_a_damaged_picture_is_read_or_refused_by_name(tmp_path, name):
    content, rng = (cases.PICTURES / name).read_bytes(), np.random.default_rng(0)
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(mx.MXNetError, match=name):
        mx.image.imread(tmp_path / name)
    for _ in range(100):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        try:
            assert mx.image.imdecode(damaged).shape[2] == 3
        except mx.MXNetError as error:
            assert str(error).startswith("imdecode: ")


def test_a_vast_picture_is_refused_from_its_header(monkeypatch):
    monkeypatch.setattr(codec, "MAX_PIXELS", 100)
    with pytest.raises(mx.MXNetError, match="14x10 is over 100 pixels"):
        cases.picture(mx)


@pytest.mark.parametrize("thread_pool", [False, True])
def test_workers_share_a_record_dataset(tmp_path, thread_pool):
    names = ["rgb.jpg", "pal.png", "grey.jpg"] * 20
    dataset = vision.ImageRecordDataset(cases.records(mx, tmp_path, names)["path_imgrec"])
    loader = DataLoader(dataset, 3, num_workers=2, thread_pool=thread_pool)
    loader.refresh()
    batches, first = list(loader), [mx.image.imread(cases.PICTURES / name) for name in names[:3]]
    assert [label for _, y in batches for label in y.asnumpy()] == list(range(60))
    assert all(mx.test_utils.same(x, mx.nd.stack(*first)) for x, _ in batches)
