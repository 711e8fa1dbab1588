"""Symbols from names, files and constants, and the functions that differ from their operators."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from ndgrad import graph
from ndgrad.core.disk import Path
from ndgrad.core.dtypes import ShapeLike, as_dtype
from ndgrad.core.errors import InvalidTypeError, naming
from ndgrad.core.storage import STYPES
from ndgrad.graph.attributes import declaring, partial_shape
from ndgrad.operator.arguments import one_of
from ndgrad.operator.shape.arguments import Ints
from ndgrad.symbol.namespaces import symbolic
from ndgrad.symbol.symbol import Symbol, annotations_for, apply

__all__ = [
    "Custom", "Group", "Variable", "arange", "concatenate", "eye", "full", "histogram", "linspace",
    "load", "load_json", "ones", "split_v2", "var", "zeros",
]  # fmt: skip


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: ShapeLike | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: DTypeLike | None = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: object,
) -> Symbol:
    """A named input of a computation: data, a label or a weight.

    Variables of the same name in a graph are one variable.

    Args:
        name: The name by which it gets its shape and its array.
        attr: Further attributes, as a dict of strings.
        shape: Its shape, with 0 for a size that is not known. By default it is inferred.
        lr_mult: A factor on the learning rate for this variable.
        wd_mult: A factor on the weight decay for this variable.
        dtype: Its dtype. By default it is inferred, or else float32.
        init: An `Initializer`, or the name of one, that `Module` uses in place of its own.
        stype: Its storage type: "default" (dense), "csr" or "row_sparse".
        **kwargs: Further attributes, whose names start and end with two underscores, such as
            `__layout__`.

    Examples:
        >>> mx.sym.var("x", shape=(2, 3)).T.infer_shape()[1]
        [(3, 2)]
    """
    with naming("var"):
        if not isinstance(name, str):
            raise TypeError(f"the name must be a string, not {name!r}")
        if wrong := [key for key in kwargs if not (key.startswith("__") and key.endswith("__"))]:
            raise ValueError(f"an attribute's name must be like __{wrong[0]}__, not {wrong[0]}")
        one_of(stype, (None, *STYPES), "stype")
        dtype = None if dtype is None else as_dtype(dtype)
        notes = declaring(graph.Known(partial_shape(shape), dtype, stype or "default"))
        if stype is None:
            del notes["__storage_type__"]
        init = init if init is None or isinstance(init, str) else init.dumps()
        given = {"__lr_mult__": lr_mult, "__wd_mult__": wd_mult, "__init__": init, **kwargs}
        notes |= {key: str(value) for key, value in given.items() if value is not None}
        return Symbol([graph.variable(name, annotations_for(attr) | notes)])


Variable = var


def Group(symbols: Iterable[Symbol], create_fn: type[Symbol] = Symbol) -> Symbol:
    """One symbol with the outputs of several.

    Args:
        symbols: The symbols, of which there must be at least one.
        create_fn: The class of the result: `Symbol` or a subclass.

    Examples:
        >>> mx.sym.Group([mx.sym.var("a"), mx.sym.var("b")]).list_outputs()
        ['a', 'b']
    """
    listed = list(symbols)
    if not listed or not all(isinstance(each, Symbol) for each in listed):
        raise InvalidTypeError("Group: needs a list of symbols")
    return create_fn(edge for each in listed for edge in each._outputs)


def load(fname: Path) -> Symbol:
    """Read a symbol from a JSON file. Nothing in the file is run as code.

    If it has operators that ndgrad lacks, the error lists them.

    Args:
        fname: The path of a file from `Symbol.save`, `HybridBlock.export`, or MXNet 0.8 to 1.9.
    """
    return Symbol(graph.load(fname).outputs)


def load_json(json_str: str) -> Symbol:
    """Read a symbol from the text of a JSON file. Nothing in the text is run as code.

    Args:
        json_str: The text, as `Symbol.tojson` returns it.
    """
    with naming("load_json"):
        if not isinstance(json_str, str):
            raise TypeError(f"needs a string, not {type(json_str).__name__}")
        return Symbol(graph.from_json(json_str).outputs)


def Custom(*data: Symbol, op_type: str, **kwargs: object) -> Symbol:
    """Apply an operator that is written in Python, and registered with `mx.operator.register`.

    Args:
        *data: Its inputs, in the order of its `list_arguments`. Those left out become variables.
        op_type: The name under which it is registered.
        **kwargs: Inputs by name, `name`, `attr`, and the arguments of its `CustomOpProp`, which
            receives them as strings.
    """
    return symbolic("Custom", "custom")(*data, op_type=op_type, **kwargs)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """A symbol for an array of zeros.

    Args:
        shape: The shape. A size of 0 is inferred from the operators that use the result, as the
            batch size of an RNN's first state is.
        dtype: The dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return apply("_zeros", shape=shape, dtype=dtype or "float32", **kwargs)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """A symbol for an array of ones.

    Args:
        shape: The shape. A size of 0 is inferred from the operators that use the result, as the
            batch size of an RNN's first state is.
        dtype: The dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return apply("_ones", shape=shape, dtype=dtype or "float32", **kwargs)


def full(shape: ShapeLike, val: float, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """A symbol for an array with one value in every entry.

    Args:
        shape: The shape. A size of 0 is inferred from the operators that use the result, as the
            batch size of an RNN's first state is.
        val: The value.
        dtype: The dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return apply("_full", shape=shape, value=val, dtype=dtype or "float32", **kwargs)


def eye(N: int, M: int = 0, k: int = 0, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """A symbol for a matrix with ones on one diagonal and zeros elsewhere.

    Args:
        N: The number of rows.
        M: The number of columns, or 0 for as many as there are rows.
        k: The diagonal: 0 is the main one, and positive numbers are above it.
        dtype: The dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return apply("_eye", N=N, M=M, k=k, dtype=dtype or "float32", **kwargs)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: object,
) -> Symbol:
    """A symbol for the vector `start, start + step, ...`, up to but excluding `stop`.

    Args:
        start: The first value. Without `stop` or `infer_range`, this is the end, and the values
            start at 0.
        stop: The end of the range, which is left out.
        step: The distance between values.
        repeat: How many times each value appears in a row.
        infer_range: Without `stop`, infer the length from the operators that use the result.
        name: The operator's name. By default it gets a numbered one.
        dtype: The dtype, by default float32.
        **kwargs: `attr`, as for any operator.
    """
    kwargs |= {"start": start, "stop": stop, "step": step, "repeat": repeat, "name": name}
    return apply("_arange", infer_range=infer_range, dtype=dtype or "float32", **kwargs)


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    name: str | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: object,
) -> Symbol:
    """A symbol for a vector of evenly spaced values.

    Args:
        start: The first value.
        stop: The end of the range.
        num: The number of values.
        endpoint: Whether the last value is `stop`. Otherwise it is one step before.
        name: The operator's name. By default it gets a numbered one.
        dtype: The dtype, by default float32.
        **kwargs: `attr`, as for any operator.
    """
    kwargs |= {"start": start, "stop": stop, "num": num, "endpoint": endpoint, "name": name}
    return apply("_linspace", dtype=dtype or "float32", **kwargs)


def histogram(
    a: Symbol, bins: int | Symbol = 10, range: Sequence[float] | None = None, **kwargs: object
) -> Symbol:
    """Count how many entries fall in each of some bins.

    A bin includes its lower edge, and only the last includes its upper edge too.

    Args:
        a: A symbol of any shape.
        bins: The number of bins of equal width, or a symbol for their edges in ascending order.
        range: The lowest and the highest edge, if `bins` is a number.
        **kwargs: `name` and `attr`, as for any operator.

    Returns:
        A symbol with two outputs: the counts, as int64, and the edges.
    """
    if isinstance(bins, Symbol):
        return apply("_histogram", a, bins, range=range, **kwargs)
    return apply("_histogram", a, bin_cnt=bins, range=range, **kwargs)


def concatenate(arrays: Sequence[Symbol], axis: int = 0, always_copy: bool = True) -> Symbol:
    """Join symbols along an existing axis. It is `concat` for a list.

    Args:
        arrays: Symbols whose shapes differ only along `axis`.
        axis: The axis along which to join.
        always_copy: A hint about memory, which has no effect on symbols.
    """
    return apply("concat", *arrays, dim=axis)


def split_v2(
    ary: Symbol, indices_or_sections: Ints, axis: int = 0, squeeze_axis: bool = False
) -> Symbol:
    """Divide a symbol along an axis, into equal parts or at the given indices.

    Args:
        ary: The symbol to divide.
        indices_or_sections: The number of equal parts, or the ascending indices at which to cut:
            `(2, 5)` gives the parts `[:2]`, `[2:5]` and `[5:]`.
        axis: The axis to cut.
        squeeze_axis: Remove that axis from the parts, in which it must have size 1.

    Returns:
        A symbol with an output for each part.
    """
    return Symbol.split_v2(ary, indices_or_sections, axis, squeeze_axis)
