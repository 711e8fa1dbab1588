"""ndgrad's own operators, which also declare their results, their effects and how they fuse."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

from ndgrad.core.array import A, Array
from ndgrad.core.context import Context, current_context
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import STYPES
from ndgrad.operator.dispatch import DTypes, ForwardCall, Operator, Out, Params, Results, Signature
from ndgrad.operator.hooks import hooks
from ndgrad.operator.plan import Effect, Fusion, Infer, Plan
from ndgrad.operator.registry import OPERATORS
from ndgrad.operator.results import Inputs
from ndgrad.operator.routes import K, Kernel

ALL = range(sys.maxsize)  # positions, of however many inputs


class Options(TypedDict, total=False):
    """Those of `register`, and:

    effects, fusion: See `Effect` and `Fusion`.
    takes_out: The dense kernel takes a keyword `out`, a buffer that it may fill and return.
    attributes: The parameters' names, if the check's signature does not give them.
    variant: What tells it, in the registry, from another operator of the same name.
    shares: Another operator, whose routes and backward operator are this one's too.
    """

    dtypes: DTypes
    indices: Sequence[int]
    optional: Sequence[int]
    mutates: Sequence[int]
    variadic: bool
    view: bool
    flat: bool
    effects: Effect
    fusion: Fusion
    takes_out: bool
    attributes: Sequence[str] | None
    variant: str
    shares: Operator


class Builtin(Operator):
    """An operator whose check, conditions and `infer` see only `Spec`s, so its plans are kept.

    `infer(*inputs, *checked params)` gives each result's shape, or its shape and dtype.
    """

    def __init__(
        self, name: str, kernel: Kernel, infer: Infer | None, **options: Unpack[Options]
    ) -> None:
        effects, fusion = options.pop("effects", Effect.NONE), options.pop("fusion", Fusion.NONE)
        takes_out, attributes = options.pop("takes_out", False), options.pop("attributes", None)
        shared, variant = options.pop("shares", None), options.pop("variant", "")
        super().__init__(name, kernel, **options)  # type: ignore[misc]
        self._infer, self.effects, self.fusion = infer, effects if infer else Effect.OPAQUE, fusion
        self.takes_out, self.attributes = takes_out, attributes
        if shared is not None:
            self.routes, self.gradient, self.differentiable = shared.routes, shared.gradient, True
        OPERATORS[f"{name} {variant}".strip()] = self

    def check_numbers(self, function: K) -> K:
        """Register `function(first input, *params)`, which checks the parameters at every call.

        They are then operands, such as a learning rate, and no part of a plan. `check` gets only
        the inputs.
        """
        self._check_numbers = function
        return function

    def call_multi(
        self, *inputs: Array[A] | None, params: Params = (), out: Out[A] = None
    ) -> Results[A]:
        """Call an operator that has one result or a list of them, as its parameters say."""
        return self._call(inputs, params, out)  # type: ignore[no-any-return]

    def call_list(
        self, *inputs: Array[A] | None, params: Params = (), out: Out[A] = None
    ) -> list[A]:
        """Call an operator that always has a list of results."""
        return self._call(inputs, params, out)  # type: ignore[no-any-return]


class Composite(Builtin):
    """An operator whose work is `function(*inputs, *params)` on arrays, rather than a kernel.

    It is for what involves more than one device's buffers: the tape, versions, or users' code. Its
    results have the storage type of its first input. It `nests` if it works by other calls.
    """

    def __init__(
        self,
        name: str,
        function: Kernel,
        infer: Infer | None,
        nests: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(name, function, infer, **options)
        self.nests = nests

    def _call(
        self,
        inputs: Inputs,
        params: Params,
        out: object,
        ctx: Context | None = None,
        call: ForwardCall | None = None,
    ) -> Any:
        if hooks and call is None:
            return ForwardCall(self, inputs, params, out, ctx).dispatch()
        args = (inputs, *params) if self.variadic else (*inputs, *params)
        return self.kernel(*args) if out is None else self.kernel(*args, out=out)

    def _plan(
        self, inputs: Inputs, given: Params, ctx: Context | None, key: Signature
    ) -> tuple[Plan, Params]:
        specs = [None if x is None else x._spec for x in inputs]
        args = [specs] if self.variadic else specs
        first = next(filter(None, specs), None)
        moved_to = next((each for each in given if isinstance(each, Context)), None)
        plan = Plan(
            ctx=moved_to or (first.ctx if first else current_context()),
            specs=specs,
            params=given,
            route=None,
            kernel=self.kernel,
            falls_back=False,
            writes=[i for i, x in enumerate(inputs) if x is not None and i in self.mutates],
            stype=first.stype if first else "default",
            array_class=next((x._result_class for x in inputs if x is not None), Array),
            infer=self._infer and (lambda: self._inferred(specs, args, given)),
            is_plain=False,
        )
        return plan, given


def builtin(name: str, infer: Infer, **options: Unpack[Options]) -> Callable[[Kernel], Builtin]:
    """Make a `Builtin` of a dense kernel."""
    return lambda kernel: Builtin(name, kernel, infer, **options)


def composite(
    name: str, infer: Infer | None, nests: bool = False, **options: Unpack[Options]
) -> Callable[[Kernel], Composite]:
    """Make a `Composite` of a function. Without `infer` it is opaque."""
    return lambda function: Composite(name, function, infer, nests, **options)


def like_input(x: Shaped | Sequence[Shaped], *others: object) -> Shaped:
    """The inference of an operator whose result has the shape and dtype of its first input."""
    return x[0] if isinstance(x, Sequence) else x


def route_by_stype(operator: Operator, inputs: int = 1) -> None:
    """Route all inputs to the kernel of an operator whose last parameter is its result's stype."""

    def add(target: str) -> None:
        def it_is_asked_for(*args: object) -> bool:
            return args[-1] == target

        operator.route(*["any"] * inputs, gives=target, when=it_is_asked_for)(operator.kernel)

    for stype in STYPES:
        add(stype)


def last_shape(*args: Any) -> Shape:
    """The inference of an operator whose last checked parameter is the shape of its result."""
    return args[-1]  # type: ignore[no-any-return]
