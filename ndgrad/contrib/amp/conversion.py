"""Putting casts into a graph, so that it predicts in mixed precision on any device."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import graph
from ndgrad.contrib.amp.policy import Condition, Policy, choose, index_inputs
from ndgrad.core.context import Context, gpu
from ndgrad.core.dtypes import DTYPES, FLOAT16
from ndgrad.core.errors import naming
from ndgrad.gluon import HybridBlock, SymbolBlock
from ndgrad.graph import Edge, Graph, Node
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol

Arrays = Mapping[str, NDArray]


def _with_casts(whole: Graph, policy: Policy, excluded: Collection[str]) -> Graph:
    halves: set[Edge] = set()  # the results that have become float16

    @functools.cache
    def cast(edge: Edge, dtype: str) -> Edge:
        return graph.call("amp_cast", f"{edge.name}_amp_cast_{dtype}", [edge], dtype=dtype)

    def rewrite(original: Node, node: Node) -> list[Edge] | None:
        if node.op is None:
            return None
        is_kept = node.name in excluded or bool(node.subgraphs)
        rule = "float32" if is_kept else policy.dtype_for(node.op.name, node.attributes)
        indices = index_inputs(node.op.name)
        values = [edge for position, edge in enumerate(node.inputs) if position not in indices]
        if rule == "float16":
            changes = {edge: cast(edge, rule) for edge in values if edge not in halves}
        elif rule == "float32" or (rule == "widest" and not halves.issuperset(values)):
            changes = {edge: cast(edge, "float32") for edge in values if edge in halves}
        else:
            changes = {}
        node = node.replace(inputs=[changes.get(edge, edge) for edge in node.inputs])
        follows = values and values[0] in halves and not changes
        if rule == "float16" or follows:
            given = node.attributes.get("dtype")
            halves.update(node.outputs if given is None or str(given) == "float16" else ())
        return node.outputs

    return whole.rewritten(rewrite)


def _with_half_variables(whole: Graph, candidates: Collection[str]) -> tuple[Graph, set[str]]:
    """Store as float16 the variables that are only ever cast to it."""
    chosen = set(candidates) & whole.variables.keys()
    for node in whole.nodes:
        if node.op_name != "amp_cast" or str(node.attributes["dtype"]) != "float16":
            chosen -= {edge.name for edge in node.inputs if edge.node.op is None}
    declared = {"__dtype__": str(DTYPES.index(FLOAT16))}

    def rewrite(original: Node, node: Node) -> list[Edge] | None:
        if node.op is None and node.name in chosen:
            return node.replace(annotations=node.annotations | declared).outputs
        return None

    return whole.rewritten(rewrite), chosen


def convert_symbol(
    sym: Symbol,
    target_dtype: DTypeLike = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Condition] | None = None,
    excluded_sym_names: Collection[str] | None = None,
    data_names: Collection[str] | None = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """Put `amp_cast` nodes into a float32 graph, so that it predicts in mixed precision.

    Loops and branches stay in float32.

    Args:
        sym: The graph, which is not changed.
        target_dtype: Must be float16.
        target_dtype_ops: The operators to run in float16, in place of `list_lp16_ops`.
        fp32_ops: The operators to run in float32, in place of `list_fp32_ops`.
        conditional_fp32_ops: Triples `(operator, attribute, values)`, in place of
            `list_conditional_fp32_ops`.
        excluded_sym_names: The names of nodes that stay in float32.
        data_names: The variables that are inputs, and so keep their dtype.
        cast_optional_params: Declare as float16 the other variables that are only ever cast to it.

    Returns:
        The new graph. An output that a float16 operator makes is float16.
    """
    with naming("amp.convert_symbol"):
        policy = choose(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
        excluded = set(excluded_sym_names or ())
        if unknown := excluded - {node.name for node in sym._graph.nodes}:
            raise ValueError(f"there is no node {min(unknown)!r}")
    whole = _with_casts(sym._graph, policy, excluded)
    if cast_optional_params:
        whole, _ = _with_half_variables(whole, whole.variables.keys() - set(data_names or ()))
    return Symbol(whole.outputs)


def convert_model(
    sym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    target_dtype: DTypeLike = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Condition] | None = None,
    excluded_sym_names: Collection[str] | None = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """Convert a float32 graph and its parameters, so that it predicts in mixed precision.

    Args:
        sym: The graph, which is not changed.
        arg_params: Its parameters by name.
        aux_params: Its auxiliary states by name, which keep their dtype.
        target_dtype: Must be float16.
        target_dtype_ops: The operators to run in float16, in place of `list_lp16_ops`.
        fp32_ops: The operators to run in float32, in place of `list_fp32_ops`.
        conditional_fp32_ops: Triples `(operator, attribute, values)`, in place of
            `list_conditional_fp32_ops`.
        excluded_sym_names: The names of nodes that stay in float32.
        cast_optional_params: Store as float16 the parameters that are only ever cast to it.

    Returns:
        The new graph, `arg_params` and `aux_params`.
    """
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    whole = convert_symbol(sym, target_dtype, *lists)._graph
    whole, halved = _with_half_variables(whole, arg_params if cast_optional_params else ())
    arguments = {k: x.astype(np.float16) if k in halved else x for k, x in arg_params.items()}
    return Symbol(whole.outputs), arguments, dict(aux_params)


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: DTypeLike = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Condition] | None = None,
    excluded_sym_names: Collection[str] | None = None,
    ctx: Context = gpu(0),  # noqa: B008 (a context does not change)
    cast_optional_params: bool = False,
) -> SymbolBlock:
    """Make a copy of a float32 block that predicts in mixed precision.

    Args:
        block: A `HybridBlock` that has been called, so that its inputs are known.
        target_dtype: Must be float16.
        target_dtype_ops: The operators to run in float16, in place of `list_lp16_ops`.
        fp32_ops: The operators to run in float32, in place of `list_fp32_ops`.
        conditional_fp32_ops: Triples `(operator, attribute, values)`, in place of
            `list_conditional_fp32_ops`.
        excluded_sym_names: The names of nodes that stay in float32.
        ctx: The device of the new block's parameters.
        cast_optional_params: Store as float16 the parameters that are only ever cast to it.

    Returns:
        A `SymbolBlock` that takes the same inputs.
    """
    with naming("amp.convert_hybrid_block"):
        if not (traced := block._cached_graph):
            raise ValueError("call the block once first, so that its inputs are known")
    inputs, outputs = traced
    used = outputs._graph.variables
    arrays = {name: p._reduce() for name, p in block.collect_params().items() if name in used}
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    outputs, arrays, _ = convert_model(
        outputs, arrays, {}, target_dtype, *lists, cast_optional_params
    )
    converted = SymbolBlock(outputs, inputs)
    converted._in_format, converted._out_format = block._in_format, block._out_format
    converted.collect_params().load_dict(arrays, ctx, cast_dtype=True, dtype_source="saved")
    return converted
