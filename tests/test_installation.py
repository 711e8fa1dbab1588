import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_short_script_on_small_arrays_loads_no_compiler_and_no_scipy():
    script = """
import sys, ndgrad as mx
from ndgrad.gluon import nn
net = nn.Sequential()
net.add(nn.Conv2D(2, 3), nn.MaxPool2D(), nn.Dense(8, "relu"), nn.Dense(3))
net.initialize()
with mx.autograd.record():
    loss = mx.gluon.loss.SoftmaxCELoss()(net(mx.nd.ones((4, 1, 6, 6))), mx.nd.zeros(4))
loss.backward()
mx.gluon.Trainer(net.collect_params(), "adam").step(4)
print(sorted({"numba", "scipy", "cupy", "mpi4py", "mxnet"} & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout == "[]\n", run.stderr
