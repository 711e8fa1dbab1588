"""A checkpoint from MXNet is fine-tuned under `jit`, killed, resumed and exported to ONNX."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd
from ndgrad.image.packing import pack_folder
from tests.support.processes import command
from tests.trials.pictures_job import FIXTURES, fine_tune

Image = pytest.importorskip("PIL.Image")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.parametrize("old", ["module", "gluon"])

IMAGES = np.sin(np.arange(4 * 3 * 8 * 8, dtype=np.float32)).reshape(4, 3, 8, 8)


@pytest.fixture
def root(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(7):  # so the last batch is short
        pixels = rng.integers(128, size=(12, 10 + number, 3), dtype=np.uint8)
        pixels[..., number % 2] += 127
        (folder := tmp_path / "pictures" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.jpg")
    pack_folder(tmp_path / "pictures", tmp_path / "pictures")
    return tmp_path


def weights(net):
    return np.concatenate([p.data().asnumpy().ravel() for p in net.collect_params().values()])


def test_the_checkpoint_predicts_as_in_mxnet(old):
    files = FIXTURES / f"{old}-symbol.json", "data", FIXTURES / f"{old}-0000.params"
    found = gluon.SymbolBlock.imports(*files)(nd.array(IMAGES)).asnumpy()
    np.testing.assert_allclose(found, np.loadtxt(FIXTURES / f"{old}.txt"), atol=1e-5)


def test_a_run_that_is_killed_in_a_save_resumes_and_exports(root, old):
    wanted = weights(fine_tune(root, old, "whole"))
    eager = weights(fine_tune(root, old, "eager", compile=lambda step: step))
    np.testing.assert_allclose(wanted, eager, atol=1e-4)

    job = f"""
        from tests.trials.pictures_job import fine_tune
        fine_tune({str(root)!r}, {old!r}, "killed", dies=True)
    """
    killed = subprocess.run(command(job), cwd=Path(__file__).parents[2], timeout=200)
    assert killed.returncode == -signal.SIGKILL
    assert len(list(root.glob("killed/save-*"))) == 2
    net = fine_tune(root, old, "killed")
    np.testing.assert_array_equal(weights(net), wanted)
    assert len(list((root / "killed").iterdir())) == 2  # the manifest and one save

    path = mx.onnx.export_model(
        *net.export(root / "tuned"),
        [(1, 3, 8, 8)],
        onnx_file_path=root / "tuned.onnx",
        dynamic=True,
    )
    (scores,) = onnxruntime.InferenceSession(path).run(None, {"data": IMAGES})
    np.testing.assert_allclose(scores, net(nd.array(IMAGES)).asnumpy(), atol=1e-5)
