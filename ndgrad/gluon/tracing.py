"""Calling a block on symbols: to export it, to infer its parameters, or to watch its operators."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ndgrad import autograd, symbol
from ndgrad import ndarray as nd
from ndgrad.core.array import Pending
from ndgrad.core.context import Context
from ndgrad.core.disk import replacing
from ndgrad.core.errors import naming, warn
from ndgrad.core.nesting import Layout, flatten, regroup
from ndgrad.core.scopes import Current
from ndgrad.gluon.parameter import Parameter
from ndgrad.graph import Graph, Known, infer, infer_dtypes
from ndgrad.graph.abstract import known_of
from ndgrad.graph.attributes import partial_shape
from ndgrad.graph.rewrites import broadcasting
from ndgrad.name import NameManager
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import SCALAR_TYPES
from ndgrad.symbol import Symbol
from ndgrad.symbol.lowering import for_mxnet
from ndgrad.symbol.running import monitor, runner
from ndgrad.symbol.symbol import flatten_outputs

if TYPE_CHECKING:
    from ndgrad.gluon.hybrid import HybridBlock

_is_tracing = Current(False)
_EXPORT_RULE = (
    "To be exported, hybrid_forward must compute with F alone, and read no shapes or values"
)


class OpHook(NamedTuple):
    callback: Callable[[str, str, NDArray], object]
    monitor_all: bool


@dataclass
class _Input:
    """An array among a call's arguments."""

    known: Known
    is_numpy: bool = False


@dataclass
class _Other:
    """An argument that is not plain. It is not kept, since the block must be easy to copy."""

    kind: str


def _described(value: object) -> object:
    if not isinstance(value, NDArray):
        return value if isinstance(value, (*SCALAR_TYPES, str)) else _Other(type(value).__name__)
    known = Known() if isinstance(value, Pending) else known_of(value)
    return _Input(known, value._scalar_shape == ())


class Example(NamedTuple):
    """A call of a block, without its arrays."""

    values: list[object]  # the arguments, flattened, with an `_Input` for each array
    in_format: Layout
    keywords: dict[str, Layout]
    out_format: Layout = 0
    results: list[object] | None = None  # in prediction

    @classmethod
    def of(cls, args: Sequence[Any], kwargs: Mapping[str, Any], result: object = None) -> Example:
        values, _ = flatten([args, list(kwargs.values())])
        keywords = {key: flatten(value)[1] for key, value in kwargs.items()}
        results, out_format = flatten(result)
        described = None if autograd.is_training() else list(map(_described, results))
        return cls(list(map(_described, values)), flatten(args)[1], keywords, out_format, described)

    def without_dtypes(self) -> Example:
        """The call with its inputs' dtypes left to inference."""
        values = [
            _Input(x.known._replace(dtype=None), x.is_numpy) if isinstance(x, _Input) else x
            for x in self.values
        ]
        return self._replace(values=values)


_ONE_INPUT = Example([_Input(Known())], [0], {})


class Trace(NamedTuple):
    inputs: list[Symbol]
    outputs: Symbol
    out_format: Layout
    given: dict[str, Known]  # of the inputs, by name


def is_symbolic(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether a call has symbols, or has no arrays and is part of one that has symbols."""
    for value in flatten([args, list(kwargs.values())])[0]:
        if isinstance(value, (Symbol, NDArray)):
            return isinstance(value, Symbol)
    return bool(_is_tracing.value)


def on_symbols(block: HybridBlock, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    params = {name: parameter.var() for name, parameter in block._reg_params.items()}
    outer, _is_tracing.value = _is_tracing.value, True
    try:
        with block.name_scope():
            return block.hybrid_forward(symbol, *args, **{**kwargs, **params})
    finally:
        _is_tracing.value = outer


def trace(block: HybridBlock, example: Example) -> Trace:
    """The block's graph for a call like `example`. Its arithmetic broadcasts, as on arrays."""
    count = sum(isinstance(value, _Input) for value in example.values)
    inputs: list[Symbol] = []
    given, values = {}, []
    for value in example.values:
        if isinstance(value, _Input):
            name = "data" if count == 1 else f"data{len(inputs)}"
            given[name], variable = value.known, symbol.var(name)
            inputs.append(value := variable.as_np_ndarray() if value.is_numpy else variable)
        elif isinstance(value, _Other):
            raise TypeError(f"a graph cannot take an argument of type {value.kind}")
        values.append(value)
    if taken := given.keys() & block.collect_params().keys():
        raise ValueError(f"a parameter has the name of the input {min(taken)!r}; give it a prefix")
    args, keywords = regroup(values, [example.in_format, list(example.keywords.values())])
    with NameManager():
        result = block.forward(*args, **dict(zip(example.keywords, keywords, strict=True)))
    outputs, out_format = flatten_outputs(result)
    if not outputs or not all(isinstance(each, Symbol) for each in outputs):
        raise TypeError("on symbols, the block must give symbols or nested lists of them")
    return Trace(inputs, symbol.Group(outputs), out_format, given)


def as_on_arrays(graph: Graph) -> Graph:
    """The graph with arithmetic that broadcasts."""
    return graph.rewritten(lambda _, node: broadcasting(node).outputs)


def settle(graph: Graph, given: Mapping[str, Known], params: Mapping[str, Parameter]) -> None:
    """Complete the shapes of the parameters that are variables of `graph`."""
    used = {name: param for name, param in params.items() if name in graph.variables}
    known = {name: Known(partial_shape(p.shape), p._dtype, p._stype) for name, p in used.items()}
    inferred = infer(graph, known | dict(given))
    for name, param in used.items():
        if not param._shape_is_known():
            param.shape = inferred[name].shape


def settle_leniently(
    graph: Graph, given: Mapping[str, Known], params: Mapping[str, Parameter]
) -> None:
    """`settle` or, if that fails, the same with arithmetic that broadcasts."""
    try:
        settle(graph, given, params)
    except ValueError:
        settle(as_on_arrays(graph), given, params)


def infer_shapes(block: HybridBlock, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Complete deferred shapes from the block's graph, if it has one."""
    with contextlib.suppress(AttributeError, TypeError, NotImplementedError):
        traced = trace(block, Example.of(args, kwargs))
        settle_leniently(traced.outputs._graph, traced.given, block.collect_params())


def infer_types(block: HybridBlock, args: Sequence[Any]) -> None:
    traced = trace(block, Example.of(args, {}))
    bare = traced.outputs._graph.rewritten(lambda _, node: node.replace(annotations={}).outputs)
    inferred = infer_dtypes(bare, traced.given)
    for name, param in block.collect_params().items():
        if name in bare.variables and (dtype := inferred[name].dtype) and dtype != param._dtype:
            param.cast(dtype)


def run_as_graph(
    block: HybridBlock, ctx: Context, args: Sequence[Any], kwargs: Mapping[str, Any], hook: OpHook
) -> Any:
    traced, params = trace(block, Example.of(args, kwargs)), block.collect_params()
    graph = as_on_arrays(traced.outputs._graph)
    values = flatten([args, list(kwargs.values())])[0]
    settle(graph, traced.given, params)
    arrays = dict(zip(traced.given, (x for x in values if isinstance(x, NDArray)), strict=True))
    inputs = [
        arrays[name] if name in arrays else params[name].data(ctx) for name in graph.variables
    ]
    with ctx:
        return regroup(runner(graph, monitor(*hook))(inputs), traced.out_format)


def _warn_of_other_shapes(graph: Graph, traced: Trace, example: Example) -> None:
    if example.results is not None and len(example.results) == len(graph.outputs):
        inferred = infer(graph, traced.given)
        for position, (edge, result) in enumerate(zip(graph.outputs, example.results, strict=True)):
            found = inferred[edge]
            if isinstance(result, _Input) and found.has_shape and found.shape != result.known.shape:
                warn(
                    f"export: output {position} has shape {found.shape} in the graph, but had "
                    f"{result.known.shape} in the block's first call. On a symbol, x[0] and x[:1] "
                    "choose among its outputs; F.slice_axis slices its values"
                )


def export(
    block: HybridBlock, example: Example | None, path: str, epoch: int, remove_amp_cast: bool
) -> tuple[str, str]:
    example, params = example or _ONE_INPUT, block.collect_params()
    with naming("export"):
        try:
            with autograd.pause():
                traced = block._exported(example)
        except AttributeError as error:
            if not isinstance(error.obj, Symbol) and error.obj is not symbol:
                raise
            raise NotImplementedError(f"{error}. {_EXPORT_RULE}") from error
        except TypeError as error:  # such as from `np.tanh(x)` in place of `F.np.tanh(x)`
            if "Symbol" not in str(error):
                raise
            raise TypeError(f"{error}. {_EXPORT_RULE}") from error
        graph = for_mxnet(traced.outputs._graph, traced.given)
        _warn_of_other_shapes(graph, traced, example)
        text = Symbol(graph.outputs).tojson(remove_amp_cast)
        arrays = {}
        for role, names in (("arg", graph.arguments), ("aux", graph.auxiliary)):
            for name in (name for name in names if name not in traced.given):
                if name not in params:
                    raise ValueError(f"{name} is no parameter of the block or of its children")
                arrays[f"{role}:{name}"] = params[name]._reduce()
    files = f"{path}-symbol.json", f"{path}-{epoch:04d}.params"
    with replacing("export", files[0]) as stream:
        stream.write(text.encode())
        nd.save(files[1], arrays)
    return files
