"""Image classifiers, whose parameters have the names in MXNet's published files."""

from collections.abc import Callable

from ndgrad.core.errors import InvalidValueError
from ndgrad.gluon.model_zoo.vision.alexnet import *
from ndgrad.gluon.model_zoo.vision.densenet import *
from ndgrad.gluon.model_zoo.vision.inception import *
from ndgrad.gluon.model_zoo.vision.mobilenet import *
from ndgrad.gluon.model_zoo.vision.parts import Classifier as _Classifier
from ndgrad.gluon.model_zoo.vision.resnet import *
from ndgrad.gluon.model_zoo.vision.squeezenet import *
from ndgrad.gluon.model_zoo.vision.vgg import *

_MAKERS: list[Callable[..., _Classifier]] = [
    alexnet, densenet121, densenet161, densenet169, densenet201, inception_v3, mobilenet0_25,
    mobilenet0_5, mobilenet0_75, mobilenet1_0, mobilenet_v2_0_25, mobilenet_v2_0_5,
    mobilenet_v2_0_75, mobilenet_v2_1_0, resnet18_v1, resnet34_v1, resnet50_v1, resnet101_v1,
    resnet152_v1, resnet18_v2, resnet34_v2, resnet50_v2, resnet101_v2, resnet152_v2, squeezenet1_0,
    squeezenet1_1, vgg11, vgg13, vgg16, vgg19, vgg11_bn, vgg13_bn, vgg16_bn, vgg19_bn,
]  # fmt: skip


def _bare(name: str) -> str:
    return name.lower().replace("_", "").replace(".", "")


def get_model(name: str, **kwargs: object) -> _Classifier:
    """Make an image classifier by its name.

    Args:
        name: The name of its function here or of its published file, such as "resnet50_v2",
            "mobilenetv2_1.0" or "inceptionv3". Case, dots and underscores do not matter.
        **kwargs: That function's arguments: `classes`; `pretrained`, to load the published weights
            onto `ctx` from the folder `root`; and what else the network takes.

    Examples:
        >>> mx.gluon.model_zoo.vision.get_model("resnet18_v1", classes=10).output.weight.shape
        (10, 512)
    """
    for make in _MAKERS:
        if _bare(make.__name__) == _bare(name):
            return make(**kwargs)
    known = ", ".join(make.__name__ for make in _MAKERS)
    raise InvalidValueError(f"get_model: there is no model {name!r}; there are {known}")
