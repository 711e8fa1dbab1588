"""The base class of layers and models."""

from __future__ import annotations

import json
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.core.disk import Path, accessing, replacing
from ndgrad.core.dtypes import as_dtype
from ndgrad.core.errors import InvalidTypeError, UnsupportedError, call_site, naming
from ndgrad.core.nesting import Layout, regroup
from ndgrad.gluon.loading import load_into, read_named
from ndgrad.gluon.names import NameScope
from ndgrad.gluon.parameter import Contexts, Parameter
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.summary import summarize
from ndgrad.gluon.utils import HookHandle
from ndgrad.initializer import InitializerLike
from ndgrad.ndarray import NDArray
from ndgrad.symbol.symbol import flatten_outputs


class Block:
    """A layer or a model. Assign its children and parameters as attributes, and define `forward`.

    Children made inside `with self.name_scope():` get its prefix. With `params`, it shares those.

    >>> net = mx.gluon.nn.Sequential(prefix="net_")
    >>> with net.name_scope():
    ...     net.add(mx.gluon.nn.Dense(8, "relu"), mx.gluon.nn.Dense(2))
    >>> net.initialize()
    >>> net(mx.nd.ones((5, 3))).shape
    (5, 2)
    >>> net.collect_params(".*weight")["net_dense0_weight"].shape
    (8, 3)
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._scope = NameScope(prefix, params, self._alias())
        self._prefix, self._params = self._scope.prefix, self._scope.params
        self._children: dict[str, Block] = {}
        self._reg_params: dict[str, Parameter] = {}
        self._forward_pre_hooks: dict[int, Callable[..., Any]] = {}
        self._forward_hooks: dict[int, Callable[..., Any]] = {}

    def _alias(self) -> str:
        """The stem of its automatic name."""
        return type(self).__name__.lower()

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        if isinstance(value, (Block, Parameter)) and "_children" not in state:
            raise InvalidTypeError(
                f"{type(self).__name__}: call super().__init__() before setting {name}"
            )
        for kind, registry in ((Block, "_children"), (Parameter, "_reg_params")):
            if isinstance(value, kind):
                state[registry][name] = value
            elif isinstance(state.get(name), kind):
                state[registry].pop(name, None)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._children.items()]
        return f"{type(self).__name__}(\n" + textwrap.indent("\n".join(lines), "  ") + "\n)"

    @property
    def prefix(self) -> str:
        """What the names of its parameters and children start with."""
        return self._prefix

    @property
    def name(self) -> str:
        """Its prefix without the closing underscore."""
        return self._prefix.removesuffix("_")

    @property
    def params(self) -> ParameterDict:
        """Its own parameters, without those of its children."""
        return self._params

    def name_scope(self) -> NameScope:
        """A `with` block in which new blocks are named as its children."""
        return self._scope

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Adopt a block that is not an attribute."""
        if not isinstance(block, Block):
            raise InvalidTypeError(f"{type(self).__name__}: a child must be a Block, not {block!r}")
        self._children[str(len(self._children)) if name is None else name] = block

    def _walk(self) -> Iterator[Block]:
        yield self
        for child in self._children.values():
            yield from child._walk()

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Its parameters and its children's, or those whose names `select` matches."""
        collected, blocks = ParameterDict(self._params.prefix), list(self._walk())
        for block in blocks:
            block._warn_of_orphans(blocks)
            own = {**block.params, **{p.name: p for p in block._reg_params.values()}}
            collected.update({name: p for name, p in own.items() if re.match(select or "", name)})
        return collected

    def _warn_of_orphans(self, adopted: list[Block]) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Block) and any(
                block not in adopted for block in _blocks_in(value, set())
            ):
                message = (
                    f"{type(self).__name__}.{name} holds blocks that are not its children, so they "
                    "will not be trained; use nn.Sequential or register_child"
                )
                warnings.warn(message, stacklevel=call_site()[1])

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """The parameters by their paths of attributes, as `save_parameters` names them."""
        start = prefix + "." if prefix else ""
        found = {start + name: param for name, param in self._reg_params.items()}
        for name, child in self._children.items():
            found.update(child._collect_params_with_prefix(start + name))
        return found

    def initialize(
        self,
        init: InitializerLike = None,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialize every parameter, by `init` unless it has an initializer of its own."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def save_parameters(self, filename: Path, deduplicate: bool = False) -> None:
        """Save the parameters by their paths; with `deduplicate`, a shared one under its first."""
        params = self._collect_params_with_prefix()
        if deduplicate:
            first_names = {param: name for name, param in reversed(params.items())}
            params = {name: param for name, param in params.items() if first_names[param] == name}
        nd.save(filename, {name: param._reduce() for name, param in params.items()})

    def save_params(self, filename: Path) -> None:
        """Save the parameters by their names without this block's prefix, as early MXNet did."""
        self.collect_params().save(filename, strip_prefix=self.prefix)

    def load_parameters(
        self,
        filename: Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load a file from `save_parameters`, `collect_params().save` or MXNet's `export`.

        If it does not fit, nothing changes. With `cast_dtype`, `dtype_source` says whether the
        "current" or the "saved" dtype wins.
        """
        with naming(f"load_parameters: {filename}"):
            arrays = read_named(filename)
            params = max(self._namings(arrays), key=lambda names: len(names.keys() & arrays.keys()))
            load_into(params, arrays, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    load_params = load_parameters

    def _namings(self, saved: dict[str, NDArray]) -> Iterator[dict[str, Parameter]]:
        """The parameters under each kind of name that a file may use."""
        paths = self._collect_params_with_prefix()
        yield paths
        # Released files have the whole names of the parameters of a SymbolBlock inside a model.
        named = {
            p for block in self._walk() for key, p in block._reg_params.items() if key == p.name
        }
        yield {
            f"{path.rpartition('.')[0]}.{param.name}" if param in named else path: param
            for path, param in paths.items()
        }
        full = dict(self.collect_params())
        yield full
        bare = {name.removeprefix(self.prefix): param for name, param in full.items()}
        yield bare
        # The same model has another number if it was not the first of its class in its process.
        stem = re.escape(re.sub(r"\d+_$", "", self.prefix))
        prefixes = {found[0] for name in saved if (found := re.match(stem + r"\d+_", name))}
        if len(prefixes) == 1:
            yield {f"{next(iter(prefixes))}{name}": param for name, param in bare.items()}

    def _outline(self) -> dict[str, Any]:
        children = {child.name: key for key, child in self._children.items()}
        outlines = {child.name: child._outline() for child in self._children.values()}
        return {"orig_name": self.name, "children": children, **outlines}

    def save(self, prefix: str) -> None:
        """Write the tree of blocks to `PREFIX-model.json`, and values to `PREFIX-model.params`."""
        self.save_parameters(f"{prefix}-model.params")
        with replacing("save", f"{prefix}-model.json") as stream:
            stream.write(json.dumps({f"{type(self).__name__.lower()}0": self._outline()}).encode())

    def load(self, prefix: str) -> None:
        """Load what `save` wrote, here or in MXNet, into a model that was built in the same way."""
        with accessing("load", f"{prefix}-model.json") as path, open(path, "rb") as stream:
            text = stream.read()
        with naming(f"load: {path}"):
            if f"{type(self).__name__.lower()}0" not in json.loads(text):
                raise ValueError(f"it does not describe a {type(self).__name__}")
        self.load_parameters(f"{prefix}-model.params")

    def register_op_hook(
        self, callback: Callable[[str, str, NDArray], object], monitor_all: bool = False
    ) -> None:
        """Have `callback(name, operator, array)` called for each result inside hybrid blocks.

        With `monitor_all` it is called for each input too. Those blocks then run as graphs.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def register_forward_pre_hook(self, hook: Callable[..., object]) -> HookHandle:
        """Have `hook(block, inputs)` called before each `forward`."""
        return HookHandle().attach(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., object]) -> HookHandle:
        """Have `hook(block, inputs, output)` called after each `forward`."""
        return HookHandle().attach(self._forward_hooks, hook)

    def apply(self, fn: Callable[[Block], object]) -> Self:
        """Call `fn` on each descendant, children first, and then on this block."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Have each `HybridBlock` within it fuse its calls, or with False, stop."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: DTypeLike) -> None:
        """Change the dtype of every parameter, except that untrained integers stay integers."""
        for child in self._children.values():
            child.cast(dtype)
        for param in {*self.params.values(), *self._reg_params.values()}:
            holds_ids = param.grad_req == "null" and param._dtype.kind != "f"
            if not (holds_ids and as_dtype(dtype).kind == "f"):
                param.cast(self._dtype_for(param, dtype))

    def _dtype_for(self, param: Parameter, dtype: DTypeLike) -> DTypeLike:
        """What one of its own parameters becomes when the block is cast to `dtype`."""
        return dtype

    def summary(self, *inputs: object) -> None:
        """Run the block, and print each layer's output shape and number of parameters."""
        print(summarize(self, inputs))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks:
            for hook in list(self._forward_pre_hooks.values()):
                hook(self, args)
        output = self.forward(*args, **kwargs)
        if self._forward_hooks:
            for hook in list(self._forward_hooks.values()):
                hook(self, args, output)
        return output

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation, on NDArrays."""
        raise UnsupportedError(f"{type(self).__name__} has no forward method")


def _flatten(args: object, inout_str: str = "input") -> tuple[list[Any], Layout]:
    """The values in nested lists, None included, and their layout. Libraries use this name."""
    values, layout = flatten_outputs(args)
    return _leaves(regroup(values, layout)), layout


def _leaves(nested: object) -> list[Any]:
    return [x for part in nested for x in _leaves(part)] if type(nested) is list else [nested]


def _regroup(args: list[Any], fmt: Layout) -> Any:
    """The inverse of `_flatten`."""
    return regroup((x for x in args if x is not None), fmt)


def _blocks_in(value: object, seen: set[int]) -> Iterator[Block]:
    """The blocks in lists, tuples, sets and dicts, however deeply those are nested."""
    if isinstance(value, Block):
        yield value
    elif isinstance(value, (list, tuple, set, dict)) and id(value) not in seen:
        seen.add(id(value))
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, (Block, list, tuple, set, dict)):
                yield from _blocks_in(item, seen)
