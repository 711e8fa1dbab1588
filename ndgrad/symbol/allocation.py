"""New arrays for the variables of a graph, and for their gradients."""

from __future__ import annotations

from collections.abc import Collection, Mapping, MutableMapping

from ndgrad.core.context import Context
from ndgrad.core.errors import naming
from ndgrad.graph import Edge, Inference, Known, Node
from ndgrad.graph.abstract import known_of
from ndgrad.ndarray import NDArray
from ndgrad.symbol.executor import Executor, Requests, leading_view, requests_by_name, zeros
from ndgrad.symbol.running import devices
from ndgrad.symbol.structure import Structure


def _gives_sparse_gradient(node: Node, position: int, inferred: Inference) -> bool:
    """Whether the gradient of this input holds only some rows."""
    given = node.attributes
    match node.op_name:
        case "Embedding":
            return position == 1 and bool(given.get("sparse_grad"))
        case "_contrib_SparseEmbedding":
            return position == 1
        case "dot":
            is_plain = not given.get("transpose_a") and not given.get("transpose_b")
            return position == 1 and is_plain and inferred[node.inputs[0]].stype == "csr"
    stypes = inferred[node.inputs[position]].stype, inferred[Edge(node)].stype
    return stypes[0] == "row_sparse" and (node.op_name == "_square_sum" or stypes[1] == stypes[0])


def _sparse_gradients(inferred: Inference) -> set[str]:
    verdicts: dict[str, bool] = {}
    for node in inferred.graph.nodes:
        for position, (source, _) in enumerate(node.inputs):
            if source.op is None and verdicts.get(source.name, True):
                verdicts[source.name] = _gives_sparse_gradient(node, position, inferred)
    return {name for name, is_sparse in verdicts.items() if is_sparse}


def allocated(
    symbol: Structure,
    ctx: Context,
    inferred: Inference,
    grad_req: Requests,
    group2ctx: Mapping[str, Context] | None,
    lender: Executor | None,
    lent: Collection[str],
    pool: MutableMapping[str, NDArray] | None,
) -> Executor:
    """An executor on arrays as `inferred`: new ones, or those of `lender` or in `pool`."""
    graph = inferred.graph
    if unknown := [name for name in graph.variables if not inferred[name].has_shape]:
        raise ValueError(f"nothing settles the shape of {', '.join(unknown[:10])}; give it")
    requests, sparse = requests_by_name(grad_req, graph.arguments), _sparse_gradients(inferred)
    homes, shared = devices(graph, ctx, group2ctx or {}), {*lent, *graph.auxiliary}

    def array(key: str, known: Known, home: Context, borrowed: NDArray | None) -> NDArray:
        if borrowed is not None:
            if known_of(borrowed)[:2] != known[:2]:
                raise ValueError(
                    f"the shared {key} is {borrowed._spec}, not of shape {known.shape}"
                )
            return borrowed
        shape, old = known.shape or (), (pool or {}).get(key)
        if old is not None and old.context is home and known_of(old)[1:] == known[1:]:
            if old.shape == shape:
                return old
            if (view := leading_view(old, shape)) is not None:
                return view
        with naming(key):
            made = zeros(known, home)
        if pool is not None:
            pool[key] = made
        return made

    arrays, gradients = {}, {}
    for name, node in graph.variables.items():
        source, known = lender if name in shared else None, inferred[name]
        arrays[name] = array(name, known, homes[node], source._arrays.get(name) if source else None)
        if requests.get(name, "null") != "null":
            known = known._replace(stype="row_sparse" if name in sparse else "default")
            borrowed = source._gradients.get(name) if source else None
            gradients[name] = array(f"grad of {name}", known, homes[node], borrowed)
    return Executor(symbol, ctx, arrays, gradients, requests, group2ctx, inferred)
