"""Files go both ways with MXNet's `npx.save` and `npx.load`."""

import pickle
from pathlib import Path

import pytest

from ndgrad import nd, np, npx

FROM_MXNET = Path(__file__).parent / "fixtures" / "arrays.npx"


def test_mxnets_file_is_read_and_written_again_byte_for_byte(tmp_path):
    arrays = npx.load(FROM_MXNET)
    assert {name: (type(x), x.shape, x.dtype, x.tolist()) for name, x in arrays.items()} == {
        "number": (np.ndarray, (), "float32", 2.5),
        "empty": (np.ndarray, (0, 3), "int32", []),
        "mask": (np.ndarray, (3,), "bool", [False, True, True]),
    }
    npx.save(tmp_path / "again", arrays)
    assert (tmp_path / "again").read_bytes() == FROM_MXNET.read_bytes()
    assert nd.load(FROM_MXNET)["number"].shape == (1,)


@pytest.mark.parametrize("name", ["arrays", "arrays.safetensors"])
def test_lists_and_arrays_of_nd(name, tmp_path, device):
    npx.save(tmp_path / name, [np.array(1), nd.ones(2)])
    assert [x.tolist() for x in npx.load(tmp_path / name, device)] == [1, [1, 1]]
    nd.save(tmp_path / name, nd.ones(2))
    assert [type(x) for x in npx.load(tmp_path / name)] == [np.ndarray]


def test_a_stored_pickle_loads():
    x = pickle.loads(FROM_MXNET.with_name("number.pickle").read_bytes())
    assert (type(x), x.shape, x.dtype, x.item()) == (np.ndarray, (), "int32", 7)
