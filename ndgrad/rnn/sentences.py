"""Sentences as numbers, in batches of one length."""

from __future__ import annotations

import bisect
import itertools
import random
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.core.dtypes import as_dtype
from ndgrad.core.errors import InvalidValueError, naming, warn
from ndgrad.io.batches import BatchSource, DataBatch, DataDesc
from ndgrad.operator.arguments import as_int, one_of


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Hashable, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable = None,
) -> tuple[list[list[int]], dict[Hashable, int]]:
    """Replace each word of some sentences by its number in a vocabulary.

    Args:
        sentences: Lists of words.
        vocab: A dict from words to numbers. By default one is built, in the order of first use.
        invalid_label: The number that is kept for padding, and that no new word gets.
        invalid_key: The word that a new vocabulary lists for `invalid_label`.
        start_label: The smallest number that a new word may get.
        unknown_token: The word that stands for any that a given `vocab` lacks. It is added to
            `vocab` if need be. With None, such a word is an error.

    Returns:
        The sentences as lists of numbers, and the vocabulary.

    Examples:
        >>> mx.rnn.encode_sentences([["a", "b"], ["b", "c"]], invalid_label=0)[0]
        [[1, 2], [2, 3]]
    """
    known = {invalid_key: invalid_label} if vocab is None else vocab
    used = {invalid_label, *known.values()}
    free = (label for label in itertools.count(start_label) if label not in used)

    def number(word: Hashable) -> int:
        if vocab is not None and word not in known:
            if unknown_token is None:
                raise InvalidValueError(f"encode_sentences: vocab does not have {word!r}")
            word = unknown_token
        if word not in known:
            known[word] = next(free)
        return known[word]

    return [list(map(number, sentence)) for sentence in sentences], known


class BucketSentenceIter(BatchSource):
    """Shuffled batches of sentences of similar length, for a language model with buckets.

    Each sentence is padded to the shortest length in `buckets` that holds it, which is its batch's
    `bucket_key` for a `BucketingModule`. The label of each word is the next word. Sentences that do
    not fill a last batch are left out of that epoch.

    Args:
        sentences: Lists of word numbers, as `encode_sentences` returns them.
        batch_size: The number of sentences in a batch.
        buckets: The lengths to pad to. By default, those that at least `batch_size` sentences have.
            Longer sentences are left out, with a warning.
        invalid_label: The number for padding, and for the label of the last word.
        data_name: The name of the data, in `provide_data`.
        label_name: The name of the labels, in `provide_label`.
        dtype: The dtype of both.
        layout: "NT" for batches of shape `(batch_size, length)`, or "TN" for `(length,
            batch_size)`.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
        layout: str = "NT",
    ) -> None:
        with naming("BucketSentenceIter"):
            super().__init__(as_int(batch_size, "batch_size", least=1))
            one_of(layout, ("NT", "TN"), "layout")
            self.dtype, counts = as_dtype(dtype), Counter(map(len, sentences))
            lengths = sorted(buckets or (n for n in counts if n and counts[n] >= batch_size))
            groups: list[list[Sequence[int]]] = [[] for _ in range(len(lengths) + 1)]
            for sentence in sentences:
                groups[bisect.bisect_left(lengths, len(sentence))].append(sentence)
            if not any(groups[:-1]):
                raise ValueError(f"no sentence fits the buckets {lengths}")
        if too_long := groups.pop():
            warn(f"BucketSentenceIter: left out {len(too_long)} sentences over {lengths[-1]} long")
        self.data = [
            np.array([[*words, *[invalid_label] * (n - len(words))] for words in group], self.dtype)
            for n, group in zip(lengths, groups, strict=True)
            if group
        ]
        self.buckets = [rows.shape[1] for rows in self.data]
        self.data_name, self.label_name, self.layout = data_name, label_name, layout
        self.invalid_label, self.default_bucket_key = invalid_label, self.buckets[-1]
        self.provide_data, self.provide_label = self._described(self.default_bucket_key)
        self.idx = [
            (bucket, start)
            for bucket, rows in enumerate(self.data)
            for start in range(0, len(rows) - batch_size + 1, batch_size)
        ]
        self.reset()

    def _described(self, length: int) -> tuple[list[DataDesc], list[DataDesc]]:
        shape = (self.batch_size, length) if self.layout == "NT" else (length, self.batch_size)
        names = self.data_name, self.label_name
        data, label = (DataDesc(name, shape, self.dtype.type, self.layout) for name in names)
        return [data], [label]

    def reset(self) -> None:
        self.curr_idx = 0
        random.shuffle(self.idx)
        for rows in self.data:
            np.random.shuffle(rows)

    def _advance(self) -> DataBatch | None:
        if self.curr_idx == len(self.idx):
            return None
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words = self.data[bucket][start : start + self.batch_size]
        following = np.full_like(words, self.invalid_label)
        following[:, :-1] = words[:, 1:]
        data, label = (
            nd.array(x if self.layout == "NT" else x.T, dtype=self.dtype)
            for x in (words, following)
        )
        length = self.buckets[bucket]
        return DataBatch([data], [label], 0, None, length, *self._described(length))
