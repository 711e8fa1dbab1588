"""MXNet's automatic names for blocks and their parameters."""

from __future__ import annotations

import threading
from collections import Counter

from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.name import NameManager, Prefix


class _Open(threading.local):
    def __init__(self) -> None:
        self.scopes: list[NameScope] = []


_open = _Open()


class NameScope:
    """A block's prefix and parameters. Blocks and symbols in `with scope:` are named under it."""

    def __init__(self, prefix: str | None, shared: ParameterDict | None, kind: str) -> None:
        parent = next((scope for scope in reversed(_open.scopes) if not scope.transparent), None)
        self.transparent: bool = prefix == ""  # its children are numbered with its siblings
        self.counts: Counter[str] = Counter()
        if prefix is None:
            stem = f"{kind}{parent.number(kind)}" if parent else NameManager.current.get(None, kind)
            prefix = f"{stem}_"
        self.prefix: str = parent.prefix + prefix if parent else prefix
        self.params: ParameterDict
        if shared is not None:
            self.params = ParameterDict(shared.prefix, shared)
        elif parent is not None:
            self.params = ParameterDict(parent.params.prefix + prefix, parent.params._shared)
        else:
            self.params = ParameterDict(prefix)

    def number(self, kind: str) -> int:
        self.counts[kind] += 1
        return self.counts[kind] - 1

    def __enter__(self) -> NameScope:
        _open.scopes.append(self)
        if not self.transparent:
            Prefix(self.prefix).__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        _open.scopes.pop()
        if not self.transparent:
            NameManager.current.__exit__()
