"""Counting and numbering tokens. These are public in `contrib.text`, a layer above the datasets."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import overload

from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.operator.arguments import as_int

UNKNOWN_INDEX = 0


def count_tokens_from_str(
    source_str: str,
    token_delim: str = " ",
    seq_delim: str = "\n",
    to_lower: bool = False,
    counter_to_update: Counter[str] | None = None,
) -> Counter[str]:
    """Count how often each token occurs in a text.

    Args:
        source_str: The text.
        token_delim: A regular expression for what separates tokens.
        seq_delim: A regular expression for what separates sequences, which also ends a token.
        to_lower: Whether to convert the tokens to lower case.
        counter_to_update: A counter to add to, instead of a new one.

    Returns:
        The `collections.Counter`.

    Examples:
        >>> mx.contrib.text.utils.count_tokens_from_str("to be or not to")["to"]
        2
    """
    tokens = filter(None, re.split(f"{token_delim}|{seq_delim}", source_str))
    counter = Counter() if counter_to_update is None else counter_to_update
    counter.update(map(str.lower, tokens) if to_lower else tokens)
    return counter


class Vocabulary:
    """Numbers tokens: 0 for `unknown_token`, then `reserved_tokens`, then by falling count.

    Tokens with equal counts come in their sorted order.

    Args:
        counter: How often each token occurs, as from `count_tokens_from_str`.
        most_freq_count: The most tokens to take from `counter`; by default there is no limit.
        min_freq: The least count that a token needs to be taken.
        unknown_token: What stands for every token that has no index.
        reserved_tokens: Tokens that get an index whatever their count, such as one for padding.
            They must differ from each other and from `unknown_token`.

    Examples:
        >>> mx.contrib.text.vocab.Vocabulary({"b": 1, "a": 1, "c": 2}).to_indices(["a", "c", "?"])
        [2, 1, 0]
    """

    def __init__(
        self,
        counter: Mapping[str, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Hashable = "<unk>",
        reserved_tokens: Sequence[Hashable] | None = None,
    ) -> None:
        special = [unknown_token, *(reserved_tokens or ())]
        with naming(type(self).__name__):
            as_int(min_freq, "min_freq", least=1)
            if most_freq_count is not None:
                as_int(most_freq_count, "most_freq_count", least=0)
            if len(set(special)) < len(special):
                raise ValueError("reserved_tokens must differ from each other and unknown_token")
        self._unknown_token = unknown_token
        self._reserved_tokens = None if reserved_tokens is None else list(reserved_tokens)
        ranked = sorted((-n, token) for token, n in (counter or {}).items() if n >= min_freq)
        common = [token for _, token in ranked if token not in special][:most_freq_count]
        self._idx_to_token = [*special, *common]
        self._token_to_idx = {token: index for index, token in enumerate(self._idx_to_token)}

    def __len__(self) -> int:
        return len(self._idx_to_token)

    @property
    def token_to_idx(self) -> dict[Hashable, int]:
        """Each token's index."""
        return self._token_to_idx

    @property
    def idx_to_token(self) -> list[Hashable]:
        """The tokens, in the order of their indices."""
        return self._idx_to_token

    @property
    def unknown_token(self) -> Hashable:
        """What stands for any token that has no index."""
        return self._unknown_token

    @property
    def reserved_tokens(self) -> list[Hashable] | None:
        """The tokens that have an index whatever their count."""
        return self._reserved_tokens

    @overload
    def to_indices(self, tokens: list[str]) -> list[int]: ...
    @overload
    def to_indices(self, tokens: str) -> int: ...
    def to_indices(self, tokens: str | list[str]) -> int | list[int]:
        """Return the index of a token, or a list of indices for a list. An unknown token gives 0.

        Args:
            tokens: A token, or a list of them.
        """
        if not isinstance(tokens, list):
            return self.to_indices([tokens])[0]
        return [self._token_to_idx.get(token, UNKNOWN_INDEX) for token in tokens]

    @overload
    def to_tokens(self, indices: list[int]) -> list[Hashable]: ...
    @overload
    def to_tokens(self, indices: int) -> Hashable: ...
    def to_tokens(self, indices: int | list[int]) -> Hashable | list[Hashable]:
        """Return the token at an index, or a list of tokens for a list.

        Args:
            indices: An index, or a list of them. One that is out of range is an error.
        """
        if not isinstance(indices, list):
            return self.to_tokens([indices])[0]
        for index in indices:
            if not hasattr(index, "__index__") or not 0 <= index < len(self):
                raise InvalidValueError(f"to_tokens: {index!r} is no index of {len(self)} tokens")
        return [self._idx_to_token[index] for index in indices]
