"""A wide and deep click model: bags from many tables, and a growing table of feature pairs.

    python -m ndgrad.examples.click_model [FILE] [--label COLUMN] [--numeric COLUMN ...]

With no file, it learns simulated clicks. A file has a row for each impression, and may have a
header. One column has two values, such as 0 and 1. Every other cell holds categories, with spaces
between them, or in a numeric column a number. The last fifth of the rows is held out.
"""

from __future__ import annotations

import argparse
import itertools
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray as HostArray

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.examples.tables import number, read_table
from ndgrad.gluon import nn
from ndgrad.ndarray import NDArray

BATCH, WIDTH, BINS = 256, 8, 16

Column = list[list[str]]  # each row's categories


class Clicks(NamedTuple):
    labels: list[bool]
    columns: list[Column]


class Batch(NamedTuple):
    ids: NDArray  # table by table
    offsets: NDArray
    pairs: NDArray  # a key for each row and each two neighbouring columns
    labels: NDArray


class WideAndDeep(gluon.Block):
    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.bags = nn.EmbeddingBags([(size, WIDTH) for size in sizes], mode="mean")
        self.wide = nn.HashEmbedding(1, min_count=5, weight_initializer="zeros")
        self.deep = nn.Sequential()
        self.deep.add(nn.Dense(32, "relu"), nn.Dense(1))

    def forward(self, batch: Batch) -> NDArray:
        deep = self.deep(self.bags(batch.ids, batch.offsets))
        logits: NDArray = deep + self.wide(batch.pairs).sum(axis=1)
        return logits


def simulated(rows: int = 40_000) -> Clicks:
    """Clicks that depend on the user, the item, their tags, and how the item suits the site."""
    rng = np.random.default_rng(0)
    sizes = 2000, 200, 8, 50
    users, items, sites = ((size * rng.random(rows) ** 3).astype(int) for size in sizes[:3])
    tags = [rng.integers(sizes[3], size=count) for count in rng.integers(4, size=rows)]
    effects = [rng.normal(0, 0.8, size) for size in sizes]
    logits = effects[0][users] + effects[1][items] + rng.normal(size=sizes[1:3])[items, sites] - 1.5
    logits += [effects[3][each].sum() / max(len(each), 1) for each in tags]
    bags = [*(ids[:, None].tolist() for ids in (users, items, sites)), tags]
    columns = [[list(map(str, bag)) for bag in column] for column in bags]
    return Clicks((rng.logistic(size=rows) < logits).tolist(), columns)


def file_clicks(path: Path, label: str, numeric: list[str]) -> Clicks:
    table = read_table(path)
    first = table[min(table)]

    def position(column: str) -> int:
        if column in first and not column.isdecimal():
            return first.index(column)
        if column.isdecimal() and 1 <= int(column) <= len(first):
            return int(column) - 1
        raise ValueError(f"{path} has no column {column!r}; give a name, or a number from 1")

    at = position(label)
    outcomes = Counter(row[at] for row in table.values())
    if len(outcomes) > 2 and outcomes[first[at]] == 1:  # a header
        del table[min(table)], outcomes[first[at]]
    if len(outcomes) != 2 or "" in outcomes or len(table) < 10:
        raise ValueError(
            f"{path} needs at least 10 rows, and two values in column {label}, which has "
            f"{sorted(outcomes)[:5]}; --label chooses another"
        )
    columns = {i: [row[i].split() for row in table.values()] for i in range(len(first)) if i != at}
    for i in set(map(position, numeric)) - {at}:
        values = {line: number(row[i], path, line) for line, row in table.items() if row[i]}
        edges = np.quantile([*values.values()] or [0], np.arange(1, BINS) / BINS)
        bins = dict(zip(values, edges.searchsorted([*values.values()]).astype(str), strict=True))
        columns[i] = [[bins[line]] if line in bins else [] for line in table]
    return Clicks([row[at] == max(outcomes) for row in table.values()], list(columns.values()))


def numbered(column: Column, training: int) -> tuple[list[list[int]], int]:
    """Ids for a column's categories, and their count. Those that are rare in training share 0."""
    counts = Counter(itertools.chain.from_iterable(column[:training]))
    ids = {word: i for i, word in enumerate((w for w, n in counts.items() if n > 1), 1)}
    return [[ids.get(word, 0) for word in bag] for bag in column], len(ids) + 1


def batches(
    columns: list[list[list[int]]], labels: list[bool], rows: HostArray[np.int64]
) -> list[Batch]:
    def batch(some: list[int]) -> Batch:
        bags = [column[row] for column in columns for row in some]
        firsts = np.reshape([bag[0] if bag else 0 for bag in bags], (len(columns), -1)).T
        pairs = np.arange(len(columns)) << 52 | firsts << 26 | np.roll(firsts, -1, axis=1)
        ids, offsets = [*itertools.chain(*bags)], np.cumsum([0, *map(len, bags)])
        integers = (nd.array(x, dtype="int64") for x in (ids, offsets, pairs))
        return Batch._make([*integers, nd.array([labels[row] for row in some])])

    return [batch(rows[first : first + BATCH].tolist()) for first in range(0, len(rows), BATCH)]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train a click model, and report held-out AUC.")
    parser.add_argument("file", nargs="?", type=Path, help="a table, such as a CSV or TSV file")
    parser.add_argument("--label", default="1", metavar="COLUMN", help="a name, or a number from 1")
    parser.add_argument("--numeric", nargs="+", default=[], metavar="COLUMN", help="to cut in bins")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args(argv)
    try:
        labels, words = (
            file_clicks(args.file, args.label, args.numeric) if args.file else simulated()
        )
    except (OSError, ValueError) as error:
        parser.error(str(error))
    cut = len(labels) * 4 // 5
    if len(set(labels[:cut])) < 2 or len(set(labels[cut:])) < 2:
        parser.error(
            "the last fifth and the rest each need both labels; is the file sorted by them?"
        )
    columns, sizes = map(list, zip(*(numbered(column, cut) for column in words), strict=True))
    training = batches(columns, labels, np.random.default_rng(0).permutation(cut))
    held_out = batches(columns, labels, np.arange(cut, len(labels)))
    print(f"{cut} rows to train on, {len(labels) - cut} held out, tables of {sizes} rows")

    mx.random.seed(0)
    net = WideAndDeep(sizes)
    net.initialize()
    options = {"learning_rate": 0.01, "wd": 0.3, "lazy_update": "exact"}  # unused rows decay too
    trainer = gluon.Trainer(net.collect_params(), "adamw", options)
    criterion = gluon.loss.SigmoidBinaryCrossEntropyLoss()
    for epoch in range(1, args.epochs + 1):
        for batch in training:  # eagerly: `jit` would trace again for each number of ids
            with autograd.record():
                loss = criterion(net(batch), batch.labels)
            loss.backward()
            trainer.step(len(loss))
        auc = mx.metric.AUC()
        for batch in held_out:
            auc.update(batch.labels, net(batch))
        print(f"epoch {epoch}: held-out AUC {auc.get()[1]:.3f}, {len(net.wide.keys)} pairs stored")


if __name__ == "__main__":
    main()
