"""Operators over spatial axes: convolution, pooling and resampling; and their binary kin."""
