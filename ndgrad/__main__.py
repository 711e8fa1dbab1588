"""The command line: `python -m ndgrad run`, `check`, `inspect`, `export`, `pack`, and more."""

from __future__ import annotations

import argparse
import collections
import importlib.util
import os
import platform
import runpy
import sys
from importlib import metadata
from pathlib import Path

import ndgrad as mx
from ndgrad.core.critical import import_late
from ndgrad.operator import tiers


def _run(target: str, is_module: bool, arguments: list[str]) -> None:
    mx.alias_as_mxnet()
    inherited = os.environ.get("PYTHONPATH")  # so that the programs which it starts have the alias
    folders = import_late("ndgrad.compat.alias").PATH, inherited
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    sys.argv = [target, *arguments]
    if is_module:
        if not _is_importable(target):
            sys.exit(f"run: there is no module {target}")
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(target))  # as `python script` has it
        runpy.run_path(target, run_name="__main__")


def _is_importable(module: str) -> bool:
    parent = module.rpartition(".")[0]
    if module.startswith(".") or (parent and not _is_importable(parent)):
        return False
    return importlib.util.find_spec(module) is not None


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _check(root: Path) -> None:
    # The project's own files must not stand in for modules that are imported from here on.
    sys.path[:] = [folder for folder in sys.path if folder not in ("", os.getcwd())]
    files, counts = 0, collections.Counter[str]()
    for path, findings in import_late("ndgrad.compat.check").check(root):
        files += 1
        for (*cell, line), kind, text in findings:
            counts[kind] += 1
            where = ":".join([str(path), *(f"cell {number}" for number in cell), str(line)])
            print(f"{_printable(where)}: {kind}: {_printable(text)}")
    kinds = ", ".join(f"{kind}: {counts[kind]}" for kind in ("absent", "differs", "unreadable"))
    print(f"files: {files}, {kinds}", flush=True)
    if counts["absent"] or counts["unreadable"]:
        sys.exit(1)


def _inspect(path: str) -> None:
    if path.lower().endswith(".json"):
        for line in import_late("ndgrad.graph.report").report(path):
            print(_printable(line))
        return
    arrays = mx.nd.load(path)
    rows = [("name", "shape", "dtype", "storage", "norm")]
    for name, array in arrays.items() if isinstance(arrays, dict) else enumerate(arrays):
        shown = _printable(str(name))
        norm = float(array.norm(out_dtype="float64"))
        rows.append((shown, str(array.shape), array.dtype.__name__, array.stype, f"{norm:.6g}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _pack(args: argparse.Namespace) -> None:
    count, classes = import_late("ndgrad.image.packing").pack_folder(
        args.folder, args.prefix, args.list, args.resize, args.quality, args.shuffle
    )
    for label, name in enumerate(classes):
        print(f"{label}\t{_printable(name)}")
    print(f"packed {count} images")


def _info() -> None:
    print(f"ndgrad {mx.__version__}, Python {platform.python_version()}, {platform.platform()}")
    providers = metadata.packages_distributions()
    for module in ("numpy", "scipy", "numba", "cupy", "mpi4py", "safetensors", "PIL", "onnx"):
        found = providers.get(module)
        print(f"{module}: {metadata.version(found[0]) if found else 'not installed'}")
    cards = [mx.gpu(i) for i in range(mx.context.num_gpus())]
    print(f"threads: {mx.get_num_threads()}")
    print(f"devices: {', '.join(map(str, [mx.cpu(), *cards]))}")
    tuned = ["cpu"] * tiers.tier_available("cpu") + ["cuda"] * bool(cards)
    active = ["portable", *(tuned if tiers.settings.kernels != "portable" else ())]
    print(f"kernel tiers: {', '.join(active)} (NDGRAD_KERNELS={tiers.settings.kernels})")


def _warm() -> None:
    if not tiers.tier_available("cpu"):
        sys.exit("warm: Numba cannot be used, so there are no kernels to compile")
    import_late("ndgrad.warming").warm()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m ndgrad")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a script whose `import mxnet` gives ndgrad")
    run.add_argument("-m", action="store_true", help="run a module, as `python -m` does")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER)
    check = commands.add_parser("check", help="list what a project uses that is absent or differs")
    check.add_argument("path", type=Path, help="a folder, or one source or model file")
    commands.add_parser("inspect", help="describe a checkpoint or symbol file").add_argument("file")
    export = commands.add_parser("export", help="write an exported model or a checkpoint as ONNX")
    export.add_argument("symbol", help="the graph: NAME-symbol.json")
    export.add_argument("params", help="its weights: NAME-0000.params")
    export.add_argument("-o", "--output", help="the file to write; by default NAME.onnx")
    export.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="[INPUT=]SIZES",
        help="one for each input, such as batch,3,224,224. A word is a size that may vary, and "
        "height:224 gives it an example",
    )
    export.add_argument(
        "--dtype", action="append", default=[], metavar="[INPUT=]DTYPE", help="by default float32"
    )
    pack = commands.add_parser("pack", help="write a folder of images as a record file")
    pack.add_argument(
        "folder", help="the images, in a subfolder for each class unless --list is given"
    )
    pack.add_argument(
        "prefix", help="writes PREFIX.rec, PREFIX.idx and, without --list, PREFIX.lst"
    )
    pack.add_argument("--list", help="a file whose lines have an id, labels and a path in FOLDER")
    pack.add_argument("--resize", type=int, default=0, help="the length of each shorter side")
    pack.add_argument(
        "--quality", type=int, default=95, help="the JPEG quality of images that are encoded again"
    )
    pack.add_argument("--shuffle", action="store_true", help="shuffle, the same way on each run")
    commands.add_parser("info", help="show versions, threads, devices and kinds of kernel")
    commands.add_parser("warm", help="compile the CPU kernels now, and not at their first use")
    return parser


def _command() -> None:
    parser = _parser()
    args = parser.parse_args()
    if args.command == "run":  # whose errors are the script's own, and keep their tracebacks
        if not args.m and not os.path.isfile(args.script):
            parser.error(f"there is no file {args.script}")
        return _run(args.script, args.m, sys.argv[sys.argv.index(args.script, 2) + 1 :])
    try:
        match args.command:
            case "check":
                _check(args.path)
            case "inspect":
                _inspect(args.file)
            case "export":
                files = args.symbol, args.params, args.output
                print(import_late("ndgrad.onnx.command").export(*files, args.shape, args.dtype))
            case "pack":
                _pack(args)
            case "info":
                _info()
            case "warm":
                _warm()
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
