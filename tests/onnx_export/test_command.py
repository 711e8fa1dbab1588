"""`python -m ndgrad export`."""

import sys

import numpy as np
import onnx
import pytest

from ndgrad import nd, sym
from ndgrad.__main__ import main
from tests.onnx_export.runtime import assert_same, session
from tests.onnx_export.test_models import dims, ids, noise


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Runs the command on a checkpoint with two inputs and a label."""
    rows = sym.Embedding(sym.var("words"), input_dim=9, output_dim=3, name="table").mean(axis=1)
    sym.SoftmaxOutput(rows + sym.var("extra"), name="softmax").save(str(tmp_path / "a-symbol.json"))
    nd.save(tmp_path / "a-0001.params", {"arg:table_weight": nd.array(noise(9, 3))})
    monkeypatch.chdir(tmp_path)

    def run(options):
        files = "a-symbol.json", "a-0001.params"
        monkeypatch.setattr(sys, "argv", ["ndgrad", "export", *files, *options.split()])
        main()

    return run


def test_a_checkpoint_becomes_a_model_with_named_sizes(export, capsys):
    export("--shape extra=batch,3 --shape words=batch,length:5 --dtype words=int64")
    assert capsys.readouterr().out == "a.onnx\n"
    assert list(map(dims, onnx.load("a.onnx").graph.input)) == [["batch", "length"], ["batch", 3]]
    words, extra = ids(9, 4, 7).astype(np.int64), noise(4, 3)
    rows = nd.load("a-0001.params")["arg:table_weight"].asnumpy()[words].mean(axis=1)
    assert_same(session("a.onnx")(words, extra), nd.softmax(nd.array(rows + extra)))


def test_shapes_may_go_by_the_order_of_the_inputs(export):
    export("--shape 1,5 --shape (1,3) -o b.onnx")
    assert list(map(dims, onnx.load("b.onnx").graph.input)) == [[1, 5], [1, 3]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", r"\(words, extra\)"),
        ("--shape 1,5 --shape 1x3", "'1x3' is not a shape"),
        ("--shape words=1,5 --shape 1,3", "must name another input"),
        ("--shape 1,5 --shape 1,3 -o absent/a.onnx", "absent/a.onnx"),
    ],
)
def test_mistakes_get_a_message(export, options, cause):
    with pytest.raises(SystemExit, match=cause):
        export(options)
