"""Train word vectors: skip-gram with negative sampling, with the step compiled by `mx.jit`.

    python -m ndgrad.examples.word_vectors [--text FILE]

A word's vector should predict the words near it, and not words drawn at random. Each batch touches
few rows of the two tables, so the gradients, their clipping and the updates are all row-sparse.
Under `mpiexec`, the ranks share each batch.
"""

from __future__ import annotations

import argparse
import collections
import re
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from tqdm import trange

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.ndarray import NDArray

WINDOW = 3  # words on each side that count as near
NEGATIVES = 5  # random words for each near one
MIN_COUNT = 5  # rarer words are left out
PASSAGE = 50  # words; every tenth passage is held out

Ids = np.ndarray[Any, np.dtype[np.int64]]


# ---- The model. This half is the tutorial; the other half only prepares text.


def loss_of(tables: list[NDArray], centres: NDArray, others: NDArray) -> NDArray:
    """The mean loss. Of each row of `others`, only the first word is near the centre."""
    # With sparse_grad, a table's gradient holds only the rows that were looked up.
    centre = nd.Embedding(centres, tables[0], sparse_grad=True)
    other = nd.Embedding(others, tables[1], sparse_grad=True)
    scores = (centre.expand_dims(1) * other).sum(axis=2)
    wanted = nd.array([1] + [-1] * NEGATIVES)
    return nd.Activation(-wanted * scores, act_type="softrelu").sum(axis=1).mean()


def train(tables: list[NDArray], pairs: Pairs, steps: int, store: mx.kv.KVStore) -> None:
    for table in tables:
        table.attach_grad(stype="row_sparse")
    gradients = [table.grad for table in tables if table.grad is not None]
    # A lazy update reads and writes only the gradient's rows, weight decay included.
    schedule = mx.lr_scheduler.PolyScheduler(steps, base_lr=0.02, pwr=1, final_lr=0.001)
    adam = mx.optimizer.create("adam", lr_scheduler=schedule, wd=1e-4, lazy_update=True)
    update = mx.optimizer.get_updater(adam)

    @mx.jit  # its Python runs once; later calls replay it, with the arithmetic fused
    def step(centres: NDArray, others: NDArray) -> NDArray:
        with autograd.record():
            loss = loss_of(tables, centres, others)
            share = loss * (len(centres) / 1024)
        share.backward()
        store.allreduce(gradients)  # sums over the ranks, if there are several
        mx.optimizer.clip_global_norm(gradients, max_norm=0.25)
        update([0, 1], gradients, tables)
        return loss

    progress = trange(steps, desc="training", unit="step", disable=store.rank > 0)
    for done in progress:
        loss = step(*(x[store.rank :: store.num_workers] for x in pairs.draw(1024)))
        if done % 50 == 0:
            progress.set_postfix(loss=f"{loss:.3f}", refresh=False)


def neighbours(table: NDArray, word: int, count: int = 6) -> list[int]:
    """The words whose vectors point most nearly the same way."""
    unit = nd.L2Normalization(table)
    scores, k = nd.dot(unit, unit[word]), min(count + 1, len(table))
    _, nearest = nd.topk(scores, k=k, ret_typ="both", dtype="int32")
    return [other for other in nearest.asnumpy().tolist() if other != word][:count]


# ---- The text


class Pairs:
    """Draws words with a neighbour each, and with random words."""

    def __init__(self, passages: Ids, frequencies: Any) -> None:
        self.rng = np.random.default_rng(0)
        gaps = range(1, WINDOW + 1)
        left = np.concatenate([passages[:, :-gap].ravel() for gap in gaps])
        right = np.concatenate([passages[:, gap:].ravel() for gap in gaps])
        # Very frequent words say little, so most of their pairs are dropped.
        keep = np.minimum(1, np.sqrt(2e-3 / frequencies))
        kept = (
            self.rng.random(len(left)) < keep[left] * keep[right] / (keep[left] * keep[right]).max()
        )
        self.pairs = np.stack([np.r_[left[kept], right[kept]], np.r_[right[kept], left[kept]]])
        self.noise = np.cumsum(frequencies**0.75)

    def draw(self, count: int) -> tuple[NDArray, NDArray]:
        centres, near = self.pairs[:, self.rng.integers(self.pairs.shape[1], size=count)]
        random = np.searchsorted(self.noise, self.rng.random((count, NEGATIVES)) * self.noise[-1])
        others = np.column_stack([near, random])
        return nd.array(centres, dtype="int64"), nd.array(others, dtype="int64")


def prepare(text: str) -> tuple[list[str], Pairs, Pairs]:
    """The vocabulary, most frequent first, and the pairs to train on and to test on."""
    # A paragraph that is repeated would be both trained on and tested on.
    words = re.findall(r"[^\W\d_]+", " ".join(dict.fromkeys(text.lower().split("\n\n"))))
    counts = {word: n for word, n in collections.Counter(words).most_common() if n >= MIN_COUNT}
    numbers = {word: number for number, word in enumerate(counts)}
    ids = np.array([numbers[word] for word in words if word in numbers], np.int64)
    if len(ids) < 10 * PASSAGE:
        raise ValueError(
            f"it needs {10 * PASSAGE} uses of words that occur {MIN_COUNT} times or more"
        )
    passages = ids[: len(ids) // PASSAGE * PASSAGE].reshape(-1, PASSAGE)
    held_out = np.arange(len(passages)) % 10 == 9
    frequencies = np.array(list(counts.values())) / len(ids)
    return list(counts), *(Pairs(passages[part], frequencies) for part in (~held_out, held_out))  # type: ignore[return-value]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train word vectors.")
    parser.add_argument("--text", type=Path, help="a UTF-8 file (default: Python's own manual)")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--words", nargs="+", help="the words whose neighbours to list")
    args = parser.parse_args(argv)
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    try:
        text = args.text.read_text("utf-8-sig") if args.text else "\n\n".join(topics.values())
        vocabulary, training, held_out = prepare(text)
    except (OSError, ValueError) as error:
        parser.error(f"cannot train on {args.text}: {error}")
    frequent = [word for word in vocabulary[20:] or vocabulary if len(word) > 3][:8]
    manual = ["integer", "list", "function", "exception", "class", "uppercase", "loop", "left"]
    shown = args.words or (
        frequent if args.text else [word for word in manual if word in vocabulary]
    )
    if unknown := [word for word in shown if word.lower() not in vocabulary]:
        parser.error(f"too rare in the text: {', '.join(unknown)}")

    store = mx.kv.create("dist_sync")  # without mpiexec, a world of one
    say = print if store.rank == 0 else lambda line: None
    mx.random.seed(0)  # the same on every rank
    tables = [nd.random.normal(scale=0.05, shape=(len(vocabulary), 48)) for _ in range(2)]
    test = held_out.draw(20_000)
    say(f"{len(vocabulary)} words. Held-out loss before: {loss_of(tables, *test):.3f}")
    train(tables, training, args.steps, store)
    say(f"Held-out loss after: {loss_of(tables, *test):.3f}")
    for word in shown:
        nearest = neighbours(tables[0], vocabulary.index(word.lower()))
        say(f"{word:>12}: {' '.join(vocabulary[other] for other in nearest)}")


if __name__ == "__main__":
    main()
