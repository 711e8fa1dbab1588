"""Check that graphs go both ways between ndgrad and real MXNet, and on to ONNX Runtime.

Besides whole models, each call in the sample table is exported, and run in MXNet.
"""

import json
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime

import ndgrad as mx
from benchmarks.__main__ import peer_python
from ndgrad.graph.abstract import known_of
from ndgrad.symbol.lowering import for_mxnet
from tests.operator.test_samples import TABLE
from tests.symbol.calls import calls_of
from tools.interop import worker

WRONG, DIFFERS = "it is wrong, as docs/migration.md says", "Not equal to tolerance"

# The calls on which MXNet is known to fail, or to differ on purpose. For each operator: why, what
# the verdict says, and what the call's graph holds. Any other call of that operator must pass.
KNOWN = {
    "Deconvolution": ("its oneDNN kernel refuses a 1-D target_shape", "descriptor", "target_shape"),
    "RNN": (
        "on a CPU it ignores lengths and clipping, of which export warns",
        DIFFERS,
        "use_sequence_length|lstm_state_clip",
    ),
    **dict.fromkeys(("count_sketch", "fft", "ifft"), ("it needs a GPU", "available for GPU", "")),
    "MultiBoxTarget": ("it refuses the sample's padding", "p_label", ""),
    "amp_cast": ("oneDNN refuses float64", "unknown type", "float64"),
    "box_decode": ("it refuses anchors for each example", "shape do not match", ""),
    "col2im": ("it refuses one spatial axis", "must be in range", r'"kernel": "\(\d+,\)"'),
    "dot": ("it refuses integers", "type_flag_ == kFloat32", ""),
    "retain": ("it refuses a dense array", "dev_mask", ""),
    "image_random_contrast": ("it refuses a batch", "must have shape", ""),
    "fill_element_0index": ("it crashes", "it crashed", ""),
    "softmax": ("it crashes on lengths", "it crashed", "use_length"),
    "bipartite_matching": (WRONG, DIFFERS, "topk"),
    **dict.fromkeys(
        (
            *("PSROIPooling", "ROIAlign", "random_pdf_uniform"),
            *("image_random_color_jitter", "image_random_saturation"),
        ),
        (WRONG, DIFFERS, ""),
    ),
}


def excuse(name, verdict, graph):
    """Why MXNet is known to give this verdict on the call of this name and JSON, or None."""
    reason, symptom, feature = KNOWN.get(name.split()[0], (None, "", ""))
    return reason if symptom in verdict and re.search(feature, graph) else None


def in_mxnet(action, folder):
    command = [peer_python("mxnet"), "-m", "tools.interop.worker", "mxnet", action, folder]
    while (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        if action == "write" or not (folder / "verdicts.json").exists():
            sys.exit(done.stderr)  # or else it goes on after the case that crashed


def verdicts(folder):
    return json.loads((folder / "verdicts.json").read_text())


def in_onnx_runtime(folder):
    def compute(inputs):
        symbol, params = (str(folder / f"{name}-{end}") for end in ("symbol.json", "0000.params"))
        first, _ = worker.read_case(cases[0])
        shapes = [first[x].shape for x in mx.sym.load(symbol).list_inputs() if x in first]
        path = mx.onnx.export_model(
            *(symbol, params, shapes, [np.float32] * len(shapes), str(folder / "model.onnx")),
            dynamic=True,
            dynamic_input_shapes=[(None, *shape[1:]) for shape in shapes],
        )
        return onnxruntime.InferenceSession(path).run(None, inputs)

    found = {}
    for name, cases in worker.cases_in(folder):
        found[name] = worker.verdict(compute, cases)
    return found


def write_samples(folder):
    """Export each call that is not random. It gives the operators that were refused."""
    refused = set()
    for label, sample in TABLE.items():
        for number, call in enumerate(calls_of(sample)):
            inputs = call.inputs()
            is_plain = all(x.stype == "default" and x.dtype != np.float64 for x in inputs.values())
            if sample.random or not is_plain or not call.has_a_graph() or "_np" in call.name:
                continue
            if "update" in call.name or "image_random_flip" in call.name:  # writes, or is seeded
                continue
            given = {name: known_of(x) for name, x in inputs.items()}
            try:
                graph = for_mxnet(call.symbol()._graph, given)
            except NotImplementedError:
                refused.add(call.name)
                continue
            name = f"{call.name} ({label}.{number})"
            mx.sym.Symbol(graph.outputs).save(folder / f"{name}-symbol.json", False)
            worker.save_case(folder / f"{name}-0.npz", inputs, call.eagerly(call.inputs()))
    return refused


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as root:
        ours, theirs, samples = (Path(root, name) for name in ("ours", "theirs", "samples"))
        for folder in ours, theirs, samples:
            folder.mkdir()
        worker.write(mx, ours)
        in_mxnet("run", ours)
        in_mxnet("write", theirs)
        worker.run(mx, theirs)
        columns = {
            "ndgrad to MXNet": verdicts(ours),
            "MXNet to ndgrad": verdicts(theirs),
            "ndgrad to ONNX": in_onnx_runtime(ours),
            "MXNet to ONNX": in_onnx_runtime(theirs),
        }
        refused = write_samples(samples)
        in_mxnet("run", samples)
        calls = verdicts(samples)
        wrong = {
            name: excuse(name, text, (samples / f"{name}-symbol.json").read_text())
            for name, text in calls.items()
            if text != "ok"
        }

    failures = []
    print(f"{'':16}", *(f"{title:16}" for title in columns))
    for name in columns["ndgrad to MXNet"]:
        cells = []
        for title, column in columns.items():
            cells.append("ok" if column[name] == "ok" else "FAILED")
            failures += [f"{name}, {title}: {column[name]}"] * (cells[-1] == "FAILED")
        print(f"{name:16}", *(f"{cell:16}" for cell in cells))
    print(f"\n{len(calls) - len(wrong)} of {len(calls)} exported calls give our results in MXNet")
    print("refused at export:", ", ".join(sorted(refused)))
    for name, reason in wrong.items():
        if reason:
            print(f"known, {name}: {reason}")
        else:
            failures.append(f"{name}: {calls[name]}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
