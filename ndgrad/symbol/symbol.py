"""The Symbol class, and how operators are applied to symbols."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

from ndgrad.attribute import AttrScope
from ndgrad.base import NotImplementedForSymbol
from ndgrad.core.critical import import_late
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, UnsupportedError, naming
from ndgrad.core.nesting import Layout, flatten
from ndgrad.graph import Edge, Node, find_op, variable
from ndgrad.graph.attributes import annotation_key, is_annotation
from ndgrad.graph.functions import FunctionOp, NamedOp
from ndgrad.graph.reading import start_by_default
from ndgrad.name import NameManager
from ndgrad.operator.arguments import SCALAR_TYPES
from ndgrad.operator.registry import FUNCTIONS
from ndgrad.operator.shape.arguments import Ints
from ndgrad.symbol.binding import Binding

Operand = Callable[[Any, "Symbol | float"], "Symbol"]

# For a number on the left: the operator that has it on the right, where there is one.
_MIRRORS = {
    "greater": "lesser", "lesser": "greater", "greater_equal": "lesser_equal",
    "lesser_equal": "greater_equal",
    **{stem: f"r{stem}" for stem in ("minus", "div", "mod", "power", "left_shift", "right_shift")},
}  # fmt: skip


def annotations_for(attr: Mapping[str, str] | None) -> dict[str, str]:
    """`attr`, with the attributes of the `AttrScope`."""
    notes: dict[str, str] = AttrScope.current.get(attr)
    if wrong := [key for key, text in notes.items() if not isinstance(text, str)]:
        raise ValueError(f"the attribute {wrong[0]} must be a string")
    return {annotation_key(key): text for key, text in notes.items()}


def _edge(what: str, value: object) -> Edge:
    if not isinstance(value, Symbol):
        raise TypeError(f"{what} must be a Symbol, not {type(value).__name__}")
    if len(value._outputs) != 1:
        raise TypeError(f"{what} has {len(value)} outputs; choose one by indexing")
    return value._outputs[0]


def compose(
    op: NamedOp, hint: str, args: Sequence[object], kwargs: dict[str, Any], kind: type[Symbol]
) -> Symbol:
    """A new call. The inputs that are missing become variables, named after it."""
    with naming(hint):
        name = NameManager.current.get(kwargs.pop("name", None), hint.lower())
        given = (kwargs.pop("attr", None) or {}).items()  # unlike a variable's, of any type
        notes = annotations_for({key: str(value) for key, value in given})
        if kwargs.pop("out", None) is not None:
            raise TypeError("a symbol cannot be written to `out`")
        roles = op.schema.inputs if isinstance(op, FunctionOp) else ()
        named, arguments = {}, {}
        for key, value in kwargs.items():
            if isinstance(value, Symbol) or key in roles:
                named.update({} if value is None else {key: _edge(key, value)})
            elif is_annotation(key):
                notes[annotation_key(key)] = str(value)
            else:
                arguments[key] = value
        if old := [key for key in notes if key.endswith(("_lr_mult", "_wd_mult"))]:
            raise TypeError(f"{old[0]} has no effect; give {old[0][-7:]} to that input's sym.var")
        attributes = op.checked(arguments)
        inputs = [_edge(f"input {position}", value) for position, value in enumerate(args)]
        wanted = op.wanted_inputs(attributes)
        if wanted is None:
            inputs += named.values()
            if (count := int(arguments.get("num_args") or len(inputs))) < len(inputs):
                raise TypeError(f"num_args is {count}, but there are {len(inputs)} inputs")
            inputs += (variable(f"{name}_arg{at}", notes) for at in range(len(inputs), count))
        else:
            stray = [role for role in roles if role in named and role not in wanted]
            if (
                stray
                and wanted[-1] not in named
                and roles.index(wanted[-1]) > roles.index(stray[0])
            ):
                named[wanted[-1]] = named.pop(stray[0])  # an absent input takes no position
            elif stray:  # optional inputs that no attribute announces
                wanted = [role for role in roles if role in named or role in wanted]
            for role in wanted[len(inputs) :]:
                is_given = role in named
                inputs.append(named.pop(role) if is_given else variable(f"{name}_{role}", notes))
            if named:
                raise TypeError(f"it takes the inputs {', '.join(wanted)}, each once")
        node = Node(op, name, inputs, attributes, notes)
        if wanted is not None and list(op.input_names(node)) != list(wanted):
            raise TypeError(f"its attributes do not allow the inputs {', '.join(wanted)}")
        start_by_default(node)
    if kind is Symbol:  # as with arrays, a subclass among the inputs passes to the result
        kinds = (x._result_class for x in (*args, *kwargs.values()) if isinstance(x, Symbol))
        kind = next((each for each in kinds if each is not Symbol), Symbol)
    return kind(node.outputs)


def apply(operator: str, /, *inputs: object, **kwargs: object) -> Symbol:
    """The operator of this name on `inputs`, with its attributes by keyword."""
    op = find_op(operator)
    assert op is not None
    return compose(op, operator, inputs, kwargs, Symbol)


def binary(stem: str, left: object, right: object, of_symbols: str | None = None) -> Symbol:
    """MXNet's operator `_<stem>` on two symbols, or its form for a symbol and a number."""
    if isinstance(left, Symbol) and isinstance(right, Symbol):
        return apply(of_symbols or f"_{stem}", left, right)
    if not isinstance(left, Symbol):
        stem, left, right = _MIRRORS.get(stem, stem), right, left
    if not isinstance(right, SCALAR_TYPES):
        raise InvalidTypeError(f"a Symbol cannot be combined with {type(right).__name__}")
    op = find_op(f"_{stem}_scalar")
    assert op is not None
    is_comparison = "equal" in stem or stem in ("greater", "lesser")
    hint = op.name if is_comparison else f"_{stem}scalar"
    scalar = int(right) if isinstance(right, bool) else right
    return compose(op, hint, [left], {"scalar": scalar}, Symbol)


def flatten_outputs(nested: object) -> tuple[list[Any], Layout]:
    """`nesting.flatten`, for which a symbol with several outputs is the list of them."""

    def spread(value: object) -> object:
        if isinstance(value, (list, tuple)):
            return list(map(spread, value))
        return list(value) if isinstance(value, Symbol) and len(value._outputs) > 1 else value

    return flatten(spread(nested))


def _operators(stem: str, of_symbols: str | None = None) -> tuple[Operand, Operand]:
    return (
        lambda self, other: binary(stem, self, other, of_symbols),
        lambda self, other: binary(stem, other, self, of_symbols),
    )


def _refusal(name: str, alias: str | None = None) -> Callable[..., NoReturn]:
    def method(self: Symbol, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedForSymbol(method, alias)

    method.__name__ = name
    method.__doc__ = "Not available: a symbol has no values. Run it with `eval` or `bind` first."
    return method


def _method(operator: str) -> Callable[..., Symbol]:
    def method(self: Symbol, *args: object, **kwargs: object) -> Symbol:
        from ndgrad.symbol.namespaces import symbolic

        return symbolic(operator, operator)(self, *args, **kwargs)

    summary = (FUNCTIONS[operator].call.__doc__ or "").partition("\n")[0]
    method.__name__ = operator
    method.__doc__ = f"{summary}\n\nIt is `sym.{operator}`, with this symbol as the first input."
    return method


class Symbol(Binding):
    """A computation that is described first and run later, built from `sym.var` and operators.

    A symbol stands for one or more outputs. `len`, iteration, and indexing by number, name or slice
    select among them; a tuple of indices, as in `x[:, 0]`, slices the values. Arithmetic and
    comparisons work on symbols and numbers. `+`, `-`, `*` and `/` need two symbols to have one
    shape; `sym.broadcast_add` and its like take others. Calling a symbol, as in `net(data=other)`,
    returns a copy in which other symbols replace those variables.

    A symbol has no values, so it cannot be the condition of an `if`. `eval` and `bind` run it.

    Args:
        outputs: The graph's internal form of the outputs. Programs do not call this constructor.

    Examples:
        >>> x = mx.sym.var("x")
        >>> y = (2 * x).sum()
        >>> y.eval(x=mx.nd.array([1, 2]))[0].asnumpy()
        array([6.], dtype=float32)
    """

    __array_priority__ = 1000.0  # NumPy's operators then defer to ours
    __array_ufunc__ = None

    @property
    def _result_class(self) -> type[Symbol]:
        return type(self)

    def __getitem__(self, index: Any) -> Symbol:
        """An output by its number or name, or a group by a slice. A tuple slices the values."""
        if not isinstance(index, tuple):
            return self._select(index)
        result: Symbol = self
        start = index.index(...) if ... in index else len(index)
        parts = [*enumerate(index[:start]), *enumerate(index[start + 1 :], start + 1 - len(index))]
        # From the inside outwards, so that a dropped axis does not renumber those still to come.
        for axis, part in parts[:start][::-1] + parts[start:]:
            if isinstance(part, int):
                result = result.slice_axis(axis, part, part + 1 or None).squeeze(axis)
            elif isinstance(part, slice) and part.step in (None, 1):
                if part != slice(None):
                    result = result.slice_axis(axis, part.start or 0, part.stop)
            elif isinstance(part, slice) and axis >= 0:
                lead, bounds = (None,) * axis, (part.start, part.stop, part.step)
                result = result.slice(*((*lead, bound) for bound in bounds))
            else:
                raise InvalidTypeError(f"a Symbol cannot be indexed by {part!r}")
        return result

    def __call__(self, /, *args: Symbol, **kwargs: Any) -> Self:
        """A copy in which symbols replace variables, in order or by name; `name` renames it."""
        name, variables = kwargs.pop("name", None), self._graph.variables
        if (args and kwargs) or len(args) > len(variables) or kwargs.keys() - variables.keys():
            raise InvalidValueError(f"the variables to replace are {', '.join(variables)}")
        with naming("compose"):
            given = kwargs or dict(zip(variables, args, strict=False))
            edges = {key: _edge(key, value) for key, value in given.items()}

        def substitute(original: Node, node: Node) -> list[Edge]:
            if node.op is None and node.name in edges:
                return [edges[node.name]]
            return node.replace(name=name if name and original is last else node.name).outputs

        last = self._node
        return type(self)(self._graph.rewritten(substitute).outputs)

    __add__, __radd__ = _operators("plus")
    __sub__, __rsub__ = _operators("minus")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("power")
    __lshift__, __rlshift__ = _operators("left_shift", "left_shift")
    __rshift__, __rrshift__ = _operators("right_shift", "right_shift")
    __gt__, __ge__ = _operators("greater")[0], _operators("greater_equal")[0]
    __lt__, __le__ = _operators("lesser")[0], _operators("lesser_equal")[0]
    __abs__, __pos__, __matmul__ = _method("abs"), _method("identity"), _method("matmul")
    __bool__ = _refusal("__bool__", "bool")
    __hash__ = object.__hash__

    def __array__(self, *args: object, **options: object) -> NoReturn:
        # Otherwise NumPy takes it for a list that holds itself, and reports too many dimensions.
        raise InvalidTypeError("needs an array, not a Symbol, which has no values")

    def __eq__(self, other: object) -> Any:
        is_operand = isinstance(other, (Symbol, *SCALAR_TYPES))
        return binary("equal", self, other) if is_operand else NotImplemented

    def __ne__(self, other: object) -> Any:
        is_operand = isinstance(other, (Symbol, *SCALAR_TYPES))
        return binary("not_equal", self, other) if is_operand else NotImplemented

    def __neg__(self) -> Symbol:
        return self * -1.0

    def reshape(self, *sizes: Ints, **kwargs: object) -> Symbol:
        """The same entries in another shape.

        Args:
            *sizes: The new shape, as separate numbers or as one sequence. A size of 0 copies that
                of the input, and -1 is inferred. `sym.reshape` lists the other codes.
            **kwargs: The other arguments of `sym.reshape`, such as `reverse` and `name`.
        """
        if len(sizes) == 2 and isinstance(sizes[0], (list, tuple)):  # then `reverse`, by position
            return apply("reshape", self, shape=sizes[0], reverse=sizes[1], **kwargs)
        given = {"shape": sizes[0] if len(sizes) == 1 else sizes} if sizes else {}
        return apply("reshape", self, **given, **kwargs)

    def astype(self, dtype: object, copy: bool = True, **kwargs: object) -> Symbol:
        """The values converted to another dtype.

        Args:
            dtype: The new dtype.
            copy: A hint about memory, which has no effect on symbols.
            **kwargs: `name` and `attr`, as for any operator.
        """
        return apply("cast", self, dtype=dtype, **kwargs)

    def flatten(self, inplace: bool = False, **kwargs: object) -> Symbol:
        """The same entries as a matrix: the first axis stays, and all others become one.

        Args:
            inplace: A hint about memory, which has no effect on symbols.
            **kwargs: `name` and `attr`, as for any operator.
        """
        return apply("flatten", self, **kwargs)

    def expand_dims(self, axis: int, inplace: bool = False, **kwargs: object) -> Symbol:
        """The same entries with a new axis of size 1.

        Args:
            axis: The position of the new axis in the result.
            inplace: A hint about memory, which has no effect on symbols.
            **kwargs: `name` and `attr`, as for any operator.
        """
        return apply("expand_dims", self, axis=axis, **kwargs)

    def squeeze(self, axis: Ints | None = None, inplace: bool = False, **kwargs: object) -> Symbol:
        """The same entries without axes of size 1.

        Args:
            axis: The axis or axes to remove, which must have size 1. By default, all such axes.
            inplace: A hint about memory, which has no effect on symbols.
            **kwargs: `name` and `attr`, as for any operator.
        """
        return apply("squeeze", self, axis=axis, **kwargs)

    def split_v2(
        self, indices_or_sections: Ints, axis: int = 0, squeeze_axis: bool = False
    ) -> Symbol:
        """Divide along an axis, into equal parts or at the given indices.

        Args:
            indices_or_sections: The number of equal parts, or the ascending indices at which to
                cut: `(2, 5)` gives the parts `[:2]`, `[2:5]` and `[5:]`.
            axis: The axis to cut.
            squeeze_axis: Remove that axis from the parts, in which it must have size 1.

        Returns:
            A symbol with an output for each part.
        """
        cuts = indices_or_sections
        is_count = not isinstance(cuts, Sequence)
        parts = {"indices": (), "sections": cuts} if is_count else {"indices": (0, *cuts)}  # type: ignore[misc]
        return apply("_split_v2", self, axis=axis, squeeze_axis=squeeze_axis, **parts)

    @property
    def T(self) -> Symbol:
        """The transpose, with the axes in reverse order."""
        return self.transpose()

    def as_nd_ndarray(self) -> Symbol:
        """The same outputs as a plain `Symbol`, whose methods follow the rules of `mx.nd`."""
        return self if type(self) is Symbol else Symbol(self._outputs)

    def as_np_ndarray(self) -> Symbol:
        """The same outputs as a symbol whose methods and arithmetic follow those of `mx.np`."""
        kind: type[Symbol] = import_late("ndgrad.symbol.numpy")._Symbol
        return kind(self._outputs)

    def optimize_for(self, backend: str, *args: object, **kwargs: object) -> NoReturn:
        """Not supported: there are no back ends to choose. A bound symbol is fused as it runs.

        Args:
            backend: The name of a back end of MXNet, which the error repeats.
        """
        raise UnsupportedError(f"optimize_for: there is no back end {backend!r}; bind the symbol")

    def get_backend_symbol(self, backend: str) -> NoReturn:
        """Not supported: there are no back ends to choose. A bound symbol is fused as it runs.

        Args:
            backend: The name of a back end of MXNet, which the error repeats.
        """
        self.optimize_for(backend)

    def gradient(self, wrt: Sequence[str]) -> NoReturn:
        """Not supported. For gradients, bind the symbol and call `Executor.backward`.

        Args:
            wrt: The names of the variables by which to differentiate.
        """
        raise UnsupportedError("gradient: bind the symbol, and call backward")

    as_in_context = _refusal("as_in_context")
    asnumpy = _refusal("asnumpy")
    asscalar = _refusal("asscalar")
    backward = _refusal("backward")
    copy = _refusal("copy")
    detach = _refusal("detach")
    wait_to_read = _refusal("wait_to_read")

    abs = _method("abs")
    arccos = _method("arccos")
    arccosh = _method("arccosh")
    arcsin = _method("arcsin")
    arcsinh = _method("arcsinh")
    arctan = _method("arctan")
    arctanh = _method("arctanh")
    argmax = _method("argmax")
    argmax_channel = _method("argmax_channel")
    argmin = _method("argmin")
    argsort = _method("argsort")
    broadcast_axes = _method("broadcast_axes")
    broadcast_like = _method("broadcast_like")
    broadcast_to = _method("broadcast_to")
    cbrt = _method("cbrt")
    ceil = _method("ceil")
    clip = _method("clip")
    cos = _method("cos")
    cosh = _method("cosh")
    degrees = _method("degrees")
    depth_to_space = _method("depth_to_space")
    diag = _method("diag")
    exp = _method("exp")
    expm1 = _method("expm1")
    fix = _method("fix")
    flip = _method("flip")
    floor = _method("floor")
    log = _method("log")
    log10 = _method("log10")
    log1p = _method("log1p")
    log2 = _method("log2")
    log_softmax = _method("log_softmax")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nanprod = _method("nanprod")
    nansum = _method("nansum")
    norm = _method("norm")
    one_hot = _method("one_hot")
    ones_like = _method("ones_like")
    pad = _method("pad")
    pick = _method("pick")
    prod = _method("prod")
    radians = _method("radians")
    rcbrt = _method("rcbrt")
    reciprocal = _method("reciprocal")
    relu = _method("relu")
    repeat = _method("repeat")
    reshape_like = _method("reshape_like")
    rint = _method("rint")
    round = _method("round")
    rsqrt = _method("rsqrt")
    shape_array = _method("shape_array")
    sigmoid = _method("sigmoid")
    sign = _method("sign")
    sin = _method("sin")
    sinh = _method("sinh")
    size_array = _method("size_array")
    slice = _method("slice")
    slice_axis = _method("slice_axis")
    slice_like = _method("slice_like")
    softmax = _method("softmax")
    softmin = _method("softmin")
    sort = _method("sort")
    space_to_depth = _method("space_to_depth")
    split = _method("split")
    sqrt = _method("sqrt")
    square = _method("square")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    tan = _method("tan")
    tanh = _method("tanh")
    tile = _method("tile")
    topk = _method("topk")
    transpose = _method("transpose")
    trunc = _method("trunc")
    zeros_like = _method("zeros_like")
