"""One side's run of a library's cases. Its arguments are those of `main`.

A file in `cases/` has a dict `CASES` of functions that take a `Trial`. It imports only `mxnet`.
It may have its own `run_exports`, with which MXNet reads what ndgrad saved.
"""

import faulthandler
import importlib
import random
import shutil
import sys
import traceback
from pathlib import Path

import mxnet as mx
import numpy as np

PATIENCE = 600  # seconds for a case


def flat(values):
    """The arrays in nested lists."""
    if isinstance(values, (list, tuple)):
        return [x for value in values for x in flat(value)]
    return [] if values is None else [values]


def mean_square(outputs):
    """A loss for any model: the distance of its results from a fixed pattern."""
    floats = [x.reshape(-1) for x in flat(outputs) if np.dtype(x.dtype).kind == "f"]
    return mx.nd.add_n(*((x - mx.nd.arange(x.size).sin()).square().mean() for x in floats))


class Trial:
    """A case's folders, and the results that it notes for comparison.

    `own` is this side's folder, and `reference` is MXNet's, from which both sides can load.
    """

    def __init__(self, folder, side):
        self.own, self.reference = folder / side, folder / "mxnet"
        self.results, self.trainings = {}, 0

    def note(self, name, values):
        for number, value in enumerate(flat(values)):
            self.results[f"{name} {number}"] = np.asarray(
                value.asnumpy() if hasattr(value, "asnumpy") else value
            )

    def share_weights(self, net):
        """Give an initialized block the weights that it has under MXNet."""
        transfer = net.save_parameters if self.own == self.reference else net.load_parameters
        transfer(str(self.reference / "first.params"))

    def train(self, net, loss, optimizer="sgd", rate=0.01, train_mode=True):
        """Note `loss()` at each of three steps."""
        self.trainings += 1
        trainer = mx.gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": rate})
        for step in range(3):
            with mx.autograd.record(train_mode):
                value = loss()
            value.backward()
            trainer.step(1, ignore_stale_grad=True)
            self.note(f"loss at step {self.trainings}.{step}", value)

    def export(self, net, inputs):
        """Hybridize, export and import a block. MXNet later runs the files that ndgrad wrote."""
        net.hybridize()
        self.note("hybridized", net(*inputs))
        net.export(str(self.own / "exported"))
        mx.nd.save(str(self.own / "exported.inputs"), flat(inputs))
        self.run_export()

    def run_export(self):
        inputs = mx.nd.load(str(self.own / "exported.inputs"))
        names = [f"data{number}" for number in range(len(inputs))] if inputs[1:] else ["data"]
        files = str(self.own / "exported-symbol.json"), str(self.own / "exported-0000.params")
        self.note("exported", mx.gluon.SymbolBlock.imports(files[0], names, files[1])(*inputs))

    def exercise(self, net, inputs, loss=mean_square, export=True, **training):
        """With a block: predict, train, save and load, export, and train hybridized."""
        net.initialize(mx.init.Xavier())
        net(*inputs)
        self.share_weights(net)
        self.note("prediction", net(*inputs))
        self.train(net, lambda: loss(net(*inputs)), **training)
        net.save_parameters(str(self.own / "trained.params"))
        net.load_parameters(str(self.reference / "first.params"))
        net.load_parameters(str(self.own / "trained.params"))
        self.note("trained", net(*inputs))
        if export:
            self.export(net, inputs)
            self.train(net, lambda: loss(net(*inputs)), **training)


def attempt(folder, step, case):
    trial = Trial(folder, "mxnet" if step == "mxnet" else "ndgrad")
    if step != "exports":
        shutil.rmtree(trial.own, ignore_errors=True)
        trial.own.mkdir(parents=True)
    for old in folder.glob(f"{step}.*"):
        old.unlink()
    for seed in random.seed, np.random.seed, mx.random.seed:
        seed(0)
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    try:
        case(trial)
        np.savez(folder / f"{step}.npz", **trial.results)
    except (Exception, SystemExit):
        (folder / f"{step}.error").write_text(traceback.format_exc().strip())


def run_exports(trial):
    if (trial.own / "exported.inputs").exists():
        trial.run_export()


def main(library, step, results, *chosen):
    module = importlib.import_module(f"tools.ecosystem.cases.{library}")
    cases = module.CASES
    if step == "exports":
        cases = dict.fromkeys(cases, getattr(module, "run_exports", run_exports))
    for name, case in cases.items():
        folder = Path(results, name)
        is_kept = step == "mxnet" and (folder / "mxnet.npz").exists()
        if (not chosen or name in chosen) and not is_kept:
            attempt(folder, step, case)


if __name__ == "__main__":
    main(*sys.argv[1:])
