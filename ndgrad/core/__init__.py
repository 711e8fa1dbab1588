"""Contexts, dtypes, errors, raw storage, tape nodes and the thread pool. Internal."""
