"""The cost of `mx.np` calls over that of the same calls in `nd`: `python -m benchmarks.twins`."""

import argparse
import timeit

import numpy

from ndgrad import autograd, nd, np, npx

SIDES = {"small": 4, "large": 2048}  # of the square arrays

# For `nd`, and for `mx.np` if it is spelled otherwise. `m` is the module.
CALLS = [
    ("x + y",),
    ("x * 2",),
    ("2 - x",),
    ("x + row",),
    ("x ** 2",),
    ("z += y",),
    ("x > y",),
    ("m.exp(x)",),
    ("m.maximum(x, 0)",),
    ("m.relu(x)", "npx.relu(x)"),
    ("m.clip(x, 0, 1)",),
    ("m.where(mask, x, y)",),
    ("x.astype('float64')",),
    ("x.sum()",),
    ("m.sum(x, axis=1)",),
    ("x.mean(axis=0)",),
    ("x.max(axis=1)",),
    ("x.argmax(axis=1)",),
    ("m.norm(x)", "m.linalg.norm(x)"),
    ("m.dot(x, y)",),
    ("m.dot(row, row)",),
    ("x @ y",),
    ("x.T",),
    ("x.reshape(-1, 2)",),
    ("m.expand_dims(x, 0)",),
    ("m.concat(x, y, dim=0)", "m.concatenate([x, y])"),
    ("m.stack(x, y)", "m.stack([x, y])"),
    ("m.split(x, 2, 1)",),
    ("m.repeat(x, 2, 0)",),
    ("x[1]",),
    ("x[:, None]",),
    ("x[ids]",),
    ("m.take(x, ids, 0, 'clip')",),
    ("z[0] = 1",),
    ("z[0, 1] = 1",),
    ("m.ones(shape)",),
    ("m.zeros_like(x)",),
    ("m.array(host)",),
    ("m.random.normal(0, 1, shape)",),
    ("both_ways(m, w, y)",),
]


def both_ways(module, w, y):
    with autograd.record():
        total = module.tanh(w * y + 1).sum()
    total.backward()


def operands(module, side):
    host = numpy.random.default_rng(0).random((side, side), "float32")
    names = {name: module.array(host) for name in "xyzw"}
    names["w"].attach_grad()
    names |= {"row": names["x"][0], "mask": names["x"] > 0.5, "shape": host.shape, "host": host}
    ids = module.arange(side, dtype="int64")
    return names | {"ids": ids, "m": module, "npx": npx, "both_ways": both_ways}


def seconds(statements, namespaces, budget):
    """The least time of each statement, over rounds in which they take turns."""
    timers = [
        timeit.Timer(statement, "z = globals()['z']", globals=names)
        for statement, names in zip(statements, namespaces, strict=True)
    ]
    once = max(min(timer.repeat(2, 1)) for timer in timers)
    number = max(round(2e-4 / once), 1)
    rounds = [
        [timer.timeit(number) / number for timer in timers]
        for _ in range(max(round(budget / (2 * number * once)), 5))
    ]
    return numpy.min(rounds, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIDES), help=" or ".join(SIDES))
    parser.add_argument("--seconds", type=float, default=0.2, help="for each row and size")
    options = parser.parse_args()
    spaces = {size: [operands(m, SIDES[size]) for m in (nd, np)] for size in options.sizes}
    print("| Call |", *(f"{size}: nd, µs | ratio |" for size in spaces))
    print("|---|" + "---|---|" * len(spaces))
    for call in CALLS:
        times = [seconds((call[0], call[-1]), each, options.seconds) for each in spaces.values()]
        print(f"| `{call[-1]}` |", *(f"{a * 1e6:.1f} | {b / a:.2f} |" for a, b in times))


if __name__ == "__main__":
    main()
