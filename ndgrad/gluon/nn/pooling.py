"""Pooling layers."""

from __future__ import annotations

from types import ModuleType
from typing import Any, ClassVar, Unpack

from ndgrad.gluon.nn.layer import Layer, Naming, Sizes
from ndgrad.ndarray import NDArray

__all__ = [
    "AvgPool1D", "AvgPool2D", "AvgPool3D", "GlobalAvgPool1D", "GlobalAvgPool2D", "GlobalAvgPool3D",
    "GlobalMaxPool1D", "GlobalMaxPool2D", "GlobalMaxPool3D", "MaxPool1D", "MaxPool2D", "MaxPool3D",
]  # fmt: skip


class _Pooling(Layer):
    _rank: ClassVar[int]
    _kind: ClassVar[str]

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        layout = layout or "NC" + "DHW"[-self._rank :]
        self._channel_axis(layout, self._rank)
        sizes = {
            "kernel": pool_size,
            "stride": pool_size if strides is None else strides,
            "pad": padding,
        }
        self._options = {name: self._per_axis(name, n, self._rank) for name, n in sizes.items()}
        self._options.update(pooling_convention="full" if ceil_mode else "valid", layout=layout)
        self._options["pool_type"] = self._kind

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> Any:
        return F.Pooling(x, name="fwd", **self._options)


class _CeilModeFirst(_Pooling):
    """MXNet gives some pooling layers `ceil_mode` before `layout`."""

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **naming)


class _Average(_Pooling):
    _kind = "avg"

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **naming)
        self._options["count_include_pad"] = count_include_pad


class _Global(_Pooling):
    def __init__(self, layout: str | None = None, **naming: Unpack[Naming]) -> None:
        super().__init__(1, layout=layout, **naming)
        self._options["global_pool"] = True


class MaxPool1D(_Pooling):
    """The maximum of each window over a width."""

    _rank, _kind = 1, "max"


class MaxPool2D(_Pooling):
    """The maximum of each window over height and width."""

    _rank, _kind = 2, "max"


class MaxPool3D(_CeilModeFirst):
    """The maximum of each window over depth, height and width."""

    _rank, _kind = 3, "max"


class AvgPool1D(_Average):
    """The mean of each window over a width."""

    _rank = 1

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, layout, count_include_pad, **naming
        )


class AvgPool2D(_Average):
    """The mean of each window over height and width."""

    _rank = 2


class AvgPool3D(_Average):
    """The mean of each window over depth, height and width."""

    _rank = 3


class GlobalMaxPool1D(_Global):
    """The maximum over a width."""

    _rank, _kind = 1, "max"


class GlobalMaxPool2D(_Global):
    """The maximum over height and width."""

    _rank, _kind = 2, "max"


class GlobalMaxPool3D(_Global):
    """The maximum over depth, height and width."""

    _rank, _kind = 3, "max"


class GlobalAvgPool1D(_Global):
    """The mean over a width."""

    _rank, _kind = 1, "avg"


class GlobalAvgPool2D(_Global):
    """The mean over height and width."""

    _rank, _kind = 2, "avg"


class GlobalAvgPool3D(_Global):
    """The mean over depth, height and width."""

    _rank, _kind = 3, "avg"
