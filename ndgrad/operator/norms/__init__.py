"""Norms, and normalisation by them."""
