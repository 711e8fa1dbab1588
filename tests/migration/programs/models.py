"""Five small models, each trained for a few steps."""

import mxnet as mx
from common import ids, noise, same_weights
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn, rnn


def lenet():
    net = nn.HybridSequential()
    with net.name_scope():
        for channels in (6, 16):
            net.add(nn.Conv2D(channels, 5), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
        net.add(nn.Flatten(), nn.Dense(32, activation="tanh"), nn.Dense(10))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    images, labels = noise(16, 1, 28, 28), ids(10, 16)
    net(images)
    same_weights(net)
    options = {"learning_rate": 0.05, "momentum": 0.9, "wd": 1e-3}
    trainer = gluon.Trainer(net.collect_params(), "sgd", options)
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()
    for _ in range(6):
        with autograd.record():
            loss = criterion(net(images), labels)
        loss.backward()
        trainer.step(16)
        yield loss.mean()
    yield criterion(net(images), labels).mean()  # by the running statistics


class LanguageModel(gluon.Block):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.encoder = nn.Embedding(30, 12)
            self.rnn = rnn.LSTM(12, num_layers=2, input_size=12)
            self.decoder = nn.Dense(30, in_units=12, params=self.encoder.params)

    def forward(self, words, hidden):
        output, hidden = self.rnn(self.encoder(words), hidden)
        return self.decoder(output.reshape((-1, 12))), hidden


def language_model():
    net = LanguageModel()
    net.initialize()
    same_weights(net, 0.4)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 2})
    criterion, text = gluon.loss.SoftmaxCrossEntropyLoss(), ids(30, 43, 4)
    hidden = net.rnn.begin_state(func=nd.zeros, batch_size=4, ctx=mx.cpu())
    for start in range(0, 42, 7):
        hidden = [state.detach() for state in hidden]
        with autograd.record():
            scores, hidden = net(text[start : start + 7], hidden)
            loss = criterion(scores, text[start + 1 : start + 8].reshape(-1)).mean()
        loss.backward()
        gluon.utils.clip_global_norm([p.grad() for p in net.collect_params().values()], 0.25)
        trainer.step(1)
        yield loss


class TransformerBlock(gluon.HybridBlock):
    def __init__(self, width, heads, **kwargs):
        super().__init__(**kwargs)
        self.heads = heads
        with self.name_scope():
            self.project = nn.Dense(3 * width, flatten=False, use_bias=False)
            self.merge = nn.Dense(width, flatten=False)
            self.feed = nn.HybridSequential()
            self.feed.add(
                nn.Dense(2 * width, flatten=False), nn.GELU(), nn.Dense(width, flatten=False)
            )
            self.first, self.second = nn.LayerNorm(), nn.LayerNorm()

    def hybrid_forward(self, F, x):
        query, key, value = (
            part.reshape((0, 0, self.heads, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
            for part in F.split(self.project(x), num_outputs=3, axis=2)
        )
        weights = F.softmax(F.batch_dot(F.contrib.div_sqrt_dim(query), key, transpose_b=True))
        mixed = F.batch_dot(weights, value).reshape((-4, -1, self.heads, 0, 0))
        x = self.first(x + self.merge(mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -1))))
        return self.second(x + self.feed(x))


def transformer():
    net, x, target = TransformerBlock(16, 4), noise(3, 5, 16), noise(3, 5, 16, seed=1)
    net.initialize()
    net(x)
    same_weights(net)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01})
    for _ in range(6):
        with autograd.record():
            loss = gluon.loss.L2Loss()(net(x), target)
        loss.backward()
        trainer.step(3)
        yield loss.mean()


def gan():
    artist, critic = nn.Sequential(), nn.Sequential()
    with artist.name_scope():
        artist.add(nn.Conv2DTranspose(4, 4, use_bias=False), nn.BatchNorm(), nn.Activation("relu"))
        artist.add(nn.Conv2DTranspose(1, 4, 2, 1, activation="tanh"))
    with critic.name_scope():
        critic.add(nn.Conv2D(4, 4, 2, 1), nn.LeakyReLU(0.2), nn.Dense(1))
    trainers = []
    for net, example in ((artist, noise(8, 3, 1, 1)), (critic, noise(8, 1, 8, 8))):
        net.initialize(mx.init.Normal(0.02))
        net.cast("float64")  # MXNet's float32 Deconvolution is unreliable
        net(example.astype("float64"))
        same_weights(net)
        trainers.append(
            gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01, "beta1": 0.5})
        )
    criterion, ones = gluon.loss.SigmoidBinaryCrossEntropyLoss(), nd.ones(8, dtype="float64")
    for step in range(4):
        real, code = (
            noise(8, *shape, seed=step).astype("float64") for shape in ((1, 8, 8), (3, 1, 1))
        )
        with autograd.record():
            fake = artist(code)
            critic_loss = criterion(critic(real), ones) + criterion(critic(fake.detach()), ones * 0)
            critic_loss.backward()
        trainers[1].step(8)
        with autograd.record():
            artist_loss = criterion(critic(fake), ones)
            artist_loss.backward()
        trainers[0].step(8)
        yield from (critic_loss.mean(), artist_loss.mean())


class Factorization(gluon.Block):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.users = nn.Embedding(200, 6, sparse_grad=True)
            self.items = gluon.contrib.nn.SparseEmbedding(100, 6)

    def forward(self, users, items):
        return (self.users(users) * self.items(items)).sum(axis=1)


def factorization():
    net = Factorization()
    net.initialize()
    same_weights(net, 0.5)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1, "wd": 0.01})
    for step in range(6):
        with autograd.record():
            scores = net(ids(200, 64, seed=step % 2), ids(100, 64, seed=step % 3 + 5))
            loss = gluon.loss.L2Loss()(scores, noise(64))
        loss.backward()
        trainer.step(64)
        yield loss.mean()


def results():
    models = lenet, language_model, transformer, gan, factorization
    return {model.__name__: [float(loss.asscalar()) for loss in model()] for model in models}
