"""Word vectors: GloVe's, fastText's, or those in any text file."""

from __future__ import annotations

import array
import codecs
import json
import os
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from importlib import resources
from typing import ClassVar, TypedDict, TypeVar, Unpack

import numpy as np

from ndgrad import ndarray as nd
from ndgrad import registry
from ndgrad.core.backend import Buffer
from ndgrad.core.disk import Path, accessing
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.errors import InvalidValueError, MissingKeyError, naming, warn
from ndgrad.gluon.contrib.data.vocabulary import UNKNOWN_INDEX, Vocabulary
from ndgrad.gluon.downloading import cache_folder, fetch_published
from ndgrad.io.text import numbers
from ndgrad.ndarray import NDArray

__all__ = [
    "CompositeEmbedding", "CustomEmbedding", "FastText", "GloVe", "create",
    "get_pretrained_file_names", "register",
]  # fmt: skip

# The checksums of the archives and files that Apache MXNet published.
_PUBLISHED = json.loads((resources.files(__package__) / "published.json").read_bytes())
# word2vec's and fastText's files start with the number of vectors and their length.
_SIZES = re.compile(r"([0-9]{1,18})[ \t,;]([0-9]{1,18})\s*")

Kind = TypeVar("Kind", bound="type[_TokenEmbedding]")
Filler = Callable[..., NDArray]


class _Tokens(TypedDict, total=False):
    """The arguments of `Vocabulary`."""

    counter: Mapping[str, int] | None
    most_freq_count: int | None
    min_freq: int
    unknown_token: Hashable
    reserved_tokens: Sequence[Hashable] | None


def register(embedding_cls: Kind) -> Kind:
    """Let `create` find a class of embedding by its name, in any case.

    Args:
        embedding_cls: A subclass of one of this module's embeddings.

    Returns:
        That class, so that this serves as a decorator.
    """
    return registry.get_register_func(_TokenEmbedding, "embedding")(embedding_cls)


def _kind(name: str) -> type[_TokenEmbedding]:
    if name.lower() not in (kinds := registry.TABLES[_TokenEmbedding]):
        raise MissingKeyError(f"there is no embedding {name!r}; there are {', '.join(kinds)}")
    return kinds[name.lower()]


def create(embedding_name: str, **kwargs: object) -> _TokenEmbedding:
    """Make a registered embedding by its name.

    Args:
        embedding_name: "glove", "fasttext" or the name of a registered class, in any case.
        **kwargs: The arguments of that class, such as `pretrained_file_name`.
    """
    make: Callable[..., _TokenEmbedding] = _kind(embedding_name)
    return make(**kwargs)


def get_pretrained_file_names(
    embedding_name: str | None = None,
) -> list[str] | dict[str, list[str]]:
    """List the published files of word vectors.

    Args:
        embedding_name: A registered class of embedding, such as "glove".

    Returns:
        The names of its files; or, without a name, a dict of such lists for all the classes.
    """
    if embedding_name is not None:
        return _file_names(embedding_name)
    return {name: _file_names(name) for name in registry.TABLES[_TokenEmbedding]}


def _file_names(name: str) -> list[str]:
    return list(getattr(_kind(name), "pretrained_file_name_sha1", ()))


def _vectors(caller: str, path: str, delimiter: str, encoding: str) -> Iterator[tuple[str, Buffer]]:
    """Each line's token and numbers."""
    count, width, stated = 0, 0, None
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError as error:
        raise ValueError(str(error)) from None
    with open(path, encoding=encoding) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            if not count and stated is None and (sizes := _SIZES.fullmatch(line)):
                stated = int(sizes[1]), int(sizes[2])
                continue
            token, *cells = line.rstrip().split(delimiter)
            try:
                if not cells:
                    raise ValueError(f"it has no elem_delim {delimiter!r}")
                if len(cells) != (width := width or len(cells)):
                    raise ValueError(f"it has {len(cells)} numbers, but earlier lines have {width}")
                yield token, numbers(cells, FLOAT32)
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
            count += 1
    if count and stated and stated != (count, width):  # people also cut such files on purpose
        warn(
            f"{caller}: {path} has {count:,} vectors of {width} numbers, but its first line "
            f"promises {stated[0]:,} of {stated[1]}"
        )


class _TokenEmbedding(Vocabulary):
    """A vocabulary with a vector for each token."""

    _idx_to_vec: NDArray

    @property
    def idx_to_vec(self) -> NDArray:
        """The vectors, as (tokens, `vec_len`)."""
        return self._idx_to_vec

    @property
    def vec_len(self) -> int:
        """The length of each vector."""
        return self._idx_to_vec.shape[1]

    def _load_embedding(
        self, path: Path, elem_delim: str, init_unknown_vec: Filler, encoding: str = "utf8"
    ) -> None:
        values, rows, name = array.array("f"), dict[Hashable, int](), type(self).__name__
        with accessing(name, path) as path, naming(f"{name}: {path}"):
            for token, vector in _vectors(name, os.path.expanduser(path), elem_delim, encoding):
                if token in rows:
                    warn(f"{name}: {path} lists {token!r} twice; the first counts", topic=path)
                    continue
                rows[token] = len(rows)
                values.frombytes(vector.tobytes())
            if not rows:
                raise ValueError("it has no vectors")
        width, unknown = len(values) // len(rows), rows.get(self.unknown_token, len(rows))
        values.extend(init_unknown_vec(shape=width).asnumpy().tolist())
        for known in rows:
            if self._token_to_idx.setdefault(known, len(self)) == len(self):
                self._idx_to_token.append(known)
        order = [rows.get(each, unknown) for each in self._idx_to_token]
        self._idx_to_vec = nd.array(np.asarray(values).reshape(-1, width)[order])

    def _restrict(self, vocabulary: Vocabulary, sources: Sequence[_TokenEmbedding]) -> None:
        """Take a vocabulary's tokens, with the sources' vectors side by side."""
        if not isinstance(vocabulary, Vocabulary):
            raise InvalidValueError(f"{type(self).__name__}: vocabulary must be a Vocabulary")
        tokens = vocabulary.idx_to_token[UNKNOWN_INDEX + 1 :]
        parts = [each.get_vecs_by_tokens([each.unknown_token, *tokens]) for each in sources]
        self._idx_to_vec = nd.concat(*parts, dim=1)
        self._idx_to_token = list(vocabulary.idx_to_token)
        self._token_to_idx = dict(vocabulary.token_to_idx)
        self._unknown_token = vocabulary.unknown_token
        self._reserved_tokens = vocabulary.reserved_tokens

    def get_vecs_by_tokens(
        self, tokens: Hashable | list[Hashable], lower_case_backup: bool = False
    ) -> NDArray:
        """Look up vectors. A token that has none gets the vector of the unknown token.

        Args:
            tokens: A token, or a list of them.
            lower_case_backup: Try a token that has no vector in lower case first.

        Returns:
            An array of shape `(vec_len,)`, or for a list `(len(tokens), vec_len)`.
        """
        if not isinstance(tokens, list):
            return self.get_vecs_by_tokens([tokens], lower_case_backup).reshape(-1)
        known = self._token_to_idx
        if lower_case_backup:
            tokens = [token if token in known else str(token).lower() for token in tokens]
        rows = [known.get(token, UNKNOWN_INDEX) for token in tokens]
        return nd.take(self._idx_to_vec, nd.array(rows, self._idx_to_vec.ctx, np.int64))

    def update_token_vectors(self, tokens: Hashable | list[Hashable], new_vectors: NDArray) -> None:
        """Replace the vectors of tokens that the embedding already has.

        Args:
            tokens: A token, or a list of them.
            new_vectors: An array of shape `(vec_len,)`, or for a list `(len(tokens), vec_len)`.
        """
        listed = tokens if isinstance(tokens, list) else [tokens]
        shape = len(listed), self.vec_len
        with naming("update_token_vectors"):
            if unknown := [token for token in listed if token not in self._token_to_idx]:
                raise ValueError(f"the token {unknown[0]!r} is unknown")
            if (1, *new_vectors.shape)[-2:] != shape or new_vectors.ndim > 2:
                raise ValueError(f"needs vectors of shape {shape}, not {new_vectors.shape}")
        rows = np.array([self._token_to_idx[token] for token in listed], np.int64)
        self._idx_to_vec[rows] = new_vectors.reshape(shape)


class CustomEmbedding(_TokenEmbedding):
    """A vocabulary with float32 vectors from a text file that has a token and numbers on each line.

    A first line with the number of vectors and their length, as word2vec and fastText write, is
    checked and passed over. If a token comes twice, the first counts, with a warning.

    Args:
        pretrained_file_path: The file's path.
        elem_delim: What separates a line's token and numbers.
        encoding: The file's encoding.
        init_unknown_vec: Called with `shape=`, it makes the vector for unknown tokens, unless the
            file has one.
        vocabulary: The tokens to keep, with their indices; by default, all in the file.
        **kwargs: Arguments of `Vocabulary`, such as `unknown_token`.
    """

    def __init__(
        self,
        pretrained_file_path: Path,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Filler = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Unpack[_Tokens],
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        if vocabulary is not None:
            self._restrict(vocabulary, [self])


class _Published(CustomEmbedding):
    pretrained_file_name_sha1: ClassVar[dict[str, str]]
    pretrained_archive_name_sha1: ClassVar[dict[str, str]]
    _folder: ClassVar[str]
    _default: ClassVar[str]

    def __init__(
        self,
        pretrained_file_name: str | None = None,
        embedding_root: Path | None = None,
        init_unknown_vec: Filler = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Unpack[_Tokens],
    ) -> None:
        name, files = pretrained_file_name or self._default, self.pretrained_file_name_sha1
        if name not in files:
            raise MissingKeyError(
                f"{type(self).__name__}: {name!r} is not among get_pretrained_file_names()"
            )
        path = os.path.join(cache_folder(embedding_root, "embeddings"), self._folder, name)
        if not os.path.exists(path):
            archives = self.pretrained_archive_name_sha1
            archive = next(each for each in archives if name.startswith(each.removesuffix("zip")))
            address = f"gluon/embeddings/{self._folder}/{archive}"
            fetch_published(type(self).__name__, path, address, files | archives)
        super().__init__(path, " ", "utf8", init_unknown_vec, vocabulary, **kwargs)


@register
class GloVe(_Published):
    """A vocabulary with one of the published sets of GloVe word vectors.

    Args:
        pretrained_file_name: One of `get_pretrained_file_names("glove")`; by default
            "glove.840B.300d.txt".
        embedding_root: The folder of embeddings; by default, `embeddings` in `MXNET_HOME` or
            `~/.mxnet`. The file is downloaded if it is not there.
        init_unknown_vec: Called with `shape=`, it makes the vector for unknown tokens, unless the
            file has one.
        vocabulary: The tokens to keep, with their indices; by default, all in the file.
        **kwargs: Arguments of `Vocabulary`, such as `unknown_token`.
    """

    _folder, _default = "glove", "glove.840B.300d.txt"
    pretrained_archive_name_sha1 = _PUBLISHED["glove"]["archives"]
    pretrained_file_name_sha1 = _PUBLISHED["glove"]["files"]


@register
class FastText(_Published):
    """A vocabulary with one of the published sets of fastText word vectors.

    Args:
        pretrained_file_name: One of `get_pretrained_file_names("fasttext")`; by default
            "wiki.simple.vec".
        embedding_root: The folder of embeddings; by default, `embeddings` in `MXNET_HOME` or
            `~/.mxnet`. The file is downloaded if it is not there.
        init_unknown_vec: Called with `shape=`, it makes the vector for unknown tokens, unless the
            file has one.
        vocabulary: The tokens to keep, with their indices; by default, all in the file.
        **kwargs: Arguments of `Vocabulary`, such as `unknown_token`.
    """

    _folder, _default = "fasttext", "wiki.simple.vec"
    pretrained_archive_name_sha1 = _PUBLISHED["fasttext"]["archives"]
    pretrained_file_name_sha1 = _PUBLISHED["fasttext"]["files"]


class CompositeEmbedding(_TokenEmbedding):
    """A vocabulary whose vectors are those of one or more embeddings, joined end to end.

    Args:
        vocabulary: The tokens, with their indices.
        token_embeddings: An embedding, or a list of them. One that lacks a token gives its vector
            for unknown tokens.
    """

    def __init__(
        self, vocabulary: Vocabulary, token_embeddings: _TokenEmbedding | list[_TokenEmbedding]
    ) -> None:
        sources = token_embeddings if isinstance(token_embeddings, list) else [token_embeddings]
        self._restrict(vocabulary, sources)
