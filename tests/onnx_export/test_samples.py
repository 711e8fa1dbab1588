"""Every row of the sample table runs in ONNX Runtime as it does here, or is refused by name."""

import re

import pytest

import ndgrad as mx
from ndgrad.graph.rewrites import without_labels
from tests.onnx_export.runtime import assert_same, session
from tests.operator.test_samples import arrays, each
from tests.operator.test_stress import resized
from tests.symbol.calls import calls_of

SUPPORTED = set(mx.onnx.get_operator_support())
# Why an operator that is supported may yet be refused.
LIMITS = "output_mean_var|projection_size|lstm_state_clip|position_sensitive|fixed size|'always'"

pytestmark = pytest.mark.filterwarnings("ignore::ndgrad.StorageFallbackWarning")


def check(call, path):
    symbol, inputs = call.symbol(), call.inputs()
    values = {name: inputs[name].asnumpy() for name in without_labels(symbol._graph, ()).variables}

    def export(dynamic):
        shapes, dtypes = ([getattr(x, key) for x in values.values()] for key in ("shape", "dtype"))
        return session(mx.onnx.export_model(symbol, {}, shapes, dtypes, path, dynamic=dynamic))

    if lacking := {node.op_name for node in symbol._graph.nodes if node.op} - SUPPORTED:
        with pytest.raises(NotImplementedError, match=min(lacking)):
            export(False)
        return
    sizes = sorted({n for x in values.values() for n in x.shape if n > 1})
    others = [{name: resized(x, n, 2 * n + n % 2 + 1) for name, x in values.items()} for n in sizes]
    for dynamic in False, True:
        try:
            run = export(dynamic)
        except NotImplementedError as error:
            assert re.search(LIMITS, str(error)), error
            return
        for trial in (values, *others * dynamic):
            try:
                wanted = call.eagerly(
                    inputs | dict(zip(trial, arrays(trial.values()), strict=True))
                )
            except mx.MXNetError:
                assert trial is not values
            else:
                assert_same(run(*trial.values()), wanted)


@each()
def test_runs_on_any_shapes_or_is_refused(sample, tmp_path):
    for call in calls_of(sample):
        dense = [x.stype == "default" for x in call.inputs().values()]
        if dense and all(dense) and call.has_a_graph() and not re.search("_np|update", call.name):
            check(call, tmp_path / "model.onnx")
