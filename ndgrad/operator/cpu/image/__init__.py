"""Tuned kernels for images with their channels last."""
