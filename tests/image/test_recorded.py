"""Pictures, operators and iterators give what they gave in MXNet."""

import numpy as np
import pytest

import ndgrad as mx
from tests.image import cases


@pytest.mark.filterwarnings("ignore:.*EXIF orientation is not applied")
@pytest.mark.parametrize("name", cases.CASES)
def test_results_are_mxnets(name, tmp_path):
    found = cases.run(mx, name, tmp_path)
    with np.load(cases.FIXTURES / "mxnet.npz") as recorded:
        assert len(found) == sum(key.split()[0] == name for key in recorded)
        for number, ours in enumerate(found):
            theirs = recorded[f"{name} {number}"]
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), number
            tolerance = cases.CASES[name][1]
            np.testing.assert_allclose(ours * 1.0, theirs * 1.0, 0, tolerance, err_msg=number)
