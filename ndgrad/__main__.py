"""The command line: `python -m ndgrad run`, `inspect`, `info` and `warm`."""

from __future__ import annotations

import argparse
import os
import platform
import runpy
import sys
from importlib import metadata

import ndgrad as mx
from ndgrad.core.critical import import_late
from ndgrad.operator import tiers


def _run(script: str, arguments: list[str]) -> None:
    mx.alias_as_mxnet()
    sys.argv = [script, *arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(script))  # as `python script` has it
    runpy.run_path(script, run_name="__main__")


def _inspect(path: str) -> None:
    arrays = mx.nd.load(path)
    rows = [("name", "shape", "dtype", "storage", "norm")]
    for name, array in arrays.items() if isinstance(arrays, dict) else enumerate(arrays):
        shown = str(name) if str(name).isprintable() else repr(name)
        norm = float(array.norm(out_dtype="float64"))
        rows.append((shown, str(array.shape), array.dtype.__name__, array.stype, f"{norm:.6g}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _info() -> None:
    print(f"ndgrad {mx.__version__}, Python {platform.python_version()}, {platform.platform()}")
    providers = metadata.packages_distributions()
    for module in ("numpy", "scipy", "numba", "cupy", "mpi4py", "safetensors"):
        found = providers.get(module)
        print(f"{module}: {metadata.version(found[0]) if found else 'not installed'}")
    cards = [mx.gpu(i) for i in range(mx.context.num_gpus())]
    print(f"threads: {mx.get_num_threads()}")
    print(f"devices: {', '.join(map(str, [mx.cpu(), *cards]))}")
    tuned = ["cpu"] * tiers.tier_available("cpu") + ["cuda"] * bool(cards)
    active = ["portable", *(tuned if tiers.settings.kernels != "portable" else ())]
    print(f"kernel tiers: {', '.join(active)} (NDGRAD_KERNELS={tiers.settings.kernels})")


def _command() -> None:
    parser = argparse.ArgumentParser(prog="python -m ndgrad")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a script whose `import mxnet` gives ndgrad")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER)
    commands.add_parser("inspect", help="list the arrays in a checkpoint").add_argument("file")
    commands.add_parser("info", help="show versions, threads, devices and kernel tiers")
    commands.add_parser("warm", help="compile the CPU kernels now, and not at their first use")
    args = parser.parse_args()
    if args.command == "run":
        if not os.path.isfile(args.script):
            parser.error(f"there is no file {args.script}")
        _run(args.script, sys.argv[sys.argv.index(args.script, 2) + 1 :])
    elif args.command == "info":
        _info()
    elif args.command == "warm":
        if not tiers.tier_available("cpu"):
            sys.exit("warm: Numba cannot be used, so there are no kernels to compile")
        import_late("ndgrad.warming").warm()
    else:
        try:
            _inspect(args.file)
        except mx.MXNetError as error:
            sys.exit(str(error))


def main() -> None:
    try:
        _command()
        sys.stdout.flush()
    except BrokenPipeError:
        if sys.argv[1:2] == ["run"]:  # the script's own error
            raise
        # The reader has seen enough, as `head` does. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    main()
