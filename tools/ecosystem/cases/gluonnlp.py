"""BERT, language models, translation with beam search, and the text pipeline."""

import functools

import gluonnlp as nlp
import mxnet as mx
import numpy as np
from gluonnlp.model import train, transformer, translation

from tools.ecosystem.trial import mean_square

WORDS = 30
TEXT = "the cat sat on the mat while a dog sat by the door and the bird sang"


def tokens(*shape):
    return mx.nd.array(np.random.randint(4, WORDS, shape))


def encoder():
    return nlp.model.BERTEncoder(num_layers=2, units=16, hidden_size=32, max_length=12, num_heads=2)


def bert(trial):
    net = nlp.model.BERTModel(encoder(), WORDS, 2, units=16, embed_size=16)
    positions = mx.nd.array([[1, 2], [0, 3], [2, 4]])
    trial.exercise(net, [tokens(3, 8), tokens(3, 8) % 2, mx.nd.array([8, 5, 6]), positions])


def bert_classifier(trial):
    body = nlp.model.BERTModel(encoder(), WORDS, 2, 16, 16, use_decoder=False, use_classifier=False)
    loss = mx.gluon.loss.SoftmaxCELoss()
    trial.exercise(
        nlp.model.BERTClassifier(body, num_classes=3),
        [tokens(3, 8), tokens(3, 8) % 2, mx.nd.array([8, 5, 6])],
        lambda scores: loss(scores, mx.nd.arange(3)),
        optimizer="bertadam",
        rate=1e-3,
    )


def roberta(trial):
    net = nlp.model.RoBERTaModel(encoder(), WORDS, units=16, embed_size=16)
    trial.exercise(net, [tokens(3, 8), mx.nd.array([8, 5, 6]), mx.nd.ones((3, 2))])


def standard_rnn(mode, trial):
    net = nlp.model.StandardRNN(mode, WORDS, 8, 8, 2, dropout=0, tie_weights=True)
    trial.exercise(net, [tokens(6, 3), net.begin_state(batch_size=3, func=mx.nd.zeros)])


def awd_lstm(trial):
    """Its weight dropout replaces parameters by a subclass."""
    net = train.AWDRNN("lstm", WORDS, 8, 12, 2)
    net.initialize()
    words = tokens(6, 3)
    with mx.autograd.record():
        dropped = net(words)[0]
    dropped.backward()
    trial.share_weights(net)
    trial.note("prediction", net(words)[:2])
    trial.note("is dropped", (dropped != net(words)[0]).max())
    trial.note("has gradients", [p.grad().norm() > 0 for p in net.collect_params().values()])


def sampled_softmax(trial):
    net = train.BigRNN(WORDS, 8, 12, 1, 8, num_sampled=5)
    words, labels = tokens(4, 3), tokens(4, 3)
    samples = mx.nd.arange(5), mx.nd.ones(5) / 4, mx.nd.ones((4, 3)) / 8
    state = net.begin_state(batch_size=3, func=mx.nd.zeros)
    net.initialize(mx.init.Xavier())
    trainer = mx.gluon.Trainer(
        net.collect_params(), "adagrad"
    )  # MXNet reads sparse rows through it
    net(words, labels, state, samples)
    trial.share_weights(net)
    for step in range(3):
        with mx.autograd.record():
            loss = net(words, labels, state, samples)[0].log_softmax()[:, :, 0].mean()
        loss.backward()
        trainer.step(1)
        trial.note(f"loss at step {step}", loss)


def elmo(trial):
    net = nlp.model.ELMoBiLM("lstmpc", 8, [[1, 4], [2, 4]], 4, 262, 1, "relu", 6, 8, 12, 2, 8, 3, 3)
    characters, mask = tokens(2, 5, 6), mx.nd.ones((2, 5))

    def predict():
        return net(characters, net.begin_state(mx.nd.zeros, batch_size=2), mask)

    net.initialize(mx.init.Xavier())
    predict()
    trial.share_weights(net)
    trial.note("prediction", predict())
    trial.train(net, lambda: mean_square(predict()))


def translator(trial):
    vocab = nlp.Vocab(nlp.data.count_tokens([f"w{number}" for number in range(WORDS - 4)]))
    parts = transformer.get_transformer_encoder_decoder(1, 2, units=16, hidden_size=32)
    net = translation.NMTModel(vocab, vocab, *parts, embed_size=16, share_embed=True)
    source, target, lengths = tokens(2, 6), tokens(2, 5), mx.nd.array([5, 4])
    smooth = nlp.loss.LabelSmoothing(units=WORDS)
    loss = nlp.loss.MaskedSoftmaxCELoss(sparse_label=False)
    trial.exercise(
        net,
        [source, target, lengths, lengths],
        lambda outputs: loss(outputs[0], smooth(target), lengths),
        export=False,
    )

    def step(words, states):
        scores, states, _ = net.decode_step(words, states)
        return scores.log_softmax(), states

    net.hybridize()
    memory, _ = net.encode(source, valid_length=lengths)
    sampler = nlp.model.BeamSearchSampler(3, step, eos_id=3, max_length=6)
    states = net.decoder.init_state_from_encoder(memory, lengths)
    trial.note("beams", sampler(mx.nd.full(2, 2), states))


class Decoder(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embedding = mx.gluon.nn.Embedding(WORDS, 8)
        self.cell = mx.gluon.rnn.GRUCell(8, input_size=8)
        self.scores = mx.gluon.nn.Dense(WORDS, in_units=8)

    def state_info(self, batch_size=0):
        return self.cell.state_info(batch_size)

    def hybrid_forward(self, F, words, states):
        hidden, states = self.cell(self.embedding(words), states)
        return self.scores(hidden).log_softmax(), states


def beam_search(trial):
    decoder = Decoder()
    decoder.initialize(mx.init.Normal(1))
    trial.share_weights(decoder)
    inputs = [tokens(2), [mx.nd.zeros((2, 8))]]
    trial.note("eager", nlp.model.BeamSearchSampler(3, decoder, 3, max_length=5)(*inputs))
    trial.note("top 1", nlp.model.SequenceSampler(2, decoder, 3, 5, top_k=1)(*inputs)[0])
    hybrid = nlp.model.HybridBeamSearchSampler(2, 3, decoder, 3, max_length=5, vocab_size=WORDS)
    trial.note("while_loop", hybrid(*inputs))


def text_cnn(trial):
    net = nlp.model.ConvolutionalEncoder(6, (4, 5), (2, 3), output_size=7)
    trial.exercise(net, [mx.nd.array(np.random.randn(8, 3, 6))])


def pipeline(trial):
    words = TEXT.split()
    vocab = nlp.Vocab(nlp.data.count_tokens(words))
    vectors = trial.own / "vectors.txt"
    vectors.write_text("".join(f"{w} {len(w)} {ord(w[0]) / 50}\n" for w in sorted(set(words))))
    vocab.set_embedding(nlp.embedding.TokenEmbedding.from_file(str(vectors)))
    trial.note("vectors", vocab.embedding["cat", "unseen"])
    rows = mx.gluon.data.SimpleDataset([(vocab[words[:n]], n) for n in range(2, 12)])
    batchify = nlp.data.batchify.Tuple(nlp.data.batchify.Pad(pad_val=0), nlp.data.batchify.Stack())
    buckets = nlp.data.FixedBucketSampler(list(range(2, 12)), 3, num_buckets=2)
    for loader in mx.gluon.data.DataLoader, nlp.data.ShardedDataLoader:
        batches = loader(rows, batch_sampler=buckets, batchify_fn=batchify, num_workers=1)
        trial.note(loader.__name__, list(batches))
    trial.note("bptt", list(nlp.data.batchify.CorpusBPTTBatchify(vocab, 3, 2)(words)))
    net = train.CSREmbeddingModel(vocab.token_to_idx, 4)
    net.initialize()
    trial.share_weights(net)
    ones = mx.nd.eye(len(vocab))[:3].tostype("csr")
    trial.train(net, lambda: mean_square(net(ones)), "groupadagrad")
    with mx.autograd.record():
        net(ones).backward()
    trial.note("norm", nlp.utils.clip_grad_global_norm(net.collect_params().values(), 1))


CASES = {
    case.__name__: case
    for case in (
        bert, bert_classifier, roberta, awd_lstm, sampled_softmax, elmo, translator, beam_search,
        text_cnn, pipeline,
    )
} | {mode: functools.partial(standard_rnn, mode) for mode in ("lstm", "gru")}  # fmt: skip
