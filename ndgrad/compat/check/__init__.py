"""`python -m ndgrad check`: what in a project we lack, or do otherwise. Nothing in it is run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ndgrad.compat.check import models, source
from ndgrad.compat.check.findings import Finding
from ndgrad.core.disk import accessing
from ndgrad.migration import alias_as_mxnet

_READERS: dict[str, Callable[[Path], Iterator[Finding]]] = {
    ".py": source.in_script,
    ".ipynb": source.in_notebook,
    ".json": models.in_graph,
    ".params": models.in_arrays,
    ".states": models.in_states,
}


def _files(root: Path) -> Iterator[Path]:
    """Hidden folders and virtual environments are not the project's own."""
    if not root.is_dir():
        yield root
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(
            name
            for name in inner
            if not name.startswith(".") and not os.path.exists(Path(folder, name, "pyvenv.cfg"))
        )
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path.suffix in _READERS and path.is_file())


def check(root: Path) -> Iterator[tuple[Path, list[Finding]]]:
    """Each file that was read, with its findings in order. This turns the alias on."""
    with accessing("check", root):
        root.stat()
    alias_as_mxnet()
    for path in _files(root):
        try:
            yield path, sorted(set(_READERS.get(path.suffix, source.in_script)(path)))
        except (OSError, ValueError, SyntaxError, RecursionError) as error:
            line = getattr(error, "lineno", None) or 1
            yield path, [Finding((line,), "unreadable", getattr(error, "msg", str(error)))]
