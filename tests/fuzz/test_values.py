"""Where a damaged or foreign file loads, its values are those that another reader finds."""

import json
import random
import struct

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from tests.fuzz import mutations

TRIES = 150


def damaged(content):
    rng = random.Random(0)
    return [mutations.text(content, rng) for _ in range(TRIES)]


def outcomes(path, contents, read):
    """The contents that were accepted, each with what was read from it."""
    accepted, refused = [], 0
    for content in contents:
        path.write_bytes(content)
        try:
            accepted.append((content, read(path)))
        except mx.MXNetError as error:
            assert path.name in str(error), content
            refused += 1
    assert accepted and refused
    return accepted


def old_layout(header):
    body = header + struct.pack("<iii6f", 1, 0, 0, *range(6))
    return struct.pack("<QQQ", 0x112, 0, 1) + body + struct.pack("<QQ", 1, 1) + b"w"


LAYOUTS = {
    "no magic": old_layout(struct.pack("<III", 2, 2, 3)),
    "dense only": old_layout(struct.pack("<IIqq", 0xF993FAC8, 2, 2, 3)),
    "with stype": old_layout(struct.pack("<IiIqq", 0xF993FAC9, 0, 2, 2, 3)),
    "with scalars": old_layout(struct.pack("<IiIqq", 0xF993FACA, 0, 2, 2, 3)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_dense_layouts(layout):
    assert nd.load_frombuffer(LAYOUTS[layout])["w"].asnumpy().tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("kind", "size"), {"BF16": 2, "F8_E4M3": 1, "F8_E5M2": 1, "U16": 2, "C64": 8}.items()
)
def test_foreign_safetensors_dtypes_are_refused(tmp_path, kind, size):
    pytest.importorskip("safetensors")
    header = json.dumps({"a": {"dtype": kind, "shape": [1], "data_offsets": [0, size]}})
    path = tmp_path / "a.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode() + bytes(size))
    with pytest.raises(mx.MXNetError, match=r"a\.safetensors"):
        nd.load(path)


def rows(reader):
    return [batch.data[0].asnumpy()[0].tolist() for batch in reader]


def test_csv(tmp_path):
    def read(path):
        return rows(mx.io.CSVIter(data_csv=path, data_shape=3, batch_size=1))

    contents = damaged(b"1,2.5,3\n-4,5,6e1\n7,8,9\n")
    for content, got in outcomes(tmp_path / "a.csv", contents, read):
        try:
            lines = content.decode("ascii").splitlines()
            wanted = np.loadtxt(lines, np.float32, delimiter=",", ndmin=2)
        except ValueError:
            continue
        if wanted.shape[1] == 3:
            np.testing.assert_array_equal(got, wanted, str(content))


@pytest.mark.filterwarnings("ignore:.*label.weight")
def test_libsvm(tmp_path):
    reference = pytest.importorskip("sklearn.datasets").load_svmlight_file

    def read(path):
        got = rows(mx.io.LibSVMIter(data_libsvm=path, data_shape=5, batch_size=1))
        try:
            wanted = reference(str(path), n_features=5, dtype=np.float32, zero_based=True)[0]
        except (ValueError, OverflowError):
            return
        if not set(b"\r;") & set(path.read_bytes()):  # separators that scikit-learn lacks
            np.testing.assert_array_equal(got, wanted.toarray(), str(path.read_bytes()))

    outcomes(tmp_path / "a.libsvm", damaged(b"1 0:1.5 3:2\n0 1:-4\n1 2:1 4:3e1\n"), read)
