"""The detectors' operators against plain loops, and where they correct MXNet.

`tests/conformance` replays what MXNet gives for them.
"""

import math

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator.detection import regions, suppression
from tests.operator.samples.detection import corners


def iou(a, b):
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return shared and shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def exact(values):
    return nd.array(values, dtype="float64")


@pytest.mark.parametrize("topk", [-1, 25])
def test_suppression_is_the_greedy_one(topk, device, monkeypatch):
    monkeypatch.setattr(suppression, "_PAIRS_AT_ONCE", 1000)  # so that there are several blocks
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.integers(-1, 9, (3, 60, 2)) % (2, 99), corners(rng, 3, 60)], -1)
    rows[1, :, 1] = 0
    wanted = np.full_like(rows, -1)
    for image, target in zip(rows, wanted, strict=True):
        kept = []
        for row in sorted(image[image[:, 1] > 0], key=lambda row: -row[1])[: topk % 99]:
            if not any(row[0] == other[0] and iou(row[2:], other[2:]) > 0.3 for other in kept):
                kept.append(row)
        target[: len(kept)] = np.reshape(kept, (-1, 6))
    found = nd.contrib.box_nms(exact(rows), overlap_thresh=0.3, topk=topk, id_index=0)
    np.testing.assert_array_equal(found.asnumpy(), wanted)


def test_a_box_that_is_suppressed_suppresses_no_other(device):
    """In a long chain where each overlaps only its neighbours, every other one stays."""
    left = np.arange(301.0)
    rows = np.stack([0 * left, 400 - left, left, 0 * left, left + 2, 0 * left + 1], 1)
    found = nd.contrib.box_nms(nd.array(rows), overlap_thresh=0.2).asnumpy()
    assert found[:, 2].tolist() == [*left[::2], *[-1] * 150]


def test_boxes_left_of_the_origin_change_format_too(device):
    found = nd.contrib.box_nms(nd.array([[0, 1, -2, 0, 4, 2]]), out_format="center")
    assert found.asnumpy().tolist() == [[0, 1, 1, 1, 6, 2]]


def test_boxes_without_area_overlap_nothing(device):
    boxes = nd.array([[0, 0, 2, 2], [1, 1, 1, 1], [2, 2, 0, 0], [0, 2, 2, 0]])
    assert nd.contrib.box_iou(boxes, boxes).asnumpy().tolist() == np.diag([1, 0, 0, 0]).tolist()


def test_a_perfect_overlap_has_no_gradient(device):
    box = nd.array([[0, 1, 2, 4]])
    box.attach_grad()
    with autograd.record():
        overlap = nd.contrib.box_iou(box, box.detach())
    overlap.backward()
    np.testing.assert_allclose(box.grad.asnumpy(), 0, atol=1e-6)


def test_decoding_undoes_encoding(device):
    rng, stds = np.random.default_rng(0), (0.1, 0.2, 0.3, 0.4)
    anchors, boxes, matches = corners(rng, 2, 5), corners(rng, 2, 3), rng.integers(3, size=(2, 5))
    inputs = np.ones((2, 5)), matches, anchors, boxes, np.zeros(4), stds
    offsets, _ = nd.contrib.box_encode(*map(exact, inputs))
    found = nd.contrib.box_decode(offsets, exact(anchors), *stds, format="corner")
    np.testing.assert_allclose(found.asnumpy(), np.take_along_axis(boxes, matches[..., None], 1))


@pytest.mark.parametrize("topk", [-1, 3])
@pytest.mark.parametrize("shape", [(9, 5), (4, 11), (7, 7)])
def test_matching_is_the_greedy_one(shape, topk, device):
    scores = np.random.default_rng(0).integers(5, size=(4, *shape))
    found = nd.contrib.bipartite_matching(nd.array(scores), threshold=1, topk=topk)
    for matrix, *sides in zip(scores, *(x.asnumpy() for x in found), strict=True):
        rows, columns = (np.full(size, -1) for size in shape)
        for i, j in sorted(np.ndindex(shape), key=lambda at: -matrix[at]):
            if matrix[i, j] > 1 and rows[i] == columns[j] == -1 and (rows >= 0).sum() != topk:
                rows[i], columns[j] = j, i
        assert [side.tolist() for side in sides] == [rows.tolist(), columns.tolist()]


def test_the_background_may_be_any_class(device):
    rng = np.random.default_rng(0)
    scores, others = rng.random((2, 4, 9)), (exact(rng.random((2, 36))), exact(corners(rng, 1, 9)))
    wanted = nd.contrib.MultiBoxDetection(exact(scores), *others)
    found = nd.contrib.MultiBoxDetection(exact(scores[:, [1, 2, 0, 3]]), *others, background_id=2)
    np.testing.assert_array_equal(found.asnumpy(), wanted.asnumpy())


@pytest.mark.parametrize(
    ("ratio", "least", "wanted"),
    [(1, 0, [1, -1, 0, -1]), (1, 2, [1, -1, 0, 0]), (9, 0, [1, 0, 0, 0])],
)
def test_mining_takes_the_hardest_negatives_that_there_are(ratio, least, wanted, device):
    anchors = nd.array([[[i, 0, i + 1, 1] for i in range(4)]])
    label, scores = nd.array([[[0, 0, 0, 1, 1]]]), nd.array([[[0, 3, 1, 2], [0, 0, 0, 0]]])
    options = {"negative_mining_ratio": ratio, "minimum_negative_samples": least}
    classes = nd.contrib.MultiBoxTarget(anchors, label, scores, **options)[2]
    assert classes.asnumpy().tolist() == [wanted]


def test_region_maxima_in_several_pieces(device, monkeypatch):
    monkeypatch.setattr(regions, "_TAPS_AT_ONCE", 50)
    x = np.random.default_rng(0).standard_normal((2, 3, 8, 9))
    found = nd.ROIPooling(exact(x), exact([[1, 1, 2, 6, 7], [-1, 0, 0, 5, 5]]), (2, 3), 1).asnumpy()
    np.testing.assert_array_equal(found[0], x[1, :, 2:8, 1:7].reshape(3, 2, 3, 3, 2).max((2, 4)))
    assert not found[1].any()


@pytest.mark.parametrize("ratio", [-1, 3])
def test_aligned_bins_of_a_plane_hold_their_centres(ratio, device):
    down, across = np.indices((12, 14)) + 0.5
    x, rois = exact([[down, across]]), exact([[0, 1.3, 2.1, 12.1, 9.9]])
    found = nd.contrib.ROIAlign(x, rois, (2, 3), 1, ratio, aligned=True).asnumpy()
    np.testing.assert_allclose(found[0], np.meshgrid([4.05, 7.95], [3.1, 6.7, 10.3], indexing="ij"))


@pytest.mark.parametrize("far", [1e9, 1e30, math.inf, math.nan])
def test_a_wild_region_costs_no_more_than_the_image(far, device):
    x, rois = nd.ones((1, 4, 5, 5)), nd.array([[0, -far, -far, far, far], [0, 0, 0, 3, 3]])
    for found in (
        nd.contrib.ROIAlign(x, rois, 2, 1),
        nd.ROIPooling(x, rois, 2, 1),
        nd.contrib.PSROIPooling(x, rois, 1, 1, 2),
    ):
        np.testing.assert_allclose(found[1].asnumpy(), 1, 1e-6)
        assert np.isfinite(found.asnumpy()).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda z: nd.ROIPooling(z(1, 1, 4, 4), z(1, 5) + 1, 2, 1), "image 1 is out of range"),
        (lambda z: nd.contrib.ROIAlign(z(1, 1, 4, 4), z(1, 4), 2, 1), r"\(regions, 5\)"),
        (lambda z: nd.contrib.box_nms(z(3, 5)), "within the 5 columns"),
        (lambda z: nd.contrib.box_nms(z(3, 6), id_index=1), "must lie apart"),
        (lambda z: nd.contrib.bipartite_matching(z(2, 2)), "threshold"),
        (lambda z: nd.contrib.MultiBoxPrior(z(1, 1, 2, 2), ratios=[0]), "ratios must be positive"),
        (lambda z: nd.contrib.Proposal(z(1, 6, 2, 2), z(1, 12, 2, 2), z(1, 3)), "12 anchors"),
        (
            lambda z: nd.contrib.box_encode(
                z(1, 1) + 1, z(1, 1) + 2, z(1, 1, 4), z(1, 2, 4), z(4), z(4)
            ),
            "index 2 is out of range",
        ),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        call(lambda *shape: nd.zeros(shape))
