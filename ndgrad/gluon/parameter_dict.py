"""Parameters by name."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from ndgrad import initializer
from ndgrad import ndarray as nd
from ndgrad.core.context import Context
from ndgrad.core.disk import Path
from ndgrad.core.dtypes import as_dtype
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, naming
from ndgrad.gluon.loading import load_into, read_named, without_roles
from ndgrad.gluon.parameter import Constant, Contexts, Parameter
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray

P = TypeVar("P", bound=Parameter)

_FIRST_SETTING_STANDS = ("init", "allow_deferred_init", "differentiable", "grad_req")
_MUST_MATCH = ("lr_mult", "wd_mult", "stype", "grad_stype", "dtype")


class ParameterDict(Mapping[str, Parameter]):
    """An ordered mapping from full names to parameters, with methods that act on all of them.

    `Block.params` and `Block.collect_params` return one.

    Args:
        prefix: What `get` and `get_constant` put before a name.
        shared: Another dict in which those two look before they make a new parameter.

    Examples:
        >>> params = mx.gluon.ParameterDict("net_")
        >>> params.get("weight", shape=(2, 3))
        Parameter net_weight (shape=(2, 3), dtype=float32)
        >>> list(params)
        ['net_weight']
    """

    def __init__(self, prefix: str = "", shared: ParameterDict | None = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: dict[str, Parameter] = {}

    def __getitem__(self, name: str) -> Parameter:
        return self._params[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __repr__(self) -> str:
        lines = "".join(f"  {param!r}\n" for param in self.values())
        return f"{self._prefix} (\n{lines})".lstrip()

    @property
    def prefix(self) -> str:
        """What `get` puts before a name."""
        return self._prefix

    def _find(self, name: str) -> Parameter | None:
        lender: ParameterDict | None = self
        while lender is not None and name not in lender._params:
            lender = lender._shared
        if lender is not None:
            self._params[name] = lender._params[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:  # type: ignore[override]
        """Return the parameter named `prefix + name`, making it if neither dict has it.

        Unlike `dict.get`, this never returns None.

        Args:
            name: The name without the prefix.
            **kwargs: The arguments of `Parameter`. For one that exists, `shape` may fill in unknown
                sizes, and `dtype`, `stype`, `grad_stype`, `lr_mult` and `wd_mult` must agree with
                it. It keeps its other settings, but takes `init` if it has none.
        """
        name = self._prefix + name
        if (param := self._find(name)) is None:
            return self._params.setdefault(name, Parameter(name, **kwargs))
        if unknown := set(kwargs) - {"shape", *_FIRST_SETTING_STANDS, *_MUST_MATCH}:
            raise InvalidTypeError(f"ParameterDict.get: {name} has no setting {unknown.pop()!r}")
        for setting in _MUST_MATCH:
            own, given = getattr(param, f"_{setting}", None), kwargs.get(setting)
            own = getattr(param, setting) if own is None else own
            if given is not None and own != (as_dtype(given) if setting == "dtype" else given):
                raise InvalidValueError(
                    f"ParameterDict.get: {name} has {setting} {own}, not {given}"
                )
        param.shape = kwargs.get("shape")
        if param.init is None:
            param.init = kwargs.get("init")
        return param

    def _get_as(self, name: str, kind: type[P], *arguments: Any) -> P:
        """`get`, for a subclass of `Parameter` that takes other arguments after the name."""
        name = self._prefix + name
        param = self._find(name) or self._params.setdefault(name, kind(name, *arguments))
        if not isinstance(param, kind):
            raise InvalidTypeError(f"the shared parameter {name} is of another kind of layer")
        return param

    def get_constant(self, name: str, value: NDArray | ArrayLike | None = None) -> Constant:
        """Return the `Constant` named `prefix + name`, making it if neither dict has it.

        Args:
            name: The name without the prefix.
            value: Its values. For one that exists they may be left out, and must otherwise be equal
                to its own.
        """
        name = self._prefix + name
        param = self._find(name)
        if param is None and value is not None:
            param = self._params[name] = Constant(name, value)
        elif value is not None and isinstance(param, Constant):
            given = Constant(name, value).value
            if given.shape != param.shape or (given.asnumpy() != param.value.asnumpy()).any():
                raise InvalidValueError(f"get_constant: {name} already has another value")
        if not isinstance(param, Constant):
            raise InvalidValueError(f"get_constant: there is no constant {name}")
        return param

    def update(self, other: Mapping[str, Parameter]) -> None:
        """Add the parameters of another dict. Two different ones may not have the same name.

        Args:
            other: Parameters by full name.
        """
        for name, param in other.items():
            if self._params.get(name, param) is not param:
                raise InvalidValueError(f"ParameterDict: two different parameters are named {name}")
        self._params.update(other)

    def initialize(
        self,
        init: InitializerLike = None,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Give every parameter its first values, now or as soon as its shape is known.

        Args:
            init: The initializer, or its name, for the parameters that have none of their own. By
                default it is `Uniform(0.07)`.
            ctx: The device, or a list of devices that each get a copy. By default it is the current
                one.
            verbose: Whether to log each array that `init` fills, at the level INFO.
            force_reinit: Whether to fill parameters that have values already. Otherwise they are
                kept, with a warning.
        """
        init = initializer.create("uniform" if init is None else init)
        if verbose and isinstance(init, initializer.Initializer):
            init = copy.copy(init).set_verbosity(True, init._print_func)
        for param in self.values():
            param.initialize(None, ctx, init, force_reinit)

    def zero_grad(self) -> None:
        """Set every gradient to zero."""
        for param in self.values():
            param.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move every parameter to other devices.

        Args:
            ctx: The device, or a list of devices that each get a copy.
        """
        for param in self.values():
            param.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """The devices that any parameter is on."""
        return list({ctx: None for param in self.values() for ctx in param.list_ctx()})

    def setattr(self, name: str, value: object) -> None:
        """Set an attribute of every parameter: `setattr("grad_req", "null")` freezes them all.

        Args:
            name: The attribute, such as "grad_req" or "lr_mult".
            value: Its new value.
        """
        for param in self.values():
            setattr(param, name, value)

    def save(self, filename: Path, strip_prefix: str = "") -> None:
        """Save the values of the parameters under their full names.

        Args:
            filename: The file to write. It is replaced whole or not at all.
            strip_prefix: Text to remove from the start of each name. Every name must start with it.
        """
        if wrong := [name for name in self if not name.startswith(strip_prefix)]:
            raise InvalidValueError(f"save: {wrong[0]} does not start with {strip_prefix!r}")
        nd.save(filename, {name[len(strip_prefix) :]: p._reduce() for name, p in self.items()})

    def load(
        self,
        filename: Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load values by full name from a file. If it does not fit, no parameter changes.

        Args:
            filename: A file from `save` or `export`, in ndgrad or MXNet.
            ctx: The device or devices to load onto. By default a parameter stays where it is, and
                one that is not initialized goes to the current device.
            allow_missing: Whether parameters that the file lacks are left as they are. Otherwise
                they are an error.
            ignore_extra: Whether arrays that match no parameter are skipped. Otherwise they are an
                error.
            restore_prefix: Text to put before each saved name, to undo `strip_prefix`.
            cast_dtype: Whether a saved dtype may differ from the parameter's. Otherwise that is an
                error.
            dtype_source: With `cast_dtype`, "current" converts the values to the parameter's dtype,
                and "saved" converts the parameter to theirs.
        """
        with naming(f"load: {filename}"):
            arrays = read_named(filename)
        matching = allow_missing, ignore_extra, restore_prefix
        self.load_dict(arrays, ctx, *matching, str(filename), cast_dtype, dtype_source)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: str | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load values by full name from a dict. If it does not fit, no parameter changes.

        Args:
            param_dict: Arrays by name. "arg:" or "aux:" before a name is dropped.
            ctx: The device or devices to load onto. By default a parameter stays where it is, and
                one that is not initialized goes to the current device.
            allow_missing: Whether parameters that the dict lacks are left as they are. Otherwise
                they are an error.
            ignore_extra: Whether arrays that match no parameter are skipped. Otherwise they are an
                error.
            restore_prefix: Text to put before each saved name, to undo `strip_prefix`.
            filename: Where the arrays came from, for error messages.
            cast_dtype: Whether a saved dtype may differ from the parameter's. Otherwise that is an
                error.
            dtype_source: With `cast_dtype`, "current" converts the values to the parameter's dtype,
                and "saved" converts the parameter to theirs.
        """
        arrays = {restore_prefix + name: x for name, x in without_roles(param_dict).items()}
        with naming(f"load: {filename or 'the dict'}"):
            load_into(self, arrays, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)
