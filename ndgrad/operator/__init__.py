"""The operator registry: define operators, and see how calls are dispatched."""

from ndgrad.core.errors import StorageFallbackWarning
from ndgrad.core.storage import Csr, RowSparse
from ndgrad.operator.backward import CACHE, CHOICE, INPUTS, OUTPUT, Kept
from ndgrad.operator.custom import CustomOp, CustomOpProp
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.explanation import Explanation, explain
from ndgrad.operator.registry import public, register
from ndgrad.operator.routes import set_fallback_limit

__all__ = [
    "CACHE", "CHOICE", "INPUTS", "OUTPUT", "Csr", "CustomOp", "CustomOpProp", "Explanation", "Kept",
    "Operator", "RowSparse", "StorageFallbackWarning", "explain", "public", "register",
    "set_fallback_limit",
]  # fmt: skip
