"""Replays calls that were recorded from MXNet 1.9.1. See `recorded/README.md`."""

import collections
import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx

RECORDED = Path(__file__).parent / "recorded"
TOLERANCES = {"float16": (1e-2, 4e-3), "float32": (1e-4, 1e-5), "float64": (1e-8, 1e-9)}

CASES = collections.defaultdict(list)
for path in sorted(RECORDED.glob("*.jsonl.gz")):
    for line in gzip.decompress(path.read_bytes()).splitlines():
        case = json.loads(line)
        CASES[f"{case['group']}/{case['op']}"].append(case)


def values_of(spec):
    return np.array(spec["data"], spec["dtype"]).reshape(spec["shape"])


def array_of(spec):
    if spec["stype"] == "numpy":
        return values_of(spec)
    return mx.nd.array(values_of(spec), dtype=spec["dtype"]).tostype(spec["stype"])


def leaves(value):
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def evaluate(code, names):
    *statements, expression = code.split("\n")
    scope = {"mx": mx, "nd": mx.nd, "np": np, **names}
    exec("\n".join(statements), scope)
    return leaves(eval(expression, scope))


def assert_matches(got, spec, case):
    if "value" in spec:
        wanted = spec["value"]
        assert got == (pytest.approx(wanted, rel=1e-6) if isinstance(wanted, float) else wanted)
        return
    assert isinstance(got, np.ndarray if spec["stype"] == "numpy" else mx.nd.NDArray)
    if spec["stype"] != "numpy":
        assert spec["stype"] in ("any", got.stype)
        assert case["group"] == "files" or got.context == mx.current_context()
        if "indices" in spec:
            assert got.indices.asnumpy().tolist() == spec["indices"]
        got = got.asnumpy()
    wanted = values_of(spec)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    if wanted.dtype.kind != "f":
        np.testing.assert_array_equal(got, wanted)
        return
    rtol, atol = max(TOLERANCES[spec["dtype"]], TOLERANCES[case.get("precision") or "float64"])
    got, wanted = got.astype(float), wanted.astype(float)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    np.testing.assert_allclose(got, wanted, rtol, atol * scale)


def replay(case, folders, recording):
    inputs = {name: array_of(spec) for name, spec in case["inputs"].items()}
    if recording:
        training = case.get("train", True)
        for name, stype in case["attach"].items():
            inputs[name].attach_grad(stype=stype)
        heads = [array_of(spec) for spec in case["heads"]]
        with mx.autograd.record(training):
            outputs = evaluate(case["code"], folders | inputs)
        mx.autograd.backward(outputs[: len(heads)], heads, train_mode=training)
        for name, spec in case["grads"].items():
            assert_matches(inputs[name].grad, spec, case)
    else:
        outputs = evaluate(case["code"], folders | inputs)
    for output, spec in zip(outputs, case["outputs"], strict=True):
        assert_matches(output, spec, case)
    for name, spec in (case["inputs"] | case.get("after", {})).items():
        assert_matches(inputs[name], spec, case)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_mxnet(name, device, tmp_path):
    folders = {"files": RECORDED / "files", "tmp": tmp_path}
    for case in CASES[name]:
        try:
            if not case.get("train"):
                replay(case, folders, recording=False)
            if "grads" in case:
                replay(case, folders, recording=True)
        except Exception as error:
            error.add_note(f"case {case['id']}: {case['code']}")
            raise
