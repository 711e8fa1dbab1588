"""Each row in PyTorch, in its fastest form. The conventions are those of `in_mxnet`.

It runs eagerly, unless `in_compile` has set `compiled` to `torch.compile`.
"""

import torch
from torch.nn import functional as F

from benchmarks.rows import mobilenet_strides


def compiled(function):
    return function


def prepare(device):
    if device == "gpu":
        torch.set_default_device("cuda")
        torch.backends.cudnn.allow_tf32 = False
    torch.optim.SGD([torch.zeros(1)], 0.1)  # the first optimizer imports much more of PyTorch


def wait():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def to_numpy(array):
    return array.detach().cpu().numpy()


def variable(values):
    return torch.tensor(values, requires_grad=True)


def both_ways(function, x, head, *others):
    x, head, function = variable(x), torch.tensor(head), compiled(function)

    def step():
        for each in (x, *others):
            each.grad = None
        y = function(x)
        y.backward(head)
        return y, x.grad

    return step


def norm_all(x):
    x, norm = torch.tensor(x), compiled(lambda x: torch.linalg.vector_norm(x))
    return lambda: [norm(x)]


def norm_axis(*inputs):
    return both_ways(lambda x: torch.linalg.vector_norm(x, dim=1), *inputs)


def unit(dim):
    return lambda x: x * torch.rsqrt((x * x).sum(dim, keepdim=True) + 1e-10)


def l2_instance(*inputs):
    return both_ways(unit(1), *inputs)


def l2_channel(*inputs):
    return both_ways(unit(1), *inputs)


def l2_spatial(*inputs):
    return both_ways(unit((2, 3)), *inputs)


def lrn(*inputs):
    return both_ways(lambda x: F.local_response_norm(x, 5, k=2.0), *inputs)


def max_pool3d(*inputs):
    return both_ways(lambda x: F.max_pool3d(x, 2), *inputs)


def log_softmax(*inputs):
    return both_ways(lambda x: F.log_softmax(x, -1), *inputs)


def layer_norm(x, head, gamma, beta):
    gamma, beta = torch.tensor(gamma), torch.tensor(beta)
    return both_ways(lambda x: F.layer_norm(x, gamma.shape, gamma, beta), x, head)


def small_ops(x, head, w, learnt=True):
    w = torch.tensor(w * 0.3, requires_grad=learnt)

    def chain(x):
        y = x
        for _ in range(100):
            y = torch.tanh(y * w + x)
        return y

    return both_ways(chain, x, head, w)


def csr_norm_rows(data, indices, indptr, shape):
    data, indptr = torch.tensor(data), torch.tensor(indptr)
    return lambda: [torch.segment_reduce(data * data, "sum", offsets=indptr, unsafe=True).sqrt()]


def bags(data, indices, indptr):
    data, indices, offsets = (torch.tensor(part) for part in (data, indices, indptr[:-1]))
    options = {"mode": "sum", "sparse": True, "per_sample_weights": data}
    return lambda table: F.embedding_bag(indices, table, offsets, **options)


def csr_dot(data, indices, indptr, shape, dense):
    product, dense = bags(data, indices, indptr), torch.tensor(dense)
    return lambda: [product(dense)]


def stepping(optimizer, losses, before_update=lambda: None):
    losses = compiled(losses)

    def step():
        optimizer.zero_grad()
        loss = losses()
        loss.mean().backward()
        before_update()
        optimizer.step()
        return [loss]

    return step


def sparse_linear_step(data, indices, indptr, shape, target, w):
    product, w, target = bags(data, indices, indptr), variable(w), torch.tensor(target[:, None])
    return stepping(torch.optim.SparseAdam([w], 1e-3), lambda: F.mse_loss(product(w), target))


def embedding_step(users, items, target, *tables):
    users, items, target = map(torch.tensor, (users, items, target))
    tables = [variable(table) for table in tables]

    def loss():
        u, v = (
            F.embedding(users, tables[0], sparse=True),
            F.embedding(items, tables[1], sparse=True),
        )
        return F.mse_loss((u * v).sum(1), target)

    def clip():
        for table in tables:
            table.grad = table.grad.coalesce()
        values = [table.grad.values() for table in tables]
        total = torch.linalg.vector_norm(torch.stack([torch.linalg.vector_norm(v) for v in values]))
        for each in values:
            each.mul_((0.01 / total).clamp(max=1))

    return stepping(torch.optim.SparseAdam(tables, 1e-3), loss, clip)


def adam_dense(w, grad):
    w = variable(w)
    w.grad, optimizer = torch.tensor(grad), torch.optim.Adam([w], 1e-3, fused=True)
    return lambda: [optimizer.step() or w]  # one fused kernel already


def training(params, losses):
    return stepping(torch.optim.SGD(params, 1e-3, 0.9, fused=True), losses)


def mlp_step(x, y, *values):
    x, y, p = torch.tensor(x), torch.tensor(y), [variable(value) for value in values]

    def losses():
        hidden = F.linear(F.linear(x, *p[:2]).relu_(), *p[2:4]).relu_()
        return F.cross_entropy(F.linear(hidden, *p[4:]), y, reduction="none")

    return training(p, losses)


def cnn_step(x, y, *values):
    x, y = torch.tensor(x).to(memory_format=torch.channels_last), torch.tensor(y)
    p = [variable(value) for value in values]

    def losses():
        hidden = x
        for at in (0, 2):
            hidden = F.max_pool2d(F.conv2d(hidden, *p[at : at + 2], padding=1).relu_(), 2)
        return F.cross_entropy(F.linear(hidden.flatten(1), *p[4:]), y, reduction="none")

    return training(p, losses)


def half_squares(prediction, target):
    return F.mse_loss(prediction, target, reduction="none").mean((1, 2)) / 2


def lstm_step(x, y, *values):
    x, y, net = torch.tensor(x), torch.tensor(y), torch.nn.LSTM(x.shape[2], x.shape[2], 2)
    in_order = [values[layer + i] for layer in (0, 4) for i in (0, 2, 1, 3)]
    for param, value in zip(net.parameters(), in_order, strict=True):
        param.data.copy_(torch.tensor(value))
    return training(net.parameters(), lambda: half_squares(net(x)[0], y))


def transformer_step(x, y, *values):
    x, y, p = torch.tensor(x), torch.tensor(y), [variable(value) for value in values]
    first, second = torch.nn.LayerNorm(x.shape[2]), torch.nn.LayerNorm(x.shape[2])

    def losses():
        heads = F.linear(x, *p[:2]).unflatten(2, (3, 8, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        hidden = first(x + F.linear(mixed, *p[2:4]))
        return half_squares(second(hidden + F.linear(F.gelu(F.linear(hidden, *p[4:6])), *p[6:])), y)

    return training([*p, *first.parameters(), *second.parameters()], losses)


def classifying(features, x, *weights):
    """`features(x, kernels, convolve)` is the network before its pooling."""
    x, *kernels = (
        torch.tensor(a).to(memory_format=torch.channels_last) for a in (x, *weights[:-1])
    )
    dense, bias = torch.tensor(weights[-1]), torch.zeros(1000)
    statistics = {len(k): (torch.zeros(len(k)), torch.ones(len(k))) for k in kernels}

    def convolve(y, kernel, stride):
        groups, (zeros, ones) = y.shape[1] // kernel.shape[1], statistics[len(kernel)]
        y = F.conv2d(y, kernel, None, stride, kernel.shape[2] // 2, groups=groups)
        return F.batch_norm(y, zeros, ones, ones, zeros)

    class Net(torch.nn.Module):  # whose parameters the compiler may fold and pack
        def __init__(self):
            super().__init__()
            self.kernels = torch.nn.ParameterList(kernels)

        def forward(self, x):
            return F.linear(features(x, list(self.kernels), convolve).mean((2, 3)), dense, bias)

    net = compiled(Net().eval())
    return torch.no_grad()(lambda: [net(x)])


def resnet18(*inputs):
    def features(x, kernels, convolve):
        y = F.max_pool2d(convolve(x, kernels.pop(0), 2).relu_(), 3, 2, 1)
        while kernels:
            stride = kernels[0].shape[0] // kernels[0].shape[1]
            branch = convolve(convolve(y, kernels.pop(0), stride).relu_(), kernels.pop(0), 1)
            y = branch.add_(convolve(y, kernels.pop(0), 2) if stride == 2 else y).relu_()
        return y

    return classifying(features, *inputs)


def binary_dense(x, weight):
    x, weight = torch.tensor(x), torch.tensor(weight)
    return lambda: [x @ weight.T]  # the float product that it replaces


def fused_gate(x, head, bias, z):
    bias, z = torch.tensor(bias), torch.tensor(z)

    def gate(x):
        u = x + bias
        return 0.5 * u * (1 + torch.tanh(0.7978845608 * (u + 0.044715 * u * u * u))) * z

    return both_ways(gate, x, head)


def fused_rms(x, head, gain):
    gain = torch.tensor(gain)
    return both_ways(lambda x: x * torch.rsqrt((x * x).mean(1, True) + 1e-6) * gain, x, head)


def fused_l2_relu(*inputs):
    return both_ways(lambda x: torch.relu(unit(1)(x)) * 20, *inputs)


def fused_small(*inputs):
    return small_ops(*inputs, learnt=False)


def gluon_mlp(x, y, *values):
    x, y, p = torch.tensor(x), torch.tensor(y), [variable(value) for value in values]

    def losses():
        hidden = x
        for at in (0, 2, 4):
            hidden = F.linear(hidden, *p[at : at + 2]).relu_()
        return F.cross_entropy(F.linear(hidden, *p[6:]), y, reduction="none")

    return stepping(torch.optim.Adam(p, 1e-3, fused=True), losses)


def gluon_cell(x, y, *values):
    x, y, p = torch.tensor(x), torch.tensor(y), [variable(value) for value in values]

    def losses():
        h = c = torch.zeros_like(y)
        for step in x:
            i, f, g, o = (F.linear(step, *p[:2]) + F.linear(h, *p[2:])).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return (h - y).square().mean(1) / 2

    return stepping(torch.optim.SGD(p, 1e-3, fused=True), losses)


def mobilenet_b1(*inputs):
    strides = mobilenet_strides()

    def features(y, kernels, convolve):
        for kernel, stride in zip(kernels, strides, strict=True):
            y = convolve(y, kernel, stride).relu_()
        return y

    return classifying(features, *inputs)


resnet18_b1 = resnet18
