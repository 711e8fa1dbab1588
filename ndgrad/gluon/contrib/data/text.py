"""The WikiText language-modelling datasets (Merity and others, 2016; CC BY-SA)."""

from __future__ import annotations

import array
import os
from collections import Counter
from typing import ClassVar

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.context import CPU
from ndgrad.core.disk import Path, accessing
from ndgrad.core.errors import naming
from ndgrad.core.numpy_mode import as_active
from ndgrad.gluon.contrib.data.vocabulary import Vocabulary
from ndgrad.gluon.data.dataset import Dataset
from ndgrad.gluon.docstrings import documented_by
from ndgrad.gluon.downloading import cache_folder, fetch_published
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int, one_of

__all__ = ["WikiText2", "WikiText103"]

EOS_TOKEN = "<eos>"

_FILES = {
    "train": "wiki.train.tokens", "validation": "wiki.valid.tokens", "test": "wiki.test.tokens",
}  # fmt: skip


class _WikiText(Dataset):
    """What the two datasets share.

    The text is read as one stream of word indices, with "<eos>" after each line that is not empty.
    A sample is a pair of int32 arrays of shape `(seq_len,)`: a piece of the stream, and the same
    piece one word later. Words left over at the end are dropped.

    Args:
        root: The folder of the files, which are downloaded if they are missing. By default it is
            `datasets/wikitext-2` or `datasets/wikitext-103` under `MXNET_HOME`, which is `~/.mxnet`
            unless it is set.
        segment: "train", "validation" or "test".
        vocab: The `Vocabulary` that numbers the words. By default it is made from this segment, so
            pass the training set's to the other two.
        seq_len: The number of words in a sample.
    """

    _folder: ClassVar[str]
    _checksums: ClassVar[dict[str, str]]

    def __init__(
        self,
        root: Path | None = None,
        segment: str = "train",
        vocab: Vocabulary | None = None,
        seq_len: int = 35,
    ) -> None:
        name = type(self).__name__
        with naming(name):
            one_of(segment, _FILES, "segment")
            as_int(seq_len, "seq_len", least=1)
        path = os.path.join(cache_folder(root, "datasets", self._folder), _FILES[segment])
        if not os.path.exists(path):
            address = f"gluon/dataset/{self._folder}/{self._folder}-v1.zip"
            fetch_published(name, path, address, self._checksums)
        self._counter, ids = Counter[str](), array.array("i")
        with accessing(name, path), open(path, encoding="utf-8-sig") as lines:
            for line in lines:
                self._counter.update(line.split())
            self._vocab = vocab or Vocabulary(self._counter, reserved_tokens=[EOS_TOKEN])
            lines.seek(0)
            for words in filter(None, map(str.split, lines)):
                ids.extend(self._vocab.to_indices([*words, EOS_TOKEN]))
        stream, size = np.asarray(ids), max(0, len(ids) - 1) // seq_len * seq_len
        self._data, self._label = (
            nd.array(stream[start : start + size].reshape(-1, seq_len), CPU, np.int32)
            for start in (0, 1)
        )

    @property
    def vocabulary(self) -> Vocabulary:
        """The `Vocabulary` that was given, or else the one made from this segment."""
        return self._vocab

    @property
    def frequencies(self) -> Counter[str]:
        """How often each word occurs in this segment."""
        return self._counter

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: int) -> tuple[NDArray, NDArray]:
        return as_active((self._data[idx], self._label[idx]))


@documented_by(_WikiText)
class WikiText2(_WikiText):
    """The WikiText-2 language-modelling dataset: 2 million words from Wikipedia (CC BY-SA)."""

    _folder = "wikitext-2"
    _checksums: ClassVar = {
        "wikitext-2-v1.zip": "3c914d17d80b1459be871a5039ac23e752a53cbe",
        "wiki.train.tokens": "863f29c46ef9d167fff4940ec821195882fe29d1",
        "wiki.valid.tokens": "0418625c8b4da6e4b5c7a0b9e78d4ae8f7ee5422",
        "wiki.test.tokens": "c7b8ce0aa086fb34dab808c5c49224211eb2b172",
    }


@documented_by(_WikiText)
class WikiText103(_WikiText):
    """The WikiText-103 language-modelling dataset: 103 million words from Wikipedia (CC BY-SA)."""

    _folder = "wikitext-103"
    _checksums: ClassVar = {
        "wikitext-103-v1.zip": "0aec09a7537b58d4bb65362fee27650eeaba625a",
        "wiki.train.tokens": "b7497e2dfe77e72cfef5e3dbc61b7b53712ac211",
        "wiki.valid.tokens": "c326ac59dc587676d58c422eb8a03e119582f92b",
        "wiki.test.tokens": "8a5befc548865cec54ed4273cf87dbbad60d1e47",
    }
