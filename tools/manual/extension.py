"""Gives mkdocstrings the docstrings and signatures of the live objects.

Reading the source would miss the functions that factories make.
"""

import inspect
import re

import griffe

from tools.docstrings import file_of
from tools.generate import ROOT
from tools.manual.catalogue import catalogue, everything
from tools.manual.pages import docstring, identifier, parameters

# Type variables let a result have its inputs' class. A reader needs only the class.
_PLAIN_TYPES = {
    r"\bOut\[\w+\]": "NDArray | None",
    r"\bArray\[\w+\]": "NDArray",
    r"\b(A|Array)\b": "NDArray",
}


def _type(annotation):
    if annotation is inspect.Parameter.empty:
        return None
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    for pattern, plain in _PLAIN_TYPES.items():
        text = re.sub(pattern, plain, text)
    return text


def _function(name, value, text, loader):
    """Classes and properties are functions here too: only the docstring is rendered."""
    signature = parameters(value) or inspect.Signature()
    return griffe.Function(
        name,
        parameters=griffe.Parameters(
            *(
                griffe.Parameter(
                    each.name,
                    annotation=_type(each.annotation),
                    kind=griffe.ParameterKind[each.kind.name.lower()],
                )
                for each in signature.parameters.values()
            )
        ),
        returns=_type(signature.return_annotation),
        docstring=griffe.Docstring(
            text,
            lineno=getattr(getattr(value, "__code__", None), "co_firstlineno", None),
            parser=loader.docstring_parser,
            parser_options=loader.docstring_options,
        ),
    )


class LiveObjects(griffe.Extension):
    def on_package(self, *, pkg, loader, **kwargs):
        for entry in everything(catalogue()):
            if not entry.home and (text := docstring(entry.value)):
                # A module for each, so that a warning names the file to mend.
                _, holder, name = identifier(entry).split(".")
                module = griffe.Module(holder, filepath=ROOT / file_of(entry.value))
                pkg.set_member(holder, module)
                module.set_member(name, _function(name, entry.value, text, loader))
