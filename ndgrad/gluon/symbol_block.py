"""A symbol as a block."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

from numpy.typing import DTypeLike

from ndgrad import graph, initializer, symbol
from ndgrad.core.context import current_context
from ndgrad.core.disk import Path
from ndgrad.core.dtypes import FLOAT16, FLOAT32, as_dtype
from ndgrad.core.errors import InvalidTypeError, MXNetError, naming, warn
from ndgrad.core.nesting import regroup
from ndgrad.core.numpy_mode import as_active
from ndgrad.gluon import tracing
from ndgrad.gluon.hybrid import HybridBlock, context_of
from ndgrad.gluon.loading import load_into, read_named, some
from ndgrad.gluon.parameter import Contexts, Parameter, as_contexts
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.tracing import Example, Trace
from ndgrad.graph import Known, Node
from ndgrad.graph.abstract import known_of
from ndgrad.graph.attributes import declared
from ndgrad.graph.conventions import BATCH_NORM
from ndgrad.graph.rewrites import Run, without_labels
from ndgrad.graph.shapes import is_open
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol
from ndgrad.symbol.running import monitor, runner
from ndgrad.symbol.symbol import flatten_outputs

Symbols: TypeAlias = "Symbol | Sequence[Symbols]"


def _initializer(variable: Node) -> str | None:
    text, name = variable.annotations.get("__init__"), variable.name
    try:
        if text is not None and initializer.create(text):
            return text
    except (MXNetError, TypeError):  # a class of the exporting program's own
        pass
    if name.endswith(("gamma", "_var")):
        return "ones"
    return "zeros" if name.endswith(("bias", "beta", "_mean")) else None


class SymbolBlock(HybridBlock):
    """A block that runs a symbolic graph, such as an exported model or a part of one.

    Every variable of the graph that is not an input becomes a parameter, so the block can be
    trained as well as used for prediction. A label that only an output layer such as
    `SoftmaxOutput` reads need not be an input. Call the block with one array, or one symbol, for
    each input.

    Args:
        outputs: The symbol to compute, or a list of them. The results are nested in the same way.
        inputs: The variable that takes the block's argument, or a list of them in the order of the
            arguments.
        params: Existing parameters, which are used for the variables that have their names. The
            other variables get new ones, which must be initialized or loaded.

    Examples:
        >>> net = mx.gluon.nn.HybridSequential(prefix="net_")
        >>> with net.name_scope():
        ...     net.add(mx.gluon.nn.Dense(8), mx.gluon.nn.Dense(2))
        >>> net.initialize()
        >>> x = mx.sym.var("data")
        >>> hidden = net(x).get_internals()["net_dense0_fwd_output"]
        >>> mx.gluon.SymbolBlock(hidden, x, net.collect_params())(mx.nd.ones((5, 3))).shape
        (5, 8)
    """

    _run: Run | None = None

    def __init__(
        self, outputs: Symbols, inputs: Symbols, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix="")
        self._params = ParameterDict("", params)
        listed = inputs if isinstance(inputs, (list, tuple)) else list(inputs)
        if isinstance(outputs, (list, tuple)) and len(outputs) == 1:
            outputs = outputs[0]
        variables, self._in_format = flatten_outputs(listed)
        results, self._out_format = flatten_outputs(outputs)
        with naming("SymbolBlock"):
            if not all(isinstance(x, Symbol) and x.get_children() is None for x in variables):
                raise TypeError("inputs must be variables, such as mx.sym.var('data')")
            self._input_names: list[str] = [each.name for each in variables]
            whole = without_labels(symbol.Group(results)._graph, self._input_names)
            self._symbol = Symbol(whole.outputs)
            self._make_parameters()

    def _make_parameters(self) -> None:
        whole = self._symbol._graph
        dtypes, auxiliary = graph.infer_dtypes(whole, {}), set(whole.auxiliary)
        for name, node in whole.variables.items():
            if name not in self._input_names:
                notes, known = node.annotations, declared(node)
                self._reg_params[name] = self.params._find(name) or self.params.get(
                    name,
                    shape=known.shape,
                    dtype=dtypes[name].dtype,
                    lr_mult=float(notes.get("__lr_mult__", 1)),
                    wd_mult=float(notes.get("__wd_mult__", 1)),
                    init=_initializer(node),
                    differentiable=name not in auxiliary,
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
        """Load a model that `HybridBlock.export` or a Module's `save_checkpoint` wrote.

        The files may come from MXNet. All operators that ndgrad cannot run are listed in one error.
        Each parameter takes the dtype with which it was saved.

        Args:
            symbol_file: The graph, usually `NAME-symbol.json`.
            input_names: The name of the input, usually "data", or a list of names in the order in
                which the block will take them.
            param_file: The parameters, usually `NAME-0000.params`. Without it, call `initialize` or
                `load_parameters` next; the three arguments below then have nothing to apply to, and
                a `ctx` other than the current one gives a warning.
            ctx: The device or devices to load onto. By default it is the current one.
            allow_missing: Whether parameters that the file lacks are left uninitialized. Otherwise
                they are an error.
            ignore_extra: Whether arrays that match no parameter are skipped. Otherwise they are an
                error.

        Returns:
            A new `SymbolBlock`.
        """
        names = [input_names] if isinstance(input_names, str) else input_names
        loaded = graph.load(symbol_file, "imports")
        with naming(f"imports: {symbol_file}"):
            # `export` numbers all inputs, also those that the graph does not use.
            numbered = {f"data{i}" for i in range(len(names))} if len(names) > 1 else ()
            unknown = [x for x in names if x not in loaded.variables and x not in loaded.unused]
            if unknown and (len(unknown) == len(names) or not all(x in numbered for x in unknown)):
                raise ValueError(
                    f"it has no input {some(unknown)}; its variables are {some(loaded.variables)}"
                )
            block = cls(Symbol(loaded.outputs), list(map(symbol.var, names)))
        if param_file is not None:
            with naming(f"imports: {param_file}"):
                arrays = {k: x for k, x in read_named(param_file).items() if k not in loaded.unused}
                load_into(block.params, arrays, ctx, allow_missing, ignore_extra, True, "saved")
        elif as_contexts(ctx) != as_contexts(None):
            warn(
                "imports: ctx has no effect without param_file; pass it to load_parameters or "
                "initialize"
            )
        return block

    def _short_names(self) -> dict[str, Parameter]:
        """Without the start that all share, which holds the numbers of the blocks around it."""
        columns = zip(*self._reg_params, strict=False)
        shared = len(list(itertools.takewhile(lambda letters: len({*letters}) == 1, columns)))
        return {name[shared:]: param for name, param in self._reg_params.items()}

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        if not prefix:  # MXNet cannot load the short names of a block that stands alone
            return dict(self._reg_params)
        return {f"{prefix}.{name}": param for name, param in self._short_names().items()}

    def _namings(self, saved: dict[str, NDArray]) -> Iterator[dict[str, Parameter]]:
        yield from super()._namings(saved)
        yield self._short_names()

    @functools.cached_property
    def _norm_variables(self) -> set[str]:
        norms = (x for x in self._symbol._graph.nodes if BATCH_NORM.fullmatch(x.op_name))
        return {source.name for node in norms for source, _ in node.inputs[1:]}

    def _dtype_for(self, param: Parameter, dtype: DTypeLike) -> DTypeLike:
        is_too_narrow = as_dtype(dtype) == FLOAT16 and param.name in self._norm_variables
        return FLOAT32 if is_too_narrow else dtype

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameters to other devices.

        Args:
            ctx: The device, or a list of devices that each get a copy.
        """
        self.params.reset_ctx(ctx)

    def _by_name(self, args: Sequence[Any]) -> dict[str, Any]:
        values, _ = flatten_outputs(args)
        if len(values) < len(args) == len(self._input_names):  # prediction takes None for a label
            values = list(args)
        if len(values) != len(self._input_names):
            raise InvalidTypeError(f"SymbolBlock: got {len(values)} inputs for {self._input_names}")
        return dict(zip(self._input_names, values, strict=True))

    def infer_shape(self, *args: object) -> None:
        """Fill in the unknown sizes of the parameters from the graph, without running it.

        Args:
            *args: Inputs like those that the block will get.
        """
        given = {name: known_of(x) for name, x in self._by_name(args).items() if x is not None}
        tracing.settle_leniently(self._symbol._graph, given, self._reg_params)

    def _on_symbols(self, inputs: Mapping[str, Symbol]) -> Symbol:
        replacements = {**{name: p.var() for name, p in self._reg_params.items()}, **inputs}
        edges = {name: each._outputs for name, each in replacements.items()}
        whole = self._symbol._graph.rewritten(lambda _, x: None if x.op else edges[x.name])
        return type(next(iter(inputs.values()), self._symbol))(whole.outputs)

    def _exported(self, example: Example) -> Trace:
        inputs = {name: symbol.var(name) for name in self._input_names}
        given = dict.fromkeys(inputs, Known())
        return Trace(list(inputs.values()), self._on_symbols(inputs), 0, given)

    @property
    def _cached_graph(self) -> tuple[list[Symbol], Symbol]:
        return list(map(symbol.var, self._input_names)), self._symbol

    def forward(self, *args: Any) -> Any:
        """Run the graph on arrays, or apply it to symbols.

        Args:
            *args: One value for each input, in order.
        """
        inputs, layout = self._by_name(args), self._out_format or 0
        if (ctx := context_of(args)) is None and tracing.is_symbolic(args, {}):
            return regroup(self._on_symbols(inputs), layout)
        if not all(isinstance(x, NDArray | None) for x in inputs.values()):
            raise InvalidTypeError("SymbolBlock: its inputs must be all NDArrays or all symbols")
        params, whole = self._reg_params, self._symbol._graph
        if any(p._deferred is not None and not p._shape_is_known() for p in params.values()):
            self.infer_shape(*args)
        if self._run is None or self._op_hook:
            # Open sizes follow from operands of one shape, and a hook is told the graph's names.
            is_strict = self._op_hook or any(map(is_open, whole.nodes))
            running = whole if is_strict else tracing.as_on_arrays(whole)
            self._run = runner(running, self._op_hook and monitor(*self._op_hook))
        with ctx or current_context() as ctx:
            arrays = [inputs[x] if x in inputs else params[x].data(ctx) for x in whole.variables]
            return regroup(as_active(self._run(arrays)), layout)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_run": None}

    def __repr__(self) -> str:
        return f"SymbolBlock({len(self._symbol._graph.nodes)} nodes, inputs {self._input_names})"
