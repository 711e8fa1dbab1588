"""Each public object once, and the other names that lead to it."""

import functools
import importlib
import inspect
from dataclasses import dataclass, field

from ndgrad.operator.registry import FUNCTIONS
from tools.docstrings import is_ours
from tools.generate import PUBLIC_MODULES, public_api, public_names

# A function that several modules offer is described in the first of these.
_PREFERRED = [
    ".context", ".ndarray.linalg", ".ndarray.random", ".ndarray", ".ndarray.contrib",
    ".ndarray.image", ".sparse", ".random", ".onnx", ".util", ".optimizer", ".attribute",
]  # fmt: skip


@dataclass(eq=False)
class Entry:
    """A public name. One with a `home` only links to that entry, for the `reason` given."""

    name: str
    value: object
    home: "Entry | None" = None
    reason: str = ""
    members: list["Entry"] = field(default_factory=list)
    others: list["Entry"] = field(default_factory=list)

    @property
    def last(self):
        return self.name.rpartition(".")[2]

    def refer_to(self, home, reason):
        self.home, self.reason = home.home or home, reason
        self.home.others.append(self)


def _summary(value):
    return (inspect.getdoc(value) or "").partition("\n")[0]


def _array_twin(entry, by_name):
    """The function on arrays that a function or method on symbols was made from."""
    path = entry.name.replace(".Symbol.", ".").removeprefix("mx.symbol")
    named = (by_name.get(f"mx{prefix}{path}") for prefix in (".ndarray", ""))
    twins = [each.value for each in named if each]
    twins += [FUNCTIONS[entry.last].call] if entry.last in FUNCTIONS else []
    return next((twin for twin in twins if _summary(twin) == _summary(entry.value)), None)


def _definer(kind, name):
    """The class whose definition of a member has its docstring, or else the nearest."""
    owners = [base for base in kind.__mro__ if name in vars(base)]
    described = (base for base in owners if is_ours(base) and _is_described(vars(base)[name]))
    return next(described, owners[0])


def _is_described(member):
    return is_routine(member) and bool(member.__doc__)


def is_routine(member):
    """Whether a class's member is a method or a property, and so has a docstring of its own."""
    return inspect.isroutine(member) or isinstance(member, property | functools.cached_property)


def _add_members(entry, homes, listed):
    """Its own members, and those of its bases that the list of public names puts under it."""
    kind = entry.value
    public_bases = [base for base in kind.__mro__[1:] if id(base) in homes]
    for name in dir(kind):
        if name.startswith("_"):
            continue
        definer, full = _definer(kind, name), f"{entry.name}.{name}"
        inherited = any(issubclass(base, definer) for base in public_bases)
        if (inherited or not is_ours(definer)) and full not in listed:
            continue
        value = vars(definer)[name]
        if isinstance(value, classmethod):
            value = value.__get__(None, kind)
        member = Entry(full, value.__func__ if isinstance(value, staticmethod) else value)
        key = id(value) if inspect.isfunction(value) else (definer, name)
        if (home := homes.setdefault(key, member)) is not member:
            member.refer_to(home, "Inherited from" if inherited else "Same as")
        entry.members.append(member)


@functools.cache
def catalogue():
    """The entries of each public module, by the module's public name."""
    modules = {
        f"mx{path}": [
            Entry(f"mx{path}.{name}", value)
            for name, value in public_names(importlib.import_module(f"ndgrad{path}"))
        ]
        for path in PUBLIC_MODULES
    }

    def rank(entry):
        path = entry.name.rpartition(".")[0].removeprefix("mx")
        own = getattr(entry.value, "__name__", entry.last)
        is_alias = entry.last != own.removeprefix("linalg_")
        place = _PREFERRED.index(path) if path in _PREFERRED else len(_PREFERRED) + (not path)
        return is_alias, place

    entries = sorted((entry for each in modules.values() for entry in each), key=rank)
    homes = {}
    for entry in (entry for entry in entries if callable(entry.value)):
        if (home := homes.setdefault(id(entry.value), entry)) is not entry:
            entry.refer_to(home, "Same as")

    listed = {line.partition("(")[0] for line in public_api().splitlines()}
    classes = [each for each in entries if inspect.isclass(each.value) and is_ours(each.value)]
    for entry in sorted(classes, key=lambda each: (len(each.value.__mro__), bool(each.home))):
        if not entry.home or any(name.startswith(f"{entry.name}.") for name in listed):
            _add_members(entry, homes, listed)

    by_name = {entry.name: entry for entry in entries}
    for entry in everything(modules):
        is_symbolic = entry.name.startswith("mx.symbol.") and inspect.isfunction(entry.value)
        if is_symbolic and (twin := homes.get(id(_array_twin(entry, by_name)))):
            for each in entry, *entry.others:
                each.refer_to(twin, "The symbolic form of")
            entry.others = []
    return modules


def everything(modules):
    """All entries, with the members of classes."""
    return [x for each in modules.values() for entry in each for x in (entry, *entry.members)]
