"""Finding, recognising and describing faces.

The library only runs checkpoints. So MXNet writes small ones, of the kinds of layer in the
published RetinaFace and ArcFace, and both sides load those.
"""

import mxnet as mx
import numpy as np
from insightface.app import FaceAnalysis
from insightface.model_zoo import face_detection, face_genderage, face_recognition


def unit(x, name, channels, stride=1, groups=1):
    shape = {"kernel": (3, 3), "pad": (1, 1), "stride": (stride, stride), "num_group": groups}
    x = mx.sym.Convolution(x, num_filter=channels, no_bias=True, name=name, **shape)
    x = mx.sym.BatchNorm(x, fix_gamma=False, eps=2e-5, name=f"{name}_bn")
    return mx.sym.LeakyReLU(x, act_type="prelu", name=f"{name}_prelu")


def stem():
    return unit((mx.sym.var("data") - 127.5) * 0.0078125, "stem", 8, 2)


def embedder(width):
    x = stem()
    for number in range(3):
        x = unit(x, f"down{number}", 8, 2)
        x = x + unit(x, f"depthwise{number}", 8, groups=8)
    x = mx.sym.FullyConnected(mx.sym.Dropout(x, p=0.4), num_hidden=width, name="pre_fc1")
    return mx.sym.SoftmaxOutput(mx.sym.BatchNorm(x, name="fc1"), name="softmax")


def detector():
    x, levels, outputs = unit(stem(), "stride4", 8, 2), [], []
    for stride in 8, 16, 32:
        levels.append(x := unit(x, f"stride{stride}", 8, 2))
    for stride, level in zip((32, 16, 8), reversed(levels), strict=True):
        if stride < 32:
            x = level + mx.sym.Crop(mx.sym.UpSampling(x, scale=2, sample_type="nearest"), level)
        scores, boxes, points = (
            mx.sym.Convolution(x, kernel=(1, 1), num_filter=2 * count, name=f"head{stride}_{count}")
            for count in (2, 4, 10)
        )
        scores = mx.sym.SoftmaxActivation(scores.reshape((0, 2, -1, 0)), mode="channel")
        outputs += [scores.reshape((0, 4, -1, 0)), boxes, points]
    return mx.sym.Group(outputs)


def checkpoint(trial, name, net, labels=("softmax_label",)):
    module = mx.mod.Module(net, label_names=labels)
    module.bind([("data", (1, 3, 112, 112))], [(each, (1,)) for each in labels] or None)
    module.init_params(mx.init.Xavier(magnitude=6))
    module.save_checkpoint(str(trial.own / name), 0)
    return str(trial.reference / f"{name}-0000.params")


def picture(height, width):
    return np.random.RandomState(height).randint(0, 256, (height, width, 3)).astype(np.uint8)


def recognizer(trial):
    return face_recognition.FaceRecognition("", True, checkpoint(trial, "arcface", embedder(16)))


def finder(trial):
    return face_detection.FaceDetector(checkpoint(trial, "retinaface", detector(), ()), "net3")


def recognition(trial):
    model = recognizer(trial)
    model.prepare(-1)
    trial.note("embedding", model.get_embedding(picture(112, 112)))
    trial.note("similarity", model.compute_sim(picture(112, 112), picture(112, 112)[::-1]))


def detection(trial):
    model = finder(trial)
    model.prepare(-1)
    for size in (100, 150), (75, 60):
        trial.note(f"faces in {size}", [part[:5] for part in model.detect(picture(*size))])


def analysis(trial):
    app = FaceAnalysis.__new__(FaceAnalysis)  # whose constructor would fetch the published models
    app.det_model, app.rec_model = finder(trial), recognizer(trial)
    app.ga_model = face_genderage.FaceGenderage("", True, checkpoint(trial, "age", embedder(202)))
    app.prepare(-1)
    (face,) = app.get(picture(96, 96), det_thresh=0.5, max_num=1)
    trial.note("face", [face.bbox, face.landmark, face.gender])


CASES = {case.__name__: case for case in (detection, recognition, analysis)}
