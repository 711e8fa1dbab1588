"""Running a model that MXNet exported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import DTypeLike

from ndgrad.core.context import current_context
from ndgrad.core.disk import Path, accessing
from ndgrad.core.dtypes import DTYPES, FLOAT16, FLOAT32, as_dtype
from ndgrad.core.errors import InvalidTypeError, UnsupportedError, naming
from ndgrad.gluon import graph
from ndgrad.gluon.graph import Edge, Graph, GraphNode
from ndgrad.gluon.graph_operators import run
from ndgrad.gluon.hybrid import HybridBlock, context_of, value_of
from ndgrad.gluon.loading import load_into, read_named, some
from ndgrad.gluon.parameter import Contexts, Parameter


class SymbolBlock(HybridBlock):
    """An exported graph from `imports`, run eagerly. It predicts, and can be fine-tuned."""

    def __init__(self, outputs: Any, inputs: Sequence[str]) -> None:
        if not isinstance(outputs, Graph):
            raise UnsupportedError("SymbolBlock: ndgrad has no symbols; use SymbolBlock.imports")
        super().__init__(prefix="")
        self._graph, self._input_names = outputs, list(inputs)
        variables = {i: node for i, node in enumerate(outputs.nodes) if node.operator is None}
        names = dict.fromkeys(node.name for node in variables.values())
        if unknown := [name for name in inputs if name not in names]:
            raise ValueError(f"it has no input {some(unknown)}; its variables are {some(names)}")
        for index, node in variables.items():
            if node.name not in inputs and index not in outputs.labels:
                self._reg_params[node.name] = self._variable(node, index in outputs.auxiliary)
        # A result is dropped after its last use, so that prediction holds few at a time.
        last_use = {source: i for i, node in enumerate(outputs.nodes) for source, _ in node.inputs}
        self._spent: list[list[int]] = [[] for _ in outputs.nodes]
        for source in last_use.keys() - {source for source, _ in outputs.heads}:
            self._spent[last_use[source]].append(source)

    def _variable(self, node: GraphNode, auxiliary: bool) -> Parameter:
        notes, name = node.annotations, node.name
        init = "ones" if name.endswith(("gamma", "_var")) else None
        init = "zeros" if name.endswith(("bias", "beta", "_mean")) else init
        return self.params.get(
            name,
            shape=notes.get("shape") or None,
            dtype=dict(enumerate(DTYPES)).get(notes.get("dtype", 0)),
            lr_mult=float(notes.get("lr_mult", 1)),
            wd_mult=float(notes.get("wd_mult", 1)),
            init=notes.get("init") or init,
            differentiable=not auxiliary,
            allow_deferred_init=True,
        )

    @classmethod
    def imports(
        cls,
        symbol_file: Path,
        input_names: str | Sequence[str],
        param_file: Path | None = None,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> Self:
        """The model in `NAME-symbol.json`, with the values in `NAME-0000.params`.

        A label that only an output layer reads need not be among `input_names`. All operators that
        ndgrad cannot run are listed in one error.
        """
        names = [input_names] if isinstance(input_names, str) else input_names
        with (
            accessing("imports", symbol_file) as path,
            naming(f"imports: {path}"),
            open(path, "rb") as stream,
        ):
            block = cls(graph.parse(stream.read(graph.MAX_BYTES + 1)), names)
        if param_file is not None:
            with naming(f"imports: {param_file}"):
                arrays = read_named(param_file)
                load_into(block.params, arrays, ctx, allow_missing, ignore_extra, True, "saved")
        return block

    def _dtype_for(self, param: Parameter, dtype: DTypeLike) -> DTypeLike:
        names = {self._graph.nodes[index].name for index in self._graph.statistics}
        return FLOAT32 if as_dtype(dtype) == FLOAT16 and param.name in names else dtype

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameters to other devices."""
        self.params.reset_ctx(ctx)

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) != len(self._input_names):
            raise InvalidTypeError(f"SymbolBlock: got {len(inputs)} inputs for {self._input_names}")
        given = dict(zip(self._input_names, inputs, strict=True))
        values: dict[int, Any] = {}

        def result(edge: Edge) -> Any:
            found = values[edge[0]]
            listed = found if isinstance(found, (list, tuple)) else [found]
            if edge[1] >= len(listed):
                raise ValueError(f"{self._graph.nodes[edge[0]].name} has no result {edge[1]}")
            return listed[edge[1]]

        with context_of(inputs) or current_context() as ctx:
            for index, node in enumerate(self._graph.nodes):
                if node.operator is not None:
                    with naming(node.name):
                        arrays = list(map(result, node.inputs))
                        named = {keyword: arrays.pop() for keyword in node.keywords}
                        values[index] = run(node.operator, *arrays, **named, **node.arguments)
                elif node.name in self._reg_params:
                    values[index] = value_of(self._reg_params[node.name], ctx)
                else:
                    values[index] = given.get(node.name)
                for source in self._spent[index]:
                    del values[source]
        with naming("SymbolBlock"):
            outputs = list(map(result, self._graph.heads))
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return f"SymbolBlock({len(self._graph.nodes)} nodes, inputs {self._input_names})"
