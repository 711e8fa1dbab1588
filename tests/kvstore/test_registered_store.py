import pytest

import ndgrad as mx


@mx.kv.KVStoreBase.register
class ThreeAlike(mx.kv.KVStoreBase):
    """The last of three ranks that all compute the same, but for rank 0's first values."""

    rank, num_workers = 2, 3

    def broadcast(self, key, value, out, priority=0):
        out[:] = 10

    def pushpull(self, key, value, out=None, priority=0):
        out[0][:] = 3 * value[0]


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_a_trainer_starts_from_rank_0_and_sums_through_the_store(stype):
    weight = mx.gluon.Parameter("weight", shape=(2, 1), grad_stype=stype)
    weight.initialize()
    trainer = mx.gluon.Trainer([weight], "sgd", {"learning_rate": 1}, kvstore="threealike")
    for _ in range(2):
        with mx.autograd.record():
            loss = mx.nd.Embedding(
                mx.nd.ones(1), weight.data(), 2, 1, sparse_grad=stype != "default"
            )
        loss.backward()
        trainer.step(1)
    assert weight.data().asnumpy().ravel().tolist() == [10, 4]
    with pytest.raises(NotImplementedError, match="clip_global_norm"):
        trainer.clip_global_norm(1)


def test_what_a_store_lacks_is_named():
    store = mx.kv.create("ThreeAlike")
    assert store.type == "threealike" and isinstance(mx.kv.create(), mx.kv.KVStoreBase)
    with pytest.raises(NotImplementedError, match="ThreeAlike has no set_optimizer"):
        store.set_optimizer(mx.optimizer.SGD())
