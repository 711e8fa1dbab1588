"""One framework on one row, in a process of its own. Each line on its input asks for a round."""

import importlib
import json
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.rows import ROWS

SHARES = {"ndgrad": "mxnet", "baseline": "mxnet", "fbgemm": "torch"}  # whose API each has


def megabytes(field):
    status = Path("/proc/self/status")
    return (
        int(re.search(rf"{field}:\s+(\d+)", status.read_text())[1]) / 1024 if status.exists() else 0
    )


def median_seconds(step, wait, duration):
    times, end = [], time.perf_counter() + duration
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def sizes(scale, odd):
    """`n(size)` scales a row's leading size; `n(size, 0)` is one that only `odd` changes."""
    return lambda size, power=1: max(1, round(size * scale**power)) + (3 if odd else 0)


def load(framework):
    """The module that prepares a framework, waits for it and reads its arrays."""
    if framework in ("ndgrad", "baseline"):
        importlib.import_module("ndgrad").alias_as_mxnet()
    return importlib.import_module(f"benchmarks.in_{SHARES.get(framework, framework)}")


def written_in(framework, name):
    """A row of `<topic>_rows.py` is written in `<topic>_in_<framework>.py`."""
    topic = ROWS[name].inputs.__module__.removesuffix("rows")
    module = load(framework) if topic == "benchmarks." else None
    return getattr(module or importlib.import_module(f"{topic}in_{framework}"), name)


def main(framework, name, device, scale, odd):
    api = load(framework)
    api.prepare(device)
    baseline = megabytes("VmRSS")
    inputs = ROWS[name].inputs(sizes(float(scale), odd == "True"))
    start = time.perf_counter()
    step, first_bytes = written_in(framework, name)(*inputs), inputs[0].nbytes
    del inputs
    for count in range(3):  # a training row's third loss depends on its updates
        results = step()
        api.wait()
        if not count:
            first = time.perf_counter() - start
    peak = megabytes("VmHWM") - baseline
    flat = [api.to_numpy(result).ravel() for result in results]
    samples = [x[np.linspace(0, x.size - 1, 200).astype(int)].tolist() for x in flat]
    del results, flat
    report = {"samples": samples, "bytes": first_bytes, "peak": peak, "first": first}
    print(json.dumps(report), flush=True)
    for line in sys.stdin:
        print(median_seconds(step, api.wait, float(line)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
