"""Transforms in graphs, under `hybridize`, and on the arrays of `mx.np`."""

import numpy as np

import ndgrad as mx
from ndgrad.gluon.data.vision import transforms
from tests.image import cases


def preprocessing():
    net = mx.gluon.nn.HybridSequential()
    net.add(transforms.Resize(8, keep_ratio=True), transforms.CropResize(1, 0, 6, 7, (5, 4)))
    net.add(transforms.ToTensor(), transforms.Normalize((0.1, 0.2, 0.3), 0.5), transforms.Cast())
    return net


def test_transforms_export(tmp_path):
    net, image = preprocessing(), cases.picture(mx, "uint8")
    wanted = net(image).asnumpy()
    net.hybridize()
    net(image)
    net.export(str(tmp_path / "net"))
    assert '"_image_resize"' in (tmp_path / "net-symbol.json").read_text()
    loaded = mx.gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data")
    np.testing.assert_array_equal(loaded(image).asnumpy(), wanted)


def test_hybridized_transforms_keep_drawing():
    net, image = mx.gluon.nn.HybridSequential(), cases.picture(mx)
    net.add(transforms.RandomBrightness(0.5), transforms.RandomFlipLeftRight())
    net.hybridize()
    assert len({net(image).asnumpy().tobytes() for _ in range(6)}) == 6


def test_images_are_numpy_arrays_when_those_are_asked_for():
    steps = transforms.Compose([transforms.CenterCrop(9), preprocessing(), transforms.Rotate(30)])
    wanted = steps(cases.picture(mx, "uint8")).asnumpy()
    with mx.util.np_array():
        found = steps(mx.image.imread(cases.PICTURES / "rgb.png"))
    assert isinstance(found, mx.np.ndarray)
    np.testing.assert_array_equal(found.asnumpy(), wanted)


def test_random_rotation_turns_each_image_by_its_own_angle():
    planes = transforms.ToTensor()(cases.picture(mx))
    first, second = transforms.RandomRotation((10, 80))(mx.nd.stack(planes, planes))
    assert not mx.test_utils.same(first, second)
    assert transforms.RandomRotation((10, 80), rotate_with_proba=0)(planes) is planes
