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
    """The base class of layers and models, like PyTorch's `nn.Module`.

    A subclass calls `super().__init__()`, assigns its child blocks and parameters as attributes,
    and defines `forward`. Calling the block runs its hooks and `forward`. Blocks kept in a plain
    list or dict are not children: use `nn.Sequential` or `register_child` for those.

    Args:
        prefix: The start of the names of its parameters, and of the children made inside
            `with self.name_scope():`. By default it is the class's name in lower case and a number,
            as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.

    Examples:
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
        """Return a context manager inside which new blocks are named as this block's children.

        They get its prefix before their own, and share the parameters that it was given.
        """
        return self._scope

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Add a child block without making it an attribute.

        Args:
            block: The child. Its parameters are then collected, initialized and saved with this
                block's.
            name: Its name in saved files. By default it is the number of children so far.
        """
        if not isinstance(block, Block):
            raise InvalidTypeError(f"{type(self).__name__}: a child must be a Block, not {block!r}")
        self._children[str(len(self._children)) if name is None else name] = block

    def _walk(self) -> Iterator[Block]:
        yield self
        for child in self._children.values():
            yield from child._walk()

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Collect the parameters of this block and of all its descendants.

        Args:
            select: A regular expression that must match at the start of a parameter's full name,
                such as `".*weight|.*bias"`. By default all are taken.

        Returns:
            A new `ParameterDict` that holds the parameters themselves, not copies.
        """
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
        """Give every parameter of this block and its descendants its first values.

        A parameter whose shape depends on the input is filled in the first forward pass.

        Args:
            init: The initializer, or its name, for the parameters that have none of their own. By
                default it is `Uniform(0.07)`.
            ctx: The device, or a list of devices that each get a copy. By default it is the current
                one.
            verbose: Whether to log each array that `init` fills, at the level INFO.
            force_reinit: Whether to fill parameters that have values already. Otherwise they are
                kept, with a warning.
        """
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def save_parameters(self, filename: Path, deduplicate: bool = False) -> None:
        """Save the values of all parameters, in a file that `load_parameters` and MXNet read.

        Each is named by its path of attributes, such as "features.0.weight", so prefixes do not
        matter. The model's structure is not saved; `HybridBlock.export` does that.

        Args:
            filename: The file to write. It is replaced whole or not at all.
            deduplicate: Whether to save a shared parameter only under its first path.
        """
        params = self._collect_params_with_prefix()
        if deduplicate:
            first_names = {param: name for name, param in reversed(params.items())}
            params = {name: param for name, param in params.items() if first_names[param] == name}
        nd.save(filename, {name: param._reduce() for name, param in params.items()})

    def save_params(self, filename: Path) -> None:
        """Save the parameters by their full names less this block's prefix, as early MXNet did.

        Prefer `save_parameters`, whose names do not depend on name scopes.

        Args:
            filename: The file to write.
        """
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
        """Load a file that `save_parameters`, `ParameterDict.save` or `export` wrote.

        The block need not be initialized, and unknown shapes are taken from the file. Everything is
        checked first: if the file does not fit, no parameter changes. `load_params` is an older
        name for this method.

        Args:
            filename: The file, from ndgrad or from MXNet.
            ctx: The device or devices to load onto. By default a parameter stays where it is, and
                one that is not initialized goes to the current device.
            allow_missing: Whether parameters that the file lacks are left as they are. Otherwise
                they are an error.
            ignore_extra: Whether arrays that match no parameter are skipped. Otherwise they are an
                error.
            cast_dtype: Whether a saved dtype may differ from the parameter's. Otherwise that is an
                error.
            dtype_source: With `cast_dtype`, "current" converts the values to the parameter's dtype,
                and "saved" converts the parameter to theirs.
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
        """Save the parameters, and an outline of the tree of blocks, for `load`.

        Args:
            prefix: The start of the two paths, `PREFIX-model.params` and `PREFIX-model.json`.
        """
        self.save_parameters(f"{prefix}-model.params")
        with replacing("save", f"{prefix}-model.json") as stream:
            stream.write(json.dumps({f"{type(self).__name__.lower()}0": self._outline()}).encode())

    def load(self, prefix: str) -> None:
        """Load what `save` wrote, here or in MXNet, into a model that was built in the same way.

        Args:
            prefix: The start of the two paths, `PREFIX-model.params` and `PREFIX-model.json`.
        """
        with accessing("load", f"{prefix}-model.json") as path, open(path, "rb") as stream:
            text = stream.read()
        with naming(f"load: {path}"):
            if f"{type(self).__name__.lower()}0" not in json.loads(text):
                raise ValueError(f"it does not describe a {type(self).__name__}")
        self.load_parameters(f"{prefix}-model.params")

    def register_op_hook(
        self, callback: Callable[[str, str, NDArray], object], monitor_all: bool = False
    ) -> None:
        """Watch the result of every operator inside the hybrid blocks of this model.

        Those blocks then run as graphs, so their `hybrid_forward` must work on symbols. A new
        callback replaces the last.

        Args:
            callback: Called as `callback(name, operator_name, array)`.
            monitor_all: Whether it is called for each operator's inputs too.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def register_forward_pre_hook(self, hook: Callable[..., object]) -> HookHandle:
        """Have a function called before each `forward` of this block.

        Args:
            hook: Called as `hook(block, inputs)`, with the tuple of positional arguments. Its
                result is not used.

        Returns:
            A handle whose `detach()` removes the hook.
        """
        return HookHandle().attach(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., object]) -> HookHandle:
        """Have a function called after each `forward` of this block.

        Args:
            hook: Called as `hook(block, inputs, output)`. Its result is not used.

        Returns:
            A handle whose `detach()` removes the hook.
        """
        return HookHandle().attach(self._forward_hooks, hook)

    def apply(self, fn: Callable[[Block], object]) -> Self:
        """Call a function on each descendant, children first, and then on this block.

        Args:
            fn: Called as `fn(block)`.

        Returns:
            This block.
        """
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Call `hybridize` on each `HybridBlock` inside this block.

        Args:
            active: Whether to turn compiling on or off.
            **kwargs: Passed on to `HybridBlock.hybridize`.
        """
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: DTypeLike) -> None:
        """Convert the parameters of this block and its descendants to another dtype.

        Integer parameters that are not trained, such as ids, are not made floats. `BatchNorm` keeps
        float32 parameters when `dtype` is float16.

        Args:
            dtype: The new dtype, such as "float16". Inputs must then have it too.
        """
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
        """Run the block once, and print each layer's output shape and number of parameters.

        Args:
            *inputs: The arguments of the call.
        """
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
        """Compute the block's output from arrays. A subclass defines this.

        Call the block itself, as in `block(x)`, so that its hooks run.
        """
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
