"""The operators that change colours. A batch shares one draw."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import HOST, Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import as_float
from ndgrad.operator.backward import CHOICE, Kept
from ndgrad.operator.builtin import Builtin, builtin, like_input
from ndgrad.operator.image import adjustments
from ndgrad.operator.image.adjustments import Adjusted, Amount, Step
from ndgrad.operator.image.pixels import check_image
from ndgrad.operator.plan import Effect
from ndgrad.operator.registry import public


def _adjusting(
    name: str,
    attributes: Sequence[str],
    choose: Callable[..., list[Step]],
    effects: Effect = Effect.RANDOM,
) -> Builtin:
    """The operator that takes the steps which `choose` makes of its attributes."""

    @builtin(name, like_input, effects=effects, attributes=attributes)
    def adjust(xp: Xp, x: Buffer, *numbers: float) -> Kept:
        return Kept(*adjustments.adjusted(xp, x, choose(*numbers)))

    @adjust.check
    def check(x: Shaped, *given: float) -> tuple[float, ...]:
        check_image(x)
        if x.shape[-1] not in (1, 3) and choose is not _brightness_steps:
            raise ValueError(f"needs 1 or 3 channels last, not {x.shape}")
        if attributes == ("alpha",):
            if np.size(given[0]) != 3:
                raise ValueError(f"alpha must be three numbers, not {given[0]}")
            return tuple(map(float, np.ravel(given[0])))
        least = None if attributes == _FACTORS else 0
        return tuple(as_float(*pair, least) for pair in zip(given, attributes, strict=True))

    # The image is saved so that a write to it is noticed, since the pullback may read it.
    @adjust.backward(saves=(0, CHOICE), once=True)
    def backward(
        xp: Xp, wrt: Wanted, dy: Buffer, x: Buffer, pullback: Callable[[Buffer], Buffer], *_: float
    ) -> Buffer:
        return pullback(dy)

    return adjust


def _between(change: Callable[[Xp, Buffer, Amount], Adjusted]) -> Callable[..., list[Step]]:
    return lambda low, high: [(change, low + (high - low) * HOST.generator.random())]


def _jitter_steps(brightness: float, contrast: float, saturation: float, hue: float) -> list[Step]:
    reaches = {
        adjustments.brightness: brightness,
        adjustments.contrast: contrast,
        adjustments.saturation: saturation,
        adjustments.hue: hue,  # a factor of 1 is a whole turn, and so changes nothing either
    }
    steps: list[Step] = [
        (change, HOST.generator.uniform(max(0, 1 - reach), 1 + reach))
        for change, reach in reaches.items()
        if reach
    ]
    return [steps[i] for i in HOST.generator.permutation(len(steps))]


_FACTORS = "min_factor", "max_factor"
_brightness_steps = _between(adjustments.brightness)
_brightness = _adjusting("_image_random_brightness", _FACTORS, _brightness_steps)
_contrast = _adjusting("_image_random_contrast", _FACTORS, _between(adjustments.contrast))
_saturation = _adjusting("_image_random_saturation", _FACTORS, _between(adjustments.saturation))
_hue = _adjusting("_image_random_hue", _FACTORS, _between(adjustments.hue))
_jitter = _adjusting(
    "_image_random_color_jitter", ("brightness", "contrast", "saturation", "hue"), _jitter_steps
)
_lighting = _adjusting(
    "_image_adjust_lighting",
    ("alpha",),
    lambda *alpha: [(adjustments.lighting, np.array(alpha))],
    Effect.NONE,
)
_random_lighting = _adjusting(
    "_image_random_lighting",
    ("alpha_std",),
    lambda std: [(adjustments.lighting, HOST.generator.normal(0, std, 3))],
)


@public("_image_random_brightness", "_image_random_brightness")
def image_random_brightness(
    data: Array[A],
    min_factor: float,
    max_factor: float,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Change the brightness of an image at random: `data * factor`.

    The factor is drawn uniformly, once for the whole batch. Integer results are truncated, and
    clipped to their range.

    Storage types: dense only.

    Args:
        data: An image of shape `(height, width, channels)`, or a batch of them.
        min_factor: The smallest factor.
        max_factor: The largest factor.
    """
    return _brightness(data, params=(min_factor, max_factor), out=out)


@public("_image_random_contrast", "_image_random_contrast")
def image_random_contrast(
    data: Array[A],
    min_factor: float,
    max_factor: float,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Change the contrast of an image at random: `factor * data + (1 - factor) * mean(grey)`.

    `grey` is `0.299 * red + 0.587 * green + 0.114 * blue`, and its mean is taken over each image.
    The factor is drawn uniformly, once for the whole batch. Integer results are truncated, and
    clipped to their range.

    Storage types: dense only.

    Args:
        data: An RGB or grey image of shape `(height, width, 3 or 1)`, or a batch of them.
        min_factor: The smallest factor.
        max_factor: The largest factor.
    """
    return _contrast(data, params=(min_factor, max_factor), out=out)


@public("_image_random_saturation", "_image_random_saturation")
def image_random_saturation(
    data: Array[A],
    min_factor: float,
    max_factor: float,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Change the saturation of an image at random: `factor * data + (1 - factor) * grey`.

    `grey` is `0.299 * red + 0.587 * green + 0.114 * blue` at each pixel. The factor is drawn
    uniformly, once for the whole batch. Integer results are truncated, and clipped to their range.

    Storage types: dense only.

    Args:
        data: An RGB or grey image of shape `(height, width, 3 or 1)`, or a batch of them.
        min_factor: The smallest factor.
        max_factor: The largest factor.
    """
    return _saturation(data, params=(min_factor, max_factor), out=out)


@public("_image_random_hue", "_image_random_hue")
def image_random_hue(
    data: Array[A],
    min_factor: float,
    max_factor: float,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Rotate the hue of an image by a random fraction of a full turn.

    The fraction is drawn uniformly, once for the whole batch. Both 0 and 1 change nothing. Integer
    results are truncated.

    Storage types: dense only.

    Args:
        data: An RGB or grey image of shape `(height, width, 3 or 1)`, or a batch of them.
        min_factor: The smallest fraction.
        max_factor: The largest fraction.
    """
    return _hue(data, params=(min_factor, max_factor), out=out)


@public("_image_random_color_jitter", "_image_random_color_jitter")
def image_random_color_jitter(
    data: Array[A],
    brightness: float,
    contrast: float,
    saturation: float,
    hue: float,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Change an image's brightness, contrast, saturation and hue at random, in a random order.

    For an amount `a`, the factor is drawn uniformly from `max(0, 1 - a)` to `1 + a`, once for the
    whole batch. An amount of 0 skips that change.

    Storage types: dense only.

    Args:
        data: An RGB or grey image of shape `(height, width, 3 or 1)`, or a batch of them.
        brightness: The amount for `random_brightness`.
        contrast: The amount for `random_contrast`.
        saturation: The amount for `random_saturation`.
        hue: The amount for `random_hue`, as a fraction of a full turn.
    """
    return _jitter(data, params=(brightness, contrast, saturation, hue), out=out)


@public("_image_adjust_lighting", "_image_adjust_lighting")
def image_adjust_lighting(
    data: Array[A], alpha: Sequence[float], out: A | None = None, name: str | None = None
) -> A:
    """Shift an image's colours along the principal components of ImageNet's pixels.

    It adds `eigenvectors @ (eigenvalues * alpha)` to every pixel, on a scale from 0 to 255. A grey
    image stays as it is. Integer results are truncated, and clipped to their range.

    Storage types: dense only.

    Args:
        data: An RGB or grey image of shape `(height, width, 3 or 1)`, or a batch of them.
        alpha: The amount of each of the three components.
    """
    return _lighting(data, params=(alpha,), out=out)


@public("_image_random_lighting", "_image_random_lighting")
def image_random_lighting(
    data: Array[A], alpha_std: float = 0.05, out: A | None = None, name: str | None = None
) -> A:
    """Add AlexNet's colour noise to an image, which is `adjust_lighting` by random amounts.

    The three amounts are drawn from a normal distribution, once for the whole batch.

    Storage types: dense only.

    Args:
        data: An RGB or grey image of shape `(height, width, 3 or 1)`, or a batch of them.
        alpha_std: The standard deviation of the amounts.
    """
    return _random_lighting(data, params=(alpha_std,), out=out)
