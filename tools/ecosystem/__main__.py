"""Run the libraries that were built on MXNet under it and under ndgrad, and compare the numbers.

Each library has a file in `cases/`. MXNet runs a case first, and leaves its weights for ndgrad.
Then MXNet runs the models that ndgrad exported.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from tools.ecosystem import names

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
LIBRARIES = {
    "gluoncv": "0.10.5.post0", "gluonnlp": "0.10.0", "gluonts": "0.17.0", "dgl": "1.0.4",
    "insightface": "0.1.5", "sockeye": "2.3.24", "d2lzh": "1.0.0",
}  # fmt: skip
NEEDED = [
    "autocfg", "easydict", "ipython", "matplotlib", "networkx", "packaging", "pandas<2.3", "pillow",
    "portalocker", "psutil", "pydantic<2", "pyyaml", "requests", "sacrebleu==1.4.14",
    "scikit-image", "scikit-learn", "setuptools<80", "toolz", "tqdm", "yacs",
]  # fmt: skip
SIDES = {
    "mxnet": ["mxnet==1.9.1", "numpy==1.23.5", "opencv-python-headless<4.11"],
    "ndgrad": ["-e", ROOT, ROOT / "alias", "numpy<2.4", "opencv-python-headless"],
}
TOLERANCE = 1e-3  # of an array's largest entry


def install(home):
    """An environment for each side, and one folder of the libraries that both use."""
    if (home / "ready").exists():
        return
    print(f"installing in {home}", file=sys.stderr)
    for side, packages in SIDES.items():
        # MXNet's NumPy has no build for a later Python.
        subprocess.run(["python3.11", "-m", "venv", home / side], check=True)
        pip = [home / side / "bin/python", "-m", "pip", "install", "-q"]
        subprocess.run([*pip, *packages, *NEEDED], check=True)
    pinned = [f"{name}=={version}" for name, version in LIBRARIES.items()]
    subprocess.run([*pip, "--no-deps", "--target", home / "libraries", *pinned], check=True)
    (home / "ready").touch()


def work(home, side, *arguments):
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, home / "libraries"))),
        "DGLBACKEND": "mxnet",
        "MXNET_ENGINE_TYPE": "NaiveEngine",  # DGL's kernels race with its threaded one
        "OMP_NUM_THREADS": "1",
        "MPLBACKEND": "agg",
        "MXNET_HOME": str(home / "data"),
        "MXNET_GLUON_REPO": (home / "data").as_uri(),  # so that nothing is downloaded
    }
    command = [home / side / "bin/python", "-m", "tools.ecosystem.trial", *arguments]
    with open(home / f"{side}.log", "a") as log:
        subprocess.run(
            command, cwd=home / "results", env=os.environ | settings, stdout=log, stderr=log
        )


def difference(ours, theirs):
    if ours.shape != theirs.shape or (np.isfinite(ours) != np.isfinite(theirs)).any():
        return np.inf
    ours, theirs = (x[np.isfinite(x)].astype(float) for x in (ours, theirs))
    return np.abs(ours - theirs).max(initial=0) / max(np.abs(theirs).max(initial=0), 1e-6)


def verdict(folder):
    """The largest difference from MXNet of a case that passed, or else what went wrong."""
    results = {}
    for step in "mxnet", "ndgrad", "exports":
        if (error := folder / f"{step}.error").exists():
            return f"fails under {step}: {error.read_text().splitlines()[-1][:120]}"
        if not (folder / f"{step}.npz").exists():
            return f"the process died under {step}"
        results[step] = dict(np.load(folder / f"{step}.npz"))
    theirs = results["mxnet"]
    if not theirs or results["ndgrad"].keys() != theirs.keys():
        return "the two sides did not note the same results"
    gaps = {name: difference(x, theirs[name]) for name, x in results["ndgrad"].items()}
    gaps |= {f"{k} in MXNet": difference(x, theirs[k]) for k, x in results["exports"].items()}
    worst = max(gaps, key=gaps.get)
    return gaps[worst] if gaps[worst] <= TOLERANCE else f"{gaps[worst]:.0e} in {worst}"


def run(home, library, cases, reuse):
    """The verdict on each case, by name."""
    results = home / "results" / library
    if not reuse:
        shutil.rmtree(results, ignore_errors=True)
    results.mkdir(parents=True, exist_ok=True)
    for side, step in ("mxnet", "mxnet"), ("ndgrad", "ndgrad"), ("mxnet", "exports"):
        work(home, side, library, step, results, *cases)
    folders = [x for x in sorted(results.iterdir()) if not cases or x.name in cases]
    return {x.name: verdict(x) for x in folders} or {"import": f"see {home}/*.log"}


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.ecosystem", description=__doc__)
    add = parser.add_argument
    add("libraries", nargs="*", default=list(LIBRARIES), help=", ".join(LIBRARIES))
    add("--cases", nargs="+", default=[], help="only these")
    add("--home", type=Path, default=ROOT / ".peers/ecosystem", help="for environments and logs")
    add("--reuse", action="store_true", help="keep the results that MXNet gave in an earlier run")
    args = parser.parse_args()
    if unknown := set(args.libraries) - set(LIBRARIES):
        parser.error(f"{unknown.pop()} is not one of {', '.join(LIBRARIES)}")
    home, failures = args.home.absolute(), 0
    install(home)
    print("| Library | Cases that work | Cases that fail | Largest difference |\n|---|---|---|---|")
    for library in args.libraries:
        verdicts = run(home, library, args.cases, args.reuse)
        gaps = {case: x for case, x in verdicts.items() if not isinstance(x, str)}
        failed = [f"{case} ({x})" for case, x in verdicts.items() if case not in gaps]
        failures += len(failed)
        largest = f"{max(gaps.values()):.0e}" if gaps else ""
        cells = f"{library} {LIBRARIES[library]}", ", ".join(gaps), "; ".join(failed), largest
        print("|", " | ".join(cell or "none" for cell in cells), "|", flush=True)
    print(f"\nMXNet's public names: {names.share(names.walk())}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
