"""The operators of MXNet's `contrib` and `_internal` that belong to no other family."""
