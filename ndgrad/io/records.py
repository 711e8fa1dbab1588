"""What the iterators over image records share: parts, order, and threads that decode ahead."""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
import inspect
import itertools
import os
import random
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, quiet_context
from ndgrad.core.context import CPU
from ndgrad.core.disk import Path, accessing, as_path
from ndgrad.core.dtypes import FLOAT32, Shape, as_dtype, as_shape
from ndgrad.core.errors import naming, warn
from ndgrad.core.threads import get_num_threads
from ndgrad.io.batches import DataBatch, DataDesc, MXDataIter, check_part
from ndgrad.io.image_lists import read_list
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.image.tensors import write_planes
from ndgrad.random import _iterators
from ndgrad.recordio import codec, unpack
from ndgrad.recordio.framing import RecordFile, read_index

Kind = TypeVar("Kind", bound=type)
Place = tuple[RecordFile, int]


def lenient(kind: Kind) -> Kind:
    """As in MXNet, let a dataclass take its numbers as text, and options that it does not have.

    Its docstring gains the `Args:` of its base's. In both, that section comes last.
    """
    strict: Callable[..., None] = vars(kind)["__init__"]
    types = {field.name: str(field.type) for field in dataclasses.fields(kind)}

    @functools.wraps(strict)
    def initialize(self: object, **given: object) -> None:
        name, options = type(self).__name__, {}
        if unknown := sorted(given.keys() - types.keys()):
            warn(f"{name}: there is no option {', '.join(unknown)}, so it has no effect")
        with naming(name):
            for key in given.keys() & types.keys():
                value, takes_text = given[key], types[key].startswith(("str", "Path", "DType"))
                options[key] = value if takes_text or not isinstance(value, str) else _read(value)
            strict(self, **options)

    for base, name in itertools.product(kind.__mro__, types):
        if name in vars(base):  # the defaults are the constructor's, and no attributes of the class
            delattr(base, name)
    kind.__init__ = initialize  # type: ignore[misc]
    text, _, own = (inspect.getdoc(kind) or "").partition("\n\nArgs:")
    inherited = (inspect.getdoc(kind.__mro__[1]) or "").partition("\n\nArgs:")[2]
    kind.__doc__ = f"{text}\n\nArgs:{inherited}{own}"
    return kind


def _read(text: str) -> object:
    try:
        return ast.literal_eval(text.capitalize() if text.isalpha() else text)
    except (SyntaxError, ValueError):
        raise ValueError(f"{text!r} is not a number, a truth value or a tuple") from None


class Sample(NamedTuple):
    """Bytes (height, width, channel), to be stored, perhaps mirrored, as `x * gain + bias`."""

    pixels: Buffer
    labels: Buffer
    mirror: bool = False
    gain: float = 1
    bias: float = 0


class _Batch(NamedTuple):
    data: Buffer
    label: Buffer
    ids: Buffer
    pad: int
    work: list[Future[None]]


@dataclass(kw_only=True, eq=False, repr=False)
class RecordIter(MXDataIter):
    """The options that all iterators over image records have.

    Args:
        path_imgrec: A record file, a folder of them, or several paths joined by ";".
        data_shape: The shape of one image: `(channels, height, width)`, with 1 channel for grey, 3
            for RGB or 4 for RGBA.
        batch_size: The number of images in a batch.
        path_imgidx: The index of a single record file. Only the records in it are read; without it,
            the files are scanned once at the start.
        path_imglist: A `.lst` file, whose labels replace those of the records with the same ids.
        num_parts: Divides the records into this many consecutive runs, such as one for each rank.
            They have equal shares of the index, or without one, of the bytes.
        part_index: Which of them to read, from 0.
        shuffle: Take the records in a new random order in each pass.
        seed: Seeds that order and the augmentation.
        shuffle_chunk_seed: A second seed, for the order alone.
        seed_aug: Takes the place of `seed` for the augmentation.
        round_batch: Fill the last batch from the start of the pass, rather than with zeros.
        dtype: The type of the images: float32 (None), float16, float64, uint8 or int8. Integers are
            not normalized, except that int8 has the means subtracted. Labels are float32.
        data_name: The name of the data in `provide_data`.
        label_name: The name of the labels in `provide_label`.
        mean_img: An array file with a mean image, which is subtracted in place of the channels'
            means. If it is missing, it is computed and written.
        mean_r: Subtracted from the red, or grey, channel.
        mean_g: Subtracted from the green channel.
        mean_b: Subtracted from the blue channel.
        mean_a: Subtracted from the alpha channel.
        std_r: Then divides the red, or grey, channel, if it is positive.
        std_g: The same for green.
        std_b: The same for blue.
        std_a: The same for alpha.
        scale: Then multiplies all channels.
        preprocess_threads: How many threads decode, up to `mx.get_num_threads()`. The results do
            not depend on it.
        prefetch_buffer: How many batches are prepared ahead.
        shuffle_chunk_size: A hint, which changes nothing: all of a part is shuffled together.
        verbose: Changes nothing; no progress is printed.
        device_id: A hint, which changes nothing.
        ctx: A hint, which changes nothing: batches are on the CPU.
    """

    path_imgrec: Path
    data_shape: Shape
    batch_size: int
    path_imgidx: Path = ""
    path_imglist: Path = ""
    num_parts: int = 1
    part_index: int = 0
    shuffle: bool = False
    seed: int = 0
    shuffle_chunk_seed: int = 0
    seed_aug: int | None = None
    round_batch: bool = True
    dtype: DTypeLike | None = None
    data_name: str = "data"
    label_name: str = "softmax_label"
    mean_img: Path = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1
    preprocess_threads: int = 4
    prefetch_buffer: int = 4
    shuffle_chunk_size: int = 0
    verbose: bool = True
    device_id: int = 0
    ctx: str = "gpu"

    def __post_init__(self) -> None:
        self._name, self._dtype = type(self).__name__, as_dtype(self.dtype)
        self.data_shape = as_shape(self.data_shape)
        if len(self.data_shape) != 3 or self.data_shape[0] not in (1, 3, 4) or 0 in self.data_shape:
            raise ValueError(
                f"data_shape must be (1, 3 or 4, height, width), not {self.data_shape}"
            )
        for count in ("batch_size", "preprocess_threads", "prefetch_buffer"):
            as_int(getattr(self, count), count, least=1)
        one_of(self._dtype.name, ("float16", "float32", "float64", "uint8", "int8"), "dtype")
        check_part(self.num_parts, self.part_index)
        codec.pillow()
        self._listed = read_list(self._name, self.path_imglist) if self.path_imglist else None
        whole, self._places = self._find_records()
        width = self._label_width(whole)
        rows = (self.batch_size,) if width == 1 else (self.batch_size, width)
        shape = self.batch_size, *self.data_shape
        self.provide_data = [DataDesc(self.data_name, shape, self._dtype.type)]
        self.provide_label = [DataDesc(self.label_name, rows)]
        self._set_normalization()
        self._workers = min(self.preprocess_threads, get_num_threads())
        self._threads = ThreadPoolExecutor(self._workers, "ndgrad-decode")
        self._ahead: collections.deque[_Batch] = collections.deque()
        self._passes = 0
        self._resumed: int | None = None  # the number of the next pass, from a saved state
        self._start_pass()
        self._ahead[0].work[0].result()  # so that a misdescribed file is refused here
        self._kind = f"{self._name} {len(self._places)} {bool(self.shuffle)}"
        _iterators[id(self)] = self

    def _progress(self) -> list[NDArray]:
        """The number of the next pass, which with the seeds decides its order and augmentation."""
        following = self._passes - self._is_fresh if self._resumed is None else self._resumed
        return [nd.array([following], CPU, "int64")]

    def _resumption(self, progress: list[Buffer]) -> Callable[[], None]:
        ((following,),) = progress
        if following < 0:
            raise ValueError("an iterator has made a negative number of passes")

        def resume() -> None:
            self._resumed = int(following)
            if self._is_fresh or not self._ahead:
                self.reset()

        return resume

    def _label_width(self, places: list[Place]) -> int:
        """How many numbers each row of the labels has."""
        raise NotImplementedError

    def _augmented(self, pixels: Buffer, labels: Buffer, chance: random.Random) -> Sample:
        raise NotImplementedError

    def _find_records(self) -> tuple[list[Place], list[Place]]:
        """All, and this part's: an equal share of the index, or without one, of the bytes."""
        paths = []
        for path in as_path(self._name, self.path_imgrec).split(";"):
            with accessing(self._name, path):
                inside = sorted(os.listdir(path)) if os.path.isdir(path) else None
            chosen = [name for name in inside or () if not name.endswith((".idx", ".lst"))]
            paths += [path] if inside is None else [os.path.join(path, name) for name in chosen]
        files = [RecordFile(self._name, path) for path in paths]
        if self.path_imgidx:
            if len(files) != 1:
                raise ValueError("path_imgidx goes with one record file")
            index = read_index(self._name, self.path_imgidx, str)
            places = [(files[0], at) for at in sorted(at for _, at in index)]
            share = -(-len(places) // self.num_parts)
            own = places[share * self.part_index : share * (self.part_index + 1)]
        else:
            places = [(file, at) for file in files for at in file.positions()]
            *starts, total = itertools.accumulate((file.size for file in files), initial=0)
            start_of = dict(zip(files, starts, strict=True))
            share = 4 * -(-total // (4 * self.num_parts))
            own = [
                each for each in places if (start_of[each[0]] + each[1]) // share == self.part_index
            ]
        if not own:
            raise ValueError(f"part {self.part_index} of {self.path_imgrec} has no records")
        return places, own

    def _set_normalization(self) -> None:
        channels = self.data_shape[0]
        self._mean = np.array([self.mean_r, self.mean_g, self.mean_b, self.mean_a])[:channels]
        std = np.array([self.std_r, self.std_g, self.std_b, self.std_a])[:channels]
        self._std, self._mean_image = np.where(std > 0, std, 1), None
        unused = self.scale != 1 or (self._std != 1).any() or self.mean_img
        if self._dtype.kind != "f" and (unused or (self._dtype.kind == "u" and self._mean.any())):
            warn(
                f"{self._name}: {self._dtype} pixels are not normalised, except by a mean for int8"
            )
        elif self.mean_img:
            self._mean, self._mean_image = np.zeros(channels), self._stored_mean()

    def _stored_mean(self) -> Buffer:
        if not os.path.exists(self.mean_img):
            total, chance = np.zeros(self.data_shape), random.Random(self.seed)
            for place in self._places:
                planes = self._sample(place, chance)[1].pixels.transpose(2, 0, 1)
                total[:, : planes.shape[1], : planes.shape[2]] += planes
            nd.save(self.mean_img, {"mean_img": nd.array(total / len(self._places), CPU)})
        stored = nd.load(self.mean_img)
        arrays = list(stored.values() if isinstance(stored, dict) else stored)
        if [array.shape for array in arrays] != [self.data_shape]:
            raise ValueError(f"{self.mean_img} must hold one array of shape {self.data_shape}")
        return np.asarray(arrays[0].asnumpy())

    def _record(self, place: Place) -> tuple[int, Buffer, bytes]:
        """Its id, labels and encoded image."""
        record, _ = place[0].read(place[1])
        with naming(place[0].place(place[1])):
            header, content = unpack(record)
            if self._listed is None:
                return header.id, np.atleast_1d(header.label), content
            if header.id not in self._listed:
                raise ValueError(f"{self.path_imglist} does not list its id, {header.id}")
            return header.id, self._listed[header.id].labels, content

    def _sample(self, place: Place, chance: random.Random) -> tuple[int, Sample]:
        number, labels, content = self._record(place)
        with naming(place[0].place(place[1])):
            pixels = codec.decode(content, self.data_shape[0], upright=True)
            return number, self._augmented(pixels, labels, chance)

    def _store(self, sample: Sample, out: Buffer) -> None:
        pixels, (height, width) = sample.pixels, sample.pixels.shape[:2]
        if self._dtype.kind != "f":
            values = pixels[:, ::-1] if sample.mirror else pixels
            if self._dtype.kind == "i":
                values = (values - np.rint(self._mean)).clip(-128, 127)
            out[...] = 0
            out[:, :height, :width] = values.transpose(2, 0, 1)
            return
        gain, fits = np.float64(sample.gain * self.scale), out.shape[1:] == (height, width)
        mean, std = self._mean - sample.bias * self.scale / gain, self._std / gain
        planes = (
            out if fits and out.dtype == FLOAT32 else np.empty((len(out), height, width), FLOAT32)
        )
        write_planes(np, pixels, mean.astype(FLOAT32), std.astype(FLOAT32), sample.mirror, planes)
        if self._mean_image is not None:
            image = self._mean_image[:, :height, :width] / std[:, None, None]
            planes -= image[..., ::-1] if sample.mirror else image
        if planes is not out:
            out[...] = 0
            out[:, :height, :width] = planes

    def _fill(self, batch: _Batch, rows: range, order: Buffer, seeds: Buffer) -> None:
        for row in rows:
            chance = random.Random(int(seeds[row]))
            batch.ids[row], sample = self._sample(self._places[order[row]], chance)
            self._store(sample, batch.data[row])
            batch.label[row] = sample.labels

    def _begin(self, order: Buffer, seeds: Buffer, pad: int) -> _Batch:
        count = self.batch_size
        data = allocator.empty(self.provide_data[0].shape, self._dtype)
        data[len(order) :] = 0
        label = np.zeros(self.provide_label[0].shape, FLOAT32)
        batch = _Batch(data, label.reshape(count, -1), np.zeros(count, np.uint64), pad, [])
        # The tasks must not hold their own futures, or a batch would wait for the collector.
        work = [
            self._threads.submit(quiet_context().run, self._fill, batch, rows, order, seeds)
            for rows in (range(i, len(order), self._workers) for i in range(self._workers))
        ]
        return batch._replace(work=work)

    def _start_pass(self) -> None:
        """Each sample has a seed of its own, so that results do not depend on the threads."""
        count, size = len(self._places), self.batch_size
        order, stream = np.arange(count), [self.part_index, self._passes]
        if self.shuffle:
            shuffling = [self.seed % 2**64, self.shuffle_chunk_seed % 2**64, *stream]
            np.random.default_rng(shuffling).shuffle(order)
        if self.round_batch:
            order = np.resize(order, count + -count % size)
        augmenting = (self.seed if self.seed_aug is None else self.seed_aug) % 2**64
        seeds = np.random.default_rng([augmenting, *stream]).integers(2**63, size=len(order))
        self._waiting: Iterator[tuple[Buffer, Buffer, int]] = (
            (order[at : at + size], seeds[at : at + size], max(0, at + size - count))
            for at in range(0, count, size)
        )
        self._passes, self._is_fresh = self._passes + 1, True
        self._refill()

    def _refill(self) -> None:
        for request in itertools.islice(self._waiting, self.prefetch_buffer - len(self._ahead)):
            self._ahead.append(self._begin(*request))

    def reset(self) -> None:
        if self._resumed is not None:
            self._passes, self._resumed = self._resumed, None
        elif self._is_fresh:
            return
        while self._ahead:
            for task in self._ahead.pop().work:
                task.cancel()
        self._start_pass()

    def _advance(self) -> DataBatch | None:
        if not self._ahead:
            return None
        batch, self._is_fresh = self._ahead.popleft(), False
        self._refill()
        for task in batch.work:
            task.result()
        label = batch.label.reshape(self.provide_label[0].shape)
        return DataBatch([nd.from_numpy(batch.data)], [nd.from_numpy(label)], batch.pad, batch.ids)
