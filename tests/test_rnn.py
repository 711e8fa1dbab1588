"""`mx.rnn` under a `Module`. `tests/migration` compares its cells with MXNet's."""

import numpy as np

import ndgrad as mx
from ndgrad import rnn


def module_of(cell, batches):
    def network(length):
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=6, output_dim=4, name="words")
        outputs, _ = cell.unroll(length, words, merge_outputs=True)
        scores = mx.sym.FullyConnected(outputs.reshape((-1, 8)), num_hidden=6, name="scores")
        loss = mx.sym.SoftmaxOutput(scores, mx.sym.var("softmax_label").reshape((-1,)))
        return loss, ["data"], ["softmax_label"]

    return mx.mod.BucketingModule(network, batches.default_bucket_key)


def test_a_fused_model_learns_and_its_checkpoint_loads_unfused(tmp_path):
    mx.random.seed(0)
    batches = rnn.BucketSentenceIter([[1, 2, 3], [1, 2, 3, 4, 5]] * 4, 2, invalid_label=0)
    fused, prefix = rnn.FusedRNNCell(8), str(tmp_path / "model")
    trained = module_of(fused, batches)
    trained.fit(
        batches,
        num_epoch=10,
        optimizer="adam",
        optimizer_params={"learning_rate": 0.1},
        initializer=mx.init.Xavier(),
        epoch_end_callback=rnn.do_rnn_checkpoint(fused, prefix, 10),
    )
    stepwise = fused.unfuse()
    loaded = module_of(stepwise, batches)
    loaded.bind(batches.provide_data, batches.provide_label, for_training=False)
    loaded.set_params(*rnn.load_rnn_checkpoint(stepwise, prefix, 10)[1:])
    scores = [each.score(batches, mx.metric.Perplexity(None))[0][1] for each in (trained, loaded)]
    assert scores[0] < 1.5
    np.testing.assert_allclose(scores[1], scores[0], rtol=1e-4)
