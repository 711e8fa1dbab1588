"""A factorization machine (Rendle, 2010) on CSR batches, trained with `Module`.

    python -m ndgrad.examples.factorization_machine [FILE.libsvm]

Its weights are row-sparse, and live in a store from which each step pulls the rows that it needs.
With no file, it learns which of some made-up users like which items. That depends on the pair
alone, so a linear model cannot beat chance. In a file, labels may be any two numbers.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

import ndgrad as mx
from ndgrad import nd
from ndgrad import symbol as sym
from ndgrad.examples.sparse_classifier import file_batches
from ndgrad.io import DataBatch, NDArrayIter
from ndgrad.module import Module
from ndgrad.ndarray import NDArray

BATCH, PEOPLE, RATINGS = 256, 300, 40_000


def made_up_ratings(features: int) -> tuple[NDArray, NDArray]:
    """Rows with one user and one item, spread over the columns; 1 where their tastes agree."""
    rng = np.random.default_rng(0)
    columns, tastes = (
        rng.choice(features, 2 * PEOPLE, replace=False),
        rng.normal(size=(2 * PEOPLE, 2)),
    )
    pairs = rng.integers(PEOPLE, size=(RATINGS, 2)) + np.array([0, PEOPLE])
    parts = np.ones(pairs.size), columns[pairs].ravel(), np.arange(0, pairs.size + 1, 2)
    rows = nd.sparse.csr_matrix(parts, (RATINGS, features), dtype="float32")
    return rows, nd.array(tastes[pairs].prod(axis=1).sum(axis=1) > 0)


def factorization_machine(features: int, factors: int) -> sym.Symbol:
    """The sigmoid of `bias + x·w + sum over i < j of (v_i·v_j) x_i x_j`, in time linear in x."""
    x = sym.var("data", stype="csr")
    w = sym.var("w", shape=(features, 1), init=mx.init.Zero(), stype="row_sparse")
    v = sym.var("v", shape=(features, factors), init=mx.init.Normal(0.05), stype="row_sparse")
    bias = sym.var("bias", shape=(1,))
    all_pairs = sym.dot(x, v).square().sum(axis=1, keepdims=True)
    with_itself = sym.dot(x.square(), sym._internal._square_sum(v, axis=1, keepdims=True))
    score = sym.broadcast_add(sym.dot(x, w) + (all_pairs - with_itself) / 2, bias)
    output: sym.Symbol = sym.LogisticRegressionOutput(score, name="softmax")
    return output


def rows_in(batch: DataBatch) -> dict[str, NDArray]:
    return dict.fromkeys(("w", "v"), batch.data[0].indices)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train a sparse factorization machine.")
    parser.add_argument("file", nargs="?", type=Path, help="a LibSVM file with two classes")
    parser.add_argument("--features", type=int, default=1 << 20, help="above the largest index")
    parser.add_argument("--factors", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args(argv)
    if args.features < (1 if args.file else 2 * PEOPLE) or args.factors < 1:
        parser.error("--features or --factors is too small")
    try:
        batches = (
            file_batches(args.file, args.features)
            if args.file
            else [made_up_ratings(args.features)]
        )
    except (mx.MXNetError, ValueError) as error:
        parser.error(str(error))
    rows, labels = (nd.concat(*column, dim=0) for column in zip(*batches, strict=True))
    cut, size = len(rows) // 5, min(BATCH, len(rows) // 5)
    held_out, training = (
        NDArrayIter(rows[part], labels[part], size, last_batch_handle="discard")
        for part in (slice(cut), slice(cut, None))
    )

    mx.random.seed(0)
    module = Module(factorization_machine(args.features, args.factors))
    accuracy = mx.metric.np(lambda label, chance: np.mean((chance.ravel() > 0.5) == label))

    def report(epoch: int, *checkpoint: object) -> None:
        ((_, value),) = module.score(held_out, accuracy, sparse_row_id_fn=rows_in)
        print(f"epoch {epoch + 1}: held-out accuracy {value:.3f}")

    print(f"{len(rows) - cut} rows to train on, {cut} held out, {args.features} features")
    module.fit(
        training,
        eval_metric=accuracy,
        epoch_end_callback=report,
        kvstore=mx.kv.create("local"),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.03},
        num_epoch=args.epochs,
        sparse_row_id_fn=rows_in,
    )


if __name__ == "__main__":
    main()
