"""`python -m ndgrad pack`: a folder of images as a record file, with its index and list."""

from __future__ import annotations

import collections
import contextlib
import os
import random
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from ndgrad.core.critical import import_late
from ndgrad.core.disk import Path, accessing, as_path, replacing
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.core.threads import get_num_threads
from ndgrad.io.image_lists import Listed, read_list
from ndgrad.operator.image import resampling
from ndgrad.recordio import codec, pack
from ndgrad.recordio.framing import framed, index_line

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm")
_AHEAD = 64  # images


def _raise(error: OSError) -> None:
    raise error


def _found(root: str) -> tuple[dict[int, Listed], list[str]]:
    """The images under `root`, and the folders that hold them, whose positions are the labels."""
    images: list[Listed] = []
    classes: list[str] = []
    with accessing("pack", root):
        for folder, inner, names in os.walk(root, onerror=_raise, followlinks=True):
            real = os.path.realpath(folder) + os.sep
            inner[:] = sorted(
                name
                for name in inner
                # A link to a folder above would never end.
                if name[0] != "." and not real.startswith(os.path.realpath(real + name) + os.sep)
            )
            paths = [
                os.path.relpath(os.path.join(folder, name), root)
                for name in sorted(names)
                if name[0] != "." and name.lower().endswith(_SUFFIXES)
            ]
            images += [Listed(np.array([len(classes)]), path) for path in paths]
            classes += [os.path.relpath(folder, root)] if paths else []
    if not images:
        raise InvalidValueError(f"pack: {root} has no images")
    return dict(enumerate(images)), classes


def _record(root: str, key: int, image: Listed, resize: int, quality: int) -> bytes:
    with accessing("pack", os.path.join(root, image.path)) as path, naming(f"pack: {path}"):
        with open(path, "rb") as stream:
            content = stream.read()
        pixels = codec.decode(content, 3, upright=True)  # so that damage shows now
        size = old = pixels.shape[:2]
        if resize:
            size = resampling.shorter_side_at(resize, *old)
            pixels = resampling.resample(
                np, pixels, *resampling.taps(old, size, resampling.AUTOMATIC)
            )
        if size != old or not codec.is_portable(content):
            content = codec.encode(pixels, ".jpg", quality)
        label = image.labels[0] if len(image.labels) == 1 else image.labels.tolist()
        return framed(pack((0, label, key, 0), content))


def _list_line(key: int, image: Listed) -> bytes:
    if any(character in image.path for character in "\t\n\r"):
        raise InvalidValueError(f"pack: a list cannot hold the file name {image.path!r}")
    return os.fsencode("\t".join([str(key), *map(str, image.labels), image.path]) + "\n")


def pack_folder(
    root: Path,
    prefix: Path,
    listing: Path | None = None,
    resize: int = 0,
    quality: int = 95,
    shuffle: bool = False,
) -> tuple[int, list[str]]:
    """Write `prefix.rec` and `.idx`, and give the number of images and the classes' names.

    Without `listing`, each folder that holds images is a class, and `prefix.lst` is written too.
    If any image is refused, no file changes.
    """
    root, prefix = as_path("pack", root), as_path("pack", prefix).removesuffix(".rec")
    if resize < 0 or not 0 <= quality <= 100:
        raise InvalidValueError("pack: resize must not be negative, and quality runs from 0 to 100")
    images, classes = _found(root) if listing is None else (read_list("pack", listing), [])
    keys = random.Random(0).sample(list(images), len(images)) if shuffle else list(images)

    def records(threads: ThreadPoolExecutor) -> Iterator[bytes]:
        ahead: collections.deque[Future[bytes]] = collections.deque()
        for key in keys:
            ahead.append(threads.submit(_record, root, key, images[key], resize, quality))
            if len(ahead) > _AHEAD:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)

    with contextlib.ExitStack() as stack:
        if listing is None:
            lines = stack.enter_context(replacing("pack", f"{prefix}.lst"))
            lines.writelines(_list_line(key, images[key]) for key in keys)
        index, data = (
            stack.enter_context(replacing("pack", prefix + end)) for end in (".idx", ".rec")
        )
        threads = stack.enter_context(ThreadPoolExecutor(get_num_threads()))
        shown = import_late("tqdm").tqdm(keys, unit=" images", disable=None)
        for key, record in zip(stack.enter_context(shown), records(threads), strict=True):
            index.write(index_line(key, data.tell()))
            data.write(record)
    return len(keys), classes
