"""The reference's Markdown. Headings and signatures are written here, and docstrings by `:::`."""

import importlib
import inspect
import itertools
import re
import sys
import textwrap

from ndgrad.operator.backward import FLAT
from ndgrad.operator.explanation import condition
from ndgrad.operator.registry import FUNCTIONS, OPERATORS
from tools.docstrings import is_ours
from tools.generate import signature
from tools.manual.catalogue import catalogue, is_routine

# The sections of the navigation, with the modules that each holds, submodules included.
SECTIONS = {
    "Arrays": ["ndarray", "sparse", "random", "autograd", "context", "operator"],
    "NumPy interface": ["numpy", "numpy_extension", "util"],
    "Gluon": ["gluon"],
    "Training": ["optimizer", "lr_scheduler", "initializer", "metric", "kvstore", "contrib.amp"],
    "Data": ["io", "image", "recordio", "contrib.text"],
    "Symbols and export": [
        "symbol", "module", "model", "callback", "monitor", "rnn", "name", "attribute",
        "visualization", "onnx", "contrib.onnx",
    ],
    "Utilities": ["profiler", "test_utils", "registry", "runtime", "engine", "log", "base"],
}  # fmt: skip

FAMILIES = {
    "creation": "Creation",
    "conversion": "Conversion",
    "elementwise": "Elementwise",
    "reduction": "Reductions and sorting",
    "norms": "Norms",
    "shape": "Shapes",
    "indexing": "Indexing",
    "linalg": "Matrix products",
    "nn": "Neural networks",
    "spatial": "Convolution and pooling",
    "detection": "Detection",
    "segments": "Segments and bags",
    "image": "Images",
    "sampling": "Random",
    "updates": "Optimizer updates",
    "extras": "Other operators",
}

_USUAL = {
    "ndarray": "nd", "numpy": "np", "numpy_extension": "npx", "symbol": "sym", "module": "mod",
    "initializer": "init", "kvstore": "kv", "visualization": "viz",
}  # fmt: skip
_STYPES = {"default": "dense", "row_sparse": "row-sparse", "csr": "CSR", "not_csr": "not CSR"}
_PAGE_SIZE = 100  # entries of a module, beyond which its page is divided
_OWN_PAGE = 30  # members of a class, beyond which it has a page to itself
_DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


def usual(name):
    """A name as programs spell it: `mx.nd.dot` for `mx.ndarray.dot`."""
    return re.sub(r"^mx\.(\w+)", lambda found: f"mx.{_USUAL.get(found[1], found[1])}", name)


def link(entry):
    return f"[`{usual(entry.name)}`][{entry.name}]"


def identifier(entry):
    """The name under which the extension lists an entry for mkdocstrings."""
    return f"mx.{entry.name.replace('.', '__')}.{entry.last}"


def docstring(value):
    """The text of a function, class or property of ours. A constant has only its type's."""
    if not (is_ours(value) and inspect.isclass(value)) and not is_routine(value):
        return None
    is_foreign = inspect.isbuiltin(value) or (inspect.isfunction(value) and not is_ours(value))
    return None if is_foreign else _fenced(inspect.getdoc(value) or "")


def _fenced(text):
    """Outside `Examples:`, Markdown would take `>>>` for a quotation."""
    return _DOCTEST.sub(r"```pycon\n\g<0>\n```", text)


def parameters(value):
    """The signature, or None if there is none to show."""
    if callable(value) and is_ours(value) and signature(value):
        return inspect.signature(value)
    return None


def _operator(function):
    # A function's first name is its own. Graphs of `mx.np` add others later.
    names = (each.operator for each in FUNCTIONS.values() if each.call is function)
    return OPERATORS.get(next(names, None))


def _family(function):
    """That of the module whose `__all__` lists the function, or else of the one that defines it."""
    if (operator := _operator(function)) is None:
        return None
    listing = (
        path
        for path, module in sorted(sys.modules.items())
        if path.startswith("ndgrad.operator.")
        and function.__name__ in getattr(module, "__all__", ())
        and getattr(module, function.__name__) is function
    )
    paths = *listing, function.__module__, operator.kernel.__module__, type(operator).__module__
    return next(part for path in paths for part in path.split(".") if part in FAMILIES)


def _sparse_kernels(operator):
    """Each as `inputs → result`. Those that differ only in their result share a line."""
    results = {}
    for route in (route for route in operator.routes if route.stypes):
        inputs = ", ".join(_STYPES.get(each, each) for each in route.stypes) + ", …" * route.repeats
        when = f" if {condition(route)}" if route.when else ""
        results.setdefault((inputs, when), []).append(_STYPES.get(route.gives, route.gives))
    return [
        f"{inputs} → {' or '.join(dict.fromkeys(gives))}{when}"
        for (inputs, when), gives in results.items()
    ]


def _operator_facts(operator):
    routes = _sparse_kernels(operator)
    if operator.differentiable:
        gradient = "first order" if operator.gradient.once else "any order"
    else:
        gradient = "zero" if operator.gradient is FLAT else "none"
    facts = [f"**[Sparse kernels][sparse-kernels]:** {'; '.join(routes)}."] if routes else []
    return [*facts, f"**[Gradient][order-of-gradient]:** {gradient}."]


def _describe(entry, level, classes):
    """The paragraphs of a full entry. `classes` has the entry of each public class."""
    value, is_member = entry.value, level > 2
    title = ".".join(entry.name.split(".")[-2:]) if is_member else usual(entry.name)
    yield f'{"#" * level} `{title}` {{#{entry.name} data-toc-label="{entry.last}"}}'
    if parameters(value) is not None:
        call = "class " * inspect.isclass(value) + entry.last + signature(value, ["self"])
        lines = textwrap.fill(call, 80, subsequent_indent="    ", break_on_hyphens=False)
        yield f"```python\n{lines}\n```"
    if docstring(value):
        yield "*Property*" if is_routine(value) and not callable(value) else ""
        yield f"::: {identifier(entry)}"
    elif callable(value) and not is_ours(value):
        yield f"This is `{value.__module__}.{value.__name__}`."
    elif inspect.isdatadescriptor(value):
        yield "An attribute."
    elif not callable(value):
        yield f"`{value!r}`"
    facts = _operator_facts(operator) if (operator := _operator(value)) else []
    if inspect.isclass(value) and (
        bases := [classes[x] for x in value.__mro__[1:] if x in classes]
    ):
        facts.append(f"**Inherits from:** {', '.join(map(link, bases))}.")
    if others := [each for each in entry.others if each.reason != "Inherited from"]:
        facts.append(f"**Also:** {', '.join(f'`{usual(each.name)}`' for each in others)}.")
    yield "<br>".join(facts)
    for member in entry.members:
        yield from () if member.home else _describe(member, level + 1, classes)
    if any(member.home for member in entry.members):
        yield f"{'#' * (level + 1)} Other members {{#{entry.name}-other-members}}"
        yield _links(member for member in entry.members if member.home)


def _links(entries, prefix=""):
    """A table of short entries, each with an anchor."""
    rows = ["| Name | See |", "|---|---|"]
    for entry in entries:
        if entry.home:
            meaning = f"{entry.reason} {link(entry.home)}"
        else:
            path = entry.value.__name__.replace("ndgrad", "mx", 1)
            meaning = f"The module [`{usual(path)}`][page-{path}]"
            meaning = meaning if path in catalogue() else "A module"
        rows.append(f"| `{prefix}{entry.last}`{{#{entry.name}}} | {meaning} |")
        rows += _links(entry.members, f"{entry.last}.").splitlines()[2:]
    return "\n".join(rows)


def _divided(name, entries):
    """The entries of a module's own page, and those of its further pages by title."""
    parts = {each.last: [each] for each in entries if len(each.members) > _OWN_PAGE}
    rest = [each for each in entries if each.last not in parts]
    if name == "mx.ndarray":
        family = {each: _family(each.value) for each in rest}
        parts |= {FAMILIES[key]: [x for x in rest if family[x] == key] for key in FAMILIES}
        rest = [each for each in rest if family[each] is None]
    elif len(rest) > _PAGE_SIZE:
        functions = [each for each in rest if callable(each.value) and is_ours(each.value)]
        rest, runs = [each for each in rest if each not in functions], [[]]
        for _, same in itertools.groupby(functions, lambda each: each.last[0].lower()):
            runs += [[]] * (len(runs[-1]) > _PAGE_SIZE // 2)
            runs[-1] += same
        parts |= {f"Functions {run[0].last[0]} to {run[-1].last[0]}": run for run in runs}
    return rest, {title: each for title, each in parts.items() if each}


def _module_pages(name, entries, classes):
    """The title, path and Markdown of each of a module's pages."""
    short = [each for each in entries if each.home or inspect.ismodule(each.value)]
    full = sorted((each for each in entries if each not in short), key=lambda x: x.last.lower())
    own, parts = _divided(name, full)
    files = {title: f"{name}.{title.replace(' ', '-').lower()}-page.md" for title in parts}

    def described(entries):
        return [text for entry in entries for text in _describe(entry, 2, classes)]

    module = importlib.import_module(name.replace("mx", "ndgrad", 1))
    text = [f"# {usual(name)} {{#page-{name}}}", _fenced(inspect.getdoc(module) or "")]
    text += [
        f"**[{title}]({files[title]}):** "
        + ", ".join(f"[`{each.last}`][{each.name}]" for each in entries)
        for title, entries in parts.items()
    ]
    text += described(own) + (["## Other names", _links(short)] if short else [])
    yield usual(name), f"reference/{name}.md", "\n\n".join(text)
    for title, entries in parts.items():
        text = [f"# {usual(name)}: {title}", *described(entries)]
        yield title, f"reference/{files[title]}", "\n\n".join(text)


def reference():
    """The navigation, and each page's Markdown by path."""
    modules, navigation, pages = catalogue(), [], {}
    classes = {
        entry.value: entry
        for each in modules.values()
        for entry in each
        if inspect.isclass(entry.value) and not entry.home
    }

    def item(name):
        made = list(_module_pages(name, modules[name], classes))
        pages.update((path, text) for _, path, text in made)
        links = [{title: path} for title, path, _ in made]
        return links[0] if len(links) == 1 else {usual(name): links}

    navigation.append(item("mx"))
    for section, paths in SECTIONS.items():
        names = [name for path in paths for name in modules if f"{name}.".startswith(f"mx.{path}.")]
        navigation.append({section: [item(name) for name in names]})
    return navigation, pages
