"""The names and shapes of the pieces of `RNN`'s flat parameters, gate by gate."""

from __future__ import annotations

import itertools
import math

from ndgrad.core.dtypes import Shape

GATE_NAMES = {
    "rnn_relu": ("",), "rnn_tanh": ("",),
    "lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o"),
}  # fmt: skip


def pieces(
    mode: str, hidden: int, layers: int, bidirectional: bool, features: int
) -> dict[str, Shape]:
    """In their order, under names such as "l0_i2h_f_weight"."""
    directions = "lr" if bidirectional else "l"
    places = list(itertools.product(range(layers), directions, ("i2h", "h2h"), GATE_NAMES[mode]))
    weights: dict[str, Shape] = {
        f"{side}{layer}_{source}{gate}_weight": (
            hidden,
            hidden if source == "h2h" else len(directions) * hidden if layer else features,
        )
        for layer, side, source, gate in places
    }
    return weights | {name.removesuffix("weight") + "bias": (hidden,) for name in weights}


def spans(
    mode: str, hidden: int, layers: int, bidirectional: bool, size: int
) -> dict[str, tuple[slice, Shape]]:
    """Where each piece lies in parameters of this size, which tells the number of features."""
    misfit = ValueError(f"{size} parameters fit no {mode} of {layers} layers of width {hidden}")
    if not 0 < layers <= size or hidden < 1:  # before the pieces are listed
        raise misfit
    without, with_one = (
        sum(map(math.prod, pieces(mode, hidden, layers, bidirectional, n).values())) for n in (0, 1)
    )
    features, rest = divmod(size - without, with_one - without)
    if rest or features < 1:
        raise misfit
    shapes = pieces(mode, hidden, layers, bidirectional, features)
    ends = itertools.pairwise(itertools.accumulate(map(math.prod, shapes.values()), initial=0))
    return {name: (slice(*pair), shapes[name]) for name, pair in zip(shapes, ends, strict=True)}
