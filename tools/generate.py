"""Write the files that are derived from the code: `python -m tools.generate`.

They are the operator reference and the list of public names. Tests check that both are current.
"""

import importlib
import inspect
import sys
from pathlib import Path

from ndgrad import nd
from ndgrad.operator.backward import FLAT
from ndgrad.operator.explanation import condition
from ndgrad.operator.registry import FUNCTIONS, OPERATORS

ROOT = Path(__file__).parent.parent

PUBLIC_MODULES = [
    "",
    ".attribute",
    ".autograd",
    ".base",
    ".callback",
    ".context",
    ".contrib.amp",
    ".contrib.onnx",
    ".contrib.text.embedding",
    ".contrib.text.utils",
    ".contrib.text.vocab",
    ".engine",
    ".gluon",
    ".gluon.contrib.cnn",
    ".gluon.contrib.data",
    ".gluon.contrib.estimator",
    ".gluon.contrib.nn",
    ".gluon.contrib.rnn",
    ".gluon.data",
    ".gluon.data.vision",
    ".gluon.data.vision.transforms",
    ".gluon.loss",
    ".gluon.model_zoo.model_store",
    ".gluon.model_zoo.vision",
    ".gluon.nn",
    ".gluon.rnn",
    ".gluon.utils",
    ".image",
    ".initializer",
    ".io",
    ".kvstore",
    ".log",
    ".lr_scheduler",
    ".metric",
    ".model",
    ".module",
    ".monitor",
    ".name",
    ".ndarray",
    ".ndarray.contrib",
    ".ndarray.image",
    ".ndarray.linalg",
    ".ndarray.random",
    ".numpy",
    ".numpy.linalg",
    ".numpy.random",
    ".numpy_extension",
    ".numpy_extension.random",
    ".onnx",
    ".operator",
    ".optimizer",
    ".optimizer.contrib",
    ".profiler",
    ".random",
    ".recordio",
    ".registry",
    ".rnn",
    ".runtime",
    ".sparse",
    ".symbol",
    ".symbol.contrib",
    ".symbol.executor",
    ".symbol.image",
    ".symbol.linalg",
    ".symbol.random",
    ".symbol.sparse",
    ".test_utils",
    ".util",
    ".visualization",
]

FAMILIES = {
    "creation": "Creation",
    "conversion": "Conversion",
    "elementwise": "Entry by entry",
    "reduction": "Reductions and ordering",
    "norms": "Norms",
    "shape": "Shapes",
    "indexing": "Indexing",
    "linalg": "Products and linear algebra",
    "nn": "Neural networks",
    "spatial": "Convolution and pooling",
    "detection": "Detection",
    "segments": "Segments, bags and edges",
    "image": "Images",
    "sampling": "Random",
    "updates": "Optimizer updates",
    "extras": "Others",
}

INTRODUCTION = """\
# Operator reference

`python -m tools.generate` writes this page from the registry. `help(nd.norm)` has the details of
each function. Most also take `out=` and `name=`, which are left out here.

- **Sparse routes** give the storage types that have a kernel, and that of the result. `rsp` is
  row-sparse, `sparse` is either kind, `not_csr` is dense or row-sparse, `same` is that of the first
  sparse input, and `…` repeats. Other sparse inputs take the [fallback](sparse.md#the-fallback).
- **Gradient** is the order to which it can be differentiated: `any`, `first`, `zero` (the result
  does not vary with the inputs) or `none`.
"""


def public_names(module):
    names = getattr(module, "__all__", None) or [n for n in vars(module) if not n.startswith("_")]
    for name in sorted(names):
        if name in FUNCTIONS and not FUNCTIONS[name].call.__module__.startswith("ndgrad"):
            continue  # a user's operator, which `mx.sym` offers too
        value = getattr(module, name)
        own = getattr(value, "__module__", "").startswith(module.__name__.rpartition(".")[0])
        if hasattr(module, "__all__") or (own and callable(value)):
            yield name, value


def signature(function, leave_out=()):
    """The parameters and defaults, without annotations."""
    try:
        found = inspect.signature(function)
    except ValueError:  # an exception class
        return ""
    parameters = [
        each.replace(
            annotation=each.empty,
            default=Name(each.default)
            if callable(each.default) and each.default is not each.empty
            else each.default,
        )
        for each in found.parameters.values()
        if each.name not in leave_out
    ]
    return str(inspect.Signature(parameters))


class Name:
    """Shows a function or a class by its name alone, and another callable by that of its class."""

    def __init__(self, value):
        self.name = getattr(value, "__name__", type(value).__name__)

    def __repr__(self):
        return self.name


def public_api():
    lines, seen = [], set()
    for path in PUBLIC_MODULES:
        for name, value in public_names(importlib.import_module(f"ndgrad{path}")):
            full = f"mx{path}.{name}"
            lines.append(full + (signature(value) if callable(value) else ""))
            if inspect.isclass(value) and value not in seen:
                seen.add(value)
                lines += members(full, value, seen)
    return "\n".join(lines) + "\n"


def members(full, kind, listed):
    """A class's public attributes, but for those it inherits from a class that is listed."""
    inherited = {name for base in kind.__mro__[1:] if base in listed for name in dir(base)}
    own = {n for base in kind.__mro__ if base.__module__.startswith("ndgrad") for n in vars(base)}
    return [
        f"{full}.{name}{signature(member, ['self']) if inspect.isfunction(member) else ''}"
        for name in sorted(own - inherited)
        if not name.startswith("_")
        for member in [getattr(kind, name)]
    ]


def routes(operator):
    described = (
        f"{', '.join(route.stypes)}{', …' * route.repeats} → {route.gives}"
        + (f" if {condition(route)}" if route.when else "")
        for route in operator.routes
        if route.stypes
    )
    return (
        "<br>".join(dict.fromkeys(described))
        .replace("row_sparse", "rsp")
        .replace("default", "dense")
    )


def gradient(operator):
    if not operator.differentiable:
        return "zero" if operator.gradient is FLAT else "none"
    return "first" if operator.gradient.once else "any"


def family_of(function, operator):
    """That of the module whose `__all__` lists the function, or else of the one that defines it."""
    listing = (
        path
        for path, module in sorted(sys.modules.items())
        if path.startswith("ndgrad.operator.")
        and function.__name__ in getattr(module, "__all__", ())
        and getattr(module, function.__name__) is function
    )
    paths = *listing, function.__module__, operator.kernel.__module__, type(operator).__module__
    return next(part for path in paths for part in path.split(".") if part in FAMILIES)


def operator_reference():
    spellings = {}
    for prefix in ("linalg.", "random.", "", "contrib.", "image.", "sparse."):
        for name, value in public_names(getattr(nd, prefix[:-1]) if prefix else nd):
            if prefix != "sparse." or value not in spellings:
                spellings.setdefault(value, []).append(prefix + name)
    # A function's first name is its own. Graphs of `mx.np` add others later.
    operators = {each.call: OPERATORS[each.operator] for each in reversed(FUNCTIONS.values())}
    rows = {family: [] for family in FAMILIES}
    for function, names in spellings.items():
        if operator := operators.get(function):
            first = next((n for n in names if n.rpartition(".")[2] == function.__name__), names[0])
            others = ", ".join(f"`{name}`" for name in names if name != first)
            call = f"`{first}{signature(function, ['out', 'name'])}`"
            call += f"<br>also {others}" if others else ""
            summary = " ".join(inspect.getdoc(function).split("\n\n")[0].split()).replace(
                "|", "\\|"
            )
            family = family_of(function, operator)
            rows[family].append(
                f"| {call} | {summary} | {routes(operator)} | {gradient(operator)} |"
            )
    header = "| Function | What it gives | Sparse routes | Gradient |\n|---|---|---|---|\n"
    return INTRODUCTION + "".join(
        f"\n## {FAMILIES[family]}\n\n{header}" + "\n".join(sorted(lines, key=str.lower)) + "\n"
        for family, lines in rows.items()
    )


GENERATED = {"docs/operators.md": operator_reference, "tests/docs/public_api.txt": public_api}

if __name__ == "__main__":
    for path, make in GENERATED.items():
        (ROOT / path).write_text(make(), "utf-8")
