"""Derivatives of any order, by recording what backward kernels compute."""
