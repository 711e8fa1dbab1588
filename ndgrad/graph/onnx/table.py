"""The converters, by the name that an operator has in MXNet's files.

A converter takes a node's inputs by position, with None for absent ones, and its attributes by
keyword. It may also ask for the `builder` or the `node`. It gives a value or a list of them, which
are then cast to the node's dtypes. An attribute that it does not name must have its default, so
none is dropped by oversight.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from ndgrad.graph.functions import FunctionOp
from ndgrad.graph.nodes import Node
from ndgrad.graph.onnx.builder import Builder, Value
from ndgrad.operator.arguments import as_list

Converter: TypeAlias = Callable[..., Value | Sequence[Value]]
C = TypeVar("C", bound=Converter)

CONVERTERS: dict[str, Converter] = {}

_WITHOUT_BEARING = frozenset({
    # Tuning hints, and storage types.
    "ctx", "cudnn_off", "cudnn_tune", "forward_stype", "is_int", "sparse_grad", "stype",
    "im2col_step", "workspace",
    # These only repeat what the inputs and results say.
    "dtype", "input_dim", "no_bias", "num_args", "num_filter", "num_hidden", "out_dtype",
    "output_dim", "use_length", "use_sequence_length",
    # These matter only in training.
    "grad_scale", "ignore_label", "key", "momentum", "ndev", "normalization", "out_grad",
    "smooth_alpha", "use_global_stats", "use_ignore",
})  # fmt: skip


def converts(*names: str) -> Callable[[C], C]:
    def define(converter: C) -> C:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return define


@functools.cache
def _keywords(converter: Converter) -> tuple[frozenset[str], bool]:
    """Those that it names, and whether it accepts that others have no bearing."""
    listed = inspect.signature(converter).parameters.values()
    names = frozenset(each.name for each in listed if each.kind is each.KEYWORD_ONLY)
    return names, any(each.kind is each.VAR_KEYWORD for each in listed)


def convert(builder: Builder, node: Node, inputs: Sequence[Value]) -> list[Value]:
    converter, op = CONVERTERS[node.op_name], node.op
    (names, takes_any), given = _keywords(converter), dict(node.attributes)
    placed: Sequence[Value | None] = inputs
    if isinstance(op, FunctionOp):
        for key in sorted(() if takes_any else given.keys() - names - _WITHOUT_BEARING):
            if given[key] != op.schema.attributes[key]:
                raise NotImplementedError(f"{key}={given[key]!r}")
        given = dict(op.with_defaults(given))
        if not op.schema.variadic:
            placed = list(
                map(dict(zip(op.input_names(node), inputs, strict=True)).get, op.schema.inputs)
            )
    given |= {"builder": builder, "node": node}
    return as_list(converter(*placed, **{key: given[key] for key in names if key in given}))
