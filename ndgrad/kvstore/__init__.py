"""Parameters shared between devices, or between the processes of an MPI job; also `ndgrad.kv`."""

from ndgrad.kvstore.base import KVStoreBase
from ndgrad.kvstore.store import KVStore, create

__all__ = ["KVStore", "KVStoreBase", "create"]
