"""The checks that every operator gets, driven by the sample table."""

import copy
import importlib
import inspect
import itertools
import pkgutil
import warnings
from unittest import mock

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, warming
from ndgrad.operator import tiers
from ndgrad.operator.builtin import Builtin
from ndgrad.operator.plan import Effect
from ndgrad.operator.registry import FUNCTIONS, OPERATORS
from ndgrad.operator.schema import REQUIRED
from ndgrad.operator.tiers import DECLINED
from tests.operator import samples
from tests.support.devices import on_device
from tests.support.hooks import watching

TABLE = {
    f"{module.name}-{sample.label}-{number}": sample
    for module in pkgutil.iter_modules(samples.__path__)
    for number, sample in enumerate(
        importlib.import_module(f"{samples.__name__}.{module.name}").SAMPLES
    )
}
SCHEMAS = {each.call: each.schema for each in FUNCTIONS.values()}
TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}

pytestmark = pytest.mark.filterwarnings("ignore::ndgrad.StorageFallbackWarning")


def each(condition=lambda sample: True):
    chosen = {name: sample for name, sample in TABLE.items() if condition(sample)}
    return pytest.mark.parametrize("sample", chosen.values(), ids=chosen)


def draw(sample, dtype, zeros=False):
    """The sample's inputs on the host. With `zeros`, some entries and a whole row are zero."""
    rng, drawn = np.random.default_rng(0), []
    for spec in sample.inputs:
        values = np.array(spec.draw(rng), spec.dtype or dtype)
        if zeros and spec.may_hold_zeros:
            values[rng.random(values.shape) < 0.3] = 0
            values[rng.integers(len(values))] *= len(values) == 1
        drawn.append(values)
    return drawn


def arrays(values, stypes=None):
    made = [nd.array(value, dtype=value.dtype) for value in values]
    return [x.tostype(stype) for x, stype in zip(made, stypes, strict=True)] if stypes else made


def call(sample, inputs, **extra):
    result = sample.function(*inputs, **sample.params, **extra)
    return list(result) if isinstance(result, (list, tuple)) else [result]


def variables(sample, inputs):
    chosen = [x for x, spec in zip(inputs, sample.inputs, strict=True) if spec.dtype is None]
    for x in chosen:
        x.attach_grad()
    return chosen


def noise_like(templates, seed, zeros=False):
    rng = np.random.default_rng(seed)
    # Eighths are exact in every float dtype.
    drawn = [rng.integers(1, 16, x.shape) / 8 * rng.choice([-1, 1], x.shape) for x in templates]
    for values in drawn if zeros else ():
        values[rng.random(values.shape) < 0.3] = values[0] = 0
    return [nd.array(values, dtype=x.dtype) for values, x in zip(drawn, templates, strict=True)]


def floats(results):
    return [y for y in results if np.dtype(y.dtype).kind == "f"]


def both_ways(sample, inputs, head_stype=None, spoil=None):
    """The results, the inputs afterwards and any gradients, on the host."""
    marked = variables(sample, inputs) if sample.order else []
    with autograd.record():
        results = call(sample, inputs)
    if marked:
        heads = noise_like(floats(results), 1, zeros=head_stype is not None)
        if spoil is not None and heads[0].size:
            heads[0].reshape(-1)[heads[0].size // 2] = spoil
        heads = [h.tostype(head_stype) if fits(h, head_stype) else h for h in heads]
        before = [head.asnumpy() for head in heads]
        autograd.backward(floats(results), heads)
        assert_agree([head.asnumpy() for head in heads], before, 0)
    return [x.asnumpy() for x in (*results, *inputs, *(x.grad for x in marked))]


def fits(array, stype):
    return stype in ("default", "row_sparse") or (stype == "csr" and array.ndim == 2)


def assert_agree(got, wanted, tolerance):
    for a, b in zip(got, wanted, strict=True):
        assert a.shape == b.shape
        scale = np.abs(b[np.isfinite(b)].astype(float)).max(initial=1)
        np.testing.assert_allclose(a.astype(float), b.astype(float), tolerance, tolerance * scale)


def inner(xs, ys):
    return sum(float(np.sum(x.asnumpy() * y.asnumpy())) for x, y in zip(xs, ys, strict=True))


def slope_along(sample, directions, measure, step=1e-6):
    """The central difference of `measure(inputs)` as the differentiable inputs move."""
    ends = []
    for sign in (1, -1):
        moves = iter(directions)
        values = [
            value if spec.dtype else value + sign * step * next(moves).asnumpy()
            for value, spec in zip(draw(sample, "float64"), sample.inputs, strict=True)
        ]
        ends.append(measure(arrays(values)))
    return (ends[0] - ends[1]) / (2 * step)


def sparse_forms(sample):
    """The inputs' storage types, in each mix for which the sample needs no fallback."""
    values = draw(sample, sample.dtypes[-1], zeros=True)
    options = [[s for s in ("default", "csr", "row_sparse") if fits(v, s)] for v in values]
    for stypes in itertools.product(*options):
        kinds = set(stypes) - {"default"}
        if not kinds or (len(stypes) > 3 and len(kinds) > 1):
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("error", mx.StorageFallbackWarning)
            try:
                call(sample, arrays(values, stypes))
            except mx.StorageFallbackWarning:
                continue
        yield stypes


@each()
def test_every_dtype_and_tier_agrees_with_the_widest_portable(sample, device):
    for dtype in sample.dtypes:
        values = draw(sample, dtype)
        got = both_ways(sample, arrays(values))
        with on_device("portable"):
            alike = both_ways(sample, arrays(values))
            wide = [
                value.astype(spec.dtype or sample.dtypes[-1])
                for value, spec in zip(values, sample.inputs, strict=True)
            ]
            wanted = both_ways(sample, arrays(wide))
        assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in alike]
        if not sample.random:
            assert_agree(got, wanted, TOLERANCES.get(dtype, 0))


@each(lambda sample: not sample.random and "float32" in sample.dtypes)
def test_all_tiers_agree_on_where_nan_and_inf_appear(sample, device):
    def outcome(position, special):
        values = draw(sample, "float32")
        if position is not None and values[position].size:
            values[position].flat[values[position].size // 2] = special
        try:
            return both_ways(sample, arrays(values), spoil=special if position is None else None)
        except mx.MXNetError:
            return []

    positions = [i for i, spec in enumerate(sample.inputs) if spec.dtype is None]
    # None stands for the head gradient.
    for position, special in itertools.product((None, *positions), (np.nan, np.inf, -np.inf)):
        got = outcome(position, special)
        with on_device("portable"):
            wanted = outcome(position, special)
        for a, b in zip(got, wanted, strict=True):
            for test in (np.isnan, np.isposinf, np.isneginf):
                np.testing.assert_array_equal(test(a), test(b), f"{test.__name__} at {position}")


@each(lambda sample: sample.order >= 1)
def test_gradient_agrees_with_differences(sample):
    inputs = arrays(draw(sample, "float64"))
    marked = variables(sample, inputs)
    with autograd.record():
        results = floats(call(sample, inputs))
    heads = noise_like(results, 1)
    autograd.backward(results, heads)

    def loss(moved):
        with autograd.train_mode():
            return inner(floats(call(sample, moved)), heads)

    for seed in (2, 3):
        directions = noise_like(marked, seed)
        slope = inner([x.grad for x in marked], directions)
        assert slope == pytest.approx(slope_along(sample, directions, loss), rel=1e-5, abs=1e-6)


@each(lambda sample: sample.order >= 2)
def test_second_derivative_agrees_with_differences(sample, device):
    def gradients(inputs, create_graph):
        marked = variables(sample, inputs)
        with autograd.record():
            # Squaring makes the head gradient vary too.
            squares = [y * y for y in floats(call(sample, inputs))]
            heads = noise_like(squares, 1)
            return marked, autograd.grad(squares, marked, heads, create_graph=create_graph)

    marked, first = gradients(arrays(draw(sample, "float64")), True)
    plain = gradients(arrays(draw(sample, "float64")), False)[1]
    assert_agree([g.asnumpy() for g in first], [g.asnumpy() for g in plain], 1e-9)
    weights, directions = noise_like(marked, 2), noise_like(marked, 3)
    autograd.backward(first, weights)
    wanted = slope_along(sample, directions, lambda xs: inner(gradients(xs, False)[1], weights))
    assert inner([x.grad for x in marked], directions) == pytest.approx(wanted, rel=1e-5, abs=1e-5)


@each(lambda sample: not sample.random and (sample.order or any(sparse_forms(sample))))
def test_sparse_inputs_and_head_gradients_agree_with_dense(sample, device):
    values = draw(sample, sample.dtypes[-1], zeros=True)
    forms = [None, *sparse_forms(sample)]
    for head_stype in ("default", "csr", "row_sparse")[: 3 if sample.order else 1]:
        wanted = both_ways(sample, arrays(values), "default")
        for stypes in forms:
            got = both_ways(sample, arrays(values, stypes), head_stype)
            # Where dense arithmetic makes NaN of a zero, sparse arithmetic may keep the zero.
            got = [np.where(np.isnan(b) & (a == 0), b, a) for a, b in zip(got, wanted, strict=True)]
            assert_agree(got, wanted, TOLERANCES.get(sample.dtypes[-1], 0))


@each(lambda sample: any(sparse_forms(sample)))
def test_routes_give_what_they_declare_in_canonical_form(sample):
    for stypes in sparse_forms(sample):
        inputs = arrays(draw(sample, sample.dtypes[-1], zeros=True), stypes)
        with watching():  # which holds each result to its plan
            result = call(sample, inputs)[0]
        if result.stype != "default":
            parts = [result.data, result.indices] + (
                [result.indptr] if result.stype == "csr" else []
            )
            build = nd.sparse.csr_matrix if result.stype == "csr" else nd.sparse.row_sparse_array
            rebuilt = build(tuple(parts), shape=result.shape)
            assert result.indices.dtype == np.int64
            assert_agree([result.indices.asnumpy()], [rebuilt.indices.asnumpy()], 0)


@each(lambda sample: "out" in inspect.signature(sample.function).parameters and not sample.random)
def test_out_may_be_a_new_array_or_an_input(sample, device):
    values = draw(sample, sample.dtypes[-1])
    wanted = call(sample, arrays(values))
    for alias in (None, *range(len(values))):
        inputs = arrays(values)
        out = [nd.zeros(y.shape, dtype=y.dtype, stype=y.stype) for y in wanted]
        if alias is not None:
            if (inputs[alias].shape, inputs[alias].dtype) != (out[0].shape, out[0].dtype):
                continue
            out[0] = inputs[alias]
        got = call(sample, inputs, out=out if len(out) > 1 else out[0])
        assert all(y is target for y, target in zip(got, out, strict=True))
        assert_agree([y.asnumpy() for y in got], [y.asnumpy() for y in wanted], 1e-9)


@each(lambda sample: sample.order >= 1 and not sample.random)
def test_strided_head_gradients_give_the_same(sample, device):
    """Arrays are contiguous, but a backward kernel gets whatever view the one before it made."""
    strided = mx.operator.register("test_strided_gradient", dtypes="any")(lambda xp, y: y)
    seen = []

    @strided.backward()
    def _(xp, wrt, dy):
        view = xp.stack([dy, dy], axis=-1)[..., 0]
        seen.append(view.flags.c_contiguous and view.size > 1)
        return view

    values = draw(sample, sample.dtypes[-1])
    wrapped = copy.copy(sample)
    wrapped.function = lambda *inputs, **_: [strided(y) for y in call(sample, inputs)]
    assert_agree(both_ways(wrapped, arrays(values)), both_ways(sample, arrays(values)), 1e-6)
    assert seen
    assert not any(seen)


@each()
def test_results_effects_and_attributes_are_as_declared(sample):
    for dtype in sample.dtypes:
        with watching() as calls:
            both_ways(sample, arrays(draw(sample, dtype)))
    assert calls


@each(lambda sample: not sample.random)
def test_only_declared_operators_read_the_training_mode(sample):
    values = draw(sample, sample.dtypes[-1])
    with watching() as calls:
        with autograd.train_mode():
            training = call(sample, arrays(values))
        predicting = call(sample, arrays(values))
    if not any(Effect.READS_MODE in getattr(each.operator, "effects", ()) for each in calls):
        assert_agree([y.asnumpy() for y in training], [y.asnumpy() for y in predicting], 0)


@each(lambda sample: sample.function in SCHEMAS)
def test_the_schema_takes_the_sample(sample):
    schema = SCHEMAS[sample.function]
    assert set(sample.params) <= {*schema.attributes, *schema.inputs}
    needed = {name for name, default in schema.attributes.items() if default is REQUIRED}
    assert needed <= set(sample.params)
    if not schema.variadic:
        given = len(sample.inputs) + len(set(sample.params) & set(schema.inputs))
        assert len(schema.inputs) - len(schema.optional) <= given <= len(schema.inputs)
    results = call(sample, arrays(draw(sample, sample.dtypes[-1])))
    assert schema.multiple_results or len(results) == 1


def test_every_operator_and_sparse_route_has_a_sample():
    with watching() as calls:
        for sample in TABLE.values():
            both_ways(sample, arrays(draw(sample, sample.dtypes[-1])))
            list(sparse_forms(sample))
    reached = {(each.operator, each.route) for each in calls}
    operators = {operator for operator, _ in reached}
    # Those of the tape and of the stores have tests of their own, under the same hook.
    own = {
        name: op
        for name, op in OPERATORS.items()
        if isinstance(op, Builtin)
        and not op.kernel.__module__.startswith("ndgrad.kvstore")
        and op.effects is not Effect.OPAQUE
    }
    missing = [name for name, op in own.items() if op not in operators]
    missing += [
        op.gradient.name
        for op in own.values()
        if op.differentiable and op.gradient not in operators
    ]
    missing += [
        f"{name}{route.stypes}"
        for name, op in own.items()
        for route in op.routes
        if (op, route) not in reached
    ]
    assert not missing, " ".join(missing)


def test_every_tuned_kernel_is_bound_at_both_ends_and_runs():
    declared = {(f"ndgrad.operator.{tier}.{module}", name) for tier, module, name in tiers.TUNABLE}
    for module in pkgutil.walk_packages(mx.operator.__path__, "ndgrad.operator."):
        importlib.import_module(module.name)
    assert declared == set(tiers.TUNED)
    idle = {key for key in declared if ".cpu." in key[0]}

    def noting(tier, module, name):
        def run(*args):
            if (result := found(tier, module, name)(*args)) is not DECLINED:
                idle.discard((f"ndgrad.operator.{tier}.{module}", name))
            return result

        return run

    found = tiers.tuned_kernel
    with mock.patch.object(tiers, "tuned_kernel", noting):
        warming.warm()
    assert idle == set()


def test_every_public_function_names_an_operator():
    assert [name for name, each in FUNCTIONS.items() if each.operator not in OPERATORS] == []
