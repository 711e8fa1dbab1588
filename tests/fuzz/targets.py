"""The readers under test. Each target writes sound files in a folder and says how to read them."""

import gzip
import importlib.util
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import ndgrad as mx
from ndgrad import gluon, nd, recordio
from ndgrad.io.image_lists import read_list
from tests.fuzz import graphs, mutations

TARGETS = {}


class Reader(NamedTuple):
    load: Callable[[], object]
    contents: Callable[[], object] = lambda: None  # what a refused load must leave as it was
    use: Callable[[], object] = lambda: None  # after a load, it must work or raise an MXNetError


def target(**ways):
    """`ways` gives the mutation for each suffix. The function gives a maker of `Reader`s."""

    def register(prepare):
        TARGETS[prepare.__name__] = prepare, ways
        return prepare

    return register


def _checked(found):
    for array in found.values() if isinstance(found, dict) else found:
        if array.stype != "default":
            array.check_format()
        if array.size < 1000 and max(array.shape, default=0) < 1000:
            assert array.asnumpy().shape == array.shape


def _mixed_arrays():
    x = nd.array([[0, 1, 2], [0, 0, 0], [3, 0, 4]])
    sparse = [(x * n).tostype(stype) for stype in ("csr", "row_sparse") for n in (0, 1)]
    return [x.astype("float16"), x.astype("bool"), *sparse]


@target(params=mutations.arrays)
def nd_load(folder):
    nd.save(path := folder / "a.params", dict(zip("abcdef", _mixed_arrays(), strict=True)))
    return lambda: Reader(lambda: _checked(nd.load(path)))


@target(params=mutations.binary)
def load_frombuffer(folder):
    """The layouts of older releases of MXNet."""
    headers = struct.pack("<III", 2, 2, 3), struct.pack("<IIqq", 0xF993FAC8, 2, 2, 3)
    body = b"".join(header + struct.pack("<iii6f", 1, 0, 0, *range(6)) for header in headers)
    (path := folder / "a.params").write_bytes(struct.pack("<QQQ", 0x112, 0, 2) + body + bytes(8))

    def load():
        try:
            _checked(nd.load_frombuffer(path.read_bytes()))
        except mx.MXNetError as error:
            raise mx.MXNetError(f"{path}: {error}") from None  # a buffer has no name of its own

    return lambda: Reader(load)


@target(params=mutations.arrays)
def npx_load(folder):
    mx.npx.save(path := folder / "a.params", [mx.np.ones(()), mx.np.ones((0, 2)), mx.np.ones(3)])
    return lambda: Reader(lambda: _checked(mx.npx.load(path)))


if importlib.util.find_spec("safetensors"):

    @target(safetensors=mutations.safetensors)
    def safetensors(folder):
        nd.save(path := folder / "a.safetensors", [nd.ones((2, 2)), nd.arange(3, dtype="int8")])
        return lambda: Reader(lambda: _checked(nd.load(path)))


def _model():
    net = gluon.nn.Sequential(prefix="net_")
    with net.name_scope():
        net.add(gluon.nn.Embedding(5, 2, sparse_grad=True), gluon.nn.Dense(2, in_units=2))
    net.initialize()
    return net


def _values(net):
    return [param.data().asnumpy().tobytes() for param in net.collect_params().values()]


@target(params=mutations.arrays)
def load_parameters(folder):
    _model().save_parameters(path := folder / "a.params")

    def reader():
        net = _model()
        return Reader(
            lambda: net.load_parameters(path), lambda: _values(net), lambda: net(nd.ones(1))
        )

    return reader


def _training():
    net, schedule = _model(), mx.lr_scheduler.FactorScheduler(1, 0.5)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"lr_scheduler": schedule})
    rows = mx.io.NDArrayIter(nd.arange(3), batch_size=2, shuffle=True)

    def step():
        rows.reset()
        with mx.autograd.record():
            loss = net(next(rows).data[0]).sum()
        loss.backward()
        trainer.step(2)

    def contents():
        return _values(net), trainer._updaters[0].get_states(True), _random_state()

    step()
    return trainer, contents, step


def _random_state():
    state = mx.random.get_state()
    return state["host"], state["python"], state["numpy"]["state"]["key"].tobytes()


@target(states=mutations.states)
def load_states(folder):
    _training()[0].save_states(path := folder / "a.states")

    def reader():
        trainer, contents, step = _training()
        return Reader(lambda: trainer.load_states(path), contents, step)

    return reader


CHECKPOINT = {
    "json": mutations.tree, "params": mutations.arrays, "states": mutations.states,
    "state": mutations.states,
}  # fmt: skip


@target(**CHECKPOINT)
def trainer_checkpoint(folder):
    trainer, _, _step = _training()  # the step holds the iterator, whose state is then saved
    trainer.save_checkpoint(folder)

    def reader():
        trainer, contents, step = _training()
        return Reader(lambda: trainer.load_checkpoint(folder), contents, step)

    return reader


@target(**CHECKPOINT)
def store_checkpoint(folder):
    def made():
        store = mx.kv.create("local")
        store.init("w", nd.ones(2))
        store.init_table("table", (4, 2), "uniform")
        store.set_optimizer(mx.optimizer.LARS(momentum=0.5))

        def step():
            store.push(["w", "table"], [nd.ones(2), nd.ones((4, 2))])

        def contents():
            store.pull(["w", "table"], out := [nd.zeros(2), nd.zeros((4, 2))])
            values = [x.asnumpy().tobytes() for x in out]
            return values, store._updater.get_states(True), _random_state()

        step()
        return store, Reader(lambda: store.load_checkpoint(folder), contents, step)

    made()[0].save_checkpoint(folder)
    return lambda: made()[1]


def _write_records(folder, records):
    paths = folder / "a.idx", folder / "a.rec"
    with recordio.MXIndexedRecordIO(*paths, "w") as writer:
        for key, record in enumerate(records):
            writer.write_idx(key, record)
    return paths


@target(rec=mutations.binary, idx=mutations.text)
def records(folder):
    magic = struct.pack("<I", 0xCED7230A)
    paths = _write_records(folder, [b"abc", b"", b"1234" + magic * 2 + b"5"])

    def load():
        with recordio.MXIndexedRecordIO(*paths, "r") as reader:
            list(iter(reader.read, None))
            list(map(reader.read_idx, reader.keys))

    return lambda: Reader(load)


def _image_reader(folder, kind, label, **options):
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    formats = enumerate([".png", ".bmp", ".jpg"])
    index, path = _write_records(
        folder, [recordio.pack_img((0, label, i, 0), pixels, 9, suffix) for i, suffix in formats]
    )
    options |= {"path_imgrec": path, "path_imgidx": index, "preprocess_threads": 1}
    return lambda: Reader(lambda: list(kind(data_shape=(3, 4, 4), batch_size=3, **options)))


if importlib.util.find_spec("PIL"):

    @target(rec=mutations.binary, idx=mutations.text)
    def image_records(folder):
        return _image_reader(folder, mx.io.ImageRecordIter, 1.0)

    @target(rec=mutations.binary)
    def detection_records(folder):
        label = [2, 5, 0, 0.1, 0.1, 0.9, 0.9, 1, 0.2, 0.2, 0.5, 0.5]
        return _image_reader(folder, mx.io.ImageDetRecordIter, label, rand_crop_prob=1)


@target(lst=mutations.text)
def image_list(folder):
    (folder / "a.lst").write_text("0\t1\ta.jpg\n1\t0.5\tb c.jpg\n")
    (folder / "b.lst").write_text('0,1,2,"a,b.jpg"\n1,0,3,c.jpg\n')
    return lambda: Reader(lambda: [read_list("list", path) for path in folder.iterdir()])


@target(gz=mutations.zipped, ubyte=mutations.big_endian)
def mnist(folder):
    image, label = folder / "images.gz", folder / "labels.ubyte"
    image.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 3, 2, 2) + bytes(12), mtime=0))
    label.write_bytes(struct.pack(">2I", 0x801, 3) + bytes(3))
    return lambda: Reader(lambda: list(mx.io.MNISTIter(image=image, label=label, batch_size=2)))


@target(csv=mutations.text)
def csv(folder):
    (data := folder / "a.csv").write_text('a,b,c\n1,2.5,3\n-4,"5",6e1\n7,8,9 # note\n')
    (label := folder / "b.csv").write_text("1\n0\n1\n")
    options = {"data_csv": data, "label_csv": label, "data_shape": 3, "batch_size": 2}
    return lambda: Reader(lambda: list(mx.io.CSVIter(**options)))


@target(libsvm=mutations.text)
def libsvm(folder):
    (path := folder / "a.libsvm").write_text("1 0:1.5 3:2\n0 qid:1 1:-4\n1 4:3e1 2:1\n")
    options = {"data_libsvm": path, "data_shape": 5, "batch_size": 2}
    return lambda: Reader(lambda: list(mx.io.LibSVMIter(**options)))


@target(vec=mutations.text)
def word_vectors(folder):
    (path := folder / "a.vec").write_text("3 2\nto 1 2.5\nbe -3 4e1\n, 5 6\n")
    return lambda: Reader(lambda: mx.contrib.text.embedding.CustomEmbedding(path))


def _symbol_reader(path):
    def use():
        net = mx.sym.load(path)
        net.list_outputs(), net.attr_dict(), net.debug_str(), net.infer_type_partial()
        mx.sym.load_json(net.tojson())
        shapes = {"data": graphs.SHAPE} if "data" in net.list_inputs() else {}
        executor = net.simple_bind(mx.cpu(), **shapes)
        if graphs.is_small(net, shapes):
            executor.forward()

    return lambda: Reader(lambda: mx.sym.load(path), use=use)


@target(json=graphs.rewired)
def symbol(folder):
    net = mx.sym.Group([graphs.recurrent(), graphs.loops()])
    net.save(path := folder / "a.json")
    return _symbol_reader(path)


@target(json=graphs.lone_operator)
def symbol_operators(folder):
    mx.sym.var("x").save(path := folder / "a.json")
    return _symbol_reader(path)


def _bound(module):
    module.bind([("data", graphs.SHAPE)], [("softmax_label", graphs.SHAPE[:1])])
    return module


def _module_step(module):
    module.init_optimizer(optimizer_params={"momentum": 0.9}, force_init=True)
    module.forward_backward(mx.io.DataBatch([nd.ones(graphs.SHAPE)], [nd.zeros(graphs.SHAPE[0])]))
    module.update()


def _trained_module():
    module = _bound(mx.mod.Module(graphs.classifier()))
    module.init_params()
    _module_step(module)
    return module


@target(json=graphs.rewired, params=mutations.arrays, states=mutations.states)
def module_checkpoint(folder):
    _trained_module().save_checkpoint(prefix := folder / "net", 1, save_optimizer_states=True)

    def use():
        module = _bound(mx.mod.Module.load(prefix, 1, load_optimizer_states=True))
        if graphs.is_small(module.symbol, {"data": graphs.SHAPE}):
            _module_step(module)
            module.init_params(force_init=True)

    return lambda: Reader(lambda: mx.mod.Module.load(prefix, 1), use=use)


@target(params=mutations.arrays)
def module_params(folder):
    (module := _trained_module()).save_params(path := folder / "a.params")

    def contents():
        return [x.asnumpy().tobytes() for group in module.get_params() for x in group.values()]

    def reader():
        module.init_params(force_init=True)
        return Reader(lambda: module.load_params(path), contents)

    return reader


@target(json=graphs.rewired, params=mutations.arrays)
def symbol_block(folder):
    _trained_module().save_checkpoint(folder / "net", 0)

    def load():
        paths = folder / "net-symbol.json", folder / "net-0000.params"
        return gluon.SymbolBlock.imports(paths[0], ["data", "softmax_label"], paths[1])

    def use():
        if graphs.is_small(mx.sym.load(folder / "net-symbol.json"), {"data": graphs.SHAPE}):
            load()(nd.ones(graphs.SHAPE), nd.zeros(graphs.SHAPE[0]))

    return lambda: Reader(load, use=use)
