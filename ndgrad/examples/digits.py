"""A small convolutional net, in Gluon, on the handwritten digits that come with scikit-learn.

    python -m ndgrad.examples.digits [--checkpoint FOLDER] [--plot FILE.png]

It needs ndgrad's extra [examples]. With `--checkpoint` it saves after each epoch, and resumes.
"""

from __future__ import annotations

import argparse
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn


def load_digits() -> tuple[gluon.data.ArrayDataset, nd.NDArray, nd.NDArray]:
    """A training set, and every fifth image and its label to test on."""
    from sklearn import datasets

    digits = datasets.load_digits()
    images, labels = nd.array(digits.images[:, None] / 16), nd.array(digits.target)
    held_out = np.arange(len(labels)) % 5 == 0
    return (
        gluon.data.ArrayDataset(images[~held_out], labels[~held_out]),
        images[held_out],
        labels[held_out],
    )


def build() -> nn.HybridSequential:
    net = nn.HybridSequential(prefix="digits_")
    with net.name_scope():
        for channels in (16, 32):
            net.add(nn.Conv2D(channels, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"))
        net.add(nn.MaxPool2D(), nn.Dropout(0.2), nn.Dense(10))
    net.initialize(mx.init.Xavier())
    return net


def plot(history: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    titles = "Training loss", "Held-out accuracy"
    for axes, title, values in zip(figure.subplots(1, 2), titles, history.T, strict=True):
        axes.plot(range(1, len(values) + 1), values, marker="o")
        axes.set(title=title, xlabel="epoch")
    figure.savefig(path)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train a convolutional net on 8x8 digits.")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--checkpoint", type=Path, metavar="FOLDER", help="save here, and resume")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw the curves")
    args = parser.parse_args(argv)
    if not all(map(importlib.util.find_spec, ["sklearn", *["matplotlib"] * bool(args.plot)])):
        parser.error("install ndgrad with its extra [examples]")
    if args.plot and not args.plot.parent.is_dir():
        parser.error(f"there is no folder {args.plot.parent}")

    training, test_images, test_labels = load_digits()
    mx.random.seed(0)
    net = build()
    net(test_images[:1])  # settles the shapes
    # The curves are a parameter that is not trained, so each checkpoint holds its own.
    curves = gluon.Constant("curves", nd.zeros((max(args.epochs, 1000), 2)))
    curves.initialize()
    params = [*net.collect_params().values(), curves]
    trainer = gluon.Trainer(params, "adam", {"learning_rate": 0.005})
    if args.checkpoint and (args.checkpoint / "manifest.json").exists():
        try:
            trainer.load_checkpoint(args.checkpoint)
        except mx.MXNetError as error:
            parser.error(str(error))
    if done := int((curves.data()[:, 0] > 0).sum()):
        print(f"resuming after epoch {done}")

    criterion = gluon.loss.SoftmaxCrossEntropyLoss()

    @mx.jit  # its Python runs once for each batch size
    def step(images: nd.NDArray, labels: nd.NDArray) -> Any:
        with autograd.record():
            loss = criterion(net(images), labels)
        loss.backward()
        trainer.step(len(images))
        return loss

    for epoch in range(done, args.epochs):
        # Seeding each epoch makes a resumed run the same as an unbroken one.
        mx.random.seed(epoch)
        np.random.seed(epoch)
        mean_loss, accuracy = mx.metric.Loss(), mx.metric.Accuracy()
        for images, labels in gluon.data.DataLoader(training, batch_size=64, shuffle=True):
            mean_loss.update(None, step(images, labels))
        accuracy.update(test_labels, net(test_images))
        curves.data()[epoch] = scores = mean_loss.get()[1], accuracy.get()[1]
        print(f"epoch {epoch + 1}: loss {scores[0]:.4f}, held-out accuracy {scores[1]:.3f}")
        if args.checkpoint:
            trainer.save_checkpoint(args.checkpoint)
    if args.plot:
        plot(curves.data().asnumpy()[: max(done, args.epochs)], args.plot)


if __name__ == "__main__":
    main()
