import ndgrad as mx
from ndgrad import nd
from ndgrad.operator.updates import algorithms
from tests.operator.sample import Input, Sample, fixed, normal, positive, uniform

X, SIZE = normal(4, 3), positive(4, 3)
MASTER = Input(X.draw, "float32")
SCALE = fixed([0.8])
SETTINGS = {"wd": 0.1, "rescale_grad": 0.8, "clip_gradient": 0.9}
# Under lazy_update, a sparse gradient is meant to give another result than a dense one.
STANDARD = {"lr": 0.3, "lazy_update": False, **SETTINGS}
LAMB = {"learning_rates": (0.3,), "wds": (0.1,), "step_count": (2,)}


def update(function, *states, **params):
    return Sample(function, X, X, *states, order=0, **{**STANDARD, **params})


def unnamed(rule, states, *constants, **options):
    """A rule that only an optimizer calls."""

    def function(weight, grad, *states, out=None):
        return rule((weight, grad, None, *states), (False, 0.8, 0.9, 0.3, 0.1, *constants), out)

    return Sample(function, X, X, *states, order=0, label=rule.name, **options)


def ftml_update(*arrays, clip_gradient, out=None, **params):
    return nd.ftml_update(*arrays, clip_grad=clip_gradient, t=2, out=out, **params)


def mp_sgd_mom_update(weight, grad, mom, weight32, **params):
    return nd.mp_sgd_mom_update(weight, grad, mom, weight32, momentum=0.9, **params)


def clipped(*arrays):
    return mx.optimizer.clip_global_norm(arrays, 0.5, check_isfinite=False)


SAMPLES = [
    update(nd.sgd_update),
    update(nd.sgd_mom_update, X, momentum=0.9),
    update(mp_sgd_mom_update, MASTER, MASTER, dtypes=("float16", "float32")),
    update(nd.nag_mom_update, X, momentum=0.9),
    update(nd.signsgd_update),
    update(nd.signum_update, X, momentum=0.9, wd_lh=0.2),
    update(nd.adam_update, X, SIZE),
    update(nd.contrib.adamw_update, X, SIZE, eta=0.5),
    Sample(nd.contrib.adamw_update, X, X, X, SIZE, SCALE, order=0, lr=0.3, eta=0.5, wd=0.1),
    update(nd.sparse.adagrad_update, SIZE),
    update(nd.contrib.group_adagrad_update, positive(4, 1)),
    update(nd.rmsprop_update, SIZE, clip_weights=1.0),
    update(nd.rmspropalex_update, SIZE, uniform(-0.5, 0.5, 4, 3), X),
    update(nd.ftrl_update, X, SIZE, lamda1=0.3),
    update(ftml_update, SIZE, SIZE, X),
    Sample(nd.lamb_update_phase1, X, X, X, SIZE, order=0, t=2, **SETTINGS),
    Sample(nd.lamb_update_phase2, X, X, positive(1), positive(1), order=0, lr=0.3),
    Sample(nd._internal._multi_lamb_update, X, X, X, SIZE, order=0, **LAMB),
    unnamed(algorithms.dcasgd, (X, X), 0.9, 0.2),
    unnamed(algorithms.sgld, (), 7, 1, random=True),
    unnamed(algorithms.adamax, (X, SIZE), 0.9, 0.99),
    unnamed(algorithms.nadam, (X, SIZE), 0.9, 0.99, 1e-8, 3, 0.6, 0.5),
    unnamed(algorithms.adadelta, (SIZE, SIZE), 0.9, 1e-5),
    unnamed(algorithms.lars, (), 0.5, 0.01, False),
    unnamed(algorithms.lars_mom, (X,), 0.9, 0.5, 0.01, False),
    unnamed(algorithms.lamb, (X, SIZE), 0.9, 0.99, 1e-6, 3, 0.5, 2),
    Sample(clipped, X, X, order=0),
    Sample(nd.multi_lars, *[positive(3)] * 4, order=0, eta=0.5, eps=0.1),
]
