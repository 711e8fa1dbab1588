"""Write `recorded/models.jsonl.gz`: run this with the Python that has MXNet 1.9.1.

The calls are those of detectors, spatial transformers and attention, and the densities. They keep
clear of what the migration page lists as corrected.
"""

import gzip
import itertools
import json
from pathlib import Path

import mxnet as mx
import numpy as np

rng = np.random.RandomState(0)
CASES = []


def uniform(low, high, *shape):
    return np.round(rng.uniform(low, high, shape) * 1024) / 1024


def normal(*shape):
    return np.round(rng.standard_normal(shape) * 256) / 256


def distinct(*shape):
    """Scores without ties, whose order MXNet leaves open in some operators."""
    return (rng.permutation(int(np.prod(shape))).reshape(shape) + 1) / 1024


def boxes(*shape):
    low = uniform(0.05, 0.6, *shape, 2)
    return np.concatenate([low, low + uniform(0.1, 0.4, *shape, 2)], -1)


def described(x):
    values = x.asnumpy()
    data = [float(str(each)) for each in values.ravel()]
    return {"dtype": values.dtype.name, "shape": x.shape, "stype": x.stype, "data": data}


def record(function, *values, wrt="", **attributes):
    """Record `function` on the inputs a, b, c..., with the gradients of those named in `wrt`."""
    inputs = {name: mx.nd.array(x) for name, x in zip("abcdef", values)}  # noqa: B905
    code = ", ".join([*inputs, *(f"{key}={value!r}" for key, value in attributes.items())])
    case = {"id": f"models-{len(CASES)}", "group": "models", "op": function}
    case.update(code=f"nd.{function}({code})", inputs={k: described(x) for k, x in inputs.items()})
    for name in wrt:
        inputs[name].attach_grad()
    with mx.autograd.record(train_mode=bool(wrt)):
        outputs = eval(case["code"], {"nd": mx.nd, **inputs})
    outputs = outputs if isinstance(outputs, list) else [outputs]
    case["outputs"] = list(map(described, outputs))
    if wrt:
        head = mx.nd.array(normal(*outputs[0].shape))
        outputs[0].backward(head)
        case.update(attach=dict.fromkeys(wrt), heads=[described(head)])
        case["grads"] = {name: described(inputs[name].grad) for name in wrt}
    CASES.append(case)


def each(**choices):
    return [dict(zip(choices, row)) for row in itertools.product(*choices.values())]  # noqa: B905


def box_operators():
    for format in "corner", "center":
        record("contrib.box_iou", boxes(2, 3), boxes(5), format=format)
        for clip in -1, 0.25:
            stds = {"std0": 0.1, "std1": 0.2, "std2": 0.3, "std3": 0.4}
            record(
                "contrib.box_decode", normal(2, 5, 4), boxes(1, 5), clip=clip, format=format, **stds
            )
    marks, matches = rng.randint(-1, 2, (2, 6)), rng.randint(3, size=(2, 6))
    record(
        "contrib.box_encode", marks, matches, boxes(2, 6), boxes(2, 3), normal(4), uniform(1, 2, 4)
    )
    for options in each(
        id_index=(-1, 0), force_suppress=(False, True), topk=(-1, 0, 9), background_id=(-1, 1)
    ):
        scores = rng.randint(-1, 9, (2, 20, 1)) / 8
        rows = np.concatenate([rng.randint(-1, 3, (2, 20, 1)), scores, boxes(2, 20)], -1)
        record(
            "contrib.box_nms", rows, wrt="a" * bool(options["topk"]), overlap_thresh=0.2, **options
        )
    for options in each(in_format=("corner", "center"), out_format=("corner", "center")):
        rows = np.concatenate([boxes(2, 2, 8), normal(2, 2, 8, 3)], -1)
        record("contrib.box_nms", rows, coord_start=0, score_index=5, valid_thresh=-0.5, **options)
    for shape, is_ascend in itertools.product([(3, 7, 4), (5, 8), (2, 2, 4, 4)], (False, True)):
        record(
            "contrib.bipartite_matching",
            rng.randint(6, size=shape),
            is_ascend=is_ascend,
            threshold=2,
        )


def detectors():
    for options in each(
        clip=(False, True), steps=((-1, -1), (0.25, 0.125)), ratios=((1, 2, 0.5), (3,))
    ):
        record(
            "contrib.MultiBoxPrior",
            normal(1, 1, 2, 3),
            sizes=(0.75, 0.5),
            offsets=(0.5, 0.25),
            **options,
        )
    for options in each(overlap_threshold=(0.5, 0.25, 0), negative_mining_ratio=(-1, 0.5, 1.5)):
        classes = np.array([[2, 0, 1, 0], [1, 1, -1, -1], [-1, -1, -1, -1]])[..., None]
        label = np.concatenate([classes, np.where(classes < 0, -1, boxes(3, 4))], -1)
        record(
            "contrib.MultiBoxTarget",
            boxes(1, 30),
            label,
            normal(3, 4, 30),
            negative_mining_thresh=0.3,
            **options,
        )
    for options in each(
        nms_threshold=(0.25, -1), force_suppress=(False, True), nms_topk=(-1, 6), clip=(True, False)
    ):
        record(
            "contrib.MultiBoxDetection",
            distinct(2, 4, 16) * 8,
            normal(2, 64) * 2,
            boxes(1, 16),
            threshold=0.7,
            **options,
        )
    for options in each(rpn_pre_nms_top_n=(-1, 12), iou_loss=(False, True), threshold=(0.7, 0.3)):
        options.update(scales=(1, 2.5), ratios=(0.5, 1, 2), feature_stride=8, rpn_min_size=4)
        inputs = (
            distinct(2, 12, 4, 5),
            normal(2, 24, 4, 5) / 4,
            np.array([[32, 40, 1], [25, 33, 1.5]]),
        )
        options.update(rpn_post_nms_top_n=8, output_score=True)
        record("contrib.Proposal", *(x[1:] for x in inputs), **options)
        record("contrib.MultiProposal", *inputs, **options)


def regions():
    def rois():
        low = uniform(-4, 16, 6, 2)
        return np.concatenate([rng.randint(2, size=(6, 1)), low, low + uniform(0, 20, 6, 2)], -1)

    for options in each(pooled_size=((2, 3), (7, 7)), spatial_scale=(0.5, 0.3)):
        record("ROIPooling", normal(2, 2, 9, 11), rois(), wrt="a", **options)
    for options in each(
        sample_ratio=(-1, 2), position_sensitive=(False, True), aligned=(False, True)
    ):
        record(
            "contrib.ROIAlign",
            normal(2, 12, 5, 7),
            rois(),
            wrt="a",
            pooled_size=(2, 3),
            spatial_scale=0.4,
            **options,
        )
    for options in each(pooled_size=(2, 3), group_size=(2,), spatial_scale=(0.5, 0.25)):
        record("contrib.PSROIPooling", normal(2, 8, 6, 7), rois(), wrt="a", output_dim=2, **options)


def images():
    record("Crop", normal(2, 2, 5, 6), wrt="a", h_w=(2, 3), offset=(1, 2), num_args=1)
    record("Crop", normal(1, 2, 5, 6), normal(1, 1, 2, 3), wrt="a", center_crop=True, num_args=2)
    record("BilinearSampler", normal(2, 3, 4, 5), uniform(-1.7, 1.7, 2, 2, 5, 3), wrt="ab")
    record("GridGenerator", normal(2, 6), wrt="a", transform_type="affine", target_shape=(3, 4))
    record("GridGenerator", normal(2, 2, 3, 4), wrt="a", transform_type="warp")
    kinds = {"transform_type": "affine", "sampler_type": "bilinear"}
    record(
        "SpatialTransformer",
        normal(2, 2, 4, 5),
        normal(2, 6),
        wrt="ab",
        target_shape=(3, 4),
        **kinds,
    )
    window = {"kernel": (3, 2), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 0)}
    record("im2col", normal(2, 2, 5, 6), wrt="a", **window)
    record("col2im", normal(2, 12, 12), wrt="a", output_size=(5, 6), **window)
    for groups, parts in (1, 1), (2, 1), (1, 2), (2, 2):
        options = dict(window, num_filter=6, num_group=groups, num_deformable_group=parts)
        x, offset = normal(2, 4, 5, 6), normal(2, 12 * parts, 3, 4) + 1 / 512
        weights = normal(6, 4 // groups, 3, 2), normal(6)
        record("contrib.DeformableConvolution", x, offset, *weights, wrt="abcd", **options)
        mask = uniform(0, 1, 2, 6 * parts, 3, 4)
        record("contrib.ModulatedDeformableConvolution", x, offset, mask, *weights, **options)
    for options in each(
        kernel_size=(1, 3), stride1=(1, 2), stride2=(1, 2), is_multiply=(True, False)
    ):
        wrt = "ab" * options["is_multiply"]
        record(
            "Correlation",
            normal(1, 2, 6, 5),
            normal(1, 2, 6, 5),
            wrt=wrt,
            max_displacement=2,
            pad_size=1,
            **options,
        )


def others():
    name = "contrib.interleaved_matmul_"
    record(name + "selfatt_qk", normal(3, 2, 18), wrt="a", heads=2)
    record(name + "selfatt_valatt", normal(3, 2, 18), normal(4, 3, 3), wrt="ab", heads=2)
    record(name + "encdec_qk", normal(5, 2, 6), normal(3, 2, 12), wrt="ab", heads=2)
    record(name + "encdec_valatt", normal(3, 2, 12), normal(4, 5, 3), wrt="ab", heads=2)
    for options in each(use_linear=(False, True), margin=(1, 0.5), regularization_coefficient=(3,)):
        record("SVMOutput", normal(5, 4), rng.randint(4, size=5), wrt="a", **options)
    for name in "round_ste", "sign_ste":
        record(f"contrib.{name}", normal(3, 4) * 2, wrt="a")
    record("contrib.gradientmultiplier", normal(3, 4), wrt="a", scalar=-0.5)
    record("contrib.quadratic", normal(3, 4), wrt="a", a=2, b=-1, c=0.5)
    record(
        "_internal._slice_assign", normal(3, 4), normal(2, 2), begin=(1, 0), end=(3, 4), step=(1, 2)
    )
    record("_internal._slice_assign_scalar", normal(3, 4), scalar=7, begin=(1,), end=(2,))
    record("fill_element_0index", normal(3, 4), normal(3), [3, 0, 1])
    for is_log in False, True:
        x, counts = uniform(0.5, 2, 2, 3, 4), rng.randint(5, size=(2, 3, 4))
        a, b = uniform(0.5, 3, 2, 3), uniform(0.2, 0.8, 2, 3)
        record("random_pdf_uniform", x, -a, b + 2, wrt="abc", is_log=is_log)
        record("random_pdf_normal", x, a, b, wrt="abc", is_log=is_log)
        record("random_pdf_exponential", x, a, wrt="ab", is_log=is_log)
        record("random_pdf_gamma", x, a, b, wrt="abc", is_log=is_log)
        record("random_pdf_poisson", counts, a, wrt="ab", is_log=is_log)
        for name in "negative_binomial", "generalized_negative_binomial":
            record(f"random_pdf_{name}", counts, a, b, wrt="abc", is_log=is_log)
        record("random_pdf_dirichlet", rng.dirichlet([4] * 3, (2, 4)), a, wrt="ab", is_log=is_log)


if __name__ == "__main__":
    for group in box_operators, detectors, regions, images, others:
        group()
    lines = "".join(json.dumps(case, separators=(",", ":")) + "\n" for case in CASES)
    target = Path(__file__).parent.parent / "recorded" / "models.jsonl.gz"
    target.write_bytes(gzip.compress(lines.encode(), mtime=0))
