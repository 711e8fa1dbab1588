"""Sampling between pixels, and windows as columns, against SciPy and plain convolution."""

import numpy as np
import pytest
from scipy import ndimage

from ndgrad import nd
from tests.operator.detection.test_detection import exact
from tests.support import references

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("channels", [2, 11])
def test_sampler_reads_zeros_outside(channels, device):
    x, grid = RNG.standard_normal((2, channels, 4, 6)), RNG.uniform(-2, 2, (2, 2, 5, 7))
    x[:, :, 0, 0] = np.inf  # which must not reach the points that lie far from it
    grid[:, :, 0, 0] = -9
    found = nd.BilinearSampler(exact(x), exact(grid)).asnumpy()
    for image, channel in np.ndindex(2, channels):
        at = (grid[image, ::-1] + 1) * np.reshape([1.5, 2.5], (2, 1, 1))
        wanted = ndimage.map_coordinates(x[image, channel], at, order=1, mode="grid-constant")
        np.testing.assert_allclose(found[image, channel], wanted, atol=1e-12)


def test_whole_offsets_move_a_convolution(device):
    x, weight = RNG.standard_normal((2, 4, 6, 7)), RNG.standard_normal((6, 2, 3, 2))
    moved = np.zeros_like(x)  # the first two channels are read a row down, the others a column left
    moved[:, :2, :-1], moved[:, 2:, :, 1:] = x[:, :2, 1:], x[:, 2:, :, :-1]
    offset = np.zeros((2, 2, 6, 2, 4, 6))
    offset[:, 0, :, 0], offset[:, 1, :, 1] = 1, -1
    options = {"kernel": (3, 2), "num_filter": 6, "num_group": 2, "num_deformable_group": 2}
    inputs = exact(x), exact(offset.reshape(2, 24, 4, 6)), exact(np.full((2, 12, 4, 6), 0.5))
    plain = nd.contrib.DeformableConvolution(*inputs[:2], exact(weight), no_bias=True, **options)
    halved = nd.contrib.ModulatedDeformableConvolution(
        *inputs, exact(weight), no_bias=True, **options
    )
    for found in plain, 2 * halved:
        np.testing.assert_allclose(found.asnumpy(), references.convolution(moved, weight, groups=2))


def test_columns_make_a_convolution_of_volumes_and_its_transpose(device):
    x, weight = RNG.standard_normal((2, 2, 5, 4, 5)), RNG.standard_normal((3, 2, 3, 2, 1))
    window, filters = {"kernel": (3, 2, 1), "stride": 2, "pad": 1}, weight.reshape(3, -1)
    y = references.convolution(x, weight, stride=2, pad=1)
    found = filters @ nd.im2col(exact(x), **window).asnumpy()
    np.testing.assert_allclose(found.reshape(y.shape), y)
    found = nd.col2im(exact(filters.T @ y.reshape(2, 3, -1)), (5, 4, 5), **window).asnumpy()
    np.testing.assert_allclose(found, references.deconvolution(y, weight, stride=2, pad=1))
