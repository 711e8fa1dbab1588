"""Write the list of public names: `python -m tools.generate`. A test checks that it is current."""

import importlib
import inspect
from pathlib import Path

from ndgrad.operator.registry import FUNCTIONS

ROOT = Path(__file__).parent.parent
PUBLIC_API = ROOT / "tests/docs/public_api.txt"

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
    if getattr(function, "__module__", None) == "numpy":  # a dtype, whose signature is NumPy's
        return ""
    try:
        found = inspect.signature(function)
    except ValueError:  # an exception class
        return ""
    parameters = [
        each.replace(
            annotation=each.empty,
            default=Name(each.default)
            if inspect.ismodule(each.default)
            or (callable(each.default) and each.default is not each.empty)
            else each.default,
        )
        for each in found.parameters.values()
        if each.name not in leave_out
    ]
    return str(inspect.Signature(parameters))


class Name:
    """Shows a module, function or class by its name alone, and another callable by its class."""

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


if __name__ == "__main__":
    PUBLIC_API.write_text(public_api(), "utf-8")
