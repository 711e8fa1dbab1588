"""Calls of `F.np` and `F.npx` on two arrays of shape (4, 4), for ndgrad and for MXNet alike."""

# fmt: off
UNARY = """abs negative sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh exp expm1
log log2 log10 log1p sqrt cbrt square reciprocal sign floor ceil trunc fix degrees radians isnan
isinf isfinite isposinf isneginf logical_not copy ravel transpose flip fliplr flipud rot90 diag
diagflat diagonal trace tril sum mean prod max min std var argmax argmin cumsum sort argsort diff
around zeros_like ones_like nan_to_num atleast_3d average"""
BINARY = """add subtract multiply divide mod power maximum minimum hypot arctan2 ldexp equal
not_equal less less_equal greater greater_equal"""
PRODUCTS = "dot matmul inner outer vdot tensordot"
JOINS = "concatenate stack vstack"
LINALG = "inv det slogdet pinv norm eigvalsh cholesky"


def shared(F, x, y):
    """What MXNet has on symbols too."""
    np, npx = F.np, F.npx
    ids, square = np.argmax(x, 1), (x + x.T) / 8 + np.eye(4, 4)
    return [
        *(getattr(np, name)(x) for name in UNARY.split()),
        *(getattr(np, name)(*pair) for name in BINARY.split()
          for pair in ((x, y), (x, 2), (0.5, y))),
        *(getattr(np, name)(x, y) for name in PRODUCTS.split()),
        *(getattr(np, name)([x, y]) for name in JOINS.split()),
        *(getattr(np.linalg, name)(square) for name in LINALG.split()),
        2 - x * y / 3, x**2 % y, -x, (x > y) * x, np.invert(ids), np.bitwise_or(ids, 1),
        np.lcm(ids, 2),
        x[1], x[1:3], x[:, 1], x[::2, 1:], x[1, 2], x.reshape(2, -1), x.flatten(),
        x.astype("int32"),
        x.sum(1, keepdims=True), x.mean(0), x.max(1), x.std(1, ddof=1), x.transpose(1, 0),
        x.sum() * y, x.swapaxes(0, 1), x.clip(0.3, 0.6), x.repeat(2, 0), x.argmax(0),
        np.all(x > 0.2, 1), np.any(x > y), np.squeeze(np.expand_dims(x, 0)), np.moveaxis(x, 0, 1),
        np.concatenate([x, y], 1), np.split(x, 2, 1), np.split(x, [1, 3]), np.hsplit(x, 2),
        np.where(x > y, x, y), np.where(x > y, x, 2), np.where(x > y, 2, y), np.where(x > y, 1, 2),
        np.einsum("ij,kj->ik", x, y), np.tensordot(x, y, (0, 1)), np.take(x, ids, 1), np.tile(x, 2),
        np.roll(x, 1, 0), np.pad(x, ((1, 2), (0, 1)), "edge"), np.broadcast_to(x, (2, 4, 4)),
        np.average(x, 0, y), np.percentile(x, 30, 1), np.polyval(y[0], x), np.full_like(x, 3),
        np.linalg.solve(square, y), np.linalg.svd(square)[1], np.linalg.norm(x, 1, 0),
        np.linalg.norm(x, axis=1, keepdims=True), np.copysign(x, y - 0.5),
        x + np.arange(4), x * np.ones((4,)) + np.zeros(()), x + np.full((4,), 2.0),
        x + np.identity(4),
        x + np.linspace(0, 1, 4), x + np.logspace(0, 1, 4), x + np.hanning(4),
        npx.relu(x - y), npx.sigmoid(x), npx.softmax(x), npx.log_softmax(x, axis=0), npx.erf(x),
        npx.reshape(x, (-6, 2, -1, -2)), npx.one_hot(ids, 4), npx.pick(x, ids),
        npx.batch_flatten(x),
        npx.topk(x, k=2, ret_typ="both")[0], npx.activation(x, "tanh"), npx.leaky_relu(x - y),
        npx.fully_connected(x, y, num_hidden=4, no_bias=True), npx.layer_norm(x, y[0], y[1]),
    ]


def own(F, x, y):
    """What ndgrad alone has on symbols, and writes with MXNet's operators."""
    np = F.np
    return [
        x @ y, ~(x > y) & (x > 0.5), x[-1],
        x[..., 0], x[None, ..., ::-1, None], x[:, -2], np.triu(x, 1), x // y * np.pi,
        np.logical_and(x > y, x), np.clip(x, y, 0.7), x / np.sqrt(2), np.full((2, 4), y[0]),
        np.pad(x, ((1, 0), (0, 1)), constant_values=2), np.quantile(x, 0.4), np.append(x, y),
        *(np.linalg.norm(x, order, (0, 1)) for order in ("fro", "nuc", 1, -np.inf)),
        np.linalg.norm(x, np.inf, 1), np.linalg.norm(x, 3, 0, True),
    ]


def fragile(F, x, y):
    """MXNet has these, but cannot run them within a larger block."""
    np = F.np
    return [
        np.hstack([x, y]), np.dstack([x, y]), np.column_stack([x, y]), np.histogram(x, 2, (0, 1)),
        np.ediff1d(x, 1.0), np.delete(x, 1, 0), np.delete(x, slice(0, 4, 2), 1),
        np.bincount(x.argmax(0), y[0]),
    ]


def draws(F, x, y):
    random = F.np.random
    return [
        random.uniform(0, 1, (2, 3)), random.normal(x, 1), random.normal(0, y), random.gumbel(x, y),
        random.exponential(2.0, (3,)), random.gamma(1.0, 2.0, (3,)), random.power(x),
        random.rand(2),
        random.randint(3, size=(2,)), random.lognormal(x), random.beta(1.0, 2.0, (2,)),
        F.npx.random.bernoulli(x), F.npx.random.bernoulli(logit=0.5, size=(2,)),
        F.npx.random.normal_n(x, 1.0, (2,)),
    ]
# fmt: on


def block(mx, function):
    class Calls(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x, y):
            results = function(F, x, y)
            return [z for r in results for z in (r if isinstance(r, (list, tuple)) else [r])]

    return Calls()


def inputs(mx):
    steps = mx.np.arange(16).reshape(4, 4)
    return (steps * 7 % 16 + 1) / 18, (steps * 5 % 16 + 2) / 19
