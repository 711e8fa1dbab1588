"""The dispatcher: it plans a call, runs its kernel, and records it."""

from __future__ import annotations

import functools
import inspect
import marshal
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.array import CLASSES, A, Array, Pending, begin_write
from ndgrad.core.backend import HOST, Buffer, quiet_context
from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import INPUT_ERRORS, MXNetError, reworded, warn
from ndgrad.core.spec import Shaped, Spec
from ndgrad.core.storage import Storage, assign, stype_of
from ndgrad.core.tape import mode
from ndgrad.operator import results
from ndgrad.operator.backward import FLAT, Backward, Kept, record_call
from ndgrad.operator.hooks import Call, hooks, through_hooks
from ndgrad.operator.plan import Effect, Fusion, Infer, Plan, Typed
from ndgrad.operator.results import Inputs, is_one_device
from ndgrad.operator.routes import K, Kernel, Route, Routed, announce_fallback, densified

Out: TypeAlias = A | Sequence[A] | None
Results: TypeAlias = A | list[A]
DTypes: TypeAlias = Literal["same", "float", "any"]
Params: TypeAlias = Sequence[Any]

Signature: TypeAlias = tuple[object, ...] | None  # None for a call whose plan cannot be kept

_MOST_PLANS = 512  # that one operator keeps
_new = object.__new__


class Operator(Routed):
    """An operator: a dense kernel, with its check, its sparse kernels and its gradient.

    `mx.operator.register` makes one and lists it under its name. Its methods `check`, `route` and
    `backward` are decorators that add the other parts. `operator(*arrays, params=(...), out=None)`
    runs it on NDArrays, and records the call for autograd.

    Args:
        name: Its name in errors, profiles and `explain`.
        kernel: `kernel(xp, *inputs, *params)`, where `xp` is `numpy` or `cupy` and the inputs are
            its arrays. It returns one such array, or a list of them.
        dtypes: Whether inputs need the "same" dtype, the same "float" dtype, or "any".
        indices: Positions of inputs that `dtypes` does not apply to.
        optional: Positions of inputs that may be None.
        mutates: Positions of inputs that the kernel writes. If it returns None, the result is the
            first of them.
        variadic: The kernel gets all its inputs as one list.
        view: A contiguous result may share an input's memory. Otherwise it is copied.
        flat: The gradient is zero, so no backward kernel is needed.
    """

    _array_kind: str | None = None  # its key in `CLASSES`, if the results do not follow the inputs

    def __init__(
        self,
        name: str,
        kernel: Kernel,
        *,
        dtypes: DTypes = "same",
        indices: Sequence[int] = (),
        optional: Sequence[int] = (),
        mutates: Sequence[int] = (),
        variadic: bool = False,
        view: bool = False,
        flat: bool = False,
    ) -> None:
        super().__init__(name, kernel)
        self.dtypes, self.indices, self.optional = dtypes, tuple(indices), tuple(optional)
        self.mutates, self.variadic, self.view = mutates, variadic, view
        self.gradient = FLAT if flat else Backward(f"_backward_{name}", self._no_gradient)
        self.differentiable = False
        self._check: Kernel | None = None
        self._parameter_shapes: Callable[..., Mapping[int, Shape]] | None = None
        # What a `Builtin` declares. Only then are its plans kept.
        self.effects, self.fusion, self.takes_out = Effect.OPAQUE, Fusion.NONE, False
        self.attributes: Sequence[str] | None = None  # if not those of the check's signature
        self._infer: Infer | None = None
        self._check_numbers: Kernel | None = None

    def check(self, function: K) -> K:
        """Decorate the function that checks the arguments of a call, before any kernel runs.

        Args:
            function: `function(*inputs, *params)`. It looks at the inputs' `shape`, `ndim` and
                `dtype`, and may raise a `ValueError` or a `TypeError`, which becomes an
                `MXNetError` that names the operator. It returns the tuple of parameters that all
                kernels get.
        """
        self._check = function
        return function

    def parameter_shapes(self, function: K) -> K:
        """Decorate the function from which Gluon completes the shapes of deferred parameters.

        Args:
            function: `function(shape, *params)`, of the first input's shape and the unchecked
                parameters. It returns a dict from the positions of other inputs to their shapes.
        """
        self._parameter_shapes = function
        return function

    def backward(
        self, name: str | None = None, *, saves: Sequence[int] = (), once: bool = False
    ) -> Callable[[Kernel], Backward]:
        """Return a decorator for the backward kernel, `kernel(xp, wrt, dy, *saved, *params)`.

        `dy` is the gradient of the result, or a list if there are several. `wrt[i]` is None if
        input `i` needs no gradient. The kernel returns the gradient, or a tuple with a gradient or
        None for each input, and must not write to its arguments. What the decorator returns has a
        `route` method, for sparse backward kernels.

        Args:
            name: The name in errors and profiles. It defaults to "_backward_" and the operator's.
            saves: What the kernel gets as `saved`, in order. Each is the position of an input;
                `OUTPUT` for the result; `INPUTS` for a list of all inputs; or one of two names for
                the `extra` of a `Kept`. `CACHE` is one that only saves time, and that the kernel
                must compute again when it gets None. `CHOICE` is a constant, such as a random mask.
            once: Refuse higher derivatives. Otherwise they come from recording this same kernel.
        """

        def define(kernel: Kernel) -> Backward:
            self.gradient = Backward(name or f"_backward_{self.name}", kernel, saves, once)
            self.gradient.is_builtin = self._infer is not None
            self.differentiable = True
            return self.gradient

        return define

    def __call__(self, *inputs: Array[A] | None, params: Params = (), out: Out[A] = None) -> A:
        """Run the operator on arrays. For several results, use `several`."""
        return self._call(inputs, params, out)  # type: ignore[no-any-return]

    def several(self, *inputs: Array[A] | None, params: Params = (), out: Out[A] = None) -> Any:
        """Run an operator whose kernel may return a list or a tuple.

        Args:
            *inputs: The NDArrays.
            params: The other arguments, in the kernel's order.
            out: An array for each result, to write it into.

        Returns:
            A list of arrays, or one array if the kernel returned one.
        """
        return self._call(inputs, params, out)

    def create(self, ctx: Context | None, params: Params = (), out: Out[A] = None) -> A:
        """Run an operator that has no input arrays, and return its result.

        Args:
            ctx: The device. None means that of `out`, or else the current context.
            params: The arguments, in the kernel's order.
            out: An array to write the result into.
        """
        if ctx is None and isinstance(out, Array):
            ctx = out._ctx
        return self._call((), params, out, as_context(ctx))  # type: ignore[no-any-return]

    def describe(self, params: Params) -> str:
        """Format parameters as "name=value, ...", under the kernel's names, as warnings show them.

        Args:
            params: The parameters as the check returned them.
        """
        names = _last_names(self.kernel, len(params))
        if names[:1] == ["param0"] and self.attributes:
            names = list(self.attributes)
        named = zip(names, params, strict=False)
        return ", ".join(f"{name}={reprlib.repr(value)}" for name, value in named)

    def _call(
        self,
        inputs: Inputs,
        params: Params,
        out: object,
        ctx: Context | None = None,
        call: ForwardCall | None = None,
    ) -> Any:
        """Every call comes here. One that has passed the hooks comes again, as a `call`."""
        if hooks and call is None:
            return ForwardCall(self, inputs, params, out, ctx).dispatch()
        try:
            plan: Plan | None
            if call is not None:
                plan, params = call.planned
                storages = call.operands
            else:
                key: Signature
                numbers = self._check_numbers
                try:
                    # Unlike `==`, marshal tells 1 from 1.0 and True, and 0.0 from -0.0.
                    key = ctx, not numbers and len(params) and marshal.dumps(params, 2)  # type: ignore[arg-type]
                    for x in inputs:
                        key += (None,) if x is None else (x._spec, x._result_class)
                except (AttributeError, ValueError):  # not an array, or not a literal
                    key = None
                if (plan := self._plans.get(key)) is None:
                    plan, params = self._plan(inputs, params, ctx, key)
                else:
                    params = numbers(plan.specs[0], *params) if numbers else plan.params
                storages = []
                for x in inputs:
                    storages.append(None if x is None else x._data)
            if out is not None or not plan.is_plain:
                return self._run(plan, inputs, storages, params, out)
            for position in plan.writes:
                begin_write(self.name, inputs[position])  # type: ignore[arg-type]
            if self.variadic:
                returned = quiet_context().run(plan.kernel, np, storages, *params)
            else:
                returned = quiet_context().run(plan.kernel, np, *storages, *params)

            if returned is None:
                return inputs[plan.writes[0]]

            # The usual case of `_finish`: one dense array, of a spec that has been seen before.
            data, extra = returned if type(returned) is Kept else (returned, None)
            spec = plan.seen
            if spec is None:
                return self._finish(plan, inputs, storages, params, returned, None)
            if not spec.ndim:
                data = np.asarray(data)  # NumPy gives a scalar in place of an array with no axes
            elif type(data) is not np.ndarray or not data.ndim:
                return self._finish(plan, inputs, storages, params, returned, None)
            if not data.flags.carray:
                return self._finish(plan, inputs, storages, params, returned, None)
            version, base = None, data.base
            for given in storages:
                if given is data or (
                    base is not None and (given is base or getattr(given, "base", None) is base)
                ):
                    if not self.view or given is not storages[0]:
                        return self._finish(plan, inputs, storages, params, returned, None)
                    version = inputs[0]._version  # type: ignore[union-attr]
                    break
            else:
                if base is not None and (plan.route or getattr(base, "base", 0) is not None):
                    return self._finish(plan, inputs, storages, params, returned, None)
                if not spec.is_small and data.size >= allocator.LARGE:
                    allocator.watch(data)
        except INPUT_ERRORS as error:
            raise self._reworded(error, inputs) from error
        result: Any = _new(plan.array_class)
        result._data, result._ctx, result._spec = data, spec.ctx, spec
        result._version, result._source = version or [0, -1], None
        if mode.recording:
            record_call(self.gradient, inputs, storages, params, result, extra)
        return result

    def _plan(
        self, inputs: Inputs, given: Params, ctx: Context | None, key: Signature
    ) -> tuple[Plan, Params]:
        """The plan and the checked parameters. It is kept under `key` if that says it all."""
        ctx = ctx or self._check_inputs(inputs, given)
        specs = [None if x is None else x._spec for x in inputs]
        self._check_dtypes(specs)
        # A user's check has always been given the storage itself.
        seen = specs if self._infer else [None if x is None else x._data for x in inputs]
        args: list[Any] = [seen] if self.variadic else seen
        stypes = tuple(map(stype_of, specs))
        if self._check_numbers is not None:
            if self._check is not None:
                self._check(*args)
            params = self._check_numbers(specs[0], *given)
            key = None if any(route.when for route in self.candidates(stypes)) else key
        else:
            if key is not None and given and self._infer:
                literal = marshal.loads(marshal.dumps(given))  # type: ignore[arg-type]  # a copy, which nobody can change
                key, given = (key, literal) if repr(literal) == repr(given) else (None, given)
            params = given if self._check is None else self._check(*args, *given)
        route = self.select(stypes, [*args, *params])
        falls_back = route is None and stypes.count("default") < len(stypes)
        array_class = CLASSES[self._array_kind] if self._array_kind else _leading_class(inputs)
        inferred = specs, args, params, array_class._scalar_shape
        plan = Plan(
            ctx=ctx,
            specs=specs,
            params=params,
            route=route,
            kernel=self.kernel if route is None else route.kernel,
            falls_back=falls_back,
            writes=[i for i, x in enumerate(inputs) if x is not None and i in self.mutates],
            stype="default" if route is None else route.result_stype(stypes),
            array_class=array_class,
            infer=self._infer and functools.partial(self._inferred, *inferred),
            is_plain=ctx._backend is HOST and not falls_back,
        )
        if key is not None and self._infer and not any(isinstance(x, Pending) for x in inputs):
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan, params

    def _announce_fallback(self, storages: Sequence[Shaped], params: Params) -> None:
        announce_fallback(self.name, storages, self.describe(params))

    def _inferred(
        self,
        specs: Sequence[Shaped | None],
        args: Sequence[object],
        params: Params,
        scalar_shape: Shape = (),
    ) -> list[Typed]:
        assert self._infer is not None
        found = self._infer(*args, *params)
        data = (x.dtype for i, x in enumerate(specs) if x is not None and i not in self.indices)
        dtype = next(data, None)
        return [
            Typed(each or scalar_shape, dtype)  # type: ignore[arg-type]
            if type(each) is tuple
            else Typed(each.shape or scalar_shape, each.dtype)  # type: ignore[union-attr]
            for each in (found if isinstance(found, list) else [found])
        ]

    def _run(
        self, plan: Plan, inputs: Inputs, storages: list[Any], params: Params, out: object
    ) -> Any:
        """Run a plan on any device, with `out=` or a fallback."""
        run, originals = plan.ctx._backend.run, storages
        if out is not None and plan.writes and plan.results:  # refuse it before anything changes
            results.check_targets(out, plan.results, plan.ctx)
        if plan.falls_back:
            self._announce_fallback(storages, params)
            storages = run(densified, storages)
        args = [storages] if self.variadic else storages
        if isinstance(out, Array) and self._fits(plan, storages, out):
            begin_write(self.name, out, *results.sharing(out, inputs))
            data = run(plan.kernel, *args, *params, out=out._data)
            if data is not out._data:
                run(assign, out._data, data)
            if mode.recording:
                record_call(self.gradient, inputs, storages, params, out)
            return out
        for position in plan.writes:
            begin_write(self.name, inputs[position])  # type: ignore[arg-type]
        data = run(plan.kernel, *args, *params)
        for position in plan.writes:
            if storages[position] is not originals[position]:
                run(assign, originals[position], storages[position])
        return self._finish(plan, inputs, storages, params, data, out)

    def _fits(self, plan: Plan, storages: list[Buffer], out: Array) -> bool:
        """Whether the kernel can write straight into `out`. On integers it might yet refuse."""
        if not self.takes_out or plan.route or not plan.results or plan.stype != out.stype:
            return False
        wanted, spec = plan.results[0], out._spec
        alike = spec is wanted or (spec.shape, spec.dtype, spec.ctx) == (
            wanted.shape,
            wanted.dtype,
            wanted.ctx,
        )
        xp, entrywise = plan.ctx._backend.xp, self.fusion is Fusion.ENTRYWISE
        return (
            alike
            and spec.dtype.kind == "f"
            and results.may_write_into(xp, out._data, storages, entrywise)
        )

    def _finish(
        self,
        plan: Plan,
        inputs: Inputs,
        storages: Sequence[Any],
        params: Params,
        data: Any,
        out: object,
    ) -> Any:
        """Turn what a kernel returned into arrays, and record the call."""
        if data is None:  # the kernel only updated inputs in place
            return inputs[plan.writes[0]]
        data, extra = data if type(data) is Kept else (data, None)
        is_list, ctx = isinstance(data, (list, tuple)), plan.ctx
        pieces = data if is_list else (data,)
        if plan.route is not None and pieces and stype_of(pieces[0]) != plan.stype:
            warn(f"{self.name}: a route that gives {plan.stype!r} gave {stype_of(pieces[0])!r}")
        kind: type[Array] = plan.array_class
        if not kind._scalar_shape and plan.results:  # a scalar may stand for (1,)
            pairs = zip(pieces, plan.results, strict=True)
            pieces = [x if x.ndim else x.reshape(spec.shape) for x, spec in pairs]
        if out is None:
            how = inputs, kind, self.view
            arrays = [ctx._backend.run(results.adopted, ctx, piece, *how) for piece in pieces]
            if not is_list and Effect.DATA_DEPENDENT_SIZE not in self.effects:
                plan.seen = arrays[0]._spec
        else:
            arrays = results.written(self.name, ctx, pieces, out, inputs)
        result = arrays if is_list else arrays[0]
        if mode.recording:
            record_call(self.gradient, inputs, storages, params, result, extra)
        return result

    def _check_inputs(self, inputs: Inputs, params: Params) -> Context:
        """The device that all inputs share."""
        ctx = None
        for position, array in enumerate(inputs):
            if array is None and position in self.optional:
                continue
            if isinstance(array, Pending):
                infer = self._parameter_shapes if position else None
                array._settle(infer(inputs[0].shape, *params).get(position) if infer else None)  # type: ignore[union-attr]
            if not isinstance(array, Array):
                raise TypeError(f"input {position} must be an NDArray, not {type(array).__name__}")
            if ctx is not None and not is_one_device(array._ctx, ctx):
                raise ValueError(
                    f"inputs are on {ctx} and {array._ctx}; move one with as_in_context"
                )
            ctx = ctx if ctx is not None and ctx.device_type == "cpu" else array._ctx
        if ctx is None:
            raise ValueError("needs at least one input")
        return ctx

    def _check_dtypes(self, specs: Sequence[Spec | None]) -> None:
        found = {x.dtype for i, x in enumerate(specs) if x is not None and i not in self.indices}
        if self.dtypes != "any" and len(found) > 1:
            raise TypeError("inputs must have one dtype; convert with astype")
        if self.dtypes == "float" and found and (dtype := found.pop()).kind != "f":
            raise TypeError(f"needs a floating-point dtype, not {dtype}")

    def _no_gradient(self, *args: object) -> None:
        raise NotImplementedError(f"{self.name} has no backward operator")

    def _reworded(self, error: Exception, inputs: Sequence[object]) -> MXNetError:
        known = [x for x in inputs if isinstance(x, Array) and not isinstance(x, Pending)]
        return failure(self.name, error, [x._spec for x in known])


class ForwardCall(Call):
    """A call as a value. It can be planned without running, and run again on other inputs."""

    operator: Operator

    def __init__(
        self, operator: Operator, inputs: Inputs, params: Params, out: object, ctx: Context | None
    ) -> None:
        self.operator, self.inputs, self.params, self.out = operator, inputs, params, out
        self._ctx, self.recording, self.training = ctx, mode.recording, mode.training

    @property
    def attributes(self) -> dict[str, object]:
        """The parameters by name, as they were given."""
        operator = self.operator
        check = operator._check_numbers or operator._check or operator.kernel
        names = operator.attributes or _last_names(check, len(self.params))
        return dict(zip(names, self.params, strict=True))

    @functools.cached_property
    def planned(self) -> tuple[Plan, Params]:
        try:
            return self.operator._plan(self.inputs, self.params, self._ctx, None)
        except INPUT_ERRORS as error:
            raise self.operator._reworded(error, self.inputs) from error

    @property
    def plan(self) -> Plan:
        return self.planned[0]

    @property
    def effects(self) -> Effect:
        writes = self.plan.writes or self.out is not None
        return self.operator.effects | (Effect.WRITES if writes else Effect.NONE)

    @property
    def ctx(self) -> Context:  # type: ignore[override]
        return self.plan.ctx

    @property
    def route(self) -> Route | None:  # type: ignore[override]
        return self.plan.route

    @property
    def operands(self) -> list[Storage | None]:  # type: ignore[override]
        return [None if x is None else x._data for x in self.inputs]

    def dispatch(self) -> object:
        arguments = self.inputs, self.params, self.out, self._ctx, self
        return through_hooks(self, functools.partial(self.operator._call, *arguments))

    def replay(self, inputs: Inputs, out: object = None) -> Any:
        """Make the call again on other arrays, in the modes in which it was first made."""
        outer = mode.recording, mode.training
        mode.recording, mode.training = self.recording, self.training
        try:
            return self.operator._call(inputs, self.params, out, self._ctx)
        finally:
            mode.recording, mode.training = outer


def _leading_class(inputs: Inputs) -> type[Array]:
    """The class that the results take: that of the first input of a subclass, if there is one."""
    for x in inputs:
        if x is not None and x._result_class is not CLASSES["default"]:
            return x._result_class  # type: ignore[no-any-return]
    return CLASSES["default"]


def _last_names(function: Kernel, count: int) -> list[str]:
    """The names of a function's last parameters. Those that `*args` takes are numbered."""
    listed = inspect.signature(function).parameters.values()
    names = [each.name for each in listed if each.kind is each.POSITIONAL_OR_KEYWORD]
    names = [name for name in names if name != "out"]
    if len(names) < count or any(each.kind is each.VAR_POSITIONAL for each in listed):
        return [f"param{position}" for position in range(count)]
    return names[len(names) - count :]


def failure(name: str, error: Exception, specs: Sequence[Spec]) -> MXNetError:
    """What a kernel raised, naming the operator and its inputs."""
    if (
        isinstance(error, MXNetError)
        and str(error).startswith(f"{name}: ")
        and "(inputs: " in str(error)
    ):
        return reworded(error, str(error))
    cause, inputs = str(error).strip().removeprefix(f"{name}: "), ", ".join(map(repr, specs[:8]))
    return reworded(error, f"{name}: {cause}" + (f" (inputs: {inputs})" if inputs else ""))
