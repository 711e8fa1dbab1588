"""A hook that holds every call to what its operator declares."""

import contextlib

import numpy as np

from ndgrad.core.backend import HOST, quiet_context
from ndgrad.operator.builtin import Builtin
from ndgrad.operator.dispatch import ForwardCall
from ndgrad.operator.hooks import hooked
from ndgrad.operator.kernels.expression import trace
from ndgrad.operator.plan import UNKNOWN, Effect, Fusion


@contextlib.contextmanager
def watching():
    """Checks the calls in a block, and lists them."""
    calls = []

    def hook(call, proceed):
        calls.append(call)
        if not isinstance(call, ForwardCall) or Effect.OPAQUE in call.operator.effects:
            return proceed()
        return checked(call, proceed)

    with hooked(hook):
        yield calls


def contents(array):
    data = array._data
    return [array._ctx._backend.download(part).tobytes() for part in getattr(data, "parts", [data])]


def checked(call, proceed):
    operator, plan = call.operator, call.plan
    assert isinstance(operator, Builtin)
    assert not any(name.startswith("param") or name == "xp" for name in call.attributes), operator
    targets = call.out if isinstance(call.out, (list, tuple)) else [call.out]
    written = [
        x._version for x in (*targets, *(call.inputs[i] for i in plan.writes)) if x is not None
    ]
    read = [x for x in call.inputs if x is not None and not any(x._version is v for v in written)]
    before, random_state = list(map(contents, read)), HOST.generator.bit_generator.state
    specs = plan.results  # found before the call runs
    result = proceed()
    assert list(map(contents, read)) == before, f"{operator} wrote an input"
    assert Effect.RANDOM in call.effects or HOST.generator.bit_generator.state == random_state, (
        operator
    )
    arrays = result if isinstance(result, list) else [] if result is None else [result]
    for spec, array in zip(specs, arrays, strict=True):
        assert (spec.dtype, spec.ctx, spec.ndim) == (array.dtype, array.ctx, array.ndim), operator
        assert all(
            size in (found, UNKNOWN) for size, found in zip(spec.shape, array.shape, strict=True)
        ), (operator, spec, array.shape)
        assert (UNKNOWN in spec.shape) <= (Effect.DATA_DEPENDENT_SIZE in call.effects), operator
        assert Effect.WRITES in call.effects or spec.stype == array.stype, operator
    if set(map(getattr, read, ["stype"] * len(read))) == {"default"} and call.out is None:
        check_fusion(call, arrays)
    return result


def check_fusion(call, results):
    fusion, inputs = call.operator.fusion, [x.asnumpy() for x in call.inputs if x is not None]
    if fusion is Fusion.ENTRYWISE and inputs[0].dtype == np.float64:
        operands = [*inputs, *call.planned[1]]
        program = trace(call.operator.formula.function, len(operands))
        found = quiet_context().run(interpreted, program, operands)
        np.testing.assert_allclose(
            np.broadcast_to(found, results[0].shape), results[0].asnumpy(), 1e-12, 1e-300
        )
    elif fusion is Fusion.INJECTIVE:
        entries = np.concatenate([x.ravel() for x in inputs])
        assert all(
            (np.isin(y.asnumpy(), entries) | (y.asnumpy() != y.asnumpy())).all() for y in results
        )
    elif fusion is Fusion.REDUCTION:
        assert all(y.size <= max(inputs[0].size, 1) or not inputs[0].size for y in results)


def interpreted(program, operands):
    """A program's result, step by step in NumPy and SciPy."""
    values = []
    for function, arguments in program.steps:
        if function in ("input", "constant"):
            (given,) = arguments
            values.append(operands[given] if function == "input" else float.fromhex(given))
        else:
            name = {"real": "float64"}.get(function, function)
            known = getattr(np, name, None) or getattr(np, f"logical_{name}", None)
            values.append(
                (known or getattr(HOST.scipy.special, name))(*(values[i] for i in arguments))
            )
    return values[program.results[0]]
