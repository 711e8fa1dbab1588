"""Write models, or run those that the other framework wrote: `worker FRAMEWORK write|run FOLDER`.

A case is `NAME-symbol.json` and `NAME-0000.params`, with inputs and outputs in `NAME-N.npz`.
"""

import importlib
import json
import os
import sys
from pathlib import Path

import numpy as np

from tools.interop.models import models


def listed(results):
    return list(results) if isinstance(results, (list, tuple)) else [results]


def save_case(path, inputs, outputs):
    arrays = {f"in:{name}": x.asnumpy() for name, x in inputs.items()}
    np.savez(path, **arrays, **{f"out:{at}": y.asnumpy() for at, y in enumerate(outputs)})


def read_case(path):
    with np.load(path) as arrays:
        inputs = {key[3:]: arrays[key] for key in arrays.files if key.startswith("in:")}
        return inputs, [arrays[key] for key in arrays.files if key.startswith("out:")]


def write(mx, folder):
    rng = np.random.RandomState(0)
    for name, (net, shapes) in models(mx).items():
        net.initialize(mx.init.Xavier(magnitude=2) if name == "mobilenet" else mx.init.Normal(0.4))
        net.hybridize()
        names = ["data"] if len(shapes) == 1 else [f"data{at}" for at in range(len(shapes))]
        for batch in (1, 3):  # it is exported after the first, and must serve for both
            inputs = [mx.nd.array(rng.randn(batch, *shape)) for shape in shapes]
            outputs = listed(net(*inputs))
            if batch == 1:
                net.export(str(folder / name))
            save_case(
                folder / f"{name}-{batch}.npz", dict(zip(names, inputs, strict=True)), outputs
            )

    data = mx.sym.var("data")
    net = mx.sym.BatchNorm(mx.sym.FullyConnected(data, num_hidden=3))
    module = mx.mod.Module(mx.sym.softmax(net), label_names=None)
    module.bind([("data", (4, 2))], for_training=False)
    module.init_params(mx.init.Normal(1))
    module.save_checkpoint(str(folder / "module"), 0)
    x = mx.nd.array(rng.randn(4, 2))
    save_case(folder / "module-4.npz", {"data": x}, [module.predict(x)])


def verdict(compute, cases):
    """ "ok", or how the results of `compute(inputs)` fall short."""
    try:
        for inputs, wanted in map(read_case, cases):
            for got, expected in zip(compute(inputs), wanted, strict=True):
                np.testing.assert_allclose(got, expected, 1e-3, 1e-4)
    except Exception as error:
        lines = [line for line in str(error).splitlines() if line.strip()]
        return " ".join(lines if isinstance(error, AssertionError) else lines[-1:])[:200]
    return "ok"


def cases_in(folder):
    for path in sorted(folder.glob("*-symbol.json")):
        name = path.name.removesuffix("-symbol.json")
        yield name, sorted(folder.glob(f"{name}-[0-9].npz"))


def run(mx, folder):
    def compute(inputs):
        params = folder / f"{name}-0000.params"
        params = str(params) if params.exists() and mx.nd.load(str(params)) else None
        arrays = {key: mx.nd.array(x, dtype=x.dtype) for key, x in inputs.items()}
        if not params:
            symbol = mx.sym.load(str(folder / f"{name}-symbol.json"))
            auxiliary = {key: arrays[key] for key in symbol.list_auxiliary_states()}
            outputs = symbol.bind(mx.cpu(), arrays, aux_states=auxiliary).forward()
        else:
            path = str(folder / f"{name}-symbol.json")
            outputs = mx.gluon.SymbolBlock.imports(path, list(inputs), params)(*arrays.values())
        return [y.asnumpy() for y in listed(outputs)]

    done = folder / "verdicts.json"
    verdicts = json.loads(done.read_text()) if done.exists() else {}
    for name, cases in cases_in(folder):
        if name not in verdicts:
            done.write_text(json.dumps(verdicts | {name: "it crashed"}))  # unless it returns
            verdicts[name] = verdict(compute, cases)
    done.write_text(json.dumps(verdicts))


if __name__ == "__main__":
    framework, action, where = sys.argv[1:]
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"  # oneDNN's rewrites are not what is under test
    {"write": write, "run": run}[action](importlib.import_module(framework), Path(where))
