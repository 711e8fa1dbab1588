"""Operators that reduce, rank or pick along axes."""
