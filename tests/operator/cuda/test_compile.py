"""Every kernel compiles for a card. Neither compiler needs a driver."""

import functools
import importlib.util
import inspect
import shutil
import subprocess
from importlib import resources
from unittest import mock

import pytest

from ndgrad.core.dtypes import FLOAT32, FLOAT64
from ndgrad.operator import tiers
from ndgrad.operator.cuda import cells, formula, launch, updates
from ndgrad.operator.kernels import formula as entrywise
from ndgrad.operator.nn.cells import CELLS, Clip
from ndgrad.operator.updates import formulas
from tests.operator.cuda.test_samples import run, samples_of
from tests.support.devices import need

FOLDER = resources.files("ndgrad.operator.cuda")
FILES = sorted(file.name for file in FOLDER.iterdir() if file.name.endswith(".cu"))
FORMULAS = {
    name: function
    for name, function in inspect.getmembers(formulas, inspect.isfunction)
    if "rescale" in inspect.signature(function).parameters
}


@functools.cache
def has_nvrtc():
    if importlib.util.find_spec("cupy") is None:
        return False
    try:
        return bool(importlib.import_module("cupy.cuda").nvrtc.getVersion())
    except (RuntimeError, OSError):
        return False


def compiled(code, ptx=False):
    """For an H100, with the options that CuPy adds, and without a warning."""
    need(has_nvrtc(), "CuPy and NVRTC")
    from cupy.cuda import nvrtc

    arch = "-arch=compute_90" if ptx else "-arch=sm_90"
    added = arch, "-ftz=true", "--device-as-default-execution-space"
    program = nvrtc.createProgram(code, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*launch.OPTIONS, *added))
    finally:
        log = nvrtc.getProgramLog(program).strip("\0")
        assert not log, log
    found = nvrtc.getPTX(program).decode() if ptx else nvrtc.getCUBIN(program)
    nvrtc.destroyProgram(program)
    return found


def assert_compiles(code):
    binary, names = compiled(code), launch.declarations(code)
    assert names
    assert [name for name in names if f".text.{name}\0".encode() not in binary] == []


@pytest.mark.parametrize("dtype", launch.ELEMENTS, ids=str)
@pytest.mark.parametrize("file", FILES)
def test_nvrtc_compiles_each_file(file, dtype):
    assert_compiles(launch.program(file, dtype))


@pytest.mark.parametrize(("reach", "dtype"), list(zip((0, 1, 4), launch.ELEMENTS, strict=True)))
def test_nvrtc_compiles_other_lrn_windows(reach, dtype):
    assert_compiles(launch.program("lrn.cu", dtype, REACH=reach))


@pytest.mark.parametrize(
    ("file", "macros"),
    [
        ("norms.cu", {"WIDE_SUMS": 1}),
        ("standardization.cu", {"RUNS": 1, "IN_CHANNEL": 1}),
        ("convolution.cu", {"WIDTH": 1}),
        ("convolution.cu", {"WIDTH": 40}),
        *(("cells.cu", cells.macros(mode, None)) for mode in CELLS),
        ("cells.cu", cells.macros("lstm", Clip(-1.0, 1.0, True))),
    ],
)
def test_nvrtc_compiles_other_variants(file, macros):
    assert_compiles(launch.program(file, FLOAT32, **macros))


@pytest.mark.parametrize("name", FORMULAS)
def test_nvrtc_compiles_each_update(name):
    parameters = list(inspect.signature(FORMULAS[name]).parameters)
    first_number = parameters.index("rescale")
    macros = updates.macros(FORMULAS[name], first_number - 2, len(parameters) - first_number)
    for dtype in (FLOAT32, FLOAT64):  # float16 runs the formula in float32
        assert_compiles(launch.program("updates.cu", dtype, **macros))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("file", FILES)
def test_nvcc_compiles_each_file_alone(file, tmp_path):
    target = tmp_path / "kernels.ptx"
    command = ["nvcc", "-std=c++17", "-ptx", "-Werror=all-warnings", "-o", target, FOLDER / file]
    subprocess.run(command, check=True)
    assert target.read_text().count(".entry") == len(launch.declarations(launch.source(file)))


def test_nvrtc_compiles_every_entrywise_formula_that_is_printed():
    seen = []
    with (
        mock.patch.object(tiers.settings, "kernels", "tuned"),
        mock.patch.object(tiers, "tuned_kernel", lambda *_: None),
        mock.patch.object(
            entrywise,
            "_evaluate",
            lambda xp, f, given: (
                seen.append((f, len(given.values))) or entrywise._on_numpy(xp, f, given)
            ),
        ),
    ):
        for sample in samples_of("elementwise"):
            run(sample)
    printed = [formula.macros(f, (True,) * count) for f, count in dict.fromkeys(seen)]
    bodies = [f"{{ {each['FORMULA']} }}" for each in printed if each]
    assert len(bodies) > 80
    for dtype in (FLOAT32, FLOAT64):
        assert_compiles(launch.program("formula.cu", dtype, ARRAYS=4, FORMULA=" ".join(bodies)))
