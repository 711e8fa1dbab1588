"""What the built-in layers share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, TypedDict

from ndgrad.core.errors import InvalidValueError, UnsupportedError
from ndgrad.gluon.block import Block
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.parameter import Parameter
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.initializer import InitializerLike
from ndgrad.symbol import Symbol

Sizes: TypeAlias = int | Sequence[int]


class Naming(TypedDict, total=False):
    """The keyword arguments that every block takes."""

    prefix: str | None
    params: ParameterDict | None


def refuse_symbol(layer: Block, x: object) -> None:
    if isinstance(x, Symbol):
        raise UnsupportedError(
            f"{type(layer).__name__} has no form as a graph. Keep it with save_parameters, and "
            "export the layers after it"
        )


class Layer(HybridBlock):
    """A block that passes its `_options` to an operator, and shows them as its description."""

    _options: dict[str, Any]

    @property
    def _kwargs(self) -> dict[str, Any]:
        """MXNet's name for `_options`, under which libraries read and change them."""
        return self._options

    @_kwargs.setter
    def _kwargs(self, options: dict[str, Any]) -> None:
        self._options = options

    def _parameter(
        self, name: str, shape: Sequence[int], init: InitializerLike, **more: object
    ) -> Parameter:
        return self.params.get(
            name, shape=tuple(shape), init=init, allow_deferred_init=True, **more
        )

    def _per_axis(self, what: str, sizes: Sizes, rank: int) -> tuple[int, ...]:
        listed = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,) * rank
        if len(listed) != rank:
            raise InvalidValueError(
                f"{type(self).__name__}: {what} needs {rank} sizes, not {sizes}"
            )
        return listed

    def _channel_axis(self, layout: str, rank: int) -> int:
        spatial = "DHW"[-rank:]
        if layout not in (f"NC{spatial}", f"N{spatial}C"):
            raise InvalidValueError(
                f"{type(self).__name__}: layout must be NC{spatial} or N{spatial}C, not {layout!r}"
            )
        return layout.index("C")

    def __repr__(self) -> str:
        shown = [f"{name}={param.shape}" for name, param in self._reg_params.items()][:1]
        shown += [f"{name}={value}" for name, value in getattr(self, "_options", {}).items()]
        return (
            f"{type(self).__name__}({', '.join(shown + list(map(repr, self._children.values())))})"
        )
