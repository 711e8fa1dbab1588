"""Finding what we lack in saved graphs, parameters and optimizer states."""

from __future__ import annotations

import json
import pickle
import re
from collections.abc import Iterator
from pathlib import Path

from ndgrad import ndarray as nd
from ndgrad.compat.check.findings import Finding, notes_on
from ndgrad.core.errors import MXNetError
from ndgrad.graph.reading import examine, read_text


def _lines_of_nodes(text: bytes) -> Iterator[int]:
    line, counted = 1, 0
    for found in re.finditer(rb'(?<!\\)"op"\s*:', text):
        line += text.count(b"\n", counted, found.start())
        counted = found.start()
        yield line


def in_graph(path: Path) -> Iterator[Finding]:
    """Each finding at the first node to which it applies."""
    first: dict[str, Finding] = {}
    for finding in _in_nodes(path):
        first.setdefault(finding.text, finding)
    yield from first.values()


def _in_nodes(path: Path) -> Iterator[Finding]:
    text = read_text("check", path)
    if b'"arg_nodes"' not in text and not path.name.endswith("-symbol.json"):
        return
    causes = {(each.op, each.node): each.cause for each in examine(text)[1]}
    lines, waiting = _lines_of_nodes(text), [json.loads(text)]
    while waiting:  # in the order of the text, subgraphs included
        match waiting.pop():
            case {"nodes": list(nodes)}:
                waiting += reversed(nodes)
            case {"op": str(operator), "name": str(name)} as node:
                place = (next(lines, 1),)
                if (cause := causes.get((operator, name))) is not None:
                    why = f": {cause}" if cause else ""
                    yield Finding(place, "absent", f"the operator {operator}{why}")
                yield from notes_on(place, operator.removeprefix("_contrib_"), _attributes(node))
                if isinstance(subgraphs := node.get("subgraphs"), list):
                    waiting += reversed(subgraphs)


def _attributes(node: dict[str, object]) -> dict[object, str]:
    parts = [node.get(key) for key in ("param", "attr", "attrs")]  # by MXNet's age
    return {k: str(v) for part in parts if isinstance(part, dict) for k, v in part.items()}


def in_arrays(path: Path) -> Iterator[Finding]:
    try:
        nd.load(path)
    except MXNetError as error:
        yield Finding((1,), "unreadable", str(error).rpartition(f"{path}: ")[2])


def in_states(path: Path) -> Iterator[Finding]:
    with path.open("rb") as file:
        if file.read(1) == pickle.PROTO:
            yield Finding((1,), "absent", "a pickled state is refused; start the optimizer afresh")
