"""Logistic regression on CSR batches, with row-sparse gradients and lazy AdaGrad.

    python -m ndgrad.examples.sparse_classifier [FILE.libsvm]

With no file, it learns to tell lines of code from lines of prose in Python's own library, by their
hashed character trigrams. In a file, labels may be any two numbers.
"""

from __future__ import annotations

import argparse
import ast
import functools
import sysconfig
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.ndarray import NDArray

BATCH = 128

Batch = tuple[NDArray, NDArray]


def library_lines(path: Path) -> dict[str, bool]:
    """A module's longer lines, each with whether it is part of a docstring."""
    source = path.read_text("utf-8")
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, documented))
    prose = {
        line.strip() for node in nodes for line in (ast.get_docstring(node) or "").splitlines()
    }
    lines = (line.strip().strip('"') for line in source.splitlines() if "#" not in line)
    return {line: line in prose for line in lines if len(line) > 20}


def library_batches(features: int) -> list[Batch]:
    """Equally many lines of code and of prose, shuffled, each line once."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-p]*.py"))[::2]
    labelled = {line: prose for path in paths for line, prose in library_lines(path).items()}
    rng = np.random.default_rng(0)
    groups = [[line for line in labelled if labelled[line] == kind] for kind in (False, True)]
    lines = [
        group[i] for group in groups for i in rng.permutation(len(group))[: min(map(len, groups))]
    ]
    lines = [lines[i] for i in rng.permutation(len(lines))]
    column = functools.cache(lambda trigram: zlib.crc32(trigram.encode()) % features)

    def batch(part: list[str]) -> Batch:
        columns = [column(line[i : i + 3]) for line in part for i in range(len(line) - 2)]
        indptr = np.cumsum([0, *(len(line) - 2 for line in part)])
        # The constructor sorts the columns, and sums those that repeat into counts.
        counts = nd.sparse.csr_matrix(([1] * len(columns), columns, indptr), (len(part), features))
        return counts, nd.array([labelled[line] for line in part])

    return [batch(lines[start : start + BATCH]) for start in range(0, len(lines), BATCH)]


def file_batches(path: Path, features: int) -> list[Batch]:
    """A file's rows, shuffled in case they are sorted by label, with the larger label as 1."""
    reader = mx.io.LibSVMIter(
        data_libsvm=path, data_shape=(features,), batch_size=4096, round_batch=False
    )
    parts = [(b.data[0][: 4096 - (b.pad or 0)], b.label[0][: 4096 - (b.pad or 0)]) for b in reader]
    if sum(len(y) for _, y in parts) < 10:
        raise ValueError(f"{path} has fewer than 10 rows")
    rows, labels = (nd.concat(*column, dim=0) for column in zip(*parts, strict=True))
    if len(classes := np.unique(labels.asnumpy())) != 2:
        raise ValueError(f"{path} has {len(classes)} different labels, not 2")
    order = np.random.default_rng(0).permutation(len(rows))
    picks = np.array_split(order, max(5, len(rows) // BATCH))
    return [(rows[pick], labels[pick] == classes[1]) for pick in picks]


def scores(x: NDArray, weight: NDArray, bias: NDArray) -> NDArray:
    return nd.dot(nd.L2Normalization(x), weight).reshape(-1) + bias


def accuracy(batches: Iterable[Batch], weight: NDArray, bias: NDArray) -> float:
    metric = mx.metric.Accuracy()
    for x, y in batches:
        metric.update(y, scores(x, weight, bias) > 0)
    return float(metric.get()[1])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train a sparse linear classifier.")
    parser.add_argument("file", nargs="?", type=Path, help="a LibSVM file with two classes")
    parser.add_argument("--features", type=int, default=1 << 22, help="above the largest index")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args(argv)
    if args.features < 1:
        parser.error("--features must be at least 1")
    try:
        batches = (
            file_batches(args.file, args.features) if args.file else library_batches(args.features)
        )
    except (mx.MXNetError, ValueError) as error:
        parser.error(str(error))
    held_out, training = batches[::5], [batch for i, batch in enumerate(batches) if i % 5]

    weight, bias = nd.zeros((args.features, 1)), nd.zeros(1)
    weight.attach_grad(stype="row_sparse")  # the gradient holds only the batch's columns
    bias.attach_grad()
    update = mx.optimizer.get_updater(mx.optimizer.AdaGrad(learning_rate=0.5, lazy_update=True))
    criterion = mx.gluon.loss.SigmoidBinaryCrossEntropyLoss()
    rows = [sum(len(y) for _, y in part) for part in (training, held_out)]
    print(f"{rows[0]} rows to train on, {rows[1]} held out, {args.features} features")
    for epoch in range(1, args.epochs + 1):
        for x, y in training:  # eagerly: the time goes to sparse kernels, which `jit` cannot fuse
            with autograd.record():
                loss = criterion(scores(x, weight, bias), y).mean()
            loss.backward()
            update([0, 1], [weight.grad, bias.grad], [weight, bias])
        print(f"epoch {epoch}: held-out accuracy {accuracy(held_out, weight, bias):.3f}")


if __name__ == "__main__":
    main()
