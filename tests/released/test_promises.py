"""What was released keeps working. Each folder here is frozen: add a new one, and edit none."""

import ast
import contextlib
import hashlib
import inspect
import operator
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from tests.released import programs
from tools.generate import signature

HERE = Path(__file__).parent
FILES = [path.parent for path in sorted(HERE.glob("*/net.params"))]
LISTINGS = sorted(HERE.glob("*/public_api.txt"))
each_folder = pytest.mark.parametrize("folder", FILES, ids=lambda folder: folder.name)


def test_no_frozen_file_was_edited_or_left_out():
    listed = dict(line.split()[::-1] for line in (HERE / "SHA256SUMS").read_text().splitlines())
    found = {
        path.relative_to(HERE).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for folder in FILES
        for path in folder.rglob("*")
        if path.is_file()
    }
    assert found == listed


def parameters(text):
    """Positional names in order, keyword names, defaults, and whether it takes `*` and `**`."""
    args = ast.parse(f"def f{text}: pass").body[0].args
    positional = [each.arg for each in args.posonlyargs + args.args]
    defaults = dict(zip(positional[::-1], args.defaults[::-1], strict=False))
    defaults |= {k.arg: v for k, v in zip(args.kwonlyargs, args.kw_defaults, strict=True) if v}
    keywords = {each.arg for each in args.args + args.kwonlyargs}
    defaults = {name: ast.unparse(value) for name, value in defaults.items()}
    return positional, keywords, defaults, bool(args.vararg), bool(args.kwarg)


def takes_every_call(old, new):
    order, keywords, defaults, star, stars = parameters(old)
    new_order, new_keywords, new_defaults, new_star, new_stars = parameters(new)
    return (
        new_order[: len(order)] == order
        and (not star or (new_star and new_order == order))
        and stars <= new_stars
        and keywords <= new_keywords
        and defaults.items() <= new_defaults.items()
        and {*new_order, *new_keywords} <= {*order, *keywords, *new_defaults}
    )


@pytest.mark.parametrize(
    "new", ["(b, a=1)", "(a)", "(a, b=2)", "(a, b)", "(a, *, b=1)", "(a, b=1, *, c)", "(a, /, b=1)"]
)
def test_a_changed_signature_is_noticed(new):
    assert takes_every_call("(a, b=1)", "(a, b=1, c=2, *, d=3)")
    assert not takes_every_call("(a, b=1)", new)


@pytest.mark.parametrize("listing", LISTINGS, ids=lambda path: path.parent.name)
def test_released_names_take_every_call_that_they_took(listing):
    broken = []
    for line in listing.read_text().splitlines():
        name, bracket, rest = line.partition("(")
        value = operator.attrgetter(name.removeprefix("mx."))(mx)
        now = bracket and signature(value, [] if inspect.isclass(value) else ["self"])
        if bracket and not takes_every_call(bracket + rest, now):
            broken.append(f"{line} is now {now}")
    assert broken == []


@each_folder
def test_arrays_open(folder):
    found, wanted = nd.load(folder / "arrays.params"), programs.arrays()
    assert list(found) == list(wanted)
    for name, array in wanted.items():
        assert found[name].stype == array.stype
        np.testing.assert_array_equal(found[name].asnumpy(), array.asnumpy(), strict=True)


def assert_resumes(folder, net, trainer):
    outputs = programs.train(net, trainer, range(3, 6))
    np.testing.assert_allclose(outputs, nd.load(folder / "outputs.params")[0], 1e-4, 1e-5)


def in_doubt(folder):
    """The model has two layers that the first formats cannot tell apart."""
    unnamed = folder.name == "9c17e7c"
    return pytest.warns(match="version 1") if unnamed else contextlib.nullcontext()


@each_folder
def test_parameters_and_states_resume(folder):
    net, trainer = programs.start()
    net.load_parameters(folder / "net.params")
    with in_doubt(folder):
        trainer.load_states(folder / "trainer.states")
    assert_resumes(folder, net, trainer)


@each_folder
def test_a_checkpoint_resumes(folder):
    net, trainer = programs.start()
    with in_doubt(folder):
        trainer.load_checkpoint(folder / "checkpoint")
    assert_resumes(folder, net, trainer)


@pytest.mark.parametrize("first", [0, 9, 99])
def test_a_model_with_other_numbers_gets_its_own_layers(first):
    folder = HERE / "version-2"
    net, trainer = programs.start(first)
    trainer.load_checkpoint(folder / "checkpoint")
    assert_resumes(folder, net, trainer)
    net, trainer = programs.start(first)
    net.load_parameters(folder / "net.params")
    trainer.load_states(folder / "trainer.states")
    assert_resumes(folder, net, trainer)


def test_the_random_state_resumes():
    folder, batches = HERE / "version-2", programs.rows()
    programs.start()[1].load_checkpoint(folder / "checkpoint")
    found = programs.next_pass(batches), nd.random.uniform(shape=3)
    for ours, saved in zip(found, nd.load(folder / "random.params"), strict=True):
        np.testing.assert_array_equal(ours.asnumpy(), saved.asnumpy())
