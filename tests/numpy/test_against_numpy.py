"""Every function is compared with NumPy's on drawn arguments, and its gradient with differences."""

import functools
import warnings
import zlib

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd
from tests.numpy.cases import CASES, HOSTED, NO_REFERENCE, REFERENCES, Draw, Fixed
from tests.support.devices import on_device
from tests.support.hooks import watching

DRAWS = 24
TOLERANCES = {2: 2e-2, 4: 1e-4, 8: 1e-9}  # by the bytes of the narrowest float
# They read one triangle, and their gradient is that for a symmetric change.
SYMMETRIC = {"linalg.cholesky", "linalg.eigh", "linalg.eigvalsh"}
# Their vectors are each known up to a sign.
UNSIGNED = {"linalg.eig", "linalg.eigh", "linalg.svd"}


def find(module, name):
    return functools.reduce(getattr, name.split("."), module)


def mapped(function, value):
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(function, item) for item in value)
    return function(value) if isinstance(value, (np.ndarray, mx.np.ndarray)) else value


def leaves(value):
    value = list(value.values()) if isinstance(value, dict) else value
    return (
        [x for item in value for x in leaves(item)] if isinstance(value, (list, tuple)) else [value]
    )


def call(function, arguments):
    named = bool(arguments) and isinstance(arguments[-1], dict)
    return function(*arguments[: len(arguments) - named], **arguments[-1] if named else {})


def drawn(name, draws, count=DRAWS):
    for number, draw in enumerate(draws):
        for seed in range(count):
            yield draw(Draw([zlib.crc32(name.encode()), number, seed]))


def from_numpy(name, arguments):
    """NumPy's result, or None if it refuses."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return [call(REFERENCES.get(name) or find(np, name), mapped(np.array, arguments))]
        except (ValueError, TypeError, IndexError):
            return None


def assert_same(name, got, wanted, arguments):
    given = [x.dtype for x in leaves(arguments) if isinstance(x, np.ndarray)]
    floats = [dtype for dtype in given if dtype.kind == "f"]
    assert isinstance(got, (list, tuple)) == isinstance(wanted, (list, tuple))
    for a, b in zip(leaves(got), leaves(wanted), strict=True):
        assert isinstance(a, mx.np.ndarray) or not isinstance(b, np.ndarray) or b.dtype.kind == "c"
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype.kind.replace("u", "i")) == (
            b.shape,
            b.dtype.kind.replace("u", "i"),
        )
        if a.dtype != b.dtype and b.dtype.name not in ("int16", "uint64"):
            # Floats are float32 by default, and are never widened for the sake of integers.
            assert a.dtype == max(floats, default=np.float32) and b.dtype.kind == "f"
        if a.dtype.kind != "f":
            np.testing.assert_array_equal(a, b)
            continue
        tolerance = TOLERANCES[min(dtype.itemsize for dtype in (a.dtype, b.dtype, *floats))]
        a, b = (abs(a), abs(b)) if name in UNSIGNED else (a, b)
        np.testing.assert_allclose(a.astype(float), b.astype(float), tolerance, tolerance)


@pytest.mark.parametrize("tier", ["portable", "strict"])
@pytest.mark.parametrize("name", [name for name in CASES if name not in NO_REFERENCE])
def test_results_and_refusals_are_numpys(name, tier):
    function, agreed = find(mx.np, name), 0
    for arguments in drawn(name, CASES[name], DRAWS if tier == "portable" else DRAWS // 3):
        wanted = from_numpy(name, arguments)
        try:
            with on_device(tier), watching():  # which holds each call to its inferred results
                if wanted is None:
                    with pytest.raises(mx.MXNetError):
                        call(function, mapped(mx.np.array, arguments))
                    continue
                got = call(function, mapped(mx.np.array, arguments))
                assert_same(name, got, wanted[0], arguments)
            with on_device(tier):  # and now by the fast paths, with the plan that is kept
                for _ in range(2):
                    got = call(function, mapped(mx.np.array, arguments))
                assert_same(name, got, wanted[0], arguments)
        except BaseException as error:
            error.add_note(f"{name}{arguments}")
            raise
        agreed += 1
    assert agreed or tier == "strict"


def varies(x):
    return isinstance(x, np.ndarray) and x.dtype == np.float64 and not isinstance(x, Fixed)


def check_gradient(name, arguments):
    function, rng = find(mx.np, name), np.random.default_rng(0)
    points = [x for x in leaves(arguments) if varies(x)]
    directions = [rng.standard_normal(x.shape) for x in points]
    if name in SYMMETRIC:
        directions = [x + x.swapaxes(-1, -2) for x in directions]

    def slopes(step, create_graph=False):
        """A weighted sum of the results, and its slope along the directions."""
        marked, moves = [], iter(directions)

        def convert(x):
            array = mx.np.array(x + step * next(moves) if varies(x) else x)
            if varies(x):
                array.attach_grad()
                marked.append(array)
            return array

        given, weights = mapped(convert, arguments), np.random.default_rng(1)
        with autograd.record():
            results = [y for y in leaves(call(function, given)) if isinstance(y, mx.np.ndarray)]
            terms = [(y * weights.uniform(1, 2, y.shape)).sum() for y in results]
            total = sum(terms) + sum(0 * x.sum() for x in marked)
            gradients = autograd.grad(total * total, marked, create_graph=create_graph)
            slope = sum((g * d).sum() for g, d in zip(gradients, directions, strict=True))
        assert [(type(g), g.shape) for g in gradients] == [(type(x), x.shape) for x in marked]
        exact = all(y.dtype == np.float64 or y.dtype.kind != "f" for y in results)
        if create_graph:
            slope.backward()
            total, slope = (
                slope,
                sum((x.grad * d).sum() for x, d in zip(marked, directions, strict=True)),
            )
            return float(total), float(slope), exact
        return float(total) ** 2, float(slope), exact

    step = 1e-6
    (low, low_slope, exact), (high, high_slope, _) = slopes(-step), slopes(step)
    if exact and np.isfinite(high - low):
        first, second, _ = slopes(0, create_graph=True)
        for slope in (first, (low_slope + high_slope) / 2):
            assert slope == pytest.approx((high - low) / (2 * step), rel=1e-4, abs=1e-4)
        assert second == pytest.approx((high_slope - low_slope) / (2 * step), rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_two_derivatives_agree_with_differences(name):
    for number, arguments in enumerate(drawn(name, CASES[name], DRAWS * 2 // 3)):
        if any(map(varies, leaves(arguments))) and from_numpy(name, arguments):
            try:
                with on_device("strict" if number % 4 == 0 else "portable"):
                    check_gradient(name, arguments)
            except BaseException as error:
                error.add_note(f"{name}{arguments}")
                raise


@pytest.mark.parametrize("name", HOSTED)
def test_what_numpy_computes_is_refused_only_where_it_would_cut_a_graph(name):
    function = find(mx.np, name)
    for arguments in drawn(name, [HOSTED[name]], 3):
        (wanted,), given = from_numpy(name, arguments), mapped(mx.np.array, arguments)
        assert_same(name, call(function, given), wanted, arguments)
        floats = [x for x in leaves(given) if isinstance(x, mx.np.ndarray) and x.dtype.kind == "f"]
        for x in floats:
            x.attach_grad()
        with autograd.record():
            if floats and any(np.asarray(y).dtype.kind in "fc" for y in leaves(wanted)):
                with pytest.raises(mx.MXNetError, match="would cut the recorded graph"):
                    call(function, given)
            else:
                assert_same(name, call(function, given), wanted, arguments)


def test_every_function_has_a_case():
    names = [*mx.np.__all__, *(f"linalg.{name}" for name in mx.np.linalg.__all__)]
    functions = {n for n in names if getattr(find(mx.np, n), "__module__", "").startswith("ndgrad")}
    tested_elsewhere = {"ndarray", "empty", "empty_like", "result_type", "promote_types"}
    tested_elsewhere |= {"mirr", "npv", "ppmt", "pv", "rate"}
    assert functions - tested_elsewhere == {*CASES, *HOSTED}
