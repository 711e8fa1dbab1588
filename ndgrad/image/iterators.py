"""Batches of images from files or records, through augmenters that are written in Python."""

from __future__ import annotations

import logging
import os
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.context import CPU
from ndgrad.core.disk import Path, accessing
from ndgrad.core.dtypes import as_dtype
from ndgrad.core.errors import InvalidValueError, UnsupportedError, naming, warn
from ndgrad.core.numpy_mode import as_active
from ndgrad.image import functions
from ndgrad.image.augmenters import CreateAugmenter, Statistic, statistics
from ndgrad.image.detection import CreateDetAugmenter, Labelled
from ndgrad.io import boxes
from ndgrad.io.batches import BatchSource, DataBatch, DataDesc, check_part
from ndgrad.io.image_lists import Listed, read_list
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.recordio import codec, unpack
from ndgrad.recordio.framing import RecordFile, read_index

__all__ = ["ImageDetIter", "ImageIter"]


class ImageIter(BatchSource):
    """Batches (batch_size, *data_shape) of augmented images. A subclass may replace any step.

    Args:
        data_shape: (channels, height, width), with 3 or 1 channels.
        label_width, dtype: The number of each image's labels, and their dtype.
        path_imgrec, path_imgidx: A record file, and its index if it has one.
        path_imglist, path_root: A `.lst` file, and the folder of its images. Beside a record file,
            it gives the labels alone.
        imglist: Instead of that file, a list of `[label or labels, path]`.
        shuffle: Whether to shuffle before each pass, by Python's `random`.
        part_index, num_parts: Which of so many runs of equal length to read.
        aug_list: The augmenters; by default, `CreateAugmenter(data_shape, **kwargs)`.
        last_batch_handle: "pad", "discard" or "roll_over", as for `io.NDArrayIter`.
    """

    _create: Callable[..., Sequence[Callable[..., Any]]] = staticmethod(CreateAugmenter)
    _listed_by_key = False  # or else by the id in each record

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[..., Any]] | None = None,
        imglist: Sequence[Sequence[ArrayLike | Path]] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: str = "float32",
        last_batch_handle: str = "pad",
        **kwargs: object,
    ) -> None:
        self._name = self._place = type(self).__name__
        with naming(self._name):
            super().__init__(as_int(batch_size, "batch_size", least=1))
            check_part(num_parts, part_index)
            one_of(last_batch_handle, ("pad", "discard", "roll_over"), "last_batch_handle")
            self.check_data_shape(data_shape)
            self.label_width = as_int(label_width, "label_width", least=1)
            rows = (batch_size,) if label_width == 1 else (batch_size, label_width)
            self.provide_label = [DataDesc(label_name, rows, as_dtype(dtype).type)]
            self.auglist = self._create(data_shape, **kwargs) if aug_list is None else aug_list
            keys = self._open(path_imgrec, path_imgidx, path_imglist, imglist)
        if aug_list is not None and kwargs:
            warn(f"{self._name}: beside aug_list, {', '.join(kwargs)} has no effect")
        self.data_shape, self.path_root = tuple(data_shape), path_root or ""
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.shuffle, self.last_batch_handle = shuffle, last_batch_handle
        self.num_image = len(keys) // num_parts
        self.seq = keys[part_index * self.num_image : (part_index + 1) * self.num_image]
        self.hard_reset()

    def _open(
        self,
        records: Path | None,
        index: Path | None,
        listing: Path | None,
        items: Sequence[Sequence[ArrayLike | Path]] | None,
    ) -> list[int]:
        """Find the images, and give their keys."""
        self.imglist = read_list(self._name, listing) if listing else None
        if self.imglist is None and items is not None:
            self.imglist = {
                key: Listed(np.ravel(np.array(item[:-1], float)), str(item[-1]))
                for key, item in enumerate(items, 1)
            }
        self._records = RecordFile(self._name, records) if records else None
        if self._records is None:
            if self.imglist is None:
                raise ValueError("needs path_imgrec, path_imglist or imglist")
            return list(self.imglist)
        self._positions = dict(
            read_index(self._name, index, int) if index else enumerate(self._records.positions())
        )
        if not index or self.imglist is None:
            return list(self._positions)
        if absent := self.imglist.keys() - self._positions.keys():
            raise ValueError(f"{index} has no key {min(absent)}")
        self._listed_by_key = True
        return list(self.imglist)

    def reset(self) -> None:
        if self.shuffle:
            random.shuffle(self.seq)
        self.cur = 0

    def hard_reset(self) -> None:
        """Go back to the start, and forget any images that would roll over."""
        self._carried: list[tuple[NDArray, Buffer]] = []
        self.reset()

    def _labelled(self, key: int) -> tuple[Buffer, bytes | str]:
        """The labels, and the encoded image or its path."""
        if self._records is None:
            assert self.imglist is not None
            self._place = f"{self._name}: {os.path.join(self.path_root, self.imglist[key].path)}"
            return self.imglist[key]
        self._place = self._records.place(self._positions[key])
        record, _ = self._records.read(self._positions[key])
        with naming(self._place):
            header, content = unpack(record)
            if self.imglist is None:
                return np.atleast_1d(header.label), content
            if (listed := self.imglist.get(key if self._listed_by_key else header.id)) is None:
                raise ValueError(f"the list does not have its id, {header.id}")
            return listed.labels, content

    def next_sample(self) -> tuple[Buffer, bytes]:
        """The next image's labels and encoded bytes. Raises `StopIteration` at the end."""
        if self.cur >= len(self.seq):
            raise StopIteration
        self.cur += 1
        labels, source = self._labelled(self.seq[self.cur - 1])
        return labels, self.read_image(source) if isinstance(source, str) else source

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Refuse what is not (3 or 1, height, width)."""
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise InvalidValueError(f"data_shape must be (3 or 1, height, width), not {data_shape}")

    def check_valid_image(self, data: Sequence[NDArray]) -> None:
        """Raise a `RuntimeError` to have the image `data[0]` left out."""
        if not data[0].size:
            raise InvalidValueError(f"{self._place}: the image is empty")

    def read_image(self, fname: str) -> bytes:
        """The bytes of a file under `path_root`."""
        path = os.path.join(self.path_root, fname)
        with accessing(self._name, path), open(path, "rb") as stream:
            return stream.read()

    def imdecode(self, s: bytes) -> NDArray:
        """The image in these bytes."""
        return functions.decoded(self._place, s, int(self.data_shape[0] == 3))

    def augmentation_transform(self, data: NDArray) -> NDArray:
        """The image through each augmenter."""
        for each in self.auglist:
            data = each(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """The image with its channels first."""
        return nd.transpose(datum, (2, 0, 1))

    def _prepared(self, image: NDArray, labels: ArrayLike | NDArray) -> Labelled | None:
        """The augmented image and its row of the labels, or None to leave it out."""
        row = _on_host(labels).ravel()
        if row.size != self.label_width:
            raise ValueError(f"it has {row.size} labels, but label_width is {self.label_width}")
        return self.augmentation_transform(image), row

    def _samples(self, count: int) -> list[Labelled]:
        """So many more, or as many as the pass has left."""
        found: list[Labelled] = []
        while len(found) < count:
            try:
                labels, content = self.next_sample()
            except StopIteration:
                break
            image = self.imdecode(content)
            try:
                self.check_valid_image([image])
            except RuntimeError as error:
                warn(f"{self._name}: an image is left out: {error}", topic="left out")
                continue
            with naming(self._place):
                if (sample := self._prepared(image, labels)) is not None:
                    planes = self.postprocess_data(sample[0])
                    if planes.shape != self.data_shape:
                        raise ValueError(f"the augmenters give {planes.shape}, not data_shape")
                    found.append((planes.astype(np.float32, copy=False), sample[1]))
        return found

    def _advance(self) -> DataBatch | None:
        fresh = self._samples(self.batch_size - len(self._carried))
        if not fresh:
            return None
        samples, pad = self._carried + fresh, len(fresh) if self._carried else 0  # as in MXNet
        self._carried = []
        if missing := self.batch_size - len(samples):
            if self.last_batch_handle != "pad":
                self._carried = samples if self.last_batch_handle == "roll_over" else []
                return None
            self.cur = 0
            samples += self._samples(missing)
            samples, pad, self.cur = (
                (samples * self.batch_size)[: self.batch_size],
                missing,
                len(self.seq),
            )
        images, labels = zip(*samples, strict=True)
        described = self.provide_label[0]
        label = nd.array(np.reshape(labels, described[1]), CPU, getattr(described, "dtype", None))
        return DataBatch(as_active([nd.stack(*images)]), as_active([label]), pad)


def _on_host(labels: ArrayLike | NDArray) -> Buffer:
    return np.array(labels.asnumpy() if isinstance(labels, NDArray) else labels, float)


class ImageDetIter(ImageIter):
    """`ImageIter` for detection, whose augmenters are by default `CreateDetAugmenter`'s.

    A stored label is flat: the header's width, an object's width, the rest of the header, and then
    the objects. A batch's labels are (batch_size, *label_shape), with -1 in spare rows. Boxes with
    no area are dropped, and so are images that are left with none.
    """

    _create: Callable[..., Sequence[Callable[..., Any]]] = staticmethod(CreateDetAugmenter)

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[..., Any]] | None = None,
        imglist: Sequence[Sequence[ArrayLike | Path]] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: object,
    ) -> None:
        super().__init__(
            batch_size, data_shape, 1, path_imgrec, path_imglist, path_root, path_imgidx, shuffle,
            part_index, num_parts, aug_list, imglist, data_name, label_name, "float32",
            last_batch_handle, **kwargs,
        )  # fmt: skip
        self._options, self.label_shape = kwargs if aug_list is None else None, (0, 5)
        for key in self.seq:
            labels, _ = self._labelled(key)
            with naming(self._place):
                count, width = self._parse_label(labels).shape
                if self.label_shape[0] and width != self.label_shape[1]:
                    raise ValueError(f"its objects have {width} numbers, unlike those before")
            self.label_shape = max(count, self.label_shape[0]), width
        self.reshape(label_shape=self.label_shape)
        self.reset()

    def _parse_label(self, label: ArrayLike | NDArray) -> Buffer:
        _, objects = boxes.split_label(_on_host(label).ravel())
        return np.compress(boxes.areas(objects[:, boxes.CORNERS]) > 0, objects, axis=0)

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Refuse a shape that the labels do not fit in."""
        count, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < count or label_shape[1] != width:
            raise InvalidValueError(
                f"{self._name}: label_shape must be ({count} or more, {width}), not {label_shape}"
            )

    def reshape(
        self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None
    ) -> None:
        """Change the images' shape, or make room for more objects."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
            if self._options is not None:
                self.auglist = self._create(data_shape, **self._options)
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = label_shape[0], label_shape[1]
            name = self.provide_label[0][0]
            self.provide_label = [DataDesc(name, (self.batch_size, *label_shape))]

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Give this iterator and `it` the larger of their label shapes, and return `it`."""
        shape = max(self.label_shape[0], it.label_shape[0]), self.label_shape[1]
        it.reshape(label_shape=shape)
        self.reshape(label_shape=shape)
        if verbose:
            logging.info("Both iterators now have the label shape %s", shape)
        return it

    def augmentation_transform(self, data: NDArray, label: Buffer) -> Labelled:  # type: ignore[override]
        """The image and its objects through each augmenter."""
        for each in self.auglist:
            data, label = each(data, label)
        return data, label

    def _prepared(self, image: NDArray, labels: ArrayLike | NDArray) -> Labelled | None:
        if not len(objects := self._parse_label(labels)):
            warn(f"{self._place}: it has no box, and is left out", topic="no box")
            return None
        image, objects = self.augmentation_transform(image, objects)
        rows = np.full(self.label_shape, -1.0)
        rows[: len(objects)] = objects
        return image, rows

    def draw_next(
        self,
        color: Sequence[int] | None = None,
        thickness: int = 2,
        mean: Statistic = None,
        std: Statistic = None,
        clip: bool = True,
        waitKey: None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[Buffer]:
        """The rest of the pass as BGR bytes, with each augmented image's boxes drawn on it.

        `mean` and `std` undo the normalisation. Boxes have random colours unless `color` is given,
        and `id2labels` names their classes. No window is opened, so `waitKey` is refused.
        """
        if waitKey is not None:
            raise UnsupportedError(f"draw_next: cannot open the window {window_name!r}")
        mean, std = statistics(mean, std)
        shift, factor = _on_host(0 if mean is None else mean), _on_host(1 if std is None else std)
        while found := self._samples(1):
            ((planes, rows),) = found
            pixels = planes.asnumpy().transpose(1, 2, 0) * factor + shift
            pixels = (pixels.clip(0, 255) if clip else pixels).astype(np.uint8)
            picture = codec.pillow().fromarray(codec.swapped(pixels * np.ones(3, np.uint8)))
            pen = codec.pillow("ImageDraw").Draw(picture)
            for row in rows[rows[:, 1] >= 0]:
                corners = (row[boxes.CORNERS] * (picture.size * 2)).astype(int).tolist()
                ink = tuple(np.random.randint(256, size=3) if color is None else color)
                pen.rectangle(corners, outline=ink, width=thickness)
                if id2labels and int(row[0]) in id2labels:
                    pen.text((corners[0] + 5, corners[1] + 5), id2labels[int(row[0])], ink)
            yield np.array(picture)
