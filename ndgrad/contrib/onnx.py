"""`mx.contrib.onnx`: the older name of `mx.onnx`. Reading ONNX models is not offered."""

from ndgrad.migration import explain_absent_parts
from ndgrad.onnx import export_model

__all__ = ["export_model"]

explain_absent_parts(__name__)
