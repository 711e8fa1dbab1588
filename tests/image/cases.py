"""Calls that work in MXNet and here alike. Each gives arrays, and says how far they may differ.

Run by MXNet 1.9.1, this file wrote `fixtures/mxnet.npz`, and the record file beside it.
"""

import random
import struct
import tempfile
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures"
PICTURES = FIXTURES / "pictures"
MAGIC = struct.pack("<I", 0xCED7230A)
AWKWARD = [b"", b"abcde", MAGIC, b"1234" + MAGIC + MAGIC + b"x", b"1" + MAGIC + b"234" + MAGIC]
CASES = {}


def case(tolerance):
    def add(function):
        CASES[function.__name__] = function, tolerance
        return function

    return add


def picture(mx, dtype="float32"):
    return mx.image.imread(str(PICTURES / "rgb.png")).astype(dtype)


def write_awkward(mx, folder):
    writer = mx.recordio.MXIndexedRecordIO(f"{folder}/awkward.idx", f"{folder}/awkward.rec", "w")
    for key, content in enumerate(AWKWARD):
        writer.write_idx(7 * key, content)
    writer.write_idx(1, mx.recordio.pack((0, 2.5, 3, 2**40), b"one label"))
    writer.write_idx(2, mx.recordio.pack((0, [1, 2, 3], 4, 5), b"three labels"))
    writer.close()


def records(mx, folder, names, labels=None):
    paths = {"path_imgidx": f"{folder}/a.idx", "path_imgrec": f"{folder}/a.rec"}
    writer = mx.recordio.MXIndexedRecordIO(*paths.values(), "w")
    for key, name in enumerate(names):
        header = 0, key if labels is None else labels[key], key, 0
        writer.write_idx(key, mx.recordio.pack(header, (PICTURES / name).read_bytes()))
    writer.close()
    return paths


def passes(batches, count=1):
    for _ in range(count):
        for batch in batches:
            yield from (batch.data[0].asnumpy(), batch.label[0].asnumpy() * 1000, batch.pad * 1000)
        batches.reset()


@case(0)
def colour_pictures(mx, folder):
    yield from (mx.image.imread(str(path)) for path in sorted(PICTURES.iterdir()))
    yield mx.image.imdecode((PICTURES / "rgb.jpg").read_bytes(), to_rgb=0)


@case(1)
def grey_pictures(mx, folder):
    return [mx.image.imread(str(path), 0) for path in sorted(PICTURES.iterdir())]


def resized(mx, dtype):
    sizes = (5, 4), (7, 5), (17, 13), (20, 6)
    x = picture(mx, dtype)
    return [mx.image.imresize(x, *size, interp=code) for size in sizes for code in range(5)]


@case(1e-3)
def resized_floats(mx, folder):
    return resized(mx, "float32")


@case(1)
def resized_bytes(mx, folder):
    return resized(mx, "uint8")


@case(1e-3)
def operators(mx, folder):
    image = mx.nd.image
    for x in picture(mx), picture(mx, "uint8"):
        yield image.normalize(image.to_tensor(x), (0.1, 0.2, 0.3), (0.5, 0.6, 0.7))
        yield from (image.crop(x, 1, 2, 5, 3), image.flip_left_right(x), image.flip_top_bottom(x))
        yield from (image.random_brightness(x, 1.37, 1.37), image.random_contrast(x, 0.37, 0.37))
        yield image.adjust_lighting(x, (0.1, -0.2, 0.3))
    yield from (image.random_hue(picture(mx), turn, turn) for turn in (0.37, 1.1))
    yield image.resize(mx.nd.stack(picture(mx), picture(mx) / 2), 7, keep_ratio=True)


@case(2e-3)
def functions(mx, folder):
    x, image = picture(mx), mx.image
    yield from (image.resize_short(x, 7, 9), image.fixed_crop(x, 2, 1, 6, 7, (9, 4)))
    for size in (5, 4), (20, 12):
        yield from (*image.center_crop(x, size), *image.random_crop(x, size))
        yield from image.random_size_crop(x, size, 0.3, (0.5, 2))
    yield from (
        image.copyMakeBorder(x[:3, :4], 1, 2, 5, 0, type=kind, value=7) for kind in range(5)
    )
    yield image.copyMakeBorder(x, 1, 0, 0, 1, values=(1, 2))
    planes = x.transpose((2, 0, 1))
    for zoom in (False, False), (True, False), (False, True):
        yield image.imrotate(planes, 25, *zoom)
        yield image.random_rotate(mx.nd.stack(planes, planes), (-150, 150), *zoom)


@case(1e-3)
def augmenters(mx, folder):
    colours = {"brightness": 0.3, "contrast": 0.3, "saturation": 0.3, "hue": 0.3, "pca_noise": 0.1}
    steps = mx.image.CreateAugmenter(
        (3, 6, 5), 12, True, True, True, True, True, **colours, rand_gray=0.3, inter_method=10
    )
    return [mx.image.SequentialAug(steps)(picture(mx)) for _ in range(8)]


@case(1e-2)
def detection_augmenters(mx, folder):
    steps = mx.image.CreateDetAugmenter((3, 6, 5), 40, 0.7, 0.7, rand_mirror=True)
    for _ in range(20):
        x, label = picture(mx), np.array([[0, 0.1, 0.2, 0.5, 0.7], [1, 0.6, 0.1, 0.9, 0.4]])
        for step in steps:
            x, label = step(x, label)
        yield from (x, label * 1000)


@case(0)
def image_iter(mx, folder):
    names = ["rgb.png", "grey.png", "pal.png", "cmyk.jpg", "bit.png"]
    paths = records(mx, folder, names)
    for handle in "pad", "discard", "roll_over":
        yield from passes(mx.image.ImageIter(3, (3, 2, 2), last_batch_handle=handle, **paths), 3)
    yield from passes(mx.image.ImageIter(2, (3, 2, 2), part_index=1, num_parts=2, **paths))
    listed = [[[i, 2 * i], name] for i, name in enumerate(names)]
    yield from passes(mx.image.ImageIter(5, (3, 2, 2), 2, imglist=listed, path_root=str(PICTURES)))


BOXES = [[2, 5, 0, 0.1, 0.2, 0.5, 0.7, 1, 0.6, 0.1, 0.9, 0.4], [3, 5, 9, 2, 0.3, 0.3, 0.8, 0.9]]


@case(1)
def detection_iters(mx, folder):
    paths = records(mx, folder, ["rgb.png", "pal.png"], BOXES)
    batches = mx.image.ImageDetIter(2, (3, 5, 6), **paths)
    batches.reshape(label_shape=(3, 5))
    yield from passes(batches)
    for options in {}, {"rand_mirror_prob": 1, "mean_r": 9, "std_g": 2, "label_pad_width": 14}:
        shape = {"data_shape": (3, 5, 6), "batch_size": 2, "verbose": False}
        yield from passes(
            mx.io.ImageDetRecordIter(path_imgrec=paths["path_imgrec"], **shape, **options)
        )


def record_batches(mx, paths, kind="ImageRecordIter", **options):
    options = {"data_shape": (3, 6, 8), "batch_size": 2, "verbose": False, **paths, **options}
    return passes(getattr(mx.io, kind)(**options))


@case(1.01)
def record_iter(mx, folder):
    paths = records(mx, folder, ["rgb.jpg", "exif.jpg", "grey.png", "exif3.jpg", "rgba.png"])
    for options in (
        {},
        {"resize": 8, "mirror": True, "mean_r": 100, "std_g": 2, "std_b": 3, "scale": 0.5},
        {"data_shape": (3, 12, 15), "inter_method": 2},
        {"data_shape": (1, 10, 12), "pad": 1, "fill_value": 9},
        {"min_crop_size": 9, "max_crop_size": 9},
        {"num_parts": 2, "part_index": 1},
        {"num_parts": 2, "part_index": 1, "path_imgidx": ""},
        {"kind": "ImageRecordUInt8Iter"},
        {"kind": "ImageRecordInt8Iter", "mean_r": 128, "mean_g": 128, "mean_b": 128},
    ):
        yield from record_batches(mx, paths, **options)


@case(5)
def warped_records(mx, folder):
    paths = records(mx, folder, ["rgb.png", "rgb.jpg"], [[1, 2], [3, 4]])
    aspect = {"min_aspect_ratio": 1.5, "max_aspect_ratio": 1.5}
    for options in {"rotate": 30}, {"min_random_scale": 1.5, "max_random_scale": 1.5}, aspect:
        yield from record_batches(mx, paths, data_shape=(3, 10, 14), label_width=2, **options)


@case(0)
def mnist_iter(mx, folder):
    paths = {"image": f"{folder}/images", "label": f"{folder}/labels"}
    Path(paths["image"]).write_bytes(struct.pack(">4I", 0x803, 7, 2, 3) + bytes(range(0, 252, 6)))
    Path(paths["label"]).write_bytes(struct.pack(">2I", 0x801, 7) + bytes(range(7)))
    for options in {}, {"flat": True, "num_parts": 2, "part_index": 1}:
        yield from passes(
            mx.io.MNISTIter(**paths, batch_size=3, shuffle=False, silent=True, **options)
        )


@case(1e-3)
def deformable_layers(mx, folder):
    cnn, x = mx.gluon.contrib.cnn, mx.nd.array(np.random.standard_normal((1, 4, 4, 5)))
    for layer in (
        cnn.DeformableConvolution(2, 3, padding=1, num_deformable_group=2, activation="relu"),
        cnn.ModulatedDeformableConvolution(2, 3, padding=1, use_bias=False, in_channels=4),
        mx.gluon.contrib.nn.SyncBatchNorm(),
    ):
        layer.initialize("ones")
        layer(x)
        for name, param in sorted(layer._collect_params_with_prefix().items()):
            param.set_data(mx.nd.array(np.random.uniform(0, 0.3, param.shape)))
            yield [*name.encode(), *param.name.replace(layer.prefix, layer._alias()).encode()]
        yield layer(x)


def run(mx, name, folder):
    random.seed(0)
    np.random.seed(0)
    found = CASES[name][0](mx, folder)
    return [x.asnumpy() if hasattr(x, "asnumpy") else np.array(x) for x in found]


if __name__ == "__main__":
    import mxnet

    write_awkward(mxnet, FIXTURES)
    with tempfile.TemporaryDirectory() as scratch:
        arrays = {f"{n} {i}": x for n in CASES for i, x in enumerate(run(mxnet, n, scratch))}
    np.savez_compressed(FIXTURES / "mxnet.npz", **arrays)
