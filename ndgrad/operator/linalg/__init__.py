"""Matrix products, dense and sparse, and linear algebra."""

from ndgrad.operator.linalg.dot import batch_dot, dot, matmul
from ndgrad.operator.linalg.fully_connected import FullyConnected

__all__ = ["FullyConnected", "batch_dot", "dot", "matmul"]
