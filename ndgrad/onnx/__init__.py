"""`mx.onnx`: write a model as an ONNX file, for prediction elsewhere. It needs the extra [onnx]."""

from ndgrad.onnx.exporting import export_model, get_operator_support

__all__ = ["export_model", "get_operator_support"]
