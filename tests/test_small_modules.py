"""`registry`, `runtime`, `engine`, `log`, `base` and `util`."""

import re

import pytest

import ndgrad as mx


def test_a_registry_takes_every_description():
    class Base:
        def __init__(self, *args, size=0):
            self.made = type(self).__name__, args, size

    @mx.registry.get_alias_func(Base, "thing")("one", "Two")
    class Thing(Base): ...

    create = mx.registry.get_create_func(Base, "thing")
    for given in {"thing": "ONE", "size": 3}, '{"thing": "two", "size": 3}', '["one", {"size": 3}]':
        assert create(given).made == ("Thing", (), 3)
    made = create("two", 1, size=2)
    assert made.made == ("Thing", (1,), 2) and create(made) is made is create(thing=made)
    assert mx.registry.get_registry(Base) == {"one": Thing, "two": Thing}
    with pytest.raises(mx.MXNetError, match="'three' is not one of one, two"):
        create("three")
    register = mx.registry.get_register_func(Base, "thing")
    with pytest.raises(TypeError, match="no subclass of Base"):
        register(int)
    with pytest.warns(UserWarning, match="'one' was"):
        register(Base, "one")


def test_initializers_are_in_the_registry():
    assert mx.registry.get_registry(mx.init.Initializer)["xavier"] is mx.init.Xavier


def test_features():
    features = mx.runtime.Features()
    assert features.is_enabled("cuda") == (mx.context.num_gpus() > 0)
    assert len(features) == 32 and "✖ MKLDNN" in repr(features)
    with pytest.raises(mx.MXNetError, match="WARP"):
        features.is_enabled("WARP")


def test_the_bulk_size_is_put_back():
    with mx.engine.bulk(7):
        assert mx.engine.set_bulk_size(8) == 7
    assert mx.engine.set_bulk_size(0) == 0


def test_a_logger_is_set_up_once(tmp_path):
    logger = mx.log.get_logger(str(tmp_path), tmp_path / "log", level=mx.log.INFO)
    mx.log.get_logger(str(tmp_path)).info("said")
    (handler,) = logger.handlers
    handler.close()
    assert re.fullmatch(r"I\d{4} [\d:]{8} \d+ .*\] said\n", (tmp_path / "log").read_text())


def test_the_data_folder(monkeypatch):
    monkeypatch.setenv("MXNET_HOME", "/models")
    assert mx.base.data_dir() == "/models" != mx.base.data_dir_default()


def test_the_default_context_can_be_set():
    with mx.cpu(1):
        assert mx.Context.default_ctx == mx.cpu(1)
        mx.Context.default_ctx = mx.cpu(2)
        assert mx.nd.ones(1).ctx == mx.cpu(2)
    assert mx.current_context() == mx.cpu()
