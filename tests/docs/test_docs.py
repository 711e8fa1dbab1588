"""The manual's code runs, its links lead somewhere, and public names are listed and described."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from tests.support.devices import strict_cards
from tools import docstrings
from tools.generate import PUBLIC_API, public_api
from tools.manual.pages import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(
        r"^```(?:python|pycon)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture
def two_cards():
    with strict_cards():
        yield


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch, request):
    """Blocks share their names, in order. Those with `>>>` must print what they show."""
    if page.name == "gpu.md":
        request.getfixturevalue("two_cards")
    monkeypatch.chdir(tmp_path)
    mx.nd.save("model.params", [mx.nd.ones(1)])
    mx.random.seed(0)
    np.random.seed(0)
    names = {"__name__": page.stem}
    for block in blocks(page):
        if block.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            runner = doctest.DocTestRunner(
                optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            )
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs
        else:
            exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\(([\w./-]+\.\w+)?(?:#([\w-]+))?\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_list_of_public_names_is_current():
    """Run `python -m tools.generate`. A line that leaves public_api.txt breaks users' programs."""
    assert PUBLIC_API.read_text("utf-8").splitlines() == public_api().splitlines()


def test_every_public_name_has_a_full_docstring():
    assert docstrings.report() == []


def test_the_reference_has_an_entry_for_every_public_name():
    _, pages = reference()
    anchors = set(re.findall(r"\{#(mx\.[\w.]+)", "".join(pages.values())))
    assert {line.partition("(")[0] for line in public_api().splitlines()} - anchors == set()
