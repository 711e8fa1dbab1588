import json

import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.operator.hooks import hooks


def test_calls_and_bytes_are_listed_by_operator_and_route(tmp_path):
    large, small = nd.ones((256, 256)), nd.ones((2, 3))
    sparse = small.tostype("csr")
    small.attach_grad()
    with mx.profiler.profile(tmp_path / "trace.json") as profile:
        large.norm(), large.norm(), sparse.norm()
        with pytest.warns(mx.StorageFallbackWarning):
            sparse.exp()
        with mx.autograd.record():
            y = small.norm()
        y.backward()
    rows = {(row.operator, row.route): row for row in profile.rows()}
    assert {key: row.calls for key, row in rows.items()} == {
        ("norm", "tuned"): 2,
        ("norm", "sparse"): 1,
        ("norm", "portable"): 1,
        ("exp", "fallback"): 1,
        ("_backward_norm", "portable"): 1,
    }
    assert rows["norm", "tuned"].bytes == 2 * (256 * 256 + 1) * 4
    assert len(str(profile).splitlines()) == len(rows) + 2
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == ["norm"] * 3 + ["exp", "norm", "_backward_norm"]
    assert all(event["tid"] < 2**31 for event in events)  # or Chrome's viewer cannot show them


def test_it_is_off_again_after_an_error():
    with pytest.raises(mx.MXNetError), mx.profiler.profile() as profile:
        nd.ones(2).norm(axis=3)
    calls = profile.rows()
    nd.ones(2).norm()
    assert profile.rows() == calls
    assert hooks == []
