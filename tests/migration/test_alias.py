"""`import mxnet`. The alias cannot be undone, so each test has a process of its own."""

import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support import processes

ROOT = Path(__file__).parents[2]


def aliased(code):
    return processes.run("mx.alias_as_mxnet()\n" + textwrap.dedent(code)).stdout


def test_a_plain_import_changes_nothing():
    code = """
import os, sys, numpy
state = lambda: [sys.meta_path[:], sys.path[:], dict(os.environ), hasattr(numpy, "float")]
before = state()
import ndgrad as mx
mx.gluon.nn, mx.contrib.amp
assert state() == before and mx.__version__ != "1.9.1"
assert not hasattr(mx.gluon.Parameter, "_data")
assert not [name for name in sys.modules if name.startswith(("mxnet", "ndgrad.compat"))]
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_the_second_distribution_is_a_way_in():
    code = "from mxnet.gluon.nn import Dense; import mxnet, ndgrad; assert mxnet is ndgrad"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "alias")}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, check=True)


def test_names_are_found_at_mxnets_paths():
    aliased("""
        import mxnet, mxnet.nd, mxnet.io.io, mxnet.nd.sparse, mxnet.sparse
        import mxnet.gluon.data.vision.transforms as T
        from mxnet import autograd, init, kv, nd
        from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
        from mxnet.gluon.rnn.rnn_layer import LSTM
        from mxnet.ndarray.ndarray import concatenate
        from mxnet.onnx.mx2onnx import export_model
        from mxnet.optimizer.optimizer import Adam
        assert mxnet is mx and mx.__version__ == "1.9.1" and T is mx.gluon.data.vision.transforms
        assert mx.gluon.nn.basic_layers.Dense is mx.gluon.nn.Dense and Adam is mx.optimizer.Adam
        assert mx.gluon.__name__ == mx.gluon.__spec__.name == "ndgrad.gluon"
        assert mx.ndarray.ndarray.maximum is nd.maximum

        from mxnet.autograd import *
        assert NDArray is nd.NDArray and record is autograd.record and string_types == (str,)
        from mxnet.test_utils import *
        assert np.float is float and np.product([2, 3]) == 6 and rnd is np.random
    """)


def test_what_is_absent_points_to_the_migration_page():
    aliased("""
        import mxnet
        for name in "rtc.CudaModule", "gluon.metric", "io.MXDataIter2", "nowhere":
            parent, _, last = f"mxnet.{name}".rpartition(".")
            for form in "import {0}.{1}", "from {0} import {1}", "from {0}.{1} import x", "{0}.{1}":
                try:
                    exec(form.format(parent, last))
                except mx.MXNetError as error:
                    assert isinstance(error, AttributeError if form == "{0}.{1}" else ImportError)
                    assert "migration.md" in str(error) and last in str(error), error
                else:
                    raise SystemExit(form.format(parent, last))
    """)


def test_a_parameter_can_be_wrapped_through_its_private_attributes():
    aliased("""
        class Doubled(mx.gluon.Parameter):
            def __init__(self, p):
                self._deferred_init = p._deferred_init
                super().__init__(p.name, shape=p._shape)
                for name in "_var _data _grad _ctx_list _ctx_map _trainer".split():
                    setattr(self, name, getattr(p, name))

            def data(self, ctx=None):
                return 2 * self._check_and_get(self._data, ctx)

        inner = mx.gluon.Parameter("w", shape=(2,))
        assert inner._data is None and inner._grad is None and inner._deferred_init == ()
        inner._load_init(mx.nd.array([1, 2]), [mx.cpu(0), mx.cpu(1)])
        outer = Doubled(inner)
        with mx.autograd.record():
            y = outer.data(mx.cpu(1))
        y.backward()
        assert y.asnumpy().tolist() == [2, 4] and inner._grad[1].asnumpy().tolist() == [2, 2]
        assert [x._fresh_grad for x in inner._data] == [False, True]
    """)


def test_contexts_have_mxnets_name_and_their_pickles_need_no_alias():
    data = aliased("""
        import pickle
        assert mx.Context.__module__ == "mxnet.context"
        print(pickle.dumps(mx.nd.ones(1, mx.cpu(1))).hex())
    """)
    assert pickle.loads(bytes.fromhex(data)).ctx.device_id == 1


def test_a_loader_with_its_own_pool_can_extend_the_worker_iterator():
    aliased("""
        from multiprocessing.pool import ThreadPool
        from mxnet.gluon.data.dataloader import _MultiWorkerIter
        work = lambda indices, batchify, dataset: batchify([dataset[i] for i in indices])
        options = dict(worker_fn=work, prefetch=2, dataset="abcde")
        batches = _MultiWorkerIter(ThreadPool(2), "".join, [[0, 1], [4], [3, 2]], **options)
        assert len(batches) == 3 and list(batches) == ["ab", "e", "dc"]
    """)


def test_results_keep_their_class():
    code = "import mxnet as mx; x = mx.nd.ones(2); print({type(x * x), type(x.sum())} == {type(x)})"
    assert aliased(code) == "True\n"


def test_the_test_store_sums_over_devices():
    aliased("""
        parts = [mx.nd.ones(1, mx.cpu(0)), mx.nd.full(1, 2, mx.cpu(1))]
        mx.kv.create("teststore").pushpull("w", parts)
        assert [float(part) for part in parts] == [3, 3]
    """)


def test_operators_are_described():
    aliased("""
        names = mx.operator.get_all_registered_operators()
        assert "Convolution" in names and "_contrib_quantized_conv" not in names
        assert mx.operator.get_operator_arguments("Activation")[:2] == (2, ["data", "act_type"])
    """)


def test_the_alias_needs_no_extra():
    processes.run("""
        import sys
        sys.modules.update(dict.fromkeys(["PIL", "onnx", "mpi4py", "safetensors", "graphviz"]))
        mx.alias_as_mxnet()
        from mxnet import gluon, image
        assert not {"numba", "cupy"} & set(sys.modules)
    """)


def test_the_older_autograd_and_the_loader_iterator():
    aliased("""
        from mxnet.contrib import autograd, io
        a, b = mx.nd.array([1, 2]), mx.nd.array([3, 4])
        (gradient,), loss = autograd.grad_and_loss(lambda a, b: a * b, argnum=1)(a, b)
        assert gradient.asnumpy().tolist() == [1, 2] and loss.asnumpy().tolist() == [3, 8]
        with autograd.train_section(), autograd.test_section():
            assert not mx.autograd.is_recording()

        rows = mx.gluon.data.ArrayDataset(mx.nd.ones((5, 2)), mx.nd.arange(5))
        batches = list(io.DataLoaderIter(mx.gluon.data.DataLoader(rows, 3)))
        assert [batch.pad for batch in batches] == [0, 1]
        assert batches[1].label[0].asnumpy().ravel().tolist() == [3, 4, 0]
    """)
