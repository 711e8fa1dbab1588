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
    """Parameters by full name, in order. `get` looks in `shared` before it creates."""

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
        """The parameter `prefix + name`. A new one is made from these arguments of `Parameter`."""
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
        """The constant `prefix + name`. A new one is made from `value`."""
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
        """Add the parameters of another dict."""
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
        """Initialize every parameter, by `init` unless it has an initializer of its own."""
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
        """Move every parameter to other devices."""
        for param in self.values():
            param.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """The devices that any parameter is on."""
        return list({ctx: None for param in self.values() for ctx in param.list_ctx()})

    def setattr(self, name: str, value: object) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, of every parameter."""
        for param in self.values():
            setattr(param, name, value)

    def save(self, filename: Path, strip_prefix: str = "") -> None:
        """Save the parameters under their full names, less `strip_prefix`."""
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
        """Load what `save` wrote. If the file does not fit, nothing changes."""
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
        """`load`, from arrays by name. `filename` is for messages."""
        arrays = {restore_prefix + name: x for name, x in without_roles(param_dict).items()}
        with naming(f"load: {filename or 'the dict'}"):
            load_into(self, arrays, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)
