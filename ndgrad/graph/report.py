"""What `python -m ndgrad inspect` says of a symbol file."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterator

from ndgrad.core.disk import Path
from ndgrad.core.errors import naming
from ndgrad.graph.attributes import declared
from ndgrad.graph.catalogue import QUANTIZED
from ndgrad.graph.reading import distinct, examine, read_text


def report(path: Path) -> Iterator[str]:
    """Lines on its variables, outputs and operators, and on any that ndgrad cannot run."""
    text = read_text("inspect", path)
    with naming(f"inspect: {path}"):
        graph, obstacles = examine(text)
    if graph is not None:
        auxiliary = set(graph.auxiliary)
        for name, node in graph.variables.items():
            shape, dtype, stype = declared(node)
            sizes = "x".join(str(size) if size > 0 else "?" for size in shape or ())
            details = filter(
                None, (sizes, dtype.name if dtype else "", stype.removeprefix("default"))
            )
            yield " ".join(["auxiliary:" if name in auxiliary else "argument:", name, *details])
        yield from (f"output: {edge.name}" for edge in graph.outputs)
    counts = collections.Counter(node["op"] for node in json.loads(text)["nodes"])
    yield from (f"operator: {op} x {count}" for op, count in counts.most_common() if op != "null")
    for op, node_name, cause in distinct(obstacles):
        cause = cause or ("quantized graphs do not run" if QUANTIZED.fullmatch(op) else "")
        yield f"lacking: {op}, first at node {node_name}" + (f": {cause}" if cause else "")
    if not obstacles:
        yield "ndgrad has all these operators"
