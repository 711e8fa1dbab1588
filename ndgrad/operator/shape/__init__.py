"""Operators that rearrange entries, or that use only an array's shape."""
