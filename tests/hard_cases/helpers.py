"""Assertions, inputs and float64 reference formulas used by the checks."""

import atexit
import contextlib
import ctypes
import os
import resource
import struct
import tempfile
import threading
import tracemalloc

import numpy as np

import ndgrad as mx

_scratch = tempfile.TemporaryDirectory()
atexit.register(_scratch.cleanup)


def host(value):
    """The value as a NumPy array; this is where a deferred error surfaces."""
    if isinstance(value, (list, tuple)):
        return np.array([host(v) for v in value])
    return value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)


def _show(a):
    return np.array2string(np.asarray(a).ravel()[:12], precision=7, max_line_width=200)


def close(got, want, rtol=1e-5, atol=0.0):
    """Same shape (a plain number stands for any one-element array) and nearly the same values."""
    got, want = host(got), np.asarray(want, dtype=np.float64)
    if want.ndim == 0 and got.size == 1:
        got = got.reshape(())
    assert got.shape == want.shape, f"wrong value: shape {got.shape}, expected {want.shape}"
    assert np.allclose(got.astype(np.float64), want, rtol=rtol, atol=atol, equal_nan=True), (
        f"wrong value: {_show(got)}, expected {_show(want)}"
    )


def same(got, want):
    """Same dtype, shape and bits."""
    got = host(got)
    assert got.dtype == want.dtype, f"wrong value: dtype {got.dtype}, expected {want.dtype}"
    assert got.shape == want.shape and got.tobytes() == want.tobytes(), (
        f"wrong value: {_show(got)}, expected {_show(want)}"
    )


def attempt(call):
    """(True, result) or, after an MXNetError that has a message, (False, None)."""
    try:
        result = call()
        for item in (
            result.values()
            if isinstance(result, dict)
            else result
            if isinstance(result, list)
            else [result]
        ):
            if hasattr(item, "asnumpy"):
                item.asnumpy()
    except (mx.MXNetError, TypeError) as error:  # Python refuses an unknown keyword
        assert str(error).strip(), f"{type(error).__name__} has no message"
        return False, None
    return True, result


def refused(call):
    """The call raises, at the latest when its result is read."""
    worked, result = attempt(call)
    assert not worked, f"accepted bad input and gave {' '.join(repr(result).split())[:120]}"


def right_or_refused(call, want, **tolerance):
    """Either the right answer or an exception will do; a wrong answer will not."""
    worked, result = attempt(call)
    if worked:
        close(result, want, **tolerance)


def noise(*shape, seed=0):
    """Normal noise as float64, exactly representable in float32."""
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32).astype(np.float64)


def variable(values, dtype="float32", **options):
    x = mx.nd.array(values, dtype=dtype)
    x.attach_grad(**options)
    return x


def gradient(f, values, head=None, dtype="float32"):
    """The gradient of sum(f(x) * head) at `values`, from the module under test."""
    x = variable(values, dtype)
    with mx.autograd.record():
        y = f(x)
    y.backward(None if head is None else mx.nd.array(head, dtype=dtype))
    return x.grad.asnumpy()


def differences(f, x, head=1.0, step=1e-6):
    """The same gradient for a NumPy function, by central differences in float64."""
    x = np.asarray(x, dtype=np.float64)
    out = np.zeros_like(x)
    for i in np.ndindex(*x.shape):
        d = np.zeros_like(x)
        d[i] = step
        out[i] = np.sum((f(x + d) - f(x - d)) * head) / (2 * step)
    return out


def unit(x, axis, eps=1e-10):
    """L2Normalization."""
    return x / np.sqrt((x * x).sum(axis, keepdims=True) + eps)


def standardized(x, axis, eps=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def lrn(x, nsize, alpha=1e-4, beta=0.75, knorm=2.0):
    half = nsize // 2
    sums = np.stack(
        [(x[:, max(0, c - half) : c + half + 1] ** 2).sum(1) for c in range(x.shape[1])], 1
    )
    return x / (knorm + alpha / nsize * sums) ** beta


def rows(data, indices, shape, dtype="float32"):
    """A row_sparse array from its components."""
    return mx.nd.sparse.row_sparse_array(
        (np.array(data, dtype=dtype), np.array(indices, dtype=np.int64)), shape=shape, dtype=dtype
    )


def csr(data, indices, indptr, shape, dtype="float32"):
    """A CSR array from its components."""
    parts = (
        np.array(data, dtype=dtype),
        np.array(indices, dtype=np.int64),
        np.array(indptr, dtype=np.int64),
    )
    return mx.nd.sparse.csr_matrix(parts, shape=shape, dtype=dtype)


def stepped(optimizer, weight, grads, dtype="float32"):
    """The weight after one update per gradient."""
    w = mx.nd.array(weight, dtype=dtype)
    state = optimizer.create_state_multi_precision(0, w)
    for g in grads:
        optimizer.update_multi_precision(
            0, w, g if hasattr(g, "asnumpy") else mx.nd.array(g, dtype=dtype), state
        )
    return w.asnumpy()


def dense_layer(weight, **options):
    """A Dense block with this weight and a zero bias."""
    net = mx.gluon.nn.Dense(weight.shape[0], in_units=weight.shape[1], **options)
    net.initialize()
    net.weight.set_data(mx.nd.array(weight))
    return net


def train(net, trainer, seeds, width):
    """One least-squares step per seed."""
    for seed in seeds:
        with mx.autograd.record():
            loss = (net(mx.nd.array(noise(4, width, seed=seed))) - 1).square().sum()
        loss.backward()
        trainer.step(4)


def together(*calls):
    """Run each call in its own thread; return their results or raise the first error."""
    results, errors = [None] * len(calls), []

    def run(i):
        try:
            results[i] = calls[i]()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=(i,), daemon=True) for i in range(len(calls))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return results


def _resident():
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim:
        trim(0)  # freed memory that malloc has not yet returned does not count
    with open("/proc/self/statm") as f:
        return int(f.read().split()[1]) * resource.getpagesize()


def within_memory(megabytes, work):
    """work() grows neither peak allocations nor resident memory by this much."""
    work()  # unmeasured: imports, compilation and caches are paid for once
    before = _resident()
    tracemalloc.start()
    try:
        work()
        grown = max(tracemalloc.get_traced_memory()[1], _resident() - before) / 2**20
    finally:
        tracemalloc.stop()
    assert grown < megabytes, f"memory grew by {grown:.0f} MB, limit {megabytes} MB"


@contextlib.contextmanager
def disk_full_after(size):
    """Writing a file beyond `size` bytes fails, as on a full disk."""
    old = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, old[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old)


def temp_file(content=None, name="data"):
    """A path in a new temporary folder, holding `content` (bytes) if given."""
    path = os.path.join(tempfile.mkdtemp(dir=_scratch.name), name)
    if content is not None:
        with open(path, "wb") as f:
            f.write(content)
    return path


def contents(path):
    with open(path, "rb") as f:
        return f.read()


def params_bytes(values, length=None, count=1, dtype_code=0):
    """A .params file holding one float32 vector; the keywords make its header lie."""
    length = len(values) if length is None else length
    return (
        struct.pack("<QQQ", 0x112, 0, count)
        + struct.pack("<IiIqiii", 0xF993FAC9, 0, 1, length, 1, 0, dtype_code)
        + np.array(values, dtype="<f4").tobytes()
        + struct.pack("<Q", 0)
    )


def drain(iterator):
    """One pass over a data iterator as (data, label), without the padding of the last batch."""
    data, labels = [], []
    for batch in iterator:
        x, y = batch.data[0].asnumpy(), batch.label[0].asnumpy()
        keep = len(x) - (batch.pad or 0)
        data.append(x[:keep].copy())
        labels.append(y[:keep].copy())
    if not data:
        return np.zeros((0,)), np.zeros((0,))
    return np.concatenate(data), np.concatenate(labels)


def read_csv(content, width, batch_size=1, **options):
    return drain(
        mx.io.CSVIter(
            data_csv=temp_file(content), data_shape=(width,), batch_size=batch_size, **options
        )
    )[0]


def read_libsvm(content, width, batch_size=1):
    """The file as a dense table whose first column is the label."""
    x, y = drain(
        mx.io.LibSVMIter(data_libsvm=temp_file(content), data_shape=(width,), batch_size=batch_size)
    )
    return np.column_stack([y, x])
