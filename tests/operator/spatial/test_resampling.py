"""Resizing, `dilate` and `scale_shift` against their definitions."""

import math

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from tests.operator.spatial.test_convolution import assert_close
from tests.support import references

IMAGES = np.random.default_rng(0).standard_normal((2, 3, 5, 6))


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (3, 4), (7, 13)])
def test_adaptive_average(size, device):
    wanted = np.empty((2, 3, *size))
    for index in np.ndindex(size):
        spans = (
            slice(i * n // m, math.ceil((i + 1) * n / m))
            for i, n, m in zip(index, (5, 6), size, strict=True)
        )
        wanted[(..., *index)] = IMAGES[(..., *spans)].mean(axis=(2, 3))
    assert_close(nd.contrib.AdaptiveAvgPooling2D(nd.array(IMAGES), size).asnumpy(), wanted)


@pytest.mark.parametrize("align_corners", [True, False])
@pytest.mark.parametrize("size", [(1, 2), (5, 6), (3, 17), (11, 4)])
def test_bilinear_resize(size, align_corners, device):
    wanted = IMAGES
    for axis, old, new in zip((2, 3), (5, 6), size, strict=True):
        at = (
            np.linspace(0, old - 1, new)
            if align_corners
            else (np.arange(new) + 0.5) * old / new - 0.5
        )
        wanted = np.apply_along_axis(
            lambda line, at: np.interp(at, range(len(line)), line), axis, wanted, at
        )
    y = nd.contrib.BilinearResize2D(nd.array(IMAGES), None, *size, align_corners=align_corners)
    assert_close(y.asnumpy(), wanted)


def test_resizing_spreads_no_infinity_through_zero_weights(device):
    y = nd.contrib.BilinearResize2D(nd.array([[[[np.inf, 1, 3]]]]), height=1, width=5)
    assert y.asnumpy().ravel().tolist() == [np.inf, np.inf, 1, 2, 3]


@pytest.mark.parametrize(
    ("mode", "size"),
    [
        ("size", (7, 15)),
        ("odd_scale", (7, 15)),
        ("to_even_down", (4, 6)),
        ("to_even_up", (6, 6)),
        ("to_odd_down", (5, 5)),
        ("to_odd_up", (5, 7)),
    ],
)
def test_resize_modes(mode, size):
    y = nd.contrib.BilinearResize2D(nd.array(IMAGES), scale_height=1.5, scale_width=2.5, mode=mode)
    assert y.shape[2:] == size


@pytest.mark.parametrize(("scale", "size", "pad"), [(1, 1, 0), (2, 4, 1), (3, 5, 1), (4, 8, 2)])
def test_bilinear_upsampling_is_a_depthwise_deconvolution(scale, size, pad, device):
    weight = np.random.default_rng(1).standard_normal((3, 1, size, size))
    y = nd.UpSampling(
        nd.array(IMAGES), nd.array(weight), scale=scale, sample_type="bilinear", num_filter=3
    )
    assert y.shape == (2, 3, 5 * scale, 6 * scale)
    assert_close(
        y.asnumpy(), references.deconvolution(IMAGES, weight, stride=scale, pad=pad, groups=3)
    )


def test_dilate(device):
    y = nd.dilate(nd.array([[1, 2], [3, 4]], dtype="int32"), (2, 3)).asnumpy()
    assert y.tolist() == [[1, 0, 0, 2], [0, 0, 0, 0], [3, 0, 0, 4]]
    assert nd.dilate(nd.ones((0, 2)), 3).shape == (0, 4)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scale_shift(axis, device):
    scale, shift = np.random.default_rng(1).standard_normal((2, IMAGES.shape[axis]))
    y = nd.scale_shift(nd.array(IMAGES), nd.array(scale), nd.array(shift), axis)
    assert_close(y.asnumpy(), np.moveaxis(np.moveaxis(IMAGES, axis, -1) * scale + shift, -1, axis))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nd.UpSampling(x, scale=0, sample_type="nearest"), "scale must be at least 1"),
        (lambda x: nd.UpSampling(x, scale=2, sample_type="bilinear"), "takes two inputs"),
        (lambda x: nd.UpSampling(x, x, scale=2, sample_type="bilinear"), r"\(3, 1, 4, 4\)"),
        (
            lambda x: nd.UpSampling(x, nd.ones((2, 3, 4, 4)), scale=2, sample_type="nearest"),
            "cannot be enlarged",
        ),
        (lambda x: nd.contrib.AdaptiveAvgPooling2D(x, 0), "output_size"),
        (lambda x: nd.contrib.BilinearResize2D(x, mode="like"), "second input"),
        (lambda x: nd.contrib.BilinearResize2D(x, scale_height=0.1), "new size"),
        (lambda x: nd.dilate(x, (2, 2)), "strides needs 4 numbers"),
        (lambda x: nd.scale_shift(x, nd.ones(2), nd.ones(2)), r"shape \(3,\)"),
    ],
)
def test_impossible_settings_give_the_shapes(call, message):
    with pytest.raises(mx.MXNetError, match=message + r".*\(2, 3, 5, 6\)"):
        call(nd.array(IMAGES))
