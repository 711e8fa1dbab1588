"""Running an exported file in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime


def session(path):
    """A function from a model's inputs, in order, to its outputs. The file is checked first."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    loaded = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [x.name for x in loaded.get_inputs()]
    return lambda *inputs: loaded.run(None, dict(zip(names, inputs, strict=True)))


def assert_same(got, wanted, tolerance=1e-4):
    wanted = wanted if isinstance(wanted, (list, tuple)) else [wanted]
    for a, b in zip(got, (x.asnumpy() for x in wanted), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = np.abs(b[np.isfinite(b)].astype(float)).max(initial=1)
        np.testing.assert_allclose(a.astype(float), b.astype(float), tolerance, tolerance * scale)
