"""NumPy's own functions, and libraries that call them, on `mx.np` arrays."""

import numpy as onp
import pytest
import scipy.special

import ndgrad as mx
from ndgrad import autograd, nd, np
from tests.numpy.cases import CASES, NO_REFERENCE, REFERENCES
from tests.numpy.test_against_numpy import assert_same, call, drawn, find, from_numpy, mapped


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_function_of_numpy_gives_its_own_results():
    for name in CASES.keys() - REFERENCES.keys() - NO_REFERENCE:
        function = find(onp, name)
        if not isinstance(function, (onp.ufunc, type(onp.sum))):
            continue  # it does not dispatch
        for arguments in drawn(name, CASES[name], 4):
            given = mapped(np.array, arguments)
            if isinstance(given[0], np.ndarray) and (wanted := from_numpy(name, arguments)):
                assert_same(name, call(function, given), wanted[0], arguments)


def test_numpys_functions_are_recorded():
    x = np.array([1.0, 2.0])
    x.attach_grad()
    with autograd.record():
        joined = onp.concatenate([onp.sin(x), onp.ones(2, "float32") * x])
        total = onp.add.reduce(joined) + onp.linalg.norm(x) + onp.sum(x, 0, None, None, True)
    total.backward()
    assert type(joined) is np.ndarray and total.shape == (1,)
    onp.testing.assert_allclose(x.grad, onp.cos([1, 2]) + 2 + onp.array([1, 2]) / 5**0.5, 1e-6)


@pytest.mark.parametrize(
    "function",
    [
        onp.gradient,
        onp.fft.fft,
        onp.add.accumulate,
        scipy.special.expit,
        lambda x: onp.sum(x, where=[True, False]),
        lambda x: onp.add(x, 1j),
        lambda x: onp.add(x, 1, out=onp.zeros(2)),
    ],
)
def test_what_mx_np_lacks_is_computed_by_numpy_unless_that_cuts_a_graph(function):
    x = np.array([1, 3])
    onp.testing.assert_allclose(function(x), function(x.asnumpy()))
    x.attach_grad()
    with autograd.record():
        function(x.detach())
        with pytest.raises(mx.MXNetError, match="would cut the recorded graph"):
            function(x)


def test_a_write_by_numpy_arrives_or_is_refused():
    x, host = np.zeros(2), onp.ones(2)
    assert onp.exp(x, out=x) is x and onp.cumprod(x + 1, out=x) is x
    host += x
    assert type(host) is onp.ndarray and host.tolist() == [3, 5]
    for write in (lambda: onp.copyto(x, 0), lambda: onp.add.at(x, [0], 1)):
        with pytest.raises((ValueError, NotImplementedError), match=r"read-only|write"):
            write()
    assert x.tolist() == [2, 4]


def test_numpy_still_gives_its_own_arrays_for_nd():
    x = nd.ones(2)
    assert type(onp.sin(x)) is type(onp.concatenate([x, x])) is onp.ndarray


def test_matplotlib_draws_them():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    axes, x = figure.subplots(), np.linspace(0, 1, 9)
    grid = np.meshgrid(x, x)
    (line,) = axes.plot(x, x**2)
    axes.plot([x[0], x[1]], [x.sum(), x.max()])
    axes.scatter(x, x, 9 * x, x)
    counts, _, _ = axes.hist(x, 3)
    axes.bar(x, x)
    axes.errorbar(x, x, x / 9)
    axes.fill_between(x, 0, x)
    axes.boxplot(x)
    axes.imshow(grid[0])
    axes.contour(*grid, grid[0] * grid[1])
    axes.pcolormesh(*grid, grid[0])
    axes.quiver(*grid, *grid)
    axes.set_xlim(x[0], x[-1])
    axes.axhline(x.mean())
    figure.draw_without_rendering()
    assert line.get_xydata()[4].tolist() == [0.5, 0.25] and counts.tolist() == [3, 3, 3]


def test_pandas_takes_them():
    pandas, x = pytest.importorskip("pandas"), np.arange(6).reshape(3, 2)
    table = pandas.DataFrame(x, columns=["a", "b"])
    table["c"] = x[:, 0]
    assert table.sum().tolist() == [6, 9, 6] and set(table.dtypes) == {onp.dtype("float32")}
    assert pandas.Series(x[0]).dtype == pandas.DataFrame({"a": x[0]})["a"].dtype == "float32"
    assert (table["a"] + x[:, 1]).tolist() == [1, 5, 9]
    assert np.array(table).tolist() == [[0, 1, 0], [2, 3, 2], [4, 5, 4]]
