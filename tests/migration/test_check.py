"""`python -m ndgrad check`."""

import json
import pickle

import pytest

from tests.migration.test_command_line import ndgrad

SOURCE = """\
import mxnet as mx, numpy as np
from mxnet import nd, rtc as cuda
from mxnet.rtc import CudaKernel
open("ran", "w")
def build():
    return later.CudaModule("")
later = mx.rtc
def shadowed(nd, *mx):
    return nd.nothing, [cuda.nothing for cuda in mx], np.norm(nd)
class Net(mx.gluon.HybridBlock):
    def hybrid_forward(self, G, x):
        return G.contrib.nothing(x).norm()
nd.ones(2, colour="red"), nd.Pooling(x, pooling_convention="valid")
nd.Pooling(x, pooling_convention="full")
mx.gluon.Trainer(params, "Nadam", kvstore="dist_async")
"""
INNER = {"op": "Mine", "name": "c"}
NODES = [
    {"op": "null", "name": '"op": "'},
    {"op": "_contrib_quantized_conv", "name": "a"},
    {"op": "_foreach", "name": "b", "subgraphs": [{"nodes": [INNER], "heads": [[0, 0]]}]},
    {"op": "relu", "name": "d", "attrs": {"colour": "red"}, "inputs": [[0, 0]]},
    {"op": "Dropout", "name": "e", "attrs": {"p": "1.0"}, "inputs": [[0, 0]]},
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    cells = ["%matplotlib inline\nimport mxnet as mx", "print 1", "\nmx.nothing"]
    files = {
        "train.py": SOURCE,
        "old.py": "\nprint 'two'",
        "pickletools.py": "open('ran', 'w')",
        "logging.py": "open('ran', 'w')",
        "settings.json": "{not a graph",
        "net-symbol.json": '{"nodes": [\n'
        + ",\n".join(map(json.dumps, NODES))
        + '], "heads": [[0, 0]]}',
        "cut-symbol.json": '{"nodes": [',
        "net-0000.params": "?",
        "a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": [c]} for c in cells]}),
        "env/pyvenv.cfg": "",
        "env/other.py": "import mxnet.nothing",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    (project / "net.states").write_bytes(pickle.dumps({}))
    run = ndgrad("check", ".", cwd=project)
    assert run.returncode == 1 and not run.stderr and not (project / "ran").exists()
    return run.stdout.splitlines()


def about(report, name):
    found = [line.split(": ") for line in report if line.startswith(f"{name}:")]
    return [(place.partition(":")[2], kind, subject) for place, kind, subject, *_ in found]


def test_source_is_followed_through_imports_and_scopes(report):
    assert about(report, "train.py") == [
        ("3", "absent", "mxnet.rtc.CudaKernel"),
        ("6", "absent", "mxnet.rtc.CudaModule"),
        ("12", "absent", "mxnet.nd.contrib.nothing"),
        ("12", "differs", "norm"),
        ("13", "absent", "mxnet.nd.ones(colour=...)"),
        ("14", "differs", "Pooling(pooling_convention=full)"),
        ("15", "absent", "'dist_async'"),
        ("15", "differs", "'nadam'"),
    ]


def test_a_notebook_is_read_cell_by_cell(report):
    unreadable, absent = about(report, "a.ipynb")
    assert unreadable[:2] == ("cell 2:1", "unreadable")
    assert absent == ("cell 3:2", "absent", "mxnet.nothing")


def test_model_files(report):
    graph = about(report, "net-symbol.json")
    assert ("3", "absent", "the operator _contrib_quantized_conv") in graph
    assert ("4", "absent", "the operator Mine") in graph
    assert graph[-2:] == [("5", "absent", "the operator relu"), ("6", "differs", "Dropout(p=1)")]
    assert about(report, "net.states")[0][1] == "absent"


def test_what_cannot_be_read_is_said_and_what_is_not_the_projects_is_skipped(report):
    for name, line in ("old.py", "2"), ("cut-symbol.json", "1"), ("net-0000.params", "1"):
        assert about(report, name)[0][:2] == (line, "unreadable")
    assert not about(report, "settings.json") and not about(report, "env/other.py")


def test_differences_alone_are_no_failure(tmp_path):
    (tmp_path / "a.py").write_text("from mxnet.ndarray import *\nnorm(ones(2))")
    run = ndgrad("check", tmp_path / "a.py")
    assert run.returncode == 0 and run.stdout.endswith("differs: 1, unreadable: 0\n")
