"""DataLoader's workers, the vision datasets and the transforms."""

import gzip
import multiprocessing
import os
import random
import struct
import sys
import time

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.gluon.data import DataLoader, SimpleDataset, vision
from ndgrad.gluon.data.vision import transforms

both_pools = pytest.mark.parametrize("thread_pool", [False, True])
PIXELS = np.random.default_rng(0).integers(256, size=(2, 3, 32, 32), dtype=np.uint8)


def loader(sample, count=6, **options):
    return DataLoader(SimpleDataset(range(count)).transform(sample), 1, num_workers=2, **options)


@both_pools
def test_workers_overlap_with_each_other_and_with_training(thread_pool):
    meeting = multiprocessing.Barrier(3)

    def sample(i):
        if i in (1, 2):
            meeting.wait(20)
        return i

    batches = iter(loader(sample, thread_pool=thread_pool))
    first = next(batches)
    meeting.wait(20)
    assert [int(x) for x in (first, *batches)] == list(range(6))


@both_pools
def test_errors_are_passed_on(thread_pool):
    with pytest.raises(ZeroDivisionError):
        list(loader(lambda i: 1 / (i - 3), thread_pool=thread_pool))


def test_dead_worker():
    with pytest.raises(mx.MXNetError, match="worker died"):
        list(loader(lambda i: os._exit(1) if i == 3 else i))
    assert not multiprocessing.active_children()


def test_timeout():
    with pytest.raises(mx.MXNetError, match=r"timeout=0\.2"):
        list(loader(lambda i: time.sleep(600), timeout=0.2))
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("delay", [0, 600])
def test_early_exit_ends_the_workers(delay):
    for _ in loader(lambda i: time.sleep(delay * i) or i, 100, timeout=1):
        break
    assert not multiprocessing.active_children()


def test_random_streams_differ_but_follow_the_seed():
    def draws():
        mx.random.seed(1)
        batches = loader(lambda i: [random.random(), np.random.rand(), float(nd.random.uniform())])
        return [value for _ in range(2) for x in batches for value in x.asnumpy().ravel()]

    first = draws()
    assert len(set(first)) == 36
    assert draws() == first


def test_sparse_rows_make_sparse_batches():
    table = nd.eye(4).tostype("csr")
    (batch,) = DataLoader(SimpleDataset(table), 4, num_workers=1)
    assert batch.stype == "csr" and mx.test_utils.same(batch, table)


@pytest.mark.parametrize("kind", [vision.MNIST, vision.FashionMNIST])
def test_mnist(tmp_path, kind):
    images = tmp_path / "t10k-images-idx3-ubyte.gz"
    images.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 2, 32, 32) + PIXELS[:, 0].tobytes()))
    with pytest.raises(mx.MXNetError, match=r"t10k-labels-idx1-ubyte\.gz is missing"):
        kind(tmp_path, train=False)
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I2B", 0x801, 2, 7, 3))
    ((x, y),) = DataLoader(kind(tmp_path, train=False).transform_first(transforms.ToTensor()), 2)
    np.testing.assert_allclose(x.asnumpy(), PIXELS[:, :1] / 255, rtol=1e-6)
    assert (y.asnumpy().tolist(), y.dtype) == ([7, 3], np.int32)
    longer = gzip.compress(gzip.decompress(images.read_bytes()) + b"more")
    for damaged in (images.read_bytes()[:-20], b"<html>", gzip.compress(b"short"), longer):
        images.write_bytes(damaged)
        with pytest.raises(mx.MXNetError, match="t10k-images"):
            kind(tmp_path, train=False)


def test_cifar(tmp_path):
    for name, labels in (("test_batch.bin", b"\7"), ("test.bin", b"\3\x2a")):
        (tmp_path / name).write_bytes(b"".join(labels + image.tobytes() for image in PIXELS))
    hundred = [vision.CIFAR100(tmp_path, fine, train=False) for fine in (False, True)]
    for samples, label in zip([vision.CIFAR10(tmp_path, False), *hundred], (7, 3, 42), strict=True):
        assert (len(samples), samples[1][1]) == (2, label)
        assert mx.test_utils.same(samples[1][0], PIXELS[1].transpose(1, 2, 0))


@pytest.mark.parametrize(
    "transform",
    [
        transforms.RandomResizedCrop(32),
        transforms.RandomFlipLeftRight(),
        transforms.RandomFlipTopBottom(),
        transforms.RandomBrightness(0.5),
        transforms.RandomContrast(0.5),
        transforms.RandomSaturation(0.5),
        transforms.RandomHue(0.3),
        transforms.RandomLighting(0.5),
        transforms.RandomApply(transforms.RandomColorJitter(0.4, 0.4, 0.4, 0.1)),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_random_transforms_vary_and_follow_the_seed(transform):
    def results(x):
        mx.random.seed(0)
        return [transform(x).asnumpy() for _ in range(8)]

    batch = nd.array(PIXELS.transpose(0, 2, 3, 1), dtype="uint8")
    for x in (batch[0], batch, batch[0].astype("float32")):
        first = results(x)
        assert {(y.shape, y.dtype.type) for y in first} == {(x.shape, x.dtype)}
        assert len({y.tobytes() for y in first}) > 1
        np.testing.assert_array_equal(results(x), first)


def test_colour_changes_leave_grey_alone():
    grey = nd.full((4, 4, 3), 100, dtype="uint8")
    assert mx.test_utils.same(transforms.RandomColorJitter(0, 0.9, 0.9, 0.5)(grey), grey)


def test_normalize_needs_channels_first():
    with pytest.raises(mx.MXNetError, match="ToTensor"):
        transforms.Normalize((0, 0, 0), 1)(nd.ones((8, 8, 3)))


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_workers_are_still_forked_once_pythons_default_has_been_set(monkeypatch):
    """As on Python 3.14 after any use of multiprocessing, such as a progress bar's lock."""
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: ["forkserver", "fork"])
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: "forkserver")
    doubled = SimpleDataset([1, 2]).transform(lambda x: 2 * x)
    (batch,) = DataLoader(doubled, 2, num_workers=1)
    assert batch.asnumpy().tolist() == [2, 4]
