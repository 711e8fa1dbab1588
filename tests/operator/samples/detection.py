import numpy as np

from ndgrad import nd
from tests.operator.sample import Sample, drawn, fixed, normal, positive, uniform


def corners(rng, *shape):
    low = rng.uniform(0, 0.5, (*shape, 2))
    return np.concatenate([low, low + rng.uniform(0.25, 0.5, low.shape)], -1)


def boxes(*shape):
    return drawn(lambda rng: corners(rng, *shape))


def detections(*shape):
    """Rows of a class, a score and a box."""

    def draw(rng):
        labels, scores = rng.integers(2, size=(*shape, 1)) + 0.5, rng.uniform(-0.2, 1, (*shape, 1))
        return np.concatenate([labels, scores, corners(rng, *shape)], -1)

    return drawn(draw)


def labels(rng):
    return np.concatenate([[[[1], [0], [-1]], [[-1], [1], [1]]], corners(rng, 2, 3)], -1)


ROIS = fixed([[1, 1.25, 0.5, 9, 7.5], [0, -3, 2, 4.5, 30], [-1, 0, 0, 4, 4], [0, 3, 3, 3.5, 3.25]])
POOLED = {"pooled_size": (2, 4), "spatial_scale": 0.5}
RPN = {"scales": (1, 2), "ratios": (0.5,), "feature_stride": 8, "rpn_min_size": 4, "order": 0}
RPN_INPUTS = (
    positive(2, 4, 3, 5),
    uniform(-0.5, 0.5, 2, 8, 3, 5),
    fixed([[24, 40, 1], [20, 30, 2]], None),
)

SAMPLES = [
    Sample(nd.contrib.box_iou, boxes(2, 3), boxes(5)),
    Sample(nd.contrib.box_iou, boxes(2), boxes(3), format="center"),
    Sample(
        nd.contrib.box_encode,
        fixed([[1, 0, 1], [-1, 1, 1]]),
        fixed([[1, -1, 1], [0, 0, 1]]),
        *(boxes(2, 3), boxes(2, 2), normal(4), positive(4)),
    ),
    Sample(nd.contrib.box_decode, normal(2, 3, 4), boxes(1, 3), std0=0.1, std2=2, clip=0.5),
    Sample(nd.contrib.box_decode, normal(2, 3, 4), boxes(2, 3), format="corner"),
    Sample(nd.contrib.box_nms, detections(2, 9), overlap_thresh=0.2, id_index=0, topk=7),
    Sample(nd.contrib.box_nms, detections(5), out_format="center"),
    Sample(nd.contrib.bipartite_matching, normal(2, 5, 3), threshold=-0.5, order=0),
    Sample(
        nd.contrib.bipartite_matching, normal(3, 4), is_ascend=True, threshold=1, topk=2, order=0
    ),
    Sample(nd.contrib.MultiBoxPrior, normal(1, 1, 2, 3), sizes=(0.5, 1), ratios=(1, 2), order=0),
    Sample(
        nd.contrib.MultiBoxTarget,
        *(boxes(1, 9), drawn(labels), normal(2, 3, 9)),
        negative_mining_ratio=1,
        order=0,
    ),
    Sample(
        nd.contrib.MultiBoxDetection,
        *(uniform(0, 1, 2, 3, 7), normal(2, 28), boxes(1, 7)),
        threshold=0.4,
        nms_threshold=0.3,
        order=0,
    ),
    Sample(nd.contrib.Proposal, *RPN_INPUTS, rpn_post_nms_top_n=5, output_score=True, **RPN),
    Sample(nd.ROIPooling, normal(2, 3, 5, 6), ROIS, **POOLED),
    Sample(nd.contrib.ROIAlign, normal(2, 3, 5, 6), ROIS, **POOLED),
    Sample(
        nd.contrib.ROIAlign,
        normal(2, 8, 5, 6),
        ROIS,
        sample_ratio=2,
        position_sensitive=True,
        aligned=True,
        **POOLED,
    ),
    Sample(
        nd.contrib.PSROIPooling,
        normal(2, 8, 5, 6),
        ROIS,
        spatial_scale=0.5,
        output_dim=2,
        pooled_size=4,
        group_size=2,
    ),
]
