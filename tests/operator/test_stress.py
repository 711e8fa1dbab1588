"""Every operator on hostile inputs gives an answer on which the tiers agree, or an MXNetError.

Each sample gets a few seeded draws from its variants; NDGRAD_STRESS=all runs every one, and is
worth running with NUMBA_BOUNDSCHECK=1 and a NUMBA_CACHE_DIR of its own.
"""

import contextlib
import inspect
import itertools
import os
import random

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.core.array import is_recorded
from tests.operator.test_samples import (
    arrays,
    assert_agree,
    call,
    draw,
    each,
    fits,
    floats,
    noise_like,
    sparse_forms,
)
from tests.support.devices import on_device

DRAWS = None if os.environ.get("NDGRAD_STRESS") == "all" else 6
DTYPES = ("float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool")
BAD_INDICES = (-1, -1000, 1000, 2**31 - 1, 2**62, 0.5, np.nan, np.inf)
BAD_NUMBERS = (0, -1, -7, 7, None, "x", np.nan, (), (0,), (1, 1, 1, 1, 1, 1, 1))
# An entry that is not stored may be divided by an integer zero; a sparse table does not clip ids.
REFUSALS_DIFFER = ("divide", "elemwise_div", "Embedding")

pytestmark = pytest.mark.filterwarnings(
    "ignore::ndgrad.StorageFallbackWarning", "ignore:.* beside an array of"
)


def spoiled(value, entry):
    copy = value.copy()
    copy.flat[-1:] = entry
    return copy


def resized(value, old, new):
    """`value` with every axis of size `old` made `new`, so that inputs may still fit each other."""
    return np.resize(value, [new if size == old else size for size in value.shape])


def single_changes(value, holds_indices):
    """Ways to spoil one input."""
    for axis, size in enumerate(value.shape):
        for new in {0, 1, size - 1, size + 1} - {size, -1}:
            shape = (*value.shape[:axis], new, *value.shape[axis + 1 :])
            yield f"shape {shape}", np.resize(value, shape)
    for shape in ((value.size,), (1,), (1, *value.shape), (*value.shape, 1), value.shape[1:]):
        yield f"shape {shape}", np.resize(value, shape or (1,))
    for dtype in DTYPES:
        yield dtype, value.astype(dtype)
    floating = value.dtype if value.dtype.kind == "f" else np.float64
    for entry in BAD_INDICES if holds_indices else (np.nan, np.inf, -np.inf):
        yield f"holding {entry}", spoiled(value.astype(floating), entry)
        if holds_indices and isinstance(entry, int):
            yield f"holding int64 {entry}", spoiled(value.astype(np.int64), entry)


def variants(sample):
    """(description, inputs on the host, parameters). An input listed twice is one array."""
    values, params = draw(sample, sample.dtypes[-1], zeros=True), sample.params
    for at, (value, spec) in enumerate(zip(values, sample.inputs, strict=True)):
        for what, changed in single_changes(value, spec.dtype is not None):
            yield f"input {at} {what}", [*values[:at], changed, *values[at + 1 :]], params
    for size, new in itertools.product(sorted({n for v in values for n in v.shape}), (0, 1, 37)):
        yield f"size {size} as {new}", [resized(v, size, new) for v in values], params
    for dtype in DTYPES:
        typed = zip(values, sample.inputs, strict=True)
        yield f"all {dtype}", [v if spec.dtype else v.astype(dtype) for v, spec in typed], params
    for a, b in itertools.combinations(range(len(values)), 2):
        if values[a].shape == values[b].shape:
            yield f"input {b} is input {a}", [*values[:b], values[a], *values[b + 1 :]], params
    listed = list(inspect.signature(sample.function).parameters.values())
    if all(each.kind != each.VAR_POSITIONAL for each in listed):
        listed = listed[len(values) :]
    settings = {each.name: each.default for each in listed if each.default is not each.empty}
    for (name, given), bad in itertools.product({**settings, **params}.items(), BAD_NUMBERS):
        if name in ("name", "lazy_update"):  # a lazy update is meant to differ from a dense one
            continue
        yield f"{name}={bad}", values, {**params, name: bad}
        if isinstance(given, tuple) and given and isinstance(bad, int):
            yield f"{name}[-1]={bad}", values, {**params, name: (*given[:-1], bad)}


def outcome(sample, values, params, stypes=None):
    """The results and gradients on the host, or None if the call is refused."""
    made = {id(v): x for v, x in zip(values, arrays(values, stypes), strict=True)}
    inputs = [made[id(value)] for value in values]
    free = [x for x, spec in zip(inputs, sample.inputs, strict=True) if spec.dtype is None]
    marked = floats(free) if sample.order else []
    for x in marked:
        x.attach_grad()
    mx.random.seed(0)
    try:
        with autograd.record():
            results = sample.function(*inputs, **params)
    except mx.MXNetError:
        for x, value in zip(inputs, values, strict=True):
            assert_agree([x.asnumpy()], [value], 0)  # nothing is left half-written
        return None
    results = [results] if isinstance(results, nd.NDArray) else list(results)
    # Whatever has a result has a gradient, but for the logarithm of a zero determinant.
    singular = sample.function is nd.linalg_slogdet and not results[0].asnumpy().all()
    if marked and floats(results) and not singular:
        autograd.backward(floats(results))
    return [x.asnumpy() for x in (*results, *(x.grad for x in marked))]


def compare(sample, got, wanted):
    assert (got is None) == (wanted is None), "only one of them is refused"
    if got is not None:
        assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in wanted]
        if not sample.random:
            assert_agree(got, wanted, 2e-2 if any(x.dtype == np.float16 for x in got) else 1e-3)


@np.errstate(invalid="ignore")
def stress(sample, values, params, forms):
    finite = all(np.isfinite(value).all() for value in values)
    with on_device("portable"):
        wanted = outcome(sample, values, params)
    with on_device("tuned"):
        got = outcome(sample, values, params)
        if got and wanted and not finite:  # the order of operations chooses between inf and NaN
            got, wanted = ([np.where(np.isinf(x), x * 0, x) for x in xs] for xs in (got, wanted))
        compare(sample, got, wanted)
        for stypes in forms:
            if all(map(fits, values, stypes)):
                got = outcome(sample, values, params, stypes)
                if sample.label in REFUSALS_DIFFER and (got is None or wanted is None):
                    continue
                # Zeros that are not stored take no part in arithmetic on NaN and infinity.
                if finite and all(np.isfinite(x).all() for x in wanted or ()):
                    compare(sample, got, wanted)


@each()
def test_hostile_inputs_get_an_answer_or_an_error(sample):
    with np.errstate(all="ignore"):
        chosen = list(variants(sample))
    forms, faults = list(sparse_forms(sample)), []
    if DRAWS:
        chosen = random.Random(sample.label).sample(chosen, min(DRAWS, len(chosen)))
    for what, values, params in chosen:
        try:
            stress(sample, values, params, forms)
        except Exception as error:
            faults.append(f"{what}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
    assert not faults, "\n".join(faults)


def gradients(sample, values, stypes, wanted, disturb=None, passes=1):
    """The gradients for the inputs at the positions `wanted`, averaged over `passes`.

    The input or result numbered `disturb` is overwritten before the first pass.
    """
    inputs = arrays(values, stypes)
    marked = [inputs[at] for at in wanted]
    for x in marked:
        x.attach_grad("add" if passes > 1 else "write")
    mx.random.seed(0)
    with autograd.record():
        results = call(sample, inputs)
        heads = floats(results)
        pairs = zip(heads, noise_like(heads, 1), strict=True)
        # A result may be made of the other inputs alone.
        losses = [(y * noise).sum() for y, noise in pairs if is_recorded(y)]
    if disturb is not None:
        for x in (*inputs, *results)[disturb : disturb + 1]:
            x[:] = 0
    for _ in range(passes):
        autograd.backward(losses, retain_graph=True)
    return [x.grad.asnumpy() / passes for x in marked]


@each(lambda sample: sample.order)
@pytest.mark.parametrize("tier", ["portable", "tuned"])
def test_gradients_survive_repetition_and_overwriting(sample, tier):
    free = [at for at, spec in enumerate(sample.inputs) if spec.dtype is None]
    values = draw(sample, sample.dtypes[-1], zeros=True)
    # int64 indices need no conversion, so they are the likeliest to be kept without a copy.
    wide = [v if at in free else v.astype(np.int64) for at, v in enumerate(values)]
    with on_device(tier):
        if outcome(sample, wide, sample.params) is not None:
            values = wide
        for stypes in [None, *sparse_forms(sample)][: DRAWS and 2]:
            wanted = gradients(sample, values, stypes, free)
            assert_agree(gradients(sample, values, stypes, free, passes=2), wanted, 1e-9)
            for at, gradient in zip(free, wanted, strict=True):
                assert_agree(gradients(sample, values, stypes, [at]), [gradient], 1e-9)
            for at in range(len(sample.inputs) + 3):
                with contextlib.suppress(mx.MXNetError):
                    assert_agree(gradients(sample, values, stypes, free, at), wanted, 1e-9)
