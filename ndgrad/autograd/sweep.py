"""One backward pass over the tape, without recursion."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ndgrad.autograd.higher_order.tracing import Traced, TracingNamespace, traced_saves
from ndgrad.autograd.sparse_terms import SparseTerms, needed_part
from ndgrad.core import canonical, storage
from ndgrad.core.array import Variable
from ndgrad.core.backend import Buffer, Xp, quiet_context
from ndgrad.core.context import CPU
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import INPUT_ERRORS, MXNetError, UnsupportedError
from ndgrad.core.spec import spec_of
from ndgrad.core.storage import Sparse, Storage
from ndgrad.core.tape import Node, Source, Version, Wrt
from ndgrad.operator.backward import CACHE, FLAT, OUTPUT, PART, Patch, next_order
from ndgrad.operator.dispatch import failure
from ndgrad.operator.hooks import Call, hooks, through_hooks
from ndgrad.operator.kernels.totals import dense_totals
from ndgrad.operator.routes import announce_fallback, densified, stypes_of
from ndgrad.operator.sparse_sources import RowsDestination


class _Destination(Source):
    """A variable as a kernel sees it when it may write straight into the gradient buffer."""

    __slots__ = ("out",)

    def __init__(self, variable: Variable) -> None:
        self.spec, self.out = variable.spec, storage.stored_values(variable.grad._data)


class _Dense(Source):
    """A source as a kernel sees it under `create_graph`, which records only dense gradients."""

    may_be_sparse = False

    def __init__(self, source: Source) -> None:
        self.spec = spec_of(source.shape, source.dtype, "default", source.ctx)


class Sweep:
    """The calls that lead to some heads, and the gradients that have reached each so far."""

    def __init__(self, heads: Sequence[Source], only: Collection[Source] | None = None) -> None:
        """Find and check everything first, so that a refusal leaves all gradients as they were."""
        self.gradients: dict[Source, Any] = {}
        self._owned: set[Source] = set()  # whose gradient is a buffer that the sweep made
        self._wrt: dict[Node, Wrt] = {}  # what a node's kernel gets, if not the node's parents
        self._collect(heads)
        self.nodes.sort(key=attrgetter("order"), reverse=True)
        if only is not None:
            self.wanted = set(only)
            for node in reversed(self.nodes):
                self._wrt[node] = [p if p in self.wanted else None for p in node.parents or ()]
                if any(self._wrt[node]):
                    self.wanted.add(node)
        self._check_versions()

    def _collect(self, heads: Sequence[Source]) -> None:
        """Find the nodes, and the variables. Each of those has its node, if it gets one term."""
        wanted: set[Source] = set(heads)
        nodes = [head for head in dict.fromkeys(heads) if type(head) is Node]
        variables: dict[Variable, Node | None] = {x: None for x in heads if type(x) is Variable}
        behind_flat: list[Source | None] = []
        for node in nodes:  # which grows
            if node.parents is None:
                _cut_off_freed(heads)
                return self._collect(heads)
            if node.backward is FLAT:
                behind_flat += node.parents
                continue
            for parent in node.parents:
                if type(parent) is Variable:
                    variables[parent] = None if parent in variables else node
                elif type(parent) is Node and parent not in wanted:
                    wanted.add(parent)
                    nodes.append(parent)
        wanted.update(variables)
        self.nodes, self.variables, self.wanted = nodes, variables, wanted
        # Variables that only flat operators lead to have a gradient too: zero.
        seen: set[Source] = set()
        losses: list[Node] = []
        while behind_flat:
            source = behind_flat.pop()
            if type(source) is Variable:
                variables.setdefault(source)
            elif source is not None and source not in wanted and source not in seen:
                seen.add(source)
                behind_flat.extend(source.parents or ())
                if type(source) is Node and source.parents and source.backward.is_loss:
                    losses.append(source)
        if losses:  # as in `BlockGrad(SoftmaxOutput(x, label))`, which trains `x`
            for loss in losses:
                zeros = storage.zeros, loss.shape, loss.dtype, "default"
                self.gradients[loss] = loss.ctx._backend.run(*zeros)
            self._collect([*heads, *losses])

    def _check_versions(self) -> None:
        for node in self.nodes:
            for slot, version, count in node.stamps:
                if version[0] != count and node in self.wanted:
                    what = (
                        "the output"
                        if slot == OUTPUT
                        else f"input {slot}"
                        if slot >= 0
                        else "a value"
                    )
                    name = node.backward.name
                    raise MXNetError(
                        f"{name}: {what} of {name.removeprefix('_backward_')} "
                        "was written to after it was recorded, so its gradient would be wrong. "
                        "Call backward before the write, or write to a copy"
                    )

    def offer_buffers(self, being_read: Sequence[Version]) -> None:
        """Let kernels write into those gradient buffers that get one term and that nobody reads."""
        if not any(self.variables.values()):
            return
        busy = {id(version) for node in self.nodes for _, version, _ in node.stamps}
        busy.update(map(id, being_read))
        for variable, node in self.variables.items():
            version = id(variable.grad._version)
            plain = variable.grad_req == "write" and variable.spec.stype != "csr"
            if node and plain and version not in busy:
                self._wrt[node] = wrt = [*self._wrt.get(node, node.parents or ())]
                kind = _Destination if variable.spec.stype == "default" else RowsDestination
                wrt[wrt.index(variable)] = kind(variable)
                busy.add(version)

    def run(self, retain_graph: bool, create_graph: bool = False) -> None:
        quiet_context().run(self._run, retain_graph, create_graph)

    def _run(self, retain_graph: bool, create_graph: bool) -> None:
        gradients, owned, wrt_of = self.gradients, self._owned, self._wrt.get
        plain, ndarray = not create_graph and not hooks, np.ndarray
        # What this pass itself records was not recorded after it.
        moment = sys.maxsize if create_graph else next_order()
        for node in self.nodes:
            dy, backward = gradients.pop(node, None), node.backward
            parents: Any = node.parents
            if type(dy) is SparseTerms:
                dy = node.ctx._backend.run(dy.total)
            if dy is None or backward is FLAT:
                pass
            elif backward is PART:
                self._gather(parents[0], node.params[0], dy)
            else:
                wrt = wrt_of(node, parents)
                try:
                    if plain and type(dy) is ndarray and node.spec.ctx is CPU:
                        for value in node.saved:
                            if type(value) is not ndarray and _holds_sparse(value):
                                terms = _route(np, node, wrt, dy)
                                break
                        else:
                            terms = backward.kernel(np, wrt, dy, *node.saved, *node.params)
                    else:
                        step = _trace if create_graph else _route
                        terms = node.ctx._backend.run(step, node, wrt, dy)
                    if type(terms) is not tuple and type(terms) is not list:
                        terms = (terms,)
                    if len(terms) != len(parents):
                        raise ValueError(f"gave {len(terms)} gradients for {len(parents)} inputs")
                    position = 0
                    for term in terms:
                        if term is not None and wrt[position] is not None:
                            parent = parents[position]
                            spec = parent.spec
                            if (
                                term.shape != spec.shape
                                or term.dtype is not spec.dtype
                                or spec.stype != "default"
                            ):
                                self.add(parent, term)
                            elif parent not in gradients:
                                gradients[parent] = term
                            elif parent in owned and type(term) is ndarray:
                                gradients[parent] += term
                            else:
                                self.add(parent, term)
                        position += 1  # noqa: SIM113 (cheaper than enumerate, on a hot path)
                except INPUT_ERRORS as error:
                    raise failure(backward.name, error, []) from error
            if not retain_graph:
                for _, version, _ in node.stamps:
                    version[1] = -1
                node.parents, node.order = None, moment
                node.saved = node.stamps = node.params = ()
        for source, terms in gradients.items():
            if type(terms) is SparseTerms:
                gradients[source] = source.ctx._backend.run(terms.total)

    def _gather(self, node: Node, position: int, dy: Storage) -> None:
        """Put the gradient of one result among those of its siblings."""
        assert node.outputs is not None
        terms = self.gradients.setdefault(node, [None] * len(node.outputs))
        if terms[position] is not None:
            dy = node.ctx._backend.run(canonical.add, terms[position], dy)
        terms[position] = dy

    def add(self, source: Source, term: Any) -> None:
        """Add one term to the gradient of `source`, undoing any broadcast."""
        if source in self.wanted:
            if source.ctx is CPU:
                self._add(np, source, term)
            else:
                source.ctx._backend.run(self._add, source, term)

    def _add(self, xp: Xp, source: Source, term: Any) -> None:
        if type(term) is Patch:
            if source not in self._owned:
                earlier = self.gradients.get(source)
                earlier = earlier.total(xp) if type(earlier) is SparseTerms else earlier
                self.gradients[source] = xp.zeros(source.shape, source.dtype)
                self._owned.add(source)
                if earlier is not None:
                    canonical.add_into(xp, self.gradients[source], earlier)
            self.gradients[source][term.key] += term.values
            return
        if term.shape != source.shape:
            term = _unbroadcast(xp, term, source.shape)
        if source.stype != "default" and not isinstance(term, Traced):
            term = needed_part(xp, source, term)
        if term.dtype != source.dtype:
            term = term.astype(source.dtype)
        total = self.gradients.get(source)
        if total is None:
            self.gradients[source] = term
        elif source in self._owned:
            canonical.add_into(xp, total, term)
        elif isinstance(term, Sparse) and type(total) is SparseTerms:
            total.append(term)
        elif isinstance(term, Sparse) and isinstance(total, Sparse):
            self.gradients[source] = SparseTerms([total, term])
        else:
            total = total.total(xp) if type(total) is SparseTerms else total
            total = self.gradients[source] = canonical.add(xp, total, term)
            if isinstance(total, xp.ndarray):
                self._owned.add(source)


def _cut_off_freed(heads: Sequence[Source]) -> None:
    """Make constants of the values whose graphs were already freed when they were used.

    Such is a recurrent state that is carried to the next batch. Any other freed graph is an error.
    """
    found: set[Node] = set()
    stack: list[Source | None] = list(heads)
    while stack:
        if type(node := stack.pop()) is Node and node not in found:
            found.add(node)
            stack += () if node.backward is FLAT else node.parents or ()
    # The first moment at which a backward pass from each node would have been refused.
    lost: dict[Source | None, int] = {node: node.order for node in found if node.parents is None}
    for node in sorted(found, key=attrgetter("order")):
        if node.parents is not None and node.backward is not FLAT:
            node.parents = [
                None if lost.get(p, node.order) < node.order else p for p in node.parents
            ]
            if not any(node.parents):  # it was made of constants alone
                node.parents, lost[node] = None, node.order
            elif moments := [lost[parent] for parent in node.parents if parent in lost]:
                lost[node] = min(moments)
    if any(head in lost for head in heads):
        raise MXNetError(
            "backward: an earlier backward pass has freed this graph. "
            "Pass retain_graph=True to that one, or record again"
        )


def _holds_sparse(value: Any) -> bool:
    return isinstance(value, Sparse) or (type(value) is list and any(map(_holds_sparse, value)))


def _with_zeros(xp: Xp, node: Node, dy: Any) -> Any:
    """`dy`, with zeros for those of several results that no gradient reached."""
    if node.outputs is None:
        return dy
    return [
        xp.zeros(spec.shape, spec.dtype) if term is None else term
        for term, spec in zip(dy, node.outputs, strict=True)
    ]


def _fall_back(xp: Xp, node: Node, inputs: list[Any]) -> list[Any]:
    flattened = [item for arg in inputs for item in (arg if type(arg) is list else (arg,))]
    announce_fallback(node.backward.name, flattened, "")
    return densified(xp, inputs)


def _route(xp: Xp, node: Node, wrt: Wrt, dy: Storage | Sequence[Storage | None]) -> Any:
    """Run the backward kernel that suits the storage types of `dy` and the saved values."""
    inputs = [_with_zeros(xp, node, dy), *node.saved]
    sparse = _holds_sparse(inputs)
    route = node.backward.select(stypes_of(inputs), [*inputs, *node.params]) if sparse else None

    def compute() -> Any:
        if route is not None:
            return route.kernel(xp, wrt, *inputs, *node.params)
        dense = _fall_back(xp, node, inputs) if sparse else inputs
        if CACHE in node.backward.saves and _holds_sparse(inputs[1:]):
            dense[1 + node.backward.saves.index(CACHE)] = (
                None  # a sparse route laid it out its own way
            )
        return node.backward.kernel(xp, wrt, *dense, *node.params)

    if not hooks:
        return compute()
    call = Call()
    call.operator, call.ctx, call.route, call.operands = node.backward, node.ctx, route, inputs
    return through_hooks(call, compute)


def _trace(
    xp: Xp, node: Node, wrt: Wrt, dy: Buffer | Sequence[Buffer | None]
) -> list[Buffer | None]:
    """Run the dense backward kernel on recorded values, so that its result differentiates again."""
    if node.backward.once:
        raise UnsupportedError("it has no higher derivatives, so create_graph cannot pass it")
    saved = list(node.saved)
    if _holds_sparse(saved):
        saved = _fall_back(xp, node, saved)
    tracing = TracingNamespace(node.ctx)
    dy = _with_zeros(tracing, node, dy)  # type: ignore[arg-type]
    dense = [source and _Dense(source) for source in wrt]
    terms = node.backward.kernel(tracing, dense, dy, *traced_saves(node, saved), *node.params)
    listed = list(terms) if type(terms) in (list, tuple) else [terms]
    for position, (term, source) in enumerate(zip(listed, dense, strict=False)):
        if type(term) is Patch and source:
            listed[position] = tracing.zeros(source.shape, source.dtype)
            listed[position][term.key] = term.values
    return listed


def _unbroadcast(xp: Xp, term: Buffer, shape: Shape) -> Buffer | Traced:
    """Sum a gradient over the axes along which its array was broadcast."""
    if isinstance(term, Sparse):
        announce_fallback("_backward_broadcast", [term], "")
        term = storage.to_dense(xp, term)
    added = term.ndim - len(shape)
    if term.size == 1 and all(size == 1 for size in shape):
        return term.reshape(shape)
    if added < 0 or any(
        size not in (1, found) for size, found in zip(shape, term.shape[added:], strict=True)
    ):
        raise ValueError(f"gave a gradient of shape {term.shape} for an input of shape {shape}")
    axes = (*range(added), *(added + axis for axis, size in enumerate(shape) if size == 1))
    return dense_totals(term.xp if isinstance(term, Traced) else xp, term, axes).reshape(shape)
