"""Pooling layers."""

from __future__ import annotations

from types import ModuleType
from typing import Any, ClassVar, Unpack

from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.nn.layer import Layer, Naming, Sizes
from ndgrad.ndarray import NDArray

__all__ = [
    "AvgPool1D", "AvgPool2D", "AvgPool3D", "GlobalAvgPool1D", "GlobalAvgPool2D", "GlobalAvgPool3D",
    "GlobalMaxPool1D", "GlobalMaxPool2D", "GlobalMaxPool3D", "MaxPool1D", "MaxPool2D", "MaxPool3D",
]  # fmt: skip


class _Pooling(Layer):
    """What the pooling layers share.

    A spatial axis of size `n` becomes `floor((n + 2 * padding - pool_size) / strides) + 1`.

    Shapes:
        - Input: `(batch, channels, *spatial)`.
        - Output: `(batch, channels, *new_spatial)`.

    Args:
        pool_size: The size of a window: a number for each spatial axis, or one for all.
        strides: The step from one window to the next; by default `pool_size`.
        padding: The padding at both ends of an axis. It is never the maximum.
        layout: The order of the axes; by default channels come first. With channels last, the
            second axis of the input and the output moves to the end.
        ceil_mode: Whether to round the output's size up, so that the last window may overhang the
            end.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
        """Reduce each window to one number.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: A batch in the layer's layout.
        """
        return F.Pooling(x, name="fwd", **self._options)


class _Average(_Pooling):
    """What the average pooling layers share.

    A spatial axis of size `n` becomes `floor((n + 2 * padding - pool_size) / strides) + 1`.

    Shapes:
        - Input: `(batch, channels, *spatial)`.
        - Output: `(batch, channels, *new_spatial)`.

    Args:
        pool_size: The size of a window: a number for each spatial axis, or one for all.
        strides: The step from one window to the next; by default `pool_size`.
        padding: The number of zeros added at both ends of an axis.
        ceil_mode: Whether to round the output's size up, so that the last window may overhang the
            end.
        layout: The order of the axes; by default channels come first. With channels last, the
            second axis of the input and the output moves to the end.
        count_include_pad: Whether those zeros count in the mean. An overhang never does.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
    """What the global pooling layers share.

    Shapes:
        - Input: `(batch, channels, *spatial)`.
        - Output: the same, with size 1 for each spatial axis.

    Args:
        layout: The order of the axes; by default channels come first. With channels last, the
            second axis of the input and the output moves to the end.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(self, layout: str | None = None, **naming: Unpack[Naming]) -> None:
        super().__init__(1, layout=layout, **naming)
        self._options["global_pool"] = True


@documented_by(_Pooling)
class MaxPool1D(_Pooling):
    """Takes the maximum of each sliding window over a width.

    Here `spatial` is `(width,)`, and `layout` is "NCW" or "NWC".
    """

    _rank, _kind = 1, "max"


@documented_by(_Pooling)
class MaxPool2D(_Pooling):
    """Takes the maximum of each sliding window over height and width.

    Here `spatial` is `(height, width)`, and `layout` is "NCHW" or "NHWC".

    Examples:
        >>> mx.gluon.nn.MaxPool2D(2)(mx.nd.arange(8).reshape(1, 1, 2, 4)).asnumpy()
        array([[[[5., 7.]]]], dtype=float32)
    """

    _rank, _kind = 2, "max"


@documented_by(_Pooling)
class MaxPool3D(_Pooling):
    """Takes the maximum of each sliding window over depth, height and width.

    Here `spatial` is `(depth, height, width)`, and `layout` is "NCDHW" or "NDHWC".
    """

    _rank, _kind = 3, "max"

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


@documented_by(_Average)
class AvgPool1D(_Average):
    """Takes the mean of each sliding window over a width.

    Here `spatial` is `(width,)`, and `layout` is "NCW" or "NWC".
    """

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


@documented_by(_Average)
class AvgPool2D(_Average):
    """Takes the mean of each sliding window over height and width.

    Here `spatial` is `(height, width)`, and `layout` is "NCHW" or "NHWC".
    """

    _rank = 2


@documented_by(_Average)
class AvgPool3D(_Average):
    """Takes the mean of each sliding window over depth, height and width.

    Here `spatial` is `(depth, height, width)`, and `layout` is "NCDHW" or "NDHWC".
    """

    _rank = 3


@documented_by(_Global)
class GlobalMaxPool1D(_Global):
    """Takes the maximum of each channel over the width.

    Here `spatial` is `(width,)`, and `layout` is "NCW" or "NWC".
    """

    _rank, _kind = 1, "max"


@documented_by(_Global)
class GlobalMaxPool2D(_Global):
    """Takes the maximum of each channel over height and width.

    Here `spatial` is `(height, width)`, and `layout` is "NCHW" or "NHWC".
    """

    _rank, _kind = 2, "max"


@documented_by(_Global)
class GlobalMaxPool3D(_Global):
    """Takes the maximum of each channel over depth, height and width.

    Here `spatial` is `(depth, height, width)`, and `layout` is "NCDHW" or "NDHWC".
    """

    _rank, _kind = 3, "max"


@documented_by(_Global)
class GlobalAvgPool1D(_Global):
    """Takes the mean of each channel over the width.

    Here `spatial` is `(width,)`, and `layout` is "NCW" or "NWC".
    """

    _rank, _kind = 1, "avg"


@documented_by(_Global)
class GlobalAvgPool2D(_Global):
    """Takes the mean of each channel over height and width.

    Here `spatial` is `(height, width)`, and `layout` is "NCHW" or "NHWC".
    """

    _rank, _kind = 2, "avg"


@documented_by(_Global)
class GlobalAvgPool3D(_Global):
    """Takes the mean of each channel over depth, height and width.

    Here `spatial` is `(depth, height, width)`, and `layout` is "NCDHW" or "NDHWC".
    """

    _rank, _kind = 3, "avg"
