"""Classification, detection, segmentation and pose, and the data pipelines around them.

No weights are fetched. Models start at random, scaled so that their results vary with the input.
"""

import functools

import cv2
import gluoncv
import mxnet as mx
import numpy as np
from gluoncv.data import batchify
from gluoncv.data.transforms import presets
from gluoncv.model_zoo import get_model

BOXES = np.array([[10, 20, 70, 90, 3], [60, 30, 120, 80, 7]], np.float32)
SHALLOW = "cifar_resnet20_v1", "mobilenetv3_small"


def normal(*shape):
    return mx.nd.array(np.random.randn(*shape))


def photograph(height=128, width=144):
    coarse = np.random.randint(0, 256, (height // 8, width // 8, 3)).astype(np.uint8)
    return cv2.resize(coarse, (width, height))


def without_dropout(block):
    """Its draws differ between the two sides."""
    if isinstance(block, mx.gluon.nn.Dropout):
        block.hybrid_forward = lambda F, x: x


def with_fixed_statistics(block):
    """As in fine-tuning. Deep stacks that standardise so few samples would magnify rounding."""
    if isinstance(block, mx.gluon.nn.BatchNorm):
        block._kwargs["use_global_stats"] = True


def started(name, **options):
    net = get_model(name, **options).apply(without_dropout)
    if name not in SHALLOW:
        net.apply(with_fixed_statistics)
    net.initialize()
    weights = mx.init.Xavier(factor_type="in", magnitude=3)
    # MXNet starts the variances inside a SymbolBlock at random, and so perhaps below zero.
    for names, init in (".*weight", weights), (".*(moving_var|_bn.*gamma)", "ones"):
        net.collect_params(names).initialize(init, force_reinit=True)
    return net


def dense_prediction(name, shape, options, trial):
    """A model whose results are plain scores."""
    net, images = started(name, **options), normal(*shape)
    net(images)
    trial.exercise(net, [images], rate=1e-6)


def best(detections):
    """The five best. Further down, rounding decides the order."""
    return [part[:, :5] for part in detections]


def detect(trial, net, images):
    net(images)
    trial.share_weights(net)
    trial.note("detections", best(net(images)))


def deploy(trial, net, size):
    """Export with the preprocessing in front, as the library does, and run what that wrote."""
    prefix, image = str(trial.own / "deployed"), mx.nd.array(photograph(size, size))[None]
    gluoncv.utils.export_block(prefix, net, (size, size, 3))
    loaded = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", "data", f"{prefix}-0000.params")
    trial.note("deployed", best(loaded(image)))


def training_batch(transform):
    samples = mx.gluon.data.SimpleDataset([(mx.nd.array(photograph(), dtype="uint8"), BOXES)] * 2)
    return samples.transform(transform, lazy=False)


def ssd(trial):
    frozen = {"norm_kwargs": {"use_global_stats": True}}
    net = started("ssd_300_mobilenet0.25_voc", pretrained_base=False, **frozen)
    images = normal(2, 3, 160, 160)
    detect(trial, net, images)
    with mx.autograd.train_mode():
        anchors = net(images)[2]
    samples = training_batch(presets.ssd.SSDDefaultTrainTransform(160, 160, anchors))
    _, classes, boxes = batchify.Tuple([batchify.Stack()] * 3)(samples)
    trial.note("targets", [classes, boxes])
    loss = gluoncv.loss.SSDMultiBoxLoss()
    trial.train(net, lambda: loss(*net(images)[:2], classes, boxes)[0][0], rate=1e-5)
    net.load_parameters(str(trial.reference / "first.params"))
    deploy(trial, net, 160)


def yolo(trial):
    net, images = started("yolo3_mobilenet0.25_voc", pretrained_base=False), normal(2, 3, 96, 96)
    detect(trial, net, images)
    samples = training_batch(presets.yolo.YOLO3DefaultTrainTransform(96, 96, net))
    _, *targets, boxes = batchify.Tuple([batchify.Stack()] * 6 + [batchify.Pad(0, -1)])(samples)
    trial.note("targets", targets)
    trial.train(net, lambda: sum(net(images, boxes, *targets)), rate=1e-7)
    net.load_parameters(str(trial.reference / "first.params"))
    net.reset_class(["person", "dog"], reuse_weights=["person", "dog"])
    deploy(trial, net, 96)


def center_net(trial):
    net = started("center_net_resnet18_v1b_voc", pretrained_base=False)
    net(images := normal(2, 3, 64, 64))
    for param in net.heads[0].collect_params(".*weight").values():
        param.set_data(param.data() / 30)  # or the scores would all be 1
    detect(trial, net, images)
    samples = training_batch(presets.center_net.CenterNetDefaultTrainTransform(64, 64, 20))
    heat = batchify.Stack()([sample[1] for sample in samples])
    loss = gluoncv.loss.HeatmapFocalLoss(from_logits=True)
    trial.train(net, lambda: loss(net(images)[0], heat), rate=1e-6)
    net.load_parameters(str(trial.reference / "first.params"))
    deploy(trial, net, 64)


def feature_pyramid(trial):
    """Without the R-CNN on top, whose skipped regions MXNet's ROIAlign leaves unwritten."""
    net, images = started("mask_rcnn_fpn_resnet18_v1b_coco", **FRESH).features, normal(*SMALL)
    whole = mx.gluon.nn.HybridSequential()
    whole.add(net)
    whole(images)
    trial.exercise(whole, [images], rate=1e-6)


def mask_rcnn(trial):
    name, few = "mask_rcnn_resnet18_v1b_coco", {"rpn_test_pre_nms": 200, "rpn_test_post_nms": 12}
    net, images = started(name, pretrained_base=False, **few), normal(1, 3, 192, 192)
    detect(trial, net, images)
    # Training samples its regions at random, so only the proposals' scores can be compared.
    boxes, labels = mx.nd.array(BOXES[None, :, :4]), mx.nd.array(BOXES[None, :, 4:])
    with mx.autograd.record():
        results = net(images, boxes, labels)
        loss = results[0].square().mean() + results[1].square().mean()
    loss.backward()
    trial.note("proposal scores", results[6])
    # Exporting copies the model, which MXNet cannot do once it has run.
    fresh = get_model(name, pretrained_base=False, **few)
    fresh.load_parameters(str(trial.reference / "first.params"))
    deploy(trial, fresh, 192)


def pipelines(trial):
    path, lines = str(trial.own / "picture.png"), trial.own / "boxes.lst"
    cv2.imwrite(path, photograph())
    # Resized bytes may differ by one, so the pictures are compared by their channels' means.
    for preset in presets.ssd, presets.yolo, presets.rcnn:
        trial.note(preset.__name__, preset.load_test(path, 96)[1].mean(axis=(0, 1)))
    lines.write_text("0\t4\t5\t144\t128\t1\t0.1\t0.2\t0.6\t0.7\tpicture.png\n" * 4)
    dataset = gluoncv.data.LstDetection(str(lines), str(trial.own))
    loader = mx.gluon.data.DataLoader(
        dataset.transform(presets.ssd.SSDDefaultValTransform(32, 32)),
        batch_size=2,
        batchify_fn=batchify.Tuple(batchify.Stack(), batchify.Pad(pad_val=-1)),
        num_workers=2,
    )
    metric = gluoncv.utils.metrics.VOC07MApMetric(class_names=["a", "b"])
    for images, labels in loader:
        boxes, classes = labels[:, :, :4], labels[:, :, 4:]
        metric.update(boxes + 1, classes, classes, boxes, classes)
        trial.note("batch", [mx.nd.array(images.shape), labels])
    trial.note("precision", metric.get()[1][1:])
    masks = gluoncv.utils.metrics.SegmentationMetric(3)
    masks.update(mx.nd.array(np.random.randint(0, 3, (2, 6, 6))), normal(2, 3, 6, 6))
    trial.note("overlap", masks.get())


def segmentation_loss(trial):
    net = started("fcn_resnet50_voc", pretrained_base=False, crop_size=32)
    images, masks = normal(2, 3, 32, 32), mx.nd.array(np.random.randint(-1, 3, (2, 32, 32)))
    net(images)
    trial.share_weights(net)
    loss = gluoncv.loss.MixSoftmaxCrossEntropyLoss(aux=True)
    trial.train(net, lambda: loss(*net(images), masks), rate=1e-6)
    trial.note("prediction", net.predict(images[:1]))


FRESH, SMALL = {"pretrained_base": False}, (1, 3, 64, 64)
DENSE = {
    "cifar_resnet20_v1": ((2, 3, 32, 32), {}),
    "resnet18_v1b": (SMALL, {}),
    "resnest14": (SMALL, {}),
    "mobilenetv3_small": ((2, 3, 64, 64), {}),
    "shufflenet_v2": ((1, 3, 224, 224), {}),
    "hrnet_w18_small_v1_c": (SMALL, {}),
    "psp_resnet50_ade": (SMALL, FRESH | {"crop_size": 64}),
    "deeplab_resnet50_ade": (SMALL, FRESH | {"crop_size": 64}),
    "fastscnn_citys": (SMALL, {"height": 64, "width": 64}),
    "simple_pose_resnet18_v1b": (SMALL, FRESH),
}
CASES = {
    **{name: functools.partial(dense_prediction, name, *rest) for name, rest in DENSE.items()},
    **{case.__name__: case for case in (ssd, yolo, center_net, feature_pyramid, mask_rcnn)},
    **{case.__name__: case for case in (segmentation_loss, pipelines)},
}
