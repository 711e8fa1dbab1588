"""Each call in the sample table gives, through `mx.sym` and JSON, what it gives on arrays."""

import inspect

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, sym
from ndgrad.graph import find_op
from ndgrad.operator.plan import Effect
from ndgrad.operator.registry import FUNCTIONS
from tests.operator.test_samples import TABLE, assert_agree, each, noise_like
from tests.symbol.calls import NAMES, calls_of

pytestmark = pytest.mark.filterwarnings("ignore::ndgrad.StorageFallbackWarning")


def is_float(array):
    return np.dtype(array.dtype).kind == "f"


def on_host(arrays):
    return [x.asnumpy() for x in arrays]


def check(call, sample):
    symbol = sym.load_json(call.symbol().tojson(remove_amp_cast=False))
    inputs, twins = call.inputs(), call.inputs()
    trained = [name for name in symbol.list_arguments() if sample.order and is_float(inputs[name])]
    gradients = {name: inputs[name].zeros_like() for name in trained}
    executor = symbol.bind(mx.cpu(), inputs, gradients, "write", inputs)
    for name in trained:
        twins[name].attach_grad()
    mx.random.seed(0)
    got = executor.forward(is_train=True)
    mx.random.seed(0)
    with autograd.record():
        wanted = call.eagerly(twins)

    described = [(y.shape, y.dtype, y.stype) for y in wanted]
    assert [(y.shape, y.dtype, y.stype) for y in got] == described
    assert_agree(on_host([*got, *inputs.values()]), on_host([*wanted, *twins.values()]), 1e-5)
    if Effect.DATA_DEPENDENT_SIZE in find_op(call.name).operator.effects or call.name == "sddmm":
        assert [known[1:] for known in executor._expected] == [each[1:] for each in described]
    else:
        assert executor._expected == described
    dtypes = {name: inputs[name].dtype for name in symbol.list_inputs()}
    assert symbol.infer_type(**dtypes)[1] == [y.dtype for y in wanted]
    if trained:
        seeds = [y.ones_like() if not y.shape else noise_like([y], 1)[0] for y in wanted]
        executor.backward(seeds)
        pairs = [pair for pair in zip(wanted, seeds, strict=True) if pair[0]._source is not None]
        autograd.backward(*zip(*pairs, strict=True))
        assert_agree(on_host(gradients.values()), on_host(twins[x].grad for x in trained), 1e-5)


@each()
def test_results_inference_and_gradients(sample):
    for call in calls_of(sample):
        if call.has_a_graph():
            check(call, sample)


def test_the_table_reaches_every_operator_of_nd():
    calls = (call for sample in TABLE.values() for call in calls_of(sample))
    reached = {FUNCTIONS[call.name].operator for call in calls if call.has_a_graph()}
    offered = (getattr(space, name) for space in (nd, nd.contrib) for name in dir(space))
    names = (NAMES[x] for x in offered if inspect.isfunction(x) and x in NAMES)
    assert {FUNCTIONS[name].operator for name in names} - reached == set()
