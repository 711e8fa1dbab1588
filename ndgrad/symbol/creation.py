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
    """A named input of a computation. Variables of one name are one variable.

    A size of 0 in `shape` is unknown. `lr_mult`, `wd_mult` and the initializer `init` are for
    training. Other keywords are attributes, whose names must be like `__layout__`.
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
    """One symbol, of the class `create_fn`, with the outputs of all these."""
    listed = list(symbols)
    if not listed or not all(isinstance(each, Symbol) for each in listed):
        raise InvalidTypeError("Group: needs a list of symbols")
    return create_fn(edge for each in listed for edge in each._outputs)


def load(fname: Path) -> Symbol:
    """The symbol in a file from `Symbol.save`, `export`, or MXNet 0.8 to 1.9."""
    return Symbol(graph.load(fname).outputs)


def load_json(json_str: str) -> Symbol:
    """The symbol in the text from `Symbol.tojson`."""
    with naming("load_json"):
        if not isinstance(json_str, str):
            raise TypeError(f"needs a string, not {type(json_str).__name__}")
        return Symbol(graph.from_json(json_str).outputs)


def Custom(*data: Symbol, op_type: str, **kwargs: object) -> Symbol:
    """The custom operator registered as `op_type`. See `nd.Custom`."""
    return symbolic("Custom", "custom")(*data, op_type=op_type, **kwargs)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """Zeros. A size of 0 is inferred from what the result meets, as a first state's batch is."""
    return apply("_zeros", shape=shape, dtype=dtype or "float32", **kwargs)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """Ones. A size of 0 is inferred."""
    return apply("_ones", shape=shape, dtype=dtype or "float32", **kwargs)


def full(shape: ShapeLike, val: float, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """`val` in every entry. A size of 0 is inferred."""
    return apply("_full", shape=shape, value=val, dtype=dtype or "float32", **kwargs)


def eye(N: int, M: int = 0, k: int = 0, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """A matrix of `N` rows and `M` columns (if 0, `N`), with ones `k` places above the diagonal."""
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
    """`nd.arange`. With `infer_range` it counts from `start`, as far as what it meets is long."""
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
    """`num` evenly spaced values from `start` to `stop`, the last if `endpoint` is true."""
    kwargs |= {"start": start, "stop": stop, "num": num, "endpoint": endpoint, "name": name}
    return apply("_linspace", dtype=dtype or "float32", **kwargs)


def histogram(
    a: Symbol, bins: int | Symbol = 10, range: Sequence[float] | None = None, **kwargs: object
) -> Symbol:
    """The counts and the edges, for the edges `bins` or for that many bins over `range`."""
    if isinstance(bins, Symbol):
        return apply("_histogram", a, bins, range=range, **kwargs)
    return apply("_histogram", a, bin_cnt=bins, range=range, **kwargs)


def concatenate(arrays: Sequence[Symbol], axis: int = 0, always_copy: bool = True) -> Symbol:
    """`concat` of a list."""
    return apply("concat", *arrays, dim=axis)


split_v2 = Symbol.split_v2
