"""The measurements that have no peer: `python -m benchmarks.extras`."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ndgrad as mx
from benchmarks.first_step import MODELS
from benchmarks.rows import normal, skewed
from benchmarks.worker import median_seconds
from ndgrad import nd

OPTIMIZERS = (
    *("SGD", "NAG", "Adam", "AdamW", "AdaGrad", "GroupAdaGrad", "AdaDelta", "RMSProp", "Ftrl"),
    *("FTML", "Signum", "Adamax", "Nadam", "SGLD", "DCASGD", "LAMB", "LARS"),
)


def copy_bandwidth(device):
    """Bytes read plus bytes written a second, by a plain copy far larger than the caches."""
    if device == "gpu":
        import cupy

        source, target = cupy.ones((2, 1 << 28), np.float32)
        wait = cupy.cuda.Device().synchronize
        return 2 * source.nbytes / median_seconds(lambda: cupy.copyto(target, source), wait, 0.5)
    threads = mx.get_num_threads()
    source, target = np.ones((2, threads, (1 << 26) // threads), np.float32)
    with ThreadPoolExecutor(threads) as pool:
        seconds = median_seconds(lambda: list(pool.map(np.copyto, target, source)), nd.waitall, 0.5)
    return 2 * source.nbytes / seconds


def lazy_step(name, rows):
    ids = np.unique(skewed(200_000, 4096)) * (rows // 200_000)
    grad = nd.sparse.row_sparse_array((normal(len(ids), 64), ids), (rows, 64))
    optimizer = mx.optimizer.create(name, wd=1e-4, lazy_update=True)
    weight, update = nd.ones((rows, 64)), mx.optimizer.get_updater(optimizer)
    update(0, grad, weight)
    return median_seconds(lambda: update(0, grad, weight), nd.waitall, 0.2)


def seconds_to_run(*arguments, **environment):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def first_step(model):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "benchmarks.first_step", model]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return float(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL))


def main():
    print("\n| Lazy step, ms | 200,000 rows | 2,000,000 rows |\n|---|--:|--:|")
    for name in OPTIMIZERS:
        small, large = (lazy_step(name, rows) * 1e3 for rows in (200_000, 2_000_000))
        print(f"| {name} | {small:.2f} | {large:.2f} |", flush=True)
    compileall.compile_dir(mx.__path__[0], quiet=1)  # as an installation does
    beyond = statistics.median(
        seconds_to_run("-c", "import ndgrad") - seconds_to_run("-c", "import numpy")
        for _ in range(21)
    )
    print(f"\n`import ndgrad`: {beyond:.2f} s beyond NumPy")
    for model in MODELS:
        seconds = statistics.median(first_step(model) for _ in range(3))
        print(f"{model}, first step from an empty kernel cache: {seconds:.1f} s")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            seconds = seconds_to_run("-m", "ndgrad.examples.word_vectors", NUMBA_CACHE_DIR=cache)
            print(f"word_vectors, {state} kernel cache: {seconds:.1f} s")


if __name__ == "__main__":
    main()
