"""The operators of detectors and transformers beside MXNet's: `python -m benchmarks.detection`.

Each framework runs the same rows in a process of its own. The sizes are those of published models.
"""

import importlib
import json
import subprocess
import sys

import numpy as np

from benchmarks.worker import median_seconds

SECONDS = 0.3  # for each row


def rows(nd):
    """By name: a function, its inputs, and how many of the first ones get a gradient."""
    rng, contrib = np.random.RandomState(0), nd.contrib

    def normal(*shape):
        return rng.standard_normal(shape)

    def boxes(*shape):
        low = rng.uniform(0, 0.7, (*shape, 2))
        return np.concatenate([low, low + rng.uniform(0.02, 0.3, low.shape)], -1)

    def detections(count, classes, power):
        columns = rng.randint(classes, size=(1, count, 1)), rng.rand(1, count, 1) ** power
        return np.concatenate([*columns, boxes(1, count)], -1)

    def call(function, *inputs, gradients=0, **options):
        return lambda *arrays: function(*arrays, **options), inputs, gradients

    rois = np.concatenate([np.zeros((300, 1)), boxes(300) * (800, 600, 800, 600)], 1)
    pooled = {"pooled_size": (7, 7), "spatial_scale": 1 / 16}
    anchors, features = boxes(1, 8732), normal(1, 512, 38, 50)
    labels = np.concatenate([rng.randint(20, size=(32, 8, 1)), boxes(32, 8)], -1)
    probabilities = rng.dirichlet([30] + [0.05] * 20, (8, 8732)).swapaxes(1, 2)
    rpn = rng.rand(1, 24, 38, 50), normal(1, 48, 38, 50) / 5, [[600, 800, 1]]
    deformed = normal(2, 128, 32, 32), normal(2, 18, 32, 32), normal(128, 128, 3, 3) / 30
    window = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 128, "no_bias": True}
    search = {"max_displacement": 4, "pad_size": 4}
    return {
        "box_nms, YOLO": call(
            contrib.box_nms, detections(212940, 20, 200), valid_thresh=0.01, topk=400, id_index=0
        ),
        "box_nms, 6,000 boxes": call(contrib.box_nms, detections(6000, 1, 1), overlap_thresh=0.7),
        "box_iou": call(contrib.box_iou, boxes(10647), boxes(50)),
        "MultiBoxPrior": call(
            contrib.MultiBoxPrior, features, sizes=(0.1, 0.2), ratios=(1, 2, 0.5)
        ),
        "MultiBoxTarget": call(
            contrib.MultiBoxTarget, anchors, labels, normal(32, 21, 8732), negative_mining_ratio=3
        ),
        "MultiBoxDetection": call(
            contrib.MultiBoxDetection, probabilities, normal(8, 4 * 8732), anchors, nms_topk=400
        ),
        "Proposal": call(contrib.Proposal, *rpn),
        "ROIPooling": call(nd.ROIPooling, features, rois, **pooled),
        "ROIAlign": call(contrib.ROIAlign, features, rois, sample_ratio=2, **pooled),
        "ROIAlign, both ways": call(contrib.ROIAlign, features, rois[:64], gradients=1, **pooled),
        "DeformableConvolution, both ways": call(
            contrib.DeformableConvolution, *deformed, gradients=3, **window
        ),
        "BilinearSampler, both ways": call(
            nd.BilinearSampler, normal(16, 3, 64, 64), normal(16, 2, 64, 64) / 2, gradients=2
        ),
        "Correlation": call(nd.Correlation, normal(1, 64, 48, 64), normal(1, 64, 48, 64), **search),
        "interleaved_matmul_selfatt_qk, both ways": call(
            contrib.interleaved_matmul_selfatt_qk, normal(128, 8, 2304), gradients=1, heads=12
        ),
    }


def measure(mx, function, inputs, gradients):
    """The seconds of one call, and the sum of its first result's magnitudes."""
    arrays = [mx.nd.array(x) for x in inputs]
    for x in arrays[:gradients]:
        x.attach_grad()

    def step():
        if not gradients:
            return function(*arrays)
        with mx.autograd.record():
            y = function(*arrays)
        y.backward()
        return y

    y = step()
    total = np.abs((y[0] if isinstance(y, list) else y).asnumpy()).sum(dtype=float)
    return median_seconds(step, mx.nd.waitall, SECONDS), total


def main():
    if sys.argv[1:]:
        mx = importlib.import_module(sys.argv[1])
        print(json.dumps({name: measure(mx, *row) for name, row in rows(mx.nd).items()}))
        return
    from benchmarks.__main__ import ROOT, peer_python

    ours, theirs = (
        json.loads(subprocess.check_output([python, "-m", "benchmarks.detection", name], cwd=ROOT))
        for python, name in ((sys.executable, "ndgrad"), (peer_python("mxnet"), "mxnet"))
    )
    print("| Call | ndgrad, ms | MXNet, ms | Speed-up |\n|---|---|---|---|")
    for name, (seconds, total) in ours.items():
        peer, expected = theirs[name]
        note = "" if np.isclose(total, expected, 1e-3) else " (the results differ)"
        print(f"| {name} | {seconds * 1e3:.2f} | {peer * 1e3:.2f} | {peer / seconds:.1f}×{note} |")


if __name__ == "__main__":
    main()
