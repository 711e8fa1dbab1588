import numpy as np
import pytest

from ndgrad.examples import click_model, graph_attention
from tests.examples.test_examples import figures
from tests.support.devices import on_device


@pytest.fixture(autouse=True)
def _without_compiling():
    with on_device("portable"):
        yield


def test_attention_finds_a_functions_package(capsys, monkeypatch):
    monkeypatch.setattr(graph_attention, "PACKAGES", ("http", "logging"))
    graph_attention.main(["--epochs", "20"])
    assert figures("accuracy", capsys.readouterr().out)[-1] > 0.8  # the larger has about 0.55


def graph_files(folder, separator="\t", titles=("", "")):
    """Three groups, in which only every fourth node's features say anything."""
    rng, nodes, edges = np.random.default_rng(0), folder / "nodes", folder / "edges"
    rows = [[f"n{i}", *np.eye(3)[i % 3] * (i % 4 == 0), f"group {i % 3}"] for i in range(120)]
    pairs = [[f"n{i}", f"n{12 * rng.integers(10) + 4 * (i % 3)}"] for i in range(120)]
    for path, title, table in zip((nodes, edges), titles, (rows, pairs), strict=True):
        path.write_text(title + "".join(separator.join(map(str, row)) + "\n" for row in table))
    return [str(nodes), str(edges), "--epochs", "20"]


def test_attention_reads_files_however_they_were_saved(tmp_path, capsys):
    graph_attention.main(graph_files(tmp_path))
    plain = capsys.readouterr().out
    assert figures("accuracy", plain) == [1]
    graph_attention.main(graph_files(tmp_path, ";", ("My nodes\n\nid;a;b;c;class\n", "from;to\n")))
    assert capsys.readouterr().out == plain
    with pytest.raises(SystemExit):
        graph_attention.main(graph_files(tmp_path, ",", ("", "n1,n2\nn1,stranger\n")))
    assert "line 2" in capsys.readouterr().err


def test_the_click_model_learns_simulated_clicks(capsys, monkeypatch):
    simulated = click_model.simulated
    monkeypatch.setattr(click_model, "simulated", lambda: simulated(10_000))
    click_model.main([])
    assert figures("AUC", capsys.readouterr().out)[-1] > 0.67


def test_the_click_model_reads_named_and_numeric_columns(tmp_path, capsys):
    rng, path = np.random.default_rng(0), tmp_path / "clicks.csv"
    rows = [f"a b,{price},{'yes' if price < 0.3 else 'no'}\n" for price in rng.random(1500)]
    path.write_text("tags,price,clicked\n" + "".join(rows))
    click_model.main([str(path), "--label", "clicked", "--numeric", "price"])
    assert figures("AUC", capsys.readouterr().out)[-1] > 0.98
    for options, reason in (["--label=2"], "two values"), (["--label=3", "--numeric=1"], "line 2"):
        with pytest.raises(SystemExit):
            click_model.main([str(path), *options])
        assert reason in capsys.readouterr().err
