"""Functions can be looked up, read about and pickled, and they honour or refuse each argument."""

import importlib
import inspect
import pickle
import types

import numpy as onp
import pytest

import ndgrad as mx
from ndgrad import np

MODULES = "numpy", "numpy.linalg", "numpy.random", "numpy_extension.random"


@pytest.mark.parametrize("path", [*MODULES, *(f"symbol.{path}" for path in MODULES)])
def test_functions_carry_their_own_name_signature_and_docstring(path):
    module = importlib.import_module(f"ndgrad.{path}")
    functions = [x for name in module.__all__ if inspect.isfunction(x := getattr(module, name))]
    ours = [x for x in functions if not x.__module__.startswith("numpy")]
    assert ours
    for function in ours:
        assert pickle.loads(pickle.dumps(function)) is function
        assert inspect.unwrap(function).__module__.startswith("ndgrad")
        assert list(inspect.signature(function).parameters) != ["args", "kwargs"]
        assert function.__doc__ and "\n-----" not in function.__doc__  # NumPy's headings


def test_what_numpy_computes_takes_out_by_position_and_never_writes_its_input():
    x, out = np.array([3, 1, 2]), np.zeros(3)
    assert np.cumprod(x, 0, None, out) is out and out.tolist() == [3, 3, 6]
    assert np.nanmedian(x, overwrite_input=True) == 2 and x.tolist() == [3, 1, 2]
    assert np.nansum(x, where=[True, False, True]) == 5


def test_financial_functions_hand_their_arguments_to_the_package(monkeypatch):
    package = types.ModuleType("numpy_financial")
    package.npv = lambda rate, values: (values / (1 + rate) ** onp.arange(len(values))).sum()
    monkeypatch.setattr("ndgrad.numpy.hosted.finance.import_late", lambda name: package)
    assert np.npv(1, np.array([2, 4])) == 4


@pytest.mark.parametrize("function", [np.random.permutation, np.random.choice])
def test_a_draw_from_an_array_goes_to_ctx(function):
    assert function(np.arange(3), ctx=mx.cpu(1)).ctx == mx.cpu(1)


def test_an_unknown_choice_is_refused_by_the_function_that_was_called():
    with pytest.raises(mx.MXNetError, match=r"^reshape: order"):
        np.reshape(np.ones(2), 2, "X")
    with pytest.raises(mx.MXNetError, match=r"^sort: kind"):
        mx.sym.np.sort(mx.sym.var("x").as_np_ndarray(), kind="fast")


def test_an_argument_that_could_have_no_effect_is_refused():
    x = mx.sym.var("x").as_np_ndarray()
    for matrix in (np.ones((2, 3)), x):
        with pytest.raises(mx.MXNetError, match=r"^transpose: .*not both"):
            matrix.transpose(1, 0, axes=(0, 1))
    with pytest.raises(mx.MXNetError, match=r"^pad: .*constant_values"):
        mx.sym.np.pad(x, ((1, 1),), "edge", constant_values=2)
    with pytest.raises(mx.MXNetError, match=r"^shuffle: needs an array"):
        np.random.shuffle([1, 2])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nanquantile", {"q": 0.4, "axis": 1, "method": "higher", "keepdims": True}),
        ("nanvar", {"axis": 0, "dtype": "float64", "ddof": 1}),
        ("nanmax", {"axis": 1, "initial": 2, "where": [False, True, False]}),
        ("cov", {"rowvar": False, "bias": True, "aweights": [1, 3]}),
        ("unwrap", {"axis": 0, "period": 2}),
    ],
)
def test_options_reach_numpy(name, options):
    values = onp.array([[4.0, 1, 7], [0.5, 5, 3]])
    found = getattr(np, name)(np.array(values), **options)
    onp.testing.assert_array_equal(
        found.asnumpy(), getattr(onp, name)(values, **options), strict=True
    )


def test_lstsq_takes_mxnets_default_for_rcond():
    a, b = np.array([[1, 0], [0, 2], [0, 0]]), np.array([3, 4, 5])
    assert np.linalg.lstsq(a, b, rcond="warn")[0].tolist() == [3, 2]
