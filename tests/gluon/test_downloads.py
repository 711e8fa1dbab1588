"""Downloads, published weights and datasets, all from a server that the tests start."""

import hashlib
import io
import os
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import ndgrad as mx
from ndgrad.contrib.text import embedding
from ndgrad.gluon import downloading
from ndgrad.gluon.contrib.data import WikiText2
from ndgrad.gluon.data.vision import CIFAR100
from ndgrad.gluon.model_zoo import model_store, vision
from ndgrad.gluon.utils import download


class Handler(BaseHTTPRequestHandler):
    """Each path has a list of answers, the last of which repeats: bytes, a status, or "cut"."""

    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers.get(self.path.partition("?")[0], [404])
        answer = answers.pop(0) if answers[1:] else answers[0]
        self.send_response(answer if isinstance(answer, int) else 200)
        self.send_header("Content-Length", len(answer) if isinstance(answer, bytes) else 100)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else b"part")

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.answers, running.asked = {}, []
        running.url = f"http://127.0.0.1:{running.server_port}"
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("MXNET_GLUON_REPO", running.url)
        monkeypatch.setenv("MXNET_HOME", str(tmp_path))
        monkeypatch.setattr(downloading, "_PAUSE", 0)
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def sha1(content):
    return hashlib.sha1(content).hexdigest()


def zipped(members):
    with io.BytesIO() as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return stream.getvalue()


def test_a_download_is_retried_until_it_is_right_and_then_kept(server, tmp_path):
    server.answers["/a.txt"] = [503, "cut", b"wrong", b"right"]
    for _ in range(2):
        path = download(f"{server.url}/a.txt?v=1", tmp_path, sha1_hash=sha1(b"right"))
    assert (path, len(server.asked)) == (str(tmp_path / "a.txt"), 4)
    assert (tmp_path / "a.txt").read_bytes() == b"right"


@pytest.mark.parametrize(
    ("answer", "cause", "attempts"),
    [(404, "404", 1), ("cut", "after 4 of 100 bytes", 3), (b"wrong", "checksum", 3)],
)
def test_a_failed_download_leaves_the_old_file(server, tmp_path, answer, cause, attempts):
    server.answers["/a"] = [answer]
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(mx.MXNetError, match=cause):
        download(f"{server.url}/a", tmp_path / "a", sha1_hash=sha1(b"new"), retries=2)
    assert (os.listdir(tmp_path), len(server.asked)) == (["a"], attempts)
    assert (tmp_path / "a").read_bytes() == b"old"


def test_a_terminal_sees_progress(server, tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    server.answers["/a"] = [bytes(1000)]
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    download(f"{server.url}/a", tmp_path / "new/folder/a")
    assert "100%" in terminal.getvalue()


def test_published_weights_are_fetched_once_and_again_if_damaged(server, tmp_path, monkeypatch):
    net, images = vision.mobilenet0_25(classes=3), mx.nd.ones((1, 3, 8, 8))
    net.initialize(mx.init.Xavier(magnitude=9))
    wanted = net(images)
    net.save_parameters(tmp_path / "saved")
    weights = (tmp_path / "saved").read_bytes()
    monkeypatch.setitem(model_store._model_sha1, "mobilenet0.25", sha1(weights))
    stem = f"mobilenet0.25-{sha1(weights)[:8]}"
    members = {f"../{stem}.params": weights, "other": b""}
    server.answers[f"/gluon/models/{stem}.zip"] = [zipped(members)]
    for fetches in 1, 1, 2:
        if fetches == 2:
            (tmp_path / f"models/{stem}.params").write_bytes(b"torn")
        loaded = vision.get_model("MobileNet0.25", pretrained=True, classes=3)
        assert mx.test_utils.same(loaded(images), wanted) and len(server.asked) == fetches
    assert os.listdir(tmp_path / "models") == [f"{stem}.params"]
    model_store.purge()
    assert not os.listdir(tmp_path / "models")
    with pytest.raises(FileNotFoundError, match=r"alexnet-44335d1f\.params is missing.*404"):
        model_store.get_model_file("alexnet")


def test_datasets_and_word_vectors_are_fetched(server, monkeypatch):
    with io.BytesIO() as stream:
        with tarfile.open(fileobj=stream, mode="w:gz") as archive:
            member = tarfile.TarInfo("cifar-100-binary/test.bin")
            member.size = 3074
            archive.addfile(member, io.BytesIO(b"\3" * 3074))
        server.answers["/gluon/dataset/cifar100/cifar-100-binary.tar.gz"] = [stream.getvalue()]
    text, vectors = {"x/wiki.valid.tokens": "a b\n\n b \n"}, {"glove.6B.50d.txt": "a 1 2\n"}
    server.answers["/gluon/dataset/wikitext-2/wikitext-2-v1.zip"] = [zipped(text)]
    server.answers["/gluon/embeddings/glove/glove.6B.zip"] = [zipped(vectors)]
    for kind, table in (
        *((each, "_checksums") for each in (CIFAR100, WikiText2)),
        *((embedding.GloVe, f"pretrained_{each}_name_sha1") for each in ("file", "archive")),
    ):
        monkeypatch.setattr(kind, table, dict.fromkeys(getattr(kind, table)))
    assert CIFAR100(train=False)[0][1] == 3
    words = WikiText2(segment="validation", seq_len=2)
    assert [[x.asnumpy().tolist() for x in pair] for pair in words] == [
        [[3, 2], [2, 1]],
        [[1, 2], [2, 1]],
    ]
    glove = embedding.create(
        "glove", pretrained_file_name="glove.6B.50d.txt", reserved_tokens=["_"]
    )
    assert glove.get_vecs_by_tokens(["a", "_"]).asnumpy().tolist() == [[1, 2], [0, 0]]
