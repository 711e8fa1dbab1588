"""`python -m ndgrad warm`: compile the CPU kernels now, as when building an image."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ndgrad import autograd, gluon, optimizer
from ndgrad import ndarray as nd
from ndgrad.core.allocator import LARGE
from ndgrad.gluon import nn, rnn
from ndgrad.ndarray import NDArray, image
from ndgrad.operator import tiers


def _both_ways(function: Callable[[NDArray], NDArray], x: NDArray) -> None:
    x = x.copy()
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward()


def _layers() -> None:
    images, steps = nd.ones((8, 16, 8, 8)), nd.ones((16, 8, 16))
    labels, cross_entropy = nd.zeros((16, 8)), gluon.loss.SoftmaxCrossEntropyLoss()
    on_images = [
        nn.Conv2D(16, 3, padding=1, activation="relu"),
        nn.Conv2D(16, 3, groups=16, activation="sigmoid"),
        nn.Conv2D(16, 3, layout="NHWC", activation="tanh"),
        *(nn.BatchNorm(), nn.InstanceNorm(), nn.MaxPool2D(), nn.AvgPool2D(), nn.GlobalAvgPool2D()),
    ]
    on_steps = [
        *(nn.Dense(16), nn.LayerNorm(), nn.Dropout(0.5), nn.GELU(), nn.LeakyReLU(0.1), nn.ELU()),
        *(rnn.LSTM(16), rnn.GRU(16), nn.Embedding(4, 16), nn.Embedding(4, 16, sparse_grad=True)),
    ]
    for x, layers in (images, on_images), (steps, on_steps):
        for layer in layers:
            layer.initialize("ones")
            _both_ways(layer, x)
            layer(x)
    wide = nd.ones((64, 64, 3, 3))  # for Winograd's kernel
    nd.Convolution(wide, wide, kernel=(3, 3), num_filter=64, no_bias=True)
    for layer in on_steps[6:8]:
        _both_ways(layer, steps[:1])
    for function in nd.softmax, nd.log_softmax, lambda x: cross_entropy(x, labels):
        _both_ways(function, steps)
    _both_ways(lambda x: nd.LRN(x, nsize=3), images)
    _both_ways(lambda x: nd.contrib.BilinearResize2D(x, height=9, width=9), images)
    _both_ways(lambda x: nd.L2Normalization(x) + nd.L2Normalization(x, mode="channel"), images)


def _detectors() -> None:
    boxes = nd.ones((4, 6))
    nd.contrib.box_nms(boxes)
    _both_ways(lambda x: nd.BilinearSampler(x, x), nd.ones((1, 2, 4, 4)))
    nd.contrib.box_iou(boxes[:, 2:], boxes[:, 2:])
    nd.ROIPooling(nd.ones((2, 16, 4, 4)), boxes[:, 1:], pooled_size=2, spatial_scale=1)


def _arrays() -> None:
    x = nd.arange(64 * 256).reshape(64, 256)
    for axis in None, 0, 1:
        for reduce in nd.sum, nd.norm, nd.max, nd.argmax:
            _both_ways(functools.partial(reduce, axis=axis), x)
    nd.where(nd.ones(LARGE, dtype=bool), nd.ones(LARGE), nd.ones(LARGE))
    nd.topk(x, k=2)
    nd.argsort(x)
    image.to_tensor(image.resize(nd.ones((8, 8, 3), dtype="uint8"), 4))
    x.reshape(-1, 8).max(axis=1)
    nd.binary_dense(nd.binarize_pack(x), nd.binarize_pack(x))
    csr, other = (nd.eye(64, 256, k).tostype("csr") for k in (0, 1))
    for matrix in csr + other, csr * other, csr.T:
        matrix.sum(axis=1)
        matrix.norm(axis=1)
    _both_ways(lambda weight: nd.dot(csr, weight), x.T)


def _segments() -> None:
    x, ids = nd.ones((8, 4)), nd.arange(8)
    for mode in "sum", "max":
        _both_ways(functools.partial(nd.segment_reduce, ids=ids, num_segments=8, mode=mode), x)
    _both_ways(lambda x: nd.segment_softmax(x, ids, 8), x)
    _both_ways(lambda table: nd.embedding_bag(ids, nd.arange(9), table), x)
    nd.sparse.sddmm(nd.eye(8).tostype("csr"), x, x)[ids, ids]
    _both_ways(lambda x: nd.sparse.dot(nd.eye(8).tostype("csr"), x, values=x[:, 0]), x)
    nd.topk_dot(x, x, 2)
    hashed = nn.HashEmbedding(4)
    hashed.initialize()
    with autograd.train_mode():
        hashed(ids)


def _optimizers() -> None:
    weight = nd.ones((8, 8))
    choices = [optimizer.create(name) for name in ("sgd", "adam", "adamw", "adagrad", "rmsprop")]
    choices += optimizer.GroupAdaGrad(), optimizer.LAMB(lazy_update=True), optimizer.SGLD()
    for each in optimizer.SGD(momentum=0.9), *choices, optimizer.AdamW(lazy_update="exact"):
        update = optimizer.get_updater(each)
        update(0, weight.copy(), weight)
        update(0, nd.eye(8, 8, 1).tostype("row_sparse"), weight)
    weight.asnumpy()  # which catches up the row that the last step skipped


def warm() -> None:
    """Run each CPU kernel in its usual float32 forms. Others still compile when they are met."""
    chosen, tiers.settings.kernels = tiers.settings.kernels, "tuned"
    try:
        _layers()
        _detectors()
        _arrays()
        _segments()
        _optimizers()
        nd.ones(1 << 20).sum()  # on several threads, if there are any
    finally:
        tiers.settings.kernels = chosen
