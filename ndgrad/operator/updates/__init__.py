"""Optimizers' update operators."""
