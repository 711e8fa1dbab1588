"""The update operators' own conventions: `out`, several weights in one call, and skipped steps."""

import inspect
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import autograd, nd, sym
from tests.optimizer.common import array, noise


def test_without_out_only_the_states_change():
    weight, mom = nd.ones(2), nd.zeros(2)
    weight.attach_grad()
    with autograd.record():
        new = nd.sgd_mom_update(weight, nd.ones(2), mom, lr=0.5)
    assert [x.asnumpy()[0] for x in (weight, mom, new)] == [1, -0.5, 0.5]
    with pytest.raises(mx.MXNetError, match="no backward"):
        new.backward()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"out": nd.ones(3)}, "out has shape"),
        ({"lr": "fast"}, "lr must be a number"),
        ({"t": None}, "t must be a number"),
        ({"t": 0}, "t >= 1"),
        ({"z": nd.ones(3)}, "z has shape"),
        ({"z": None}, "must be an NDArray"),
        ({"v": nd.ones(2, dtype="float64")}, "v has dtype"),
    ],
)
def test_a_refused_call_changes_nothing(change, message):
    arrays = {name: nd.ones(2) for name in ("weight", "grad", "d", "v", "z")}
    with pytest.raises(mx.MXNetError, match=f"ftml_update: .*{message}"):
        nd.ftml_update(**{**arrays, "lr": 0.1, "t": 1, "out": arrays["weight"], **change})
    assert all((x.asnumpy() == 1).all() for x in arrays.values())


def test_a_csr_weight_falls_back_and_is_still_updated():
    weight = array(np.eye(2), "csr")
    with pytest.warns(mx.StorageFallbackWarning):
        nd.sgd_update(weight, array(np.ones((2, 2))), lr=1, out=weight)
    assert_array_equal(weight.asnumpy(), np.eye(2) - 1)


@pytest.mark.parametrize("name", ["sgd", "sgd_mom", "mp_sgd", "mp_sgd_mom"])
@pytest.mark.parametrize("preloaded", [False, True])
def test_several_weights_are_updated_as_each_would_be(name, preloaded, device):
    def groups():
        dtypes = ["float16" if "mp" in name else "float32"] * 2 + ["float32"] * name.count("m")
        dtypes = dtypes[: 2 + ("mp" in name) + ("mom" in name)]
        return [[array(noise(n, seed=i, dtype=d)) for i, d in enumerate(dtypes)] for n in (3, 4)]

    options = {
        "rescale_grad": 0.5,
        "clip_gradient": 0.4,
        **({"momentum": 0.9} if "mom" in name else {}),
    }
    lrs, wds, wanted, got = [0.5, 0.25], [0.0, 0.125], groups(), groups()
    for group, lr, wd in zip(wanted, lrs, wds, strict=True):
        getattr(nd, f"{name}_update")(*group, lr=lr, wd=wd, out=group[0], **options)
    data = got[0] + got[1] + ([nd.array(lrs), nd.array(wds)] if preloaded else [])
    options.update({} if preloaded else {"lrs": lrs, "wds": wds}, out=[got[0][0], got[1][0]])
    function = getattr(nd, f"{'preloaded_' * preloaded}multi_{name}_update")
    with pytest.raises(mx.MXNetError, match="num_weights=1 needs"):
        function(*data, **options)
    function(*data, num_weights=2, **options)
    for a, b in zip(got[0] + got[1], wanted[0] + wanted[1], strict=True):
        assert_array_equal(a.asnumpy(), b.asnumpy())


def test_whole_lamb_steps_agree_with_the_two_phases(device):
    def arrays():
        return [array(abs(noise(5, seed=i))) for i in range(4)]

    weight, *others = arrays()
    g = nd.lamb_update_phase1(weight, *others, t=3, wd=0.1)
    wanted = nd.lamb_update_phase2(weight, g, weight.norm(), g.norm(), lr=0.2, upper_bound=0.5)
    got = nd.contrib.multi_lamb_update(*([x] for x in arrays()), [3], [0.2], [0.1], upper_bound=0.5)
    assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-5)


@pytest.mark.parametrize(("scale", "wanted"), [(2, 0.5), (0, 1), (np.inf, 1), (np.nan, 1)])
def test_adamw_skips_a_step_whose_scale_overflowed(scale, wanted, device):
    weight, *others = ([x] for x in (nd.ones(1), nd.ones(1), nd.zeros(1), nd.zeros(1)))
    nd.contrib.multi_adamw_update(
        weight, *others, nd.array([scale]), [0.75], [0.25], [0.5], out=weight, beta1=0, beta2=0
    )
    assert weight[0].asscalar() == wanted


@pytest.mark.parametrize("name", ["sgd", "adamw", "lamb"])
@pytest.mark.parametrize("fault", ["grad", "lr", "out"])
def test_a_bad_later_weight_leaves_the_earlier_ones_alone(name, fault):
    weights, grads, means, squares = ([nd.ones(2), nd.ones(2)] for _ in range(4))
    grads[1] = nd.ones(3 if fault == "grad" else 2)
    options = {"lrs": [1, "fast" if fault == "lr" else 1], "wds": [0, 0]}
    options["out"] = [weights[0], nd.ones(3) if fault == "out" else weights[1]]
    with pytest.raises(mx.MXNetError, match=r"has shape|lr must be a number"):
        if name == "sgd":
            nd.multi_sgd_update(
                weights[0], grads[0], weights[1], grads[1], num_weights=2, **options
            )
        elif name == "adamw":
            nd.contrib.multi_adamw_update(weights, grads, means, squares, 2, etas=[1, 1], **options)
        else:
            nd.contrib.multi_lamb_update(weights, grads, means, squares, [1, 1], **options)
    assert all((x.asnumpy() == 1).all() for x in (*weights, *means, *squares))


def test_a_bad_later_step_count_leaves_the_earlier_weights_alone():
    weights, *others = ([nd.ones(2), nd.ones(2)] for _ in range(4))
    with pytest.raises(mx.MXNetError, match="multi_lamb_update: needs a step t >= 1"):
        nd.contrib.multi_lamb_update(weights, *others, [1, 0], [1, 1], [0, 0], out=weights)
    assert_array_equal(weights[0].asnumpy(), [1, 1])


@pytest.mark.parametrize("name", ["adamw", "mp_adamw", "lamb", "mp_lamb"])
def test_a_graph_updates_several_weights_as_the_lists_do(name):
    def groups():
        dtypes = ["float16"] * 2 + ["float32"] * 3 if "mp" in name else ["float32"] * 4
        return [
            [array(abs(noise(n, seed=i, dtype=d))) for i, d in enumerate(dtypes)] for n in (3, 4)
        ]

    lrs, wds, scale, lists, runs = [0.5, 0.25], [0, 0.125], nd.array([0.5]), groups(), groups()
    data, by_lists = runs[0] + runs[1], getattr(nd.contrib, f"multi_{name}_update")
    if "adamw" in name:
        wanted = by_lists(*zip(*lists, strict=True), scale, lrs, wds, [1, 2])
        data, options = [*data, scale], {"lrs": lrs, "etas": [1, 2], "num_weights": 2}
    else:
        wanted = by_lists(*zip(*lists, strict=True), [1, 2], lrs, wds)
        options = {"learning_rates": lrs, "step_count": [1, 2], "num_tensors": 2}
    inputs = {f"x{i}": x for i, x in enumerate(data)}
    function = getattr(sym._internal, f"_multi_{name}_update")
    graph = sym.load_json(function(*map(sym.var, inputs), wds=wds, **options).tojson())
    got = [*graph.eval(**inputs), *runs[0], *runs[1]]
    for a, b in zip(got, [*wanted, *lists[0], *lists[1]], strict=True):
        assert_array_equal(a.asnumpy(), b.asnumpy())


def test_a_compiled_adamw_reads_its_scale_at_each_call():
    weight, grad, mean, var = nd.ones(1), nd.ones(1), nd.zeros(1), nd.zeros(1)
    options = {"lr": 0.25, "eta": 1, "beta1": 0, "beta2": 0, "out": weight}
    step = mx.jit(lambda scale: nd.contrib.adamw_update(weight, grad, mean, var, scale, **options))
    for scale, wanted in (1, 0.75), (np.inf, 0.75), (2, 0.5), (0, 0.5), (1, 0.25):
        step(nd.array([scale]))
        assert weight.asscalar() == wanted


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(nd, f"{name}_update") for name in ("sgd", "sgd_mom", "nag_mom", "signsgd")),
        *(getattr(nd, f"{name}_update") for name in ("signum", "adam", "ftrl", "ftml")),
        *(nd.rmsprop_update, nd.rmspropalex_update, nd.sparse.adagrad_update),
        *(nd.contrib.adamw_update, nd.mp_sgd_mom_update, nd.mp_nag_mom_update),
    ],
)
def test_the_rule_in_the_docstring_is_the_one_that_runs(function):
    rng, parameters = np.random.default_rng(0), inspect.signature(function).parameters
    inputs = [name for name, each in parameters.items() if each.annotation == "Array[A]"]
    values = {name: rng.uniform(0.1, 1, 8).astype("float32") for name in inputs}
    values["grad"] -= 0.5
    numbers = {name: rng.uniform(0.2, 0.8) for name in parameters}
    for name in (*inputs, "out", "name", "lazy_update", "clip_weights"):
        numbers.pop(name, None)
    numbers |= {"t": 2} if "t" in numbers else {}
    arrays = {name: array(x) for name, x in values.items()}
    function(**arrays, **numbers, out=arrays["weight"])

    bound = numbers.get("clip_gradient") or numbers["clip_grad"]
    scope = {"sqrt": np.sqrt, "sign": np.sign, "max": np.maximum, **numbers, **values}
    scope["clip"] = lambda x: np.clip(x, -bound, bound)
    exec(textwrap.dedent(inspect.getdoc(function).split("\n\n")[1]), scope)
    scope["weight"] = scope.get("weight32", scope["weight"])
    for name, got in arrays.items():
        assert_allclose(got.asnumpy(), scope[name], rtol=1e-4, atol=1e-6, err_msg=name)


def test_multi_lars_scales_rates_unless_a_norm_is_zero(device):
    arrays = map(nd.array, ([2, 2, 2], [9, 0, 9], [16, 16, 0], [1, 1, 1]))
    assert_allclose(nd.multi_lars(*arrays, eta=0.5, eps=1, rescale_grad=0.5).asnumpy(), [0.5, 2, 2])
