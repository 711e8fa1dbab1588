"""Fine-tuning a checkpoint from MXNet on the folder `pictures`, in a run that can be killed."""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, sym
from ndgrad.gluon.data import DataLoader, vision

FIXTURES = Path(__file__).parent / "fixtures"


def folder_batches(root):
    steps = vision.transforms
    augment = [steps.RandomResizedCrop(8), steps.RandomFlipLeftRight(), steps.ToTensor()]
    pictures = vision.ImageFolderDataset(root / "pictures").transform_first(steps.Compose(augment))
    loader = DataLoader(pictures, 4, shuffle=True, num_workers=2, thread_pool=True)
    return lambda: loader


def record_batches(root):
    options = {"shuffle": True, "rand_crop": True, "rand_mirror": True, "scale": 1 / 255}
    batches = mx.io.ImageRecordIter(
        path_imgrec=root / "pictures.rec", data_shape=(3, 8, 8), batch_size=4, **options
    )

    def epoch():
        batches.reset()
        return ((batch.data[0], batch.label[0]) for batch in batches)

    return epoch


def die_at_commit(event, arguments):
    if event == "os.rename" and os.fspath(arguments[1]).endswith("manifest.json"):
        os.kill(os.getpid(), signal.SIGKILL)


def fine_tune(root, old, run, compile=mx.jit, dies=False):
    """The tuned model. If it `dies`, that is in the save after the second of three epochs."""
    root = Path(root)
    mx.random.seed(0)
    np.random.seed(0)
    layers = sym.load(FIXTURES / f"{old}-symbol.json").get_internals()
    features = gluon.SymbolBlock(layers["old_drop_fwd_output"], sym.var("data"))
    features.load_parameters(FIXTURES / f"{old}-0000.params", ignore_extra=True)
    features.collect_params(".*gamma").setattr("grad_req", "null")
    head = gluon.nn.Dense(2)
    head.initialize()
    net = gluon.nn.HybridSequential()
    net.add(features, head)

    batches = (folder_batches if old == "module" else record_batches)(root)
    schedule = mx.lr_scheduler.CosineScheduler(8, warmup_steps=1)
    options = {"learning_rate": 0.5, "momentum": 0.9, "lr_scheduler": schedule}
    trainer = gluon.Trainer(net.collect_params(), "sgd", options)
    trainer.optimizer.epochs_done = 0
    if (root / run / "manifest.json").exists():
        trainer.load_checkpoint(root / run)
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()

    @compile
    def step(images, labels):
        with autograd.record():
            loss = criterion(net(images), labels)
        loss.backward()
        trainer.step(len(images))

    for epoch in range(trainer.optimizer.epochs_done, 3):
        for images, labels in batches():
            step(images, labels)
        trainer.optimizer.epochs_done = epoch + 1
        if dies and epoch == 1:
            sys.addaudithook(die_at_commit)
        trainer.save_checkpoint(root / run)
    return net
