"""`export_model`, which reads MXNet's forms of its arguments and hands them to `graph.onnx`."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from ndgrad import graph
from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.critical import import_late
from ndgrad.core.disk import Path, as_path
from ndgrad.core.dtypes import DType, as_dtype
from ndgrad.core.errors import MXNetError, naming
from ndgrad.graph.attributes import declared
from ndgrad.graph.rewrites import without_labels
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int
from ndgrad.symbol import Symbol

if TYPE_CHECKING:
    from ndgrad.graph.onnx.builder import Dims

T = TypeVar("T")
Arrays: TypeAlias = Mapping[str, NDArray | Buffer]
ByInput: TypeAlias = Sequence[T] | Mapping[str, T]
ElementType: TypeAlias = DType | type | str

_CALLER = "export_model"


def _require_onnx() -> None:
    try:
        import_late("onnx")
    except ImportError as error:
        raise MXNetError("writing ONNX needs ndgrad's extra [onnx]") from error


def export_model(
    sym: Symbol | Path,
    params: Path | Arrays | Sequence[Arrays],
    in_shapes: ByInput[Sequence[int]] | None = None,
    in_types: ElementType | ByInput[ElementType] = np.float32,
    onnx_file_path: Path = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: ByInput[Sequence[int | str | None]] | None = None,
    run_shape_inference: bool = False,
    input_type: ElementType | ByInput[ElementType] | None = None,
    input_shape: ByInput[Sequence[int]] | None = None,
) -> str:
    """Write a symbol and its weights as an ONNX model of opset 18.

    The model predicts: dropout is off, and output layers need no labels. Its inputs are the
    remaining variables that `params` has no values for, in the order of `list_inputs`. If any
    operators cannot be written, an error names them all and no file changes.

    Args:
        sym: A symbol, or the path of a `-symbol.json` file.
        params: The path of a `.params` file, a dict of arrays, or `[arg_params, aux_params]`.
        in_shapes: A shape for each input, in a list or by name; for a dynamic model, an example. By
            default, the shapes that the graph declares.
        in_types: One dtype for all the inputs, or one for each, in a list or by name.
        onnx_file_path: The file. Weights of about 2 GiB or more go beside it, in `PATH.data`.
        verbose: Log the model's inputs and outputs.
        dynamic: Let the inputs' sizes vary.
        dynamic_input_shapes: Which sizes may vary: each input's shape, with None or a name for such
            a size. By default they all may. It needs `dynamic`.
        run_shape_inference: Record the shape of every value in the file.
        input_type: An older name for `in_types`, which it overrides.
        input_shape: An older name for `in_shapes`, which it overrides.

    Returns:
        The path of the file.
    """
    _require_onnx()
    from ndgrad.graph import onnx

    path = as_path(_CALLER, onnx_file_path)
    whole = sym._graph if isinstance(sym, Symbol) else graph.load(sym, _CALLER)
    arrays = _named_arrays(params)
    with naming(_CALLER):
        net = without_labels(whole, arrays)
        names = [name for name in net.variables if name not in arrays]
        in_shapes = in_shapes if input_shape is None else input_shape
        in_types = in_types if input_type is None else input_type
        if in_shapes is None:
            found = {name: declared(net.variables[name]) for name in names}
            in_shapes = {name: x.shape for name, x in found.items() if x.shape and x.has_shape}
        if not isinstance(in_types, (list, tuple, Mapping)):
            in_types = [in_types] * len(names)  # type: ignore[list-item]
        if dynamic_input_shapes is not None and not dynamic:
            raise ValueError("dynamic_input_shapes needs dynamic=True")
        shapes = [_example(x) for x in _in_order(in_shapes, names, "in_shapes")]
        dtypes = [as_dtype(x) for x in _in_order(in_types, names, "in_types")]
        if dynamic_input_shapes is None:
            dynamic_input_shapes = [(None,) * len(x) if dynamic else x for x in shapes]
        dims = map(
            _dims, names, shapes, _in_order(dynamic_input_shapes, names, "dynamic_input_shapes")
        )
        inputs = dict(zip(names, map(onnx.Input, shapes, dtypes, dims), strict=True))
        weights = {name: _on_host(name, arrays[name]) for name in net.variables if name in arrays}
        model = onnx.to_model(net, inputs, weights, run_shape_inference)
    onnx.write(_CALLER, model, path)
    if verbose:
        logging.getLogger(__name__).info("wrote %s: %s", path, onnx.signature(model.outline))
    return path


def get_operator_support(opset_version: int | None = None) -> list[str]:
    """The operators that `export_model` can write, as a sorted list of their names in symbol files.

    Args:
        opset_version: 18 or None. No other opset is written.
    """
    _require_onnx()
    from ndgrad.graph import onnx

    with naming("get_operator_support"):
        if opset_version not in (None, onnx.OPSET):
            raise ValueError(f"only opset {onnx.OPSET} is written, not {opset_version}")
    return onnx.supported_operators()


def _named_arrays(params: Path | Arrays | Sequence[Arrays]) -> Arrays:
    given = nd.load(params) if isinstance(params, (str, os.PathLike)) else params
    groups = given if isinstance(given, (list, tuple)) else [given]
    arrays = {}
    with naming(_CALLER):
        for group in groups:
            if not isinstance(group, Mapping):
                raise TypeError("params must hold arrays by name")
            for name, x in group.items():
                arrays[name[4:] if name.startswith(("arg:", "aux:")) else name] = x
    return arrays


def _on_host(name: str, array: object) -> Buffer:
    if not isinstance(array, (NDArray, np.ndarray)):
        raise TypeError(f"the weight {name!r} must be an array, not {type(array).__name__}")
    return array.asnumpy() if isinstance(array, NDArray) else array


def _in_order(given: ByInput[T], names: Sequence[str], what: str) -> list[T]:
    if len(given) != len(names) or (isinstance(given, Mapping) and set(given) != set(names)):
        listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
        raise ValueError(
            f"{what} needs an entry for each of the {len(names)} variables that have no weights "
            f"({listed}), but has {list(given)}"
        )
    return [given[name] for name in names] if isinstance(given, Mapping) else list(given)


def _example(shape: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(shape, (tuple, list)):
        raise TypeError(f"in_shapes must hold shapes, such as [(1, 3, 224, 224)], not {shape!r}")
    return tuple(as_int(size, "a size in in_shapes", least=1) for size in shape)


def _dims(name: str, example: Sequence[int], given: Sequence[int | str | None]) -> Dims:
    if len(given) != len(example) or any(
        size is not None and not isinstance(size, str) and size != usual
        for size, usual in zip(given, example, strict=False)
    ):
        raise ValueError(f"the dynamic shape {given} of {name!r} does not fit its shape {example}")
    return tuple(
        size if isinstance(size, str) else f"{name}_{axis}" if size is None else example[axis]
        for axis, size in enumerate(given)
    )
