"""Print `ndgrad/graph/mxnet_operators.txt`. Run it with a Python that has MXNet 1.9.1."""

import ctypes
import re

from mxnet.base import _LIB, check_call

# What these accept differs from what they describe.
CORRECTIONS = {
    "_linspace": ["start!", "stop!", "num!", "endpoint", "ctx", "dtype"],
    "_npi_linspace": ["start!", "stop!", "num!", "endpoint", "ctx", "dtype"],
    "_npi_concatenate": ["axis", "num_args#"],
    "_npi_norm": ["ord", "axis", "keepdims", "flag"],
    "_linalg_potrf": ["lower"],
    "_linalg_potri": ["lower"],
}
HEADER = """\
# The operators of MXNet 1.9.1, from tools/record_mxnet_operators.py. Each line has the name that
# graph files use, its other names, a colon, and its attributes. Those marked ! are required,
# and one marked # is the number of inputs. After = come the words that one may be."""


def names():
    count, listed = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    check_call(_LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(listed)))
    return [listed[i] for i in range(count.value)]


def choices(key, described):
    """`=a,b` for an attribute that is one of some words."""
    listed = re.match(rb"{(.*)}", described)
    if listed is None or b"dtype" in key:
        return ""
    return "=" + listed[1].decode().replace("'", "").replace(" ", "")


def describe(name):
    """The operator's own name, and its attributes."""
    handle, count = ctypes.c_void_p(), ctypes.c_uint()
    own, summary, counter, returned = (ctypes.c_char_p() for _ in range(4))
    keys, types, docs = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
    check_call(_LIB.NNGetOpHandle(name, ctypes.byref(handle)))
    fields = own, summary, count, keys, types, docs, counter, returned
    check_call(_LIB.MXSymbolGetAtomicSymbolInfo(handle, *map(ctypes.byref, fields)))
    attributes = [
        keys[i].decode() + "!" * types[i].endswith(b"required") + choices(keys[i], types[i])
        for i in range(count.value)
        if not re.search(rb"Symbol|NDArray", types[i]) and keys[i] != counter.value
    ]
    attributes += [counter.value.decode() + "#"] if counter.value else []
    return own.value.decode(), CORRECTIONS.get(own.value.decode(), attributes)


def main():
    aliases, attributes = {}, {}
    for name in names():
        own, listed = describe(name)
        if "backward" not in own.lower():
            attributes[own] = listed
            aliases.setdefault(own, set()).add(name.decode())
    print(HEADER)
    for own in sorted(aliases):
        print(" ".join([own, *sorted(aliases[own] - {own})]) + ":", *attributes[own])


if __name__ == "__main__":
    main()
