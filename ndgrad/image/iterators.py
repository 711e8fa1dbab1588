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
from ndgrad.random import _iterators
from ndgrad.recordio import codec, unpack
from ndgrad.recordio.framing import RecordFile, read_index

__all__ = ["ImageDetIter", "ImageIter"]


class ImageIter(BatchSource):
    """Iterate over batches of augmented images, from a record file or from a list of files.

    Each `DataBatch` has float32 images `(batch_size, *data_shape)` and their labels. A subclass may
    replace any step, from `next_sample` to `postprocess_data`.

    Args:
        batch_size: The number of images in a batch.
        data_shape: The `(channels, height, width)` of each augmented image, with 3 channels or 1.
        label_width: The number of labels for each image. With 1, a batch's labels are a vector.
        path_imgrec: A record file of images and their labels.
        path_imglist: A `.lst` file, whose lines hold a key, labels and a path, with tabs between.
            Beside a record file, it gives the labels alone.
        path_root: The folder in which the listed paths start.
        path_imgidx: The record file's index, if it has one.
        shuffle: Whether each pass has a new order, which Python's `random` draws.
        part_index: Which part of the images to read, from 0.
        num_parts: The number of equal runs into which to cut them. Any that remain are left out.
        aug_list: The augmenters; by default `CreateAugmenter(data_shape, **kwargs)`.
        imglist: Instead of a `.lst` file, a list of `[label or labels, path]`.
        data_name: The name of the images in `provide_data`.
        label_name: The name of the labels in `provide_label`.
        dtype: The dtype of the labels.
        last_batch_handle: What happens to a short last batch: "pad" it from the start, "discard"
            it, or "roll_over" into the next pass.
        upright: Whether to turn a JPEG as its EXIF orientation says. By default it is left as it is
            stored, with a warning.
        **kwargs: Options for `CreateAugmenter`, such as `rand_mirror=True`.
    """

    _create: Callable[..., Sequence[Callable[..., Any]]] = staticmethod(CreateAugmenter)
    _listed_by_key = False  # or else by the id in each record
    _carried: list[Labelled]
    _resumed: tuple[list[int], list[Labelled]] | None = None  # the order, and what rolls over
    _reset_is_due = False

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
        *,
        upright: bool | None = None,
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
        if path_imglist and imglist is not None:
            warn(f"{self._name}: beside path_imglist, imglist has no effect")
        if path_imgidx and not path_imgrec:
            warn(f"{self._name}: without path_imgrec, path_imgidx has no effect")
        self._upright = upright
        self.data_shape, self.path_root = tuple(data_shape), path_root or ""
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.shuffle, self.last_batch_handle = shuffle, last_batch_handle
        self.num_image = len(keys) // num_parts
        self.seq = keys[part_index * self.num_image : (part_index + 1) * self.num_image]
        self.hard_reset()
        if shuffle or last_batch_handle == "roll_over":
            _iterators[id(self)] = self

    @property
    def _kind(self) -> str:
        return f"{self._name} {len(self.seq)} {bool(self.shuffle)} {self.last_batch_handle}"

    def _progress(self) -> list[NDArray]:
        """Whether the pass is over, the order, and the bits of the samples that roll over."""
        order, carried = self._resumed or (self.seq, self._carried)
        parts = (
            np.array([self._reset_is_due or self.cur >= len(self.seq), len(carried)], np.int64),
            np.argsort(np.argsort(order)),
            np.array([image.asnumpy() for image, _ in carried], np.float32).ravel().view(np.int32),
            np.array([labels for _, labels in carried], np.float64).ravel().view(np.int64),
        )
        return [nd.from_numpy(part, zero_copy=False) for part in parts]

    def _resumption(self, progress: list[Buffer]) -> Callable[[], None]:
        (is_spent, count), ranks, pixels, rows = progress
        if not np.array_equal(np.sort(ranks), np.arange(len(self.seq))):
            raise ValueError("an iterator's images are not those of its data")
        if not 0 <= count < self.batch_size:
            raise ValueError("more than a batch rolls over")
        images = pixels.astype(np.int32).view(np.float32).reshape(count, *self.data_shape)
        labels = rows.view(np.float64).reshape(count, *self.provide_label[0][1][1:] or [1])
        keys, carried = sorted(self.seq), zip(images, labels, strict=True)

        def resume() -> None:
            self._resumed = [keys[i] for i in ranks], [(nd.array(x, CPU), y) for x, y in carried]
            if not 0 < self.cur < len(self.seq):  # a pass that is under way goes on to its end
                self._rewind()
                self._reset_is_due = bool(is_spent)

        return resume

    def _rewind(self) -> None:
        if self._resumed is not None:
            (self.seq, self._carried), self._resumed = self._resumed, None
        self.cur, self._reset_is_due = 0, False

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
        self._rewind()
        if self.shuffle:
            random.shuffle(self.seq)

    def hard_reset(self) -> None:
        """Go back to the start, and forget any images that would roll over."""
        self._rewind()
        self._carried = []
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
        """Raise a `ValueError` for a shape that the iterator cannot give.

        Args:
            data_shape: It must be `(3, height, width)` or `(1, height, width)`.
        """
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise InvalidValueError(f"data_shape must be (3 or 1, height, width), not {data_shape}")

    def check_valid_image(self, data: Sequence[NDArray]) -> None:
        """Check a decoded image. If this raises a `RuntimeError`, it is left out with a warning.

        Args:
            data: A list that holds the image.
        """
        if not data[0].size:
            raise InvalidValueError(f"{self._place}: the image is empty")

    def read_image(self, fname: str) -> bytes:
        """Read the bytes of an image's file.

        Args:
            fname: Its path, from `path_root`.
        """
        path = os.path.join(self.path_root, fname)
        with accessing(self._name, path), open(path, "rb") as stream:
            return stream.read()

    def imdecode(self, s: bytes) -> NDArray:
        """Decode to uint8 `(height, width, channels)`, in RGB or grey as `data_shape` says.

        Args:
            s: The encoded bytes.
        """
        return functions.decoded(self._place, s, int(self.data_shape[0] == 3), self._upright)

    def augmentation_transform(self, data: NDArray) -> NDArray:
        """Pass an image through each augmenter in turn.

        Args:
            data: An image of shape `(height, width, channels)`.
        """
        for each in self.auglist:
            data = each(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """Put an augmented image's channels first, as a batch has them.

        Args:
            datum: An image of shape `(height, width, channels)`.
        """
        return nd.transpose(datum, (2, 0, 1))

    def _prepared(self, image: NDArray, labels: ArrayLike | NDArray) -> Labelled | None:
        """The augmented image and its row of the labels, or None to leave it out."""
        row = np.array(labels, float).ravel()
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
        if self._reset_is_due:  # the state was saved between the end of a pass and its reset
            self._rewind()
            self.reset()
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
            samples = (samples * self.batch_size)[: self.batch_size]
            pad, self.cur = missing, len(self.seq)
        images, labels = zip(*samples, strict=True)
        described = self.provide_label[0]
        label = nd.array(np.reshape(labels, described[1]), CPU, getattr(described, "dtype", None))
        return DataBatch(as_active([nd.stack(*images)]), as_active([label]), pad)


class ImageDetIter(ImageIter):
    """Iterate over batches of augmented images and their boxes, for object detection.

    A stored label is a vector: the header's length, an object's length, the rest of the header, and
    then the objects. Each object is its class; its left, top, right and bottom as fractions of the
    image; and any further numbers.

    A batch's labels have shape `(batch_size, *label_shape)`, with a row for each object and -1 in
    spare rows. Boxes with no area are dropped, and so are images that are left with none.

    Args:
        batch_size: The number of images in a batch.
        data_shape: The `(channels, height, width)` of each augmented image, with 3 channels or 1.
        path_imgrec: A record file of images and their labels.
        path_imglist: A `.lst` file, whose lines hold a key, labels and a path, with tabs between.
            Beside a record file, it gives the labels alone.
        path_root: The folder in which the listed paths start.
        path_imgidx: The record file's index, if it has one.
        shuffle: Whether each pass has a new order, which Python's `random` draws.
        part_index: Which part of the images to read, from 0.
        num_parts: The number of equal runs into which to cut them. Any that remain are left out.
        aug_list: The augmenters; by default `CreateDetAugmenter(data_shape, **kwargs)`.
        imglist: Instead of a `.lst` file, a list of `[label or labels, path]`.
        data_name: The name of the images in `provide_data`.
        label_name: The name of the labels in `provide_label`.
        last_batch_handle: What happens to a short last batch: "pad" it from the start, "discard"
            it, or "roll_over" into the next pass.
        upright: Whether to turn a JPEG as its EXIF orientation says. By default it is left as it is
            stored, with a warning.
        **kwargs: Options for `CreateDetAugmenter`, such as `rand_crop=0.5`.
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
        *,
        upright: bool | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            batch_size, data_shape, 1, path_imgrec, path_imglist, path_root, path_imgidx, shuffle,
            part_index, num_parts, aug_list, imglist, data_name, label_name, "float32",
            last_batch_handle, upright=upright, **kwargs,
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
        _, objects = boxes.split_label(np.array(label, float).ravel())
        return np.compress(boxes.areas(objects[:, boxes.CORNERS]) > 0, objects, axis=0)

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Raise a `ValueError` for a shape that the labels do not fit in.

        Args:
            label_shape: The `(objects, numbers for each)` of one image.
        """
        count, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < count or label_shape[1] != width:
            raise InvalidValueError(
                f"{self._name}: label_shape must be ({count} or more, {width}), not {label_shape}"
            )

    def reshape(
        self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None
    ) -> None:
        """Change the shape of the images, or make room for more objects.

        Args:
            data_shape: The new `(channels, height, width)`. The default augmenters follow it, but
                an `aug_list` does not.
            label_shape: The new `(objects, numbers for each)`, of which only the first may grow.
        """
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
        """Give two iterators the larger of their label shapes, and return the other one.

        Args:
            it: The other iterator, such as that for validation.
            verbose: Whether to log the new shape.
        """
        shape = max(self.label_shape[0], it.label_shape[0]), self.label_shape[1]
        it.reshape(label_shape=shape)
        self.reshape(label_shape=shape)
        if verbose:
            logging.info("Both iterators now have the label shape %s", shape)
        return it

    def augmentation_transform(self, data: NDArray, label: Buffer) -> Labelled:  # type: ignore[override]
        """Pass an image and its objects through each augmenter in turn, and return both.

        Args:
            data: An image of shape `(height, width, channels)`.
            label: A NumPy matrix with a row for each object.
        """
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
        """Yield the rest of the pass as uint8 NumPy images in BGR, with their boxes drawn on them.

        Args:
            color: The boxes' colour in BGR; by default a random one for each.
            thickness: The width of their lines, in pixels.
            mean: What normalizing subtracted, to add back; True for ImageNet's.
            std: What it divided by, to multiply by; True for ImageNet's.
            clip: Whether to limit the pixels to the range from 0 to 255.
            waitKey: Must be None, since no window is opened.
            window_name: The title that such a window would have.
            id2labels: A name for each class number, to write in its boxes.
        """
        if waitKey is not None:
            raise UnsupportedError(f"draw_next: cannot open the window {window_name!r}")
        mean, std = statistics(mean, std)
        shift = np.array(0 if mean is None else mean, float)
        factor = np.array(1 if std is None else std, float)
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
