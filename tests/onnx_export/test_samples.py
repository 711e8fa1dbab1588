"""Every row of the sample table runs in ONNX Runtime as it does here, or is refused by name."""

import inspect
import re

import pytest

import ndgrad as mx
from ndgrad.graph import find_op
from ndgrad.operator.registry import FUNCTIONS
from ndgrad.symbol.symbol import apply
from tests.onnx_export.runtime import assert_same, session
from tests.operator.test_samples import arrays, call, draw, each
from tests.operator.test_stress import resized

NAMES = {function.call: name for name, function in reversed(FUNCTIONS.items())}
SUPPORTED = set(mx.onnx.get_operator_support())
# The attributes for which an operator that is supported may be refused.
LIMITS = "output_mean_var|projection_size|lstm_state_clip|position_sensitive|a fixed size|'always'"


def has_a_graph(sample):
    name = NAMES.get(inspect.unwrap(sample.function))
    is_plain = not any(isinstance(x, mx.nd.NDArray) for x in sample.params.values())
    return (
        name and is_plain and sample.inputs and not name.startswith("_np") and "update" not in name
    )


@each(has_a_graph)
def test_runs_on_any_shapes_or_is_refused(sample, tmp_path):
    name = NAMES[inspect.unwrap(sample.function)]
    values = draw(sample, "float32" if "float32" in sample.dtypes else sample.dtypes[-1])
    variables = [mx.sym.var(f"x{position}") for position in range(len(values))]
    try:
        symbol = apply(name, *variables, **sample.params)
    except mx.MXNetError:
        pytest.skip("a graph cannot hold this call")
    order = [int(each[1:]) for each in symbol.list_inputs() if each[1:].isdigit()]

    def export(dynamic):
        shapes, dtypes = ([getattr(values[i], key) for i in order] for key in ("shape", "dtype"))
        path = mx.onnx.export_model(symbol, {}, shapes, dtypes, tmp_path / "m", dynamic=dynamic)
        return session(path)

    if (op := find_op(name).name) not in SUPPORTED:
        with pytest.raises(NotImplementedError, match=op):
            export(False)
        return
    for dynamic in False, True:
        try:
            run = export(dynamic)
        except NotImplementedError as error:
            assert re.search(LIMITS, str(error)), error
            return
        trials = [values]
        for size in {n for value in values for n in value.shape if dynamic and n > 1}:
            trials.append([resized(value, size, 2 * size + size % 2 + 1) for value in values])
        for trial in trials:
            try:
                wanted = call(sample, arrays(trial))
            except mx.MXNetError:
                assert trial is not values
            else:
                assert_same(run(*(trial[i] for i in order)), wanted)
