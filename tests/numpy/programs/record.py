"""Writes `../fixtures`. Run it in this folder, with MXNet 1.9.1."""

import gzip
import tempfile
from pathlib import Path

import expressions
import mxnet as mx
from mxnet import np, npx

npx.set_np()
npx.save(
    "../fixtures/arrays.npx",
    {"number": np.array(2.5), "empty": np.zeros((0, 3), "int32"), "mask": np.arange(3) > 0},
)

block = expressions.block(mx, expressions.shared)
block.hybridize()
npx.save("../fixtures/expressions.npx", list(block(*expressions.inputs(mx))))
with tempfile.TemporaryDirectory() as folder:
    block.export(f"{folder}/net")
    text = Path(folder, "net-symbol.json").read_bytes()
Path("../fixtures/expressions-symbol.json.gz").write_bytes(gzip.compress(text, mtime=0))
