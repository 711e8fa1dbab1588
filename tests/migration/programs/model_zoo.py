"""The model zoo: every network's parameter names, and each family's results."""

import zlib

import numpy as np
from common import digest, noise
from mxnet import nd
from mxnet.gluon.model_zoo import vision

NAMES = [
    *(f"resnet{depth}_v{version}" for depth in (18, 34, 50, 101, 152) for version in (1, 2)),
    *(f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
    *(f"mobilenet{v}{width}" for v in ("", "v2_") for width in (1.0, 0.75, 0.5, 0.25)),
    *("alexnet", "inceptionv3", "squeezenet1.0", "squeezenet1.1"),
]


def checksum(net):
    """Of the parameters' paths, names and declared shapes, which published files rely on."""
    params = net._collect_params_with_prefix()
    lines = sorted(f"{path} {each.name} {each.shape}" for path, each in params.items())
    return zlib.crc32("\n".join(lines).encode())


def predicted(net, size):
    images, pool = noise(1, 3, size, size), noise(10007).asnumpy()
    net.initialize("zeros")
    net(images)
    for path, param in net._collect_params_with_prefix().items():
        values = np.resize(np.roll(pool, zlib.crc32(path.encode())), param.shape)
        if path.endswith("weight"):
            values *= (2 / values[0].size) ** 0.5
        else:
            values = values * 0.1 + path.endswith(("_var", "gamma"))
        param.set_data(nd.array(values))
    scores = net(images)
    return digest(scores / scores.abs().max())


def results():
    blocks = vision.BasicBlockV1, vision.BottleneckV1, vision.BasicBlockV2, vision.BottleneckV2
    versions = vision.ResNetV1, vision.ResNetV1, vision.ResNetV2, vision.ResNetV2
    small = [
        *(
            (net(block, [2, 1], [8, 16, 32], 5), 40)
            for net, block in zip(versions, blocks, strict=True)
        ),
        (vision.ResNetV2(vision.BasicBlockV2, [1], [8, 8], 5, thumbnail=True), 8),
        (vision.VGG([1, 2], [4, 8], 5, batch_norm=True), 8),
        (vision.DenseNet(8, 4, [2, 2], dropout=0.1, classes=5), 56),
        (vision.alexnet(classes=5), 67),
        (vision.inception_v3(classes=5), 299),
        (vision.squeezenet1_0(classes=5), 224),
        (vision.squeezenet1_1(classes=5), 224),
        (vision.mobilenet0_25(classes=5), 64),
        (vision.mobilenet_v2_0_25(classes=5), 64),
    ]
    return {
        "names": {name: checksum(vision.get_model(name)) for name in NAMES},
        "scores": [predicted(net, size) for net, size in small],
    }
