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


def test_mxnets_calls_drive_one_profile(tmp_path):
    profiler, x = mx.profiler, nd.ones(3)
    profiler.dumps(reset=True)
    profiler.set_config(profile_all=True, aggregate_stats=True, filename=tmp_path / "trace.json")
    domain = profiler.Domain("mine")
    task, counter = domain.new_task("step"), domain.new_counter("rows", 5)
    profiler.set_state("run")
    task.start()
    x.exp(), x.sqrt(), x.sqrt()
    counter += 2
    domain.new_marker("here").mark()
    task.stop()
    profiler.pause()
    x.log()
    profiler.resume()
    x.sqrt()
    profiler.dump()
    assert hooks == []
    assert "Avg (ms)" in profiler.dumps()
    times = json.loads(profiler.dumps(reset=True, format="json", sort_by="count"))["Time"]
    assert [(k, row["Count"]) for k, row in times["operator"].items()] == [("sqrt", 3), ("exp", 1)]
    assert times["mine"]["step"]["Total"] > times["operator"]["exp"]["Total"] > 0
    assert profiler.dumps() == ""
    events = {
        e["name"]: e for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }
    assert events["rows"]["args"] == {"rows": 7} and events["here"]["ph"] == "i"
    with pytest.raises(mx.MXNetError, match="profile_process"):
        profiler.set_state("run", "server")
