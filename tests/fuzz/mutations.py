"""Ways to damage a file. Each takes its bytes and a `random.Random`, and gives other bytes."""

import gzip
import io
import json
import struct
import zlib

from ndgrad import nd
from ndgrad.ndarray import files

SIZES = 0, 1, 2, 3, -1, -2, 33, 2**16, 2**28, 2**29 - 1, 2**31 - 1, 2**31, 2**40, 2**62, -(2**63)
WORDS = [struct.pack("<q", size) for size in SIZES]
TOKENS = [
    *(bytes([byte]) for byte in b'\n\r\t ,;|:#"-+.e_0\0\xff\x1a\x1c'),
    *(b"nan", b"1e999", b"9" * 30, b"9" * 5000, b"qid:3", b"\xef\xbb\xbf", "²٣\u2028".encode()),
    b'"' + b"x" * 200_000,  # over the csv module's limit for a cell
]
VALUES = [
    *(None, True, *SIZES, 10**30, 10**400, 0.5, float("nan"), float("inf"), "", "x", "../.."),
    *([], {}, [[]], [0], [10**12, 10**12], ["array", 0], ["array", 99], ["tuple"], ["list", 1]),
    *(["dict"], ["dict", [0, "x"]], ["object", "x", None], ["numpy", "int8", [2**40, 0], []]),
    ["object", "ndgrad.PolyScheduler", ["dict"]],
]


def spliced(content, rng, pieces):
    """With a few places overwritten, added to, removed or repeated, or with its end cut off."""
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([rng.randbytes(1), b"", data[other:at], *rng.choices(pieces, k=5)])
        piece = piece[: rng.choice([1, 4, None, None])]
        if len(piece) in (4, 8) and rng.random() < 0.8:
            at -= at % 4  # where lengths lie
        data[at : at + rng.choice([len(piece)] * 6 + [0, 0, 1, 4, len(data)])] = piece
    return bytes(data)


def binary(content, rng):
    return spliced(content, rng, WORDS)


def text(content, rng):
    return spliced(content, rng, TOKENS)


def big_endian(content, rng):
    return spliced(content, rng, [word[:4][::-1] for word in WORDS])


def zipped(content, rng):
    if rng.random() < 0.5:
        return binary(content, rng)
    return gzip.compress(big_endian(gzip.decompress(content), rng), mtime=0)


def _regrown(node, rng):
    keys = list(node) if isinstance(node, dict) else range(len(node)) if type(node) is list else ()
    if not keys or rng.random() < 0.1:
        return rng.choice(VALUES)
    key, choice = rng.choice(keys), rng.random()
    if choice < 0.08:
        del node[key]
    elif choice < 0.16:
        node[key] = node[rng.choice(keys)]
    else:
        node[key] = _regrown(node[key], rng)
    return node


def tree(content, rng):
    """JSON, mostly still valid, with one value replaced or removed."""
    if rng.random() < 0.15:
        return text(content, rng)
    return json.dumps(_regrown(json.loads(content), rng)).encode()


def arrays(content, rng):
    """An array file. Half are still valid, with one array changed, repeated or removed."""
    if rng.random() < 0.5:
        return binary(content, rng)
    found = nd.load_frombuffer(content)
    items = list(found.items() if isinstance(found, dict) else enumerate(found)) or [
        (0, nd.ones(1))
    ]
    name, x = items.pop(at := rng.randrange(len(items)))
    dense = x.tostype("default")
    others = rng.choice([
        list, lambda: [x, x], lambda: [dense[:0]], lambda: [dense.reshape(-1)],
        lambda: [dense.T], lambda: [dense.astype("int8")], lambda: [dense.astype("float64")],
        lambda: [dense.tostype("row_sparse")], lambda: [nd.sparse.zeros("csr", (len(x), 2))],
        lambda: [nd.sparse.zeros("row_sparse", (len(x), 2**40))],
        lambda: [nd.sparse.zeros("row_sparse", (2**40, 2))], lambda: [nd.zeros((0, 2**40))],
    ])()  # fmt: skip
    items[at:at] = [(f"{name}{'_' * i}", other) for i, other in enumerate(others)]
    named = isinstance(found, dict) != (rng.random() < 0.1)
    with io.BytesIO() as stream:
        files.write(stream, {str(k): x for k, x in items} if named else [x for _, x in items])
        return stream.getvalue()


def safetensors(content, rng):
    if rng.random() < 0.4:
        return binary(content, rng)
    end = 8 + int.from_bytes(content[:8], "little")
    header = tree(content[8:end], rng)
    return struct.pack("<Q", len(header)) + header + content[end:]


def states(content, rng):
    """Optimizer state. Most get a new checksum, so that the damage reaches the parser."""
    if (choice := rng.random()) < 0.1:
        return binary(content, rng)
    end = 24 + int.from_bytes(content[16:24], "little")
    outline, values = content[24:end], content[end:]
    outline, values = (
        (tree(outline, rng), values) if choice < 0.7 else (outline, arrays(values, rng))
    )
    sizes = struct.pack("<IQ", zlib.crc32(outline + values), len(outline))
    return content[:12] + sizes + outline + values
