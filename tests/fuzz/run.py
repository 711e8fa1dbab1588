"""Feed damaged files to each reader, under a cap on memory and time, on Linux.

    python -m tests.fuzz.run [--tries N] [--seed S] [TARGET...]

Every file must load, or be refused with an MXNetError that names it and changes nothing. This
prints a line of JSON for each target, with the first example of each kind of fault.
"""

import argparse
import contextlib
import faulthandler
import json
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import ndgrad as mx
from tests.fuzz.targets import TARGETS

SPARE_BYTES = 1 << 30  # of address space, which the largest picture that is allowed fits
CPU_SECONDS = 5  # for one file


class Hang(BaseException):
    """No `except Exception` in a reader can take it for a refusal."""


def _interrupt(*_):
    raise Hang


def _cap_memory():
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(
        resource.RLIMIT_AS, (used + SPARE_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1])
    )


def _loads(reader, folder):
    before = reader.contents()
    try:
        reader.load()
    except mx.MXNetError as error:
        assert folder.name in str(error), f"no file is named in: {error}"
        assert reader.contents() == before, f"something changed before: {error}"
        return False
    with contextlib.suppress(mx.MXNetError):
        reader.use()
    return True


def fuzz(name, tries, seed, folder):
    prepare, ways = TARGETS[name]
    mx.random.seed(seed)
    make, rng = prepare(folder), random.Random(f"{name} {seed}")
    make().load()
    paths = sorted((p for p in folder.rglob("*") if p.suffix[1:] in ways), key=lambda p: p.name)
    reader, loaded, refused, faults = make(), 0, 0, {}
    for number in range(tries):
        path = rng.choice(paths)
        sound = path.read_bytes()
        path.write_bytes(damaged := ways[path.suffix[1:]](sound, rng))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            if not _loads(reader, folder):
                refused += 1
                continue
            reader = make()  # which also shows that the load left the process usable
            loaded += 1
        except (Exception, Hang) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
            faults.setdefault(kind, f"try {number}, {path.name}: {error!s:.200}; {damaged[:120]}")
            mx.random.seed(seed)
            reader = make()
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            path.write_bytes(sound)
    return {"target": name, "loaded": loaded, "refused": refused, "faults": faults}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS))
    parser.add_argument("--tries", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options, failed = parser.parse_args(), False
    faulthandler.enable()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, _interrupt)
    _cap_memory()
    for name in options.targets:
        with tempfile.TemporaryDirectory() as folder:
            found = fuzz(name, options.tries, options.seed, Path(folder))
        print(json.dumps(found), flush=True)
        failed |= bool(found["faults"])
    return failed


if __name__ == "__main__":
    sys.exit(main())
