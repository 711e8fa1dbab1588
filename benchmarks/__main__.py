"""Runs each row in each framework, in turn and for several rounds, and prints a table."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.extras import copy_bandwidth
from benchmarks.rows import ROWS

ROOT = Path(__file__).parent.parent
# Each peer's title, and its environment. Its rows are in `in_<peer>.py`.
PEERS = {
    "torch": ("PyTorch", "torch"),
    "mxnet": ("MXNet", "mxnet"),
    "compile": ("torch.compile", "torch"),
    "jax": ("JAX", "jax"),
    "onnxruntime": ("ONNX Runtime", "onnxruntime"),
    "fbgemm": ("FBGEMM", "fbgemm"),
    "baseline": ("ndgrad's baseline", None),  # another way to do the row's work in ndgrad
}
PACKAGES = {
    "torch": ["torch==2.13.0", "numpy"],
    "mxnet": ["mxnet==1.9.1", "numpy==1.23.5"],
    "jax": ["jax==0.10.2"],
    "onnxruntime": ["onnxruntime==1.32.0", "onnx"],
    "fbgemm": ["torch==2.13.0", "numpy", "fbgemm-gpu-cpu==1.8.0"],
}
ON_A_CARD = "ndgrad", "baseline", "torch", "compile"
NAMES = {"ndgrad": "ndgrad"} | {peer: title for peer, (title, _) in PEERS.items()}


def peer_python(peer):
    """The interpreter of a peer's own environment, which is made on first use."""
    if (name := PEERS[peer][1]) is None:
        return sys.executable
    folder = ROOT / ".peers" / name
    python = folder / "bin/python"
    if not (folder / "ready").exists():
        print(f"installing {' '.join(PACKAGES[name])} in {folder}", file=sys.stderr)
        # MXNet's NumPy has no build for a later Python.
        base = "python3.11" if name == "mxnet" else sys.executable
        subprocess.run([base, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[name]], check=True)
        (folder / "ready").touch()
    return python


def pythons_for(name, args):
    """The interpreter of ndgrad, and of each of the row's peers that was asked for."""
    peers = [peer for peer in ROWS[name].peers if peer in args.peers]
    if args.ctx == "gpu":
        return {key: sys.executable for key in ("ndgrad", *peers) if key in ON_A_CARD}
    return {"ndgrad": sys.executable} | {peer: peer_python(peer) for peer in peers}


def start(python, framework, name, args, **variables):
    options = framework, name, args.ctx, str(args.scale), str(args.odd)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    environment = os.environ | {"MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0", **variables}
    command = [python, "-m", "benchmarks.worker", *options]
    return subprocess.Popen(command, cwd=ROOT, env=environment, **pipes)


def measure(name, pythons, args):
    """By framework: its samples, peak memory and median seconds. A peer that fails is left out."""
    workers, found = {}, {}
    if ROWS[name].trains and args.ctx == "cpu":
        # Fill the kernel cache, so that compiling is not counted as memory.
        start(sys.executable, "ndgrad", name, args).communicate()
    with contextlib.ExitStack() as stack:
        for framework, python in pythons.items():
            worker = stack.enter_context(start(python, framework, name, args))
            if report := worker.stdout.readline():
                workers[framework], found[framework] = worker, json.loads(report) | {"times": []}
        for _ in range(args.rounds):
            for framework, worker in workers.items():
                time.sleep(0.2)  # until the last one's threads have stopped spinning
                print(args.seconds, file=worker.stdin)
                found[framework]["times"].append(float(worker.stdout.readline()))
    if "ndgrad" not in found or len(found) < 2:
        sys.exit(f"{name}: ndgrad or all of its peers failed")
    return {key: each | {"time": statistics.median(each["times"])} for key, each in found.items()}


def first_results(name, pythons, args):
    """By framework, the seconds until the row's first results, from empty caches."""
    seconds = {}
    for framework, python in pythons.items():
        with tempfile.TemporaryDirectory() as cache:
            empty = {"NUMBA_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
            found = start(python, framework, name, args, **empty).communicate()[0]
        seconds[NAMES[framework]] = f"{json.loads(found)['first']:.1f} s" if found else "failed"
    return seconds


def agrees(ours, theirs, tolerance):
    pairs = zip(ours["samples"], theirs["samples"], strict=True)
    return all(np.allclose(a, b, rtol=2e-3, atol=tolerance * np.abs(b).max()) for a, b in pairs)


def milliseconds(found):
    return f"{found['time'] * 1e3:.{3 if found['time'] < 1e-3 else 2}f}"


def report(name, found, frameworks, bandwidth, has_target):
    """The row's cells, and its speed-up over the fastest peer."""
    row, ours = ROWS[name], found["ndgrad"]
    peers = sorted(found.keys() - {"ndgrad"}, key=lambda key: found[key]["time"])
    speedup = found[peers[0]]["time"] / ours["time"]
    fastest, *others = (f"{NAMES[key]} {milliseconds(found[key])}" for key in peers)
    others += [f"{NAMES[key]} failed" for key in frameworks if key not in found]
    cells = [milliseconds(ours), fastest, ", ".join(others), f"{speedup:.2f}×"]
    cells.append(
        f"{row.target}×{' missed' * (speedup < row.target)}" if row.target and has_target else ""
    )
    cells.append(
        f"{row.passes * ours['bytes'] / ours['time'] / bandwidth:.0%}" if row.passes else ""
    )
    peaks = [found[key]["peak"] for key in ("ndgrad", "torch") if key in found]
    cells.append(" / ".join(f"{peak:.0f}" for peak in peaks) if row.trains else "")
    differing = [NAMES[key] for key, each in found.items() if not agrees(ours, each, row.tolerance)]
    return [name, *cells, f"differs from {', '.join(differing)}" if differing else "agree"], speedup


def draw(speedups, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 0.26 * len(speedups) + 0.9), layout="constrained")
    axes, names = figure.subplots(), list(speedups)[::-1]
    axes.barh(names, [speedups[name] - 1 for name in names], left=1, color="#4878a8")
    targets = [ROWS[name].target or np.nan for name in names]
    axes.plot(targets, names, "k|", markersize=12, label="target")
    axes.set(xscale="log", xlabel="speed-up over the fastest peer (left of 1× is a loss)")
    axes.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5×", "1×", "2×", "4×", "8×", "16×"])
    axes.minorticks_off()
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help=f"any of: {' '.join(ROWS)}")
    add("--ctx", choices=["cpu", "gpu"], default="cpu", help="gpu: beside this Python's PyTorch")
    add("--scale", type=float, help="multiplies each row's size (default 1; on a GPU, 16)")
    add("--odd", action="store_true", help="add 3 to each size")
    add("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    add("--rounds", type=int, help="default 9; on a GPU, 3")
    add("--seconds", type=float, default=0.3, help="for each framework in a round")
    add("--first", action="store_true", help="time the first results instead, from empty caches")
    add("--chart", type=Path, metavar="FILE.png")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    on_card = args.ctx == "gpu"
    args.scale, args.rounds = (
        args.scale or (16 if on_card else 1),
        args.rounds or (3 if on_card else 9),
    )
    names = [name for name in args.rows or ROWS if len(pythons_for(name, args)) > 1]
    if args.first:
        for name in names:
            print(name, first_results(name, pythons_for(name, args), args), flush=True)
        return
    bandwidth = copy_bandwidth(args.ctx)

    print(f"Copy bandwidth, read plus written: {bandwidth / 1e9:.0f} GB/s\n")
    titles = ["Row", "ndgrad, ms", "Fastest peer, ms", "Other peers, ms", "Speed-up", "Target"]
    titles += ["Of copy bandwidth", "Peak host MB, ndgrad / PyTorch", "Results"]
    print(f"| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 2)}---|")
    speedups = {}
    for name in names:
        pythons = pythons_for(name, args)
        found = measure(name, pythons, args)
        cells, speedups[name] = report(name, found, pythons, bandwidth, not on_card)
        print(f"| {' | '.join(cells)} |", flush=True)
    if args.chart:
        draw(speedups, args.chart)


if __name__ == "__main__":
    main()
